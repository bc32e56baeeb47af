# Does looking closer pay on small signs? Every system has the same samples and steps.
# docs/results.md says how to build the dataset.
dataset: sign_exam
output_dir: runs/sign_exam
config: pointer
train:
  model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
  fit_to_data: false
formats:
  - direct
  - cot
  - {name: direct-384, format: direct, scene_size: 384} # more picture tokens than the scene and a crop together
  - {name: written, format: rivcot, locator: written}
  - {name: pointer, format: rivcot, locator: pointer}
  - {name: gold-crops, model: pointer, predict: {crops: oracle}}
against: pointer
timed_questions: 8
predict:
  max_new_tokens: 100
