# LoRA on Qwen3-VL, which goes on zooming with its own tool. Set --dataset_name to your own dataset.
model_name_or_path: Qwen/Qwen3-VL-4B-Instruct
dataset_name: scenes
format: rivcot
notation: tool
crop_growth: 0.0 # a stock agent's tool cuts the very box that it is given

use_peft: true
activation_checkpointing: true
per_device_train_batch_size: 2
gradient_accumulation_steps: 4
num_train_epochs: 2
learning_rate: 1.0e-4
warmup_steps: 0.03
save_steps: 100
save_total_limit: 2
output_dir: runs/qwen3_vl
