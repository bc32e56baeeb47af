# LoRA on a laptop. Set --dataset_name to your own dataset.
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
dataset_name: scenes
format: rivcot
box_digits: 2
min_crop: 0.33
crop_jitter: 0.35
scene_size: 256

use_peft: true
lora_dropout: 0.0
per_device_train_batch_size: 4
num_train_epochs: 3
learning_rate: 7.0e-4
warmup_steps: 0.03
save_steps: 50
save_total_limit: 2
output_dir: runs/smolvlm
