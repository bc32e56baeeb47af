# The RIV-CoT paper's oracle rows: gold entities in the prompt. See docs/papers.md.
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
  - cot
  - oracle-labels
  - oracle-boxes
  - {format: oracle-crops, global_batch_size: 8}
notes:
  - docs/papers.md lists each way in which these runs depart from the paper's.
  - The paper has no table of these. It says that gold entities gain 3.3 points of exam score and 3.1 of F1 over predicted ones.
