# Does looking closer pay on small signs? Every system has the same samples and steps, and a scene of 256 px unless named.
#   rivcot build table SIGN_EXAM/questions.jsonl --boxes pixel-xyxy --out sign_exam; rivcot experiment sign_exam
dataset: sign_exam
output_dir: runs/sign_exam
config: pointer
formats:
  - direct
  - cot
  - {name: direct-384, format: direct, scene_size: 384} # more picture tokens than the scene and a crop together
  - {name: written, format: rivcot, locator: written}
  - {name: pointer, format: rivcot}
  - {name: gold-crops, model: pointer, predict: {crops: oracle}}
against: pointer
timed_questions: 8
predict:
  max_new_tokens: 100
