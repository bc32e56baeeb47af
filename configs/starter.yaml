# The starter model. Build its data first:
#   rivcot build drivingvqa --source ROAD_EXAM --holdout 0.08 --out road_exam
#   rivcot build scenes --train 600 --out scenes
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
dataset_name: [road_exam, scenes]
copies: [3, 1]
zoom: 0.4
crop_jitter: 0.35
shuffle_options: 0.25
drop_options: 0.08
box_drills: 2
box_guidance: true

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
per_device_train_batch_size: 4
num_train_epochs: 1
learning_rate: 5.0e-4
lr_scheduler_type: cosine
warmup_steps: 30
max_grad_norm: 0.1 # low, so that a batch of drills and a batch of conversations take steps of one size
adam_beta2: 0.98
logging_steps: 50
save_steps: 200
save_total_limit: 3
seed: 0
output_dir: runs/starter
