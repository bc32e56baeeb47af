#!/usr/bin/env bash
# RIV-CoT on a source with a planted bias: trained on originals only and on pairs, for equal steps. Writes to ./bias.
# Usage: bias.sh [originals] [pairs]. By default it trains on both. On a CPU without bfloat16, set DTYPE=float32.
set -euo pipefail
[ $# -gt 0 ] || set -- originals pairs
dtype=${DTYPE:-bfloat16}
bf16=$([ "$dtype" = bfloat16 ] && echo true || echo false)
first=$(cd "$(dirname "$0")" && pwd)/first_starter
mkdir -p bias
cd bias
source=(--bias 0.9 --rules replaceEntityProperty --templates describe --controls 0 --pairs 1800 --test-share 0.111 --seed 2)
[ -d originals ] || rivcot build cobra "${source[@]}" --originals-only --out originals
[ -d pairs ] || rivcot build cobra "${source[@]}" --out pairs
[ -d merged ] || rivcot export model --model "$first" --out merged # it already knows the format
for data; do
  [ -f "$data.jsonl" ] && continue
  rivcot train --config smolvlm --model_name_or_path merged --dataset_name "$data" --max_steps "${STEPS:-800}" \
    --dtype "$dtype" --bf16 "$bf16" --output_dir "on-$data"
  rivcot predict pairs --split test --model "on-$data" --dtype "$dtype" --max-crops 2 --max-new-tokens 80 \
    --out "$data.jsonl"
done
for data; do
  echo "Trained on $data:"
  rivcot score "$data.jsonl" --dataset pairs --split test | grep -E '^(pairs|answer changes) '
done
if [ -f originals.jsonl ] && [ -f pairs.jsonl ]; then
  for metric in gap both; do
    rivcot compare originals.jsonl pairs.jsonl --dataset pairs --split test --metric "$metric"
  done
fi
