# The RIV-CoT paper's AnyRes row: four fixed tiles against the gold crops. See docs/papers.md.
dataset: drivingvqa
output_dir: runs/paper # shared by the paper's configs, so that a run that two of them need is made once
seeds: [0, 1, 2, 3, 4]
config: llava_ov_7b
train: {locator: written, global_batch_size: 4} # the formats with crops had twice the GPUs
predict: {constrained: false, max_new_tokens: 1024}
launcher: accelerate launch --config_file {configs}/accelerate/fsdp.yaml --num_processes {processes} --main_process_port {port}
devices_per_run: 4
keep_models: false # each takes 32 GB
formats:
  - {name: anyres, format: cot, anyres: true, global_batch_size: 8}
  - {format: oracle-crops, global_batch_size: 8}
  - {format: rivcot, global_batch_size: 8}
source: Corbière et al., section 4.2
published:
  anyres: {exam_score: 0.607}
notes:
  - docs/papers.md lists each way in which these runs depart from the paper's.
  - The paper puts AnyRes 1.3 points below training with crops, and does not name the format of either.
