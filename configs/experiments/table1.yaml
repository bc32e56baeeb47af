# Table 1 of the RIV-CoT paper: eight formats on LLaVA-OneVision 7B. See docs/papers.md.
dataset: drivingvqa
output_dir: runs/paper # shared by the paper's configs, so that a run that two of them need is made once
seeds: [0, 1, 2, 3, 4]
config: llava_ov_7b
train: {locator: written, global_batch_size: 4} # the formats with crops had twice the GPUs
predict: {constrained: false, max_new_tokens: 1024}
launcher: accelerate launch --config_file {configs}/accelerate/fsdp.yaml --num_processes {processes} --main_process_port {port}
devices_per_run: 4
keep_models: false # each takes 32 GB
formats:
  - direct
  - cot
  - labels
  - boxes
  - {format: crops, global_batch_size: 8}
  - interleaved-labels
  - interleaved-boxes
  - {format: rivcot, global_batch_size: 8}
judge: {model: gpt-5.4-mini} # needs OPENAI_API_KEY, or another server in OPENAI_BASE_URL
source: Corbière et al., Table 1
published:
  direct: {exam_score: [0.530, 0.009], f1: [0.633, 0.006]}
  cot: {exam_score: [0.562, 0.010], f1: [0.658, 0.009], reasoning: [0.209, 0.004]}
  labels: {exam_score: [0.570, 0.013], f1: [0.671, 0.014], reasoning: [0.198, 0.012]}
  boxes: {exam_score: [0.577, 0.007], f1: [0.673, 0.007], reasoning: [0.233, 0.004]}
  crops: {exam_score: [0.584, 0.011], f1: [0.678, 0.011], reasoning: [0.243, 0.009]}
  interleaved-labels: {exam_score: [0.564, 0.004], f1: [0.663, 0.006], reasoning: [0.241, 0.003]}
  interleaved-boxes: {exam_score: [0.579, 0.005], f1: [0.668, 0.002], reasoning: [0.247, 0.008]}
  rivcot: {exam_score: [0.593, 0.010], f1: [0.688, 0.009], reasoning: [0.254, 0.008]}
notes:
  - docs/papers.md lists each way in which these runs depart from the paper's.
