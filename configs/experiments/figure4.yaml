# Figure 4 of the RIV-CoT paper: models that were not trained on DrivingVQA. See docs/papers.md.
output_dir: runs/figure4
predict: {format: direct, constrained: false, max_new_tokens: 1024}
rows:
  - {name: llava-ov-0.5b, model: llava-hf/llava-onevision-qwen2-0.5b-ov-hf, locator: tiles}
  - {name: llava-ov-7b, model: llava-hf/llava-onevision-qwen2-7b-ov-hf, locator: tiles}
  - {name: llava-ov-72b, model: llava-hf/llava-onevision-qwen2-72b-ov-hf, locator: tiles, device: auto}
  - {name: gpt, base_url: "https://api.openai.com/v1", served_model: gpt-5.4-mini, locator: none}
  - {name: gpt-no-image, base_url: "https://api.openai.com/v1", served_model: gpt-5.4-mini, locator: none, blind: true}
  - {name: o3, base_url: "https://api.openai.com/v1", served_model: o3, locator: none, max_new_tokens: 16384}
chance: true
benchmarks:
  - {name: drivingvqa, dataset: drivingvqa, columns: [{name: exam score, metric: exam_score, scale: 100}]}
source: Corbière et al., Figure 4
published:
  - {row: gpt, method: gpt, model: GPT-4o, figures: [59.1]}
  - {row: gpt-no-image, method: gpt-no-image, model: GPT-4o, figures: [33.1]}
  - {row: o3, method: o3, model: o3, figures: [67.0]}
  - {row: chance, method: chance, model: "", figures: [19.8]}
  - {method: people, model: six participants, figures: [79.6]}
notes:
  - The published figures are those in the paper's text. That of GPT-4o is its 33.1 without the image, plus the 26 points that it loses.
  - Chance is counted as the authors' code does, which draws one letter for a question of two parts. See `rivcot baseline` for a fairer one.
  - OpenAI is retiring GPT-4o, so a current model stands in its rows.
