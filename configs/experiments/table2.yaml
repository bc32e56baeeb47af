# Table 2 of the RIV-CoT paper: detection, for the formats that write boxes. See docs/papers.md.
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
  - boxes
  - {format: crops, global_batch_size: 8}
  - interleaved-boxes
  - {format: rivcot, global_batch_size: 8}
metric: box_accuracy
source: Corbière et al., Table 2
published:
  boxes: {box_accuracy: [0.687, 0.014], box_accuracy_right: [0.693, 0.011], box_accuracy_wrong: [0.676, 0.014]}
  crops: {box_accuracy: [0.698, 0.015], box_accuracy_right: [0.723, 0.014], box_accuracy_wrong: [0.661, 0.027]}
  interleaved-boxes: {box_accuracy: [0.685, 0.018], box_accuracy_right: [0.689, 0.017], box_accuracy_wrong: [0.673, 0.016]}
  rivcot: {box_accuracy: [0.696, 0.017], box_accuracy_right: [0.724, 0.012], box_accuracy_wrong: [0.663, 0.018]}
notes:
  - docs/papers.md lists each way in which these runs depart from the paper's.
