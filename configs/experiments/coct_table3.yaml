# Table 3 of CoCT's supplement: the number of examples in the prompt. See docs/papers.md.
output_dir: runs/coct_table3
model: llava-hf/llava-1.5-7b-hf
predict: {format: direct, locator: none, examples: cobra, translator: translator}
judge: {model: gpt-5.4-mini}
rows:
  - {name: 4-examples, pairs: 2}
  - {name: 8-examples, pairs: 4}
  - {name: 16-examples, pairs: 8}
  - {name: 24-examples, pairs: 12}
benchmarks:
  - name: cobra
    dataset: cobra
    columns:
      - {name: CoBRa-O, metric: original, scale: 100}
      - {name: CoBRa-C, metric: counterfactual, scale: 100}
      - {name: CoBRa gap, metric: gap, scale: 100}
  - {name: hallusionbench, task: hallusion_bench_image, judged: true, columns: [{name: HB, metric: aAcc}]}
  - {name: bingo, dataset: bingo, columns: [{name: Bingo, metric: reasoning, scale: 100}]}
  - {name: scienceqa, task: scienceqa_img, columns: [{name: SQA, metric: exact_match, scale: 100}]}
source: Zhang et al., Table 3
published:
  - {row: 4-examples, method: 4 examples, model: not named, figures: [68.5, 27.1, 41.4, 29.4, 18.8, 67.9]}
  - {row: 8-examples, method: 8 examples, model: not named, figures: [70.2, 30.0, 40.2, 29.9, 18.8, 68.7]}
  - {row: 16-examples, method: 16 examples, model: not named, figures: [73.8, 34.2, 39.6, 30.8, 23.4, 70.4]}
  - {row: 24-examples, method: 24 examples, model: not named, figures: [76.4, 38.3, 38.1, 32.0, 29.8, 71.3]}
notes:
  - The published figures are from the supplement of the CoCT paper (Zhang, Jiang and Zhao), whose Table 3 names no model.
  - The translator, the prompts and the pairs are ours, so our CoBRa columns are of other questions than theirs.
  - Our Bingo is the share of replies that our text-only judge passes. The supplement does not say how it scored Bingo.
  - We give HallusionBench's accuracy by question (aAcc), and ScienceQA's questions with a picture. It does not say which it gives.
