# Table 2 of CoCT's supplement: CoCT on VCR and C-VQA. See docs/papers.md.
output_dir: runs/coct_table2
model: llava-hf/llava-1.5-7b-hf
predict: {format: direct, locator: none}
rows:
  - {name: plain}
  - {name: coct, examples: cobra, translator: translator}
benchmarks:
  - name: vcr
    dataset: vcr
    split: validation
    columns:
      - {name: VCR Q-A, metric: q_a, scale: 100}
      - {name: VCR QA-R, metric: qa_r, scale: 100}
      - {name: VCR Q-AR, metric: q_ar, scale: 100}
  - name: c-vqa
    dataset: cvqa
    columns:
      - {name: C-VQA Num-D., metric: gap, rule: direct, scale: -100}
      - {name: C-VQA Num-I., metric: gap, rule: indirect, scale: -100}
      - {name: C-VQA Bool, metric: gap, rule: boolean, scale: -100}
source: Zhang et al., Table 2
published:
  - {row: plain, method: plain, model: LLaVA-1.5-7B, figures: [86.2, 88.9, 76.1, -23.9, -24.8, -27.7]}
  - {row: coct, method: CoCT (CoBRa), model: LLaVA-1.5-7B, figures: [86.8, 89.3, 77.9, -20.7, -24.2, -27.1]}
  - {row: plain, method: plain, model: GPT-4V, figures: [97.6, 89.2, 77.9, -35.8, -16.1, -17.9]}
  - {row: coct, method: CoCT (CoBRa), model: GPT-4V, figures: [97.8, 89.3, 78.2, -33.4, -14.6, -17.4]}
notes:
  - The published figures are from the supplement of the CoCT paper (Zhang, Jiang and Zhao).
  - The pairs, the translator and the prompts are ours, and not the authors'.
  - C-VQA is the change in accuracy under the supposition, in points, which is the gap of rivcot score times -100.
  - We use VCR's validation split, with numbered outlines on its objects. The supplement does not say what it used.
