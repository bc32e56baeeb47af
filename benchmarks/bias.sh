#!/usr/bin/env bash
# RIV-CoT on a source with a planted bias: trained on originals only and on pairs, for equal steps. Writes to ./bias.
set -euo pipefail
mkdir -p bias
cd bias
source=(--bias 0.9 --rules replaceEntityProperty swapProperty --controls 0 --pairs 480 --test-share 0.125)
[ -d originals ] || rivcot build cobra "${source[@]}" --originals-only --out originals
[ -d pairs ] || rivcot build cobra "${source[@]}" --out pairs
for data in originals pairs; do
  [ -f "$data.jsonl" ] && continue
  rivcot train --config smolvlm --dataset_name "$data" --prompt '{question}' --crop_size 192 --max_steps "${STEPS:-100}" \
    --output_dir "on-$data"
  rivcot predict pairs --split test --model "on-$data" --max-crops 4 --max-new-tokens 160 --out "$data.jsonl"
done
for data in originals pairs; do
  echo "Trained on $data:"
  rivcot score "$data.jsonl" --dataset pairs --split test | grep -E '^(pairs|answer changes) '
done
