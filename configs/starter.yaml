# The starter model. Build its data first:
#   rivcot build drivingvqa --source ROAD_EXAM --holdout 0.08 --out road_exam
#   rivcot build scenes --train 1200 --out scenes
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
dataset_name: [road_exam, scenes]
copies: [5, 1]
zoom: 0.4
crop_jitter: 0.35
shuffle_options: true
drop_options: 0.08

format: rivcot
prompt: "{question}"
box_digits: 2
min_crop: 0.33
scene_size: 256
crop_size: 256

use_peft: true
lora_r: 14
lora_alpha: 28
lora_dropout: 0.0
adapter_dtype: float16

# On a CPU without bfloat16 instructions, pass --dtype float32 --bf16 false.
dtype: bfloat16
bf16: true
activation_checkpointing: false
per_device_train_batch_size: 4
train_sampling_strategy: group_by_length
num_train_epochs: 1
learning_rate: 7.0e-4
lr_scheduler_type: linear
warmup_steps: 30
adam_beta2: 0.98
logging_steps: 25
save_steps: 100
save_total_limit: 3
seed: 0
output_dir: runs/starter
