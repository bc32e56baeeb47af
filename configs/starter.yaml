# The starter model's first stage. docs/results.md says how to build its datasets, and gives the later stages.
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
dataset_name: [road_exam, scenes, everyday]
copies: [2, 1, 1]
shuffle_options: 0.5
drop_options: 0.12
small_scenes: 0.75

format: rivcot
locator: pointer
second_look: 192
prompt: "{context}\n{question}"
crop_growth: 0.25
scene_size: 512 # the base's own, so that ordinary questions lose nothing
crop_size: 256

use_peft: true
lora_dropout: 0.0
adapter_dtype: float16

per_device_train_batch_size: 4
num_train_epochs: 1
learning_rate: 7.0e-4
lr_scheduler_type: cosine
warmup_steps: 20
adam_beta2: 0.98
pointer_steps: 2000
logging_steps: 20
save_steps: 50
save_total_limit: 3
seed: 0
output_dir: runs/starter
