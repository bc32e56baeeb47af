# Table 5 of the RIV-CoT paper, which used 4 A100 GPUs for the formats with crops. Not run on a GPU by this project.
#   accelerate launch --config_file configs/accelerate/fsdp.yaml train_sft.py --config llava_ov_7b
model_name_or_path: llava-hf/llava-onevision-qwen2-7b-ov-hf
dataset_name: drivingvqa
format: rivcot

num_train_epochs: 10
global_batch_size: 8 # the table's 2 on each of 4 GPUs; the formats without crops had 2 GPUs, and so 4
per_device_train_batch_size: 1
max_length: 32768
learning_rate: 1.0e-5
vision_learning_rate: 2.0e-6
weight_decay: 0.0
lr_scheduler_type: cosine
warmup_steps: 0.03

# Not in the table. The weights stay in float32, because steps of this size vanish in 16 bits.
# A GPU computes in bfloat16.
dtype: float32
activation_checkpointing: true
save_strategy: epoch
save_total_limit: 1
output_dir: runs/llava_ov_7b
