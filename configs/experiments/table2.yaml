# Table 2 of the RIV-CoT paper: detection, for the formats that write boxes. Not run by this project.
dataset: drivingvqa
output_dir: runs/paper # shared by the paper's configs, so that a run that two of them need is made once
seeds: [0, 1, 2, 3, 4]
config: llava_ov_7b
train: {locator: written}
launcher: accelerate launch --config_file {configs}/accelerate/fsdp.yaml
keep_models: false # each takes 32 GB
formats: [boxes, crops, interleaved-boxes, rivcot]
metric: box_accuracy
