# Table 1 of CoCT's supplement: CoCT against other ways of prompting. See docs/papers.md.
output_dir: runs/coct_table1
model: llava-hf/llava-1.5-7b-hf
predict: {format: direct, locator: none}
rows:
  - {name: plain}
  - {name: auto-cot, prompting: auto-cot, examples: cobra}
  - {name: active, prompting: active, examples: cobra}
  - {name: analogical, prompting: analogical}
  - {name: ddcot, prompting: ddcot}
  - {name: coct-gqa, prompting: gqa, examples: gqa, translator: translator}
  - {name: coct, examples: cobra, translator: translator}
benchmarks:
  - {name: mm-vet, task: mmvet, judged: true, columns: [{name: MM-Vet, metric: gpt_eval_score}]}
  - {name: mme, task: mme, columns: [{name: MME, metric: mme_perception_score}]}
  - {name: mmmu, task: mmmu_val, columns: [{name: MMMU, metric: mmmu_acc, scale: 100}]}
source: Zhang et al., Table 1
published:
  - {row: plain, method: plain, model: LLaVA-1.5, figures: [31.1, 1510.7, 37.4]}
  - {row: auto-cot, method: AutoCoT, model: LLaVA-1.5, figures: [35.9, 1534.8, 38.5]}
  - {row: active, method: AP (Active Prompting), model: LLaVA-1.5, figures: [39.4, 1519.6, 39.3]}
  - {row: ddcot, method: DDCoT, model: LLaVA-1.5, figures: [41.8, 1568.9, 40.6]}
  - {row: coct-gqa, method: CoCT (GQA), model: LLaVA-1.5, figures: [40.8, 1556.3, 37.6]}
  - {row: coct, method: CoCT (CoBRa), model: LLaVA-1.5, figures: [44.5, 1572.9, 42.1]}
  - {row: plain, method: plain, model: GPT-4V, figures: [56.8, 1409.4, 56.8]}
  - {row: auto-cot, method: AutoCoT, model: GPT-4V, figures: [58.5, 1459.2, 57.0]}
  - {row: active, method: AP (Active Prompting), model: GPT-4V, figures: [58.7, 1453.2, 57.2]}
  - {row: ddcot, method: DDCoT, model: GPT-4V, figures: [58.8, 1484.5, 57.2]}
  - {row: coct-gqa, method: CoCT (GQA), model: GPT-4V, figures: [58.6, 1472.8, 56.9]}
  - {row: coct, method: CoCT (CoBRa), model: GPT-4V, figures: [59.0, 1478.1, 57.4]}
notes:
  - The published figures are from the supplement of the CoCT paper (Zhang, Jiang and Zhao).
  - It has no figure for analogical prompting, a different method.
  - The pairs, the translator and the prompts are ours, and not the authors'.
  - We give MME's perception score and MMMU's validation split. The supplement does not say which it gives.
  - MM-Vet's judge is lmms-eval's, and reads only the line of our answer.
