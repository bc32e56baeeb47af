# Table 1 of the RIV-CoT paper: eight formats on LLaVA-OneVision 7B. Not run by this project.
dataset: drivingvqa
output_dir: runs/paper # shared by the paper's configs, so that a run that two of them need is made once
seeds: [0, 1, 2, 3, 4]
config: llava_ov_7b
train: {locator: written}
launcher: accelerate launch --config_file {configs}/accelerate/fsdp.yaml
keep_models: false # each takes 32 GB
formats: [direct, cot, labels, boxes, crops, interleaved-labels, interleaved-boxes, rivcot]
judge: {model: gpt-5.4-mini} # needs OPENAI_API_KEY; remove this line to leave the reasoning unjudged
