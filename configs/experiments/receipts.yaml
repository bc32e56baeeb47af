# Does looking closer pay on scanned documents? Every system has the same samples and steps.
# recipes/receipts.py makes its table, boxed.jsonl.
dataset: receipts
output_dir: runs/receipts
config: pointer
train:
  model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
  fit_to_data: false
  copies: 1
  crop_size: 512 # the base cannot read a line of print at 256 px
  min_crop: 0.1 # a few lines, so that a box on the neighbouring line still shows the right one
  second_look: 0
  pointer_steps: 1500
formats:
  - direct
  - {name: direct-tiled, format: direct, anyres: true, crop_size: 320} # the scene and its quarters: more picture tokens
  - {name: pointer, format: rivcot, locator: pointer}
against: pointer
timed_questions: 8
predict:
  max_new_tokens: 60
