# Table 3 of the RIV-CoT paper: A-OKVQA, with boxes from a detector. See docs/papers.md.
dataset: aokvqa-labelled
split: validation # the test split has no answers
output_dir: runs/paper-aokvqa
seeds: [0, 1, 2, 3, 4]
config: llava_ov_7b
train: {locator: written, global_batch_size: 4} # the formats with crops had twice the GPUs
predict: {constrained: false, max_new_tokens: 1024}
launcher: accelerate launch --config_file {configs}/accelerate/fsdp.yaml --num_processes {processes} --main_process_port {port}
devices_per_run: 4
keep_models: false # each takes 32 GB
formats:
  - direct
  - cot
  - {format: rivcot, global_batch_size: 8}
source: Corbière et al., Table 3
published:
  direct: {exam_score: [0.782, 0.003]}
  cot: {exam_score: [0.806, 0.004]}
  rivcot: {exam_score: [0.842, 0.002]}
notes:
  - docs/papers.md lists each way in which these runs depart from the paper's.
  - Ours are on the 1,145 official validation questions. The paper's 1,992 match no official split.
