# LoRA with the pointer, for a few hundred boxed questions on a laptop. Set --dataset_name to your own dataset.
model_name_or_path: HuggingFaceTB/SmolVLM-500M-Instruct
dataset_name: scenes
fit_to_data: true # the crops, the pointer's views, and the precision on a CPU
copies: 2
shuffle_options: 0.75
crop_jitter: 0.1

format: rivcot
locator: pointer
second_look: 192
prompt: "{context}\n{question}"
crop_growth: 0.25
scene_size: 256
crop_size: 256

use_peft: true
lora_dropout: 0.0
per_device_train_batch_size: 4
num_train_epochs: 1
learning_rate: 1.0e-3
lr_scheduler_type: cosine
warmup_steps: 0.05
adam_beta2: 0.98
logging_steps: 20
save_steps: 50
save_total_limit: 2
output_dir: runs/pointer
