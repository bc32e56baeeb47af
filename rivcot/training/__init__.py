"""Fine-tuning on TRL's `SFTTrainer`, with crops between the turns."""
