# The RIV-CoT paper's oracle rows: gold entities in the prompt. Not run by this project.
dataset: drivingvqa
output_dir: runs/paper # shared by the paper's configs, so that a run that two of them need is made once
seeds: [0, 1, 2, 3, 4]
config: llava_ov_7b
train: {locator: written}
launcher: accelerate launch --config_file {configs}/accelerate/fsdp.yaml
keep_models: false # each takes 32 GB
formats: [cot, oracle-labels, oracle-boxes, oracle-crops]
