# Four formats on SmolVLM-256M, each with the same samples and steps.
#   rivcot build scenes; rivcot experiment laptop
dataset: scenes
output_dir: runs/laptop
formats: [direct, cot, interleaved-boxes, rivcot]
seeds: [0]
all_pairs: true
config: smolvlm
train:
  locator: written
  prompt: "{question}"
  num_train_epochs: 1
predict:
  max_new_tokens: 200
