#!/usr/bin/env bash
# CoCT on SmolVLM-256M with more and more examples, beside its baselines. Writes to ./coct.
# Usage: coct.sh EXAMPLES TRANSLATOR, both as absolute paths.
set -euo pipefail
mkdir -p coct
cd coct
[ -d asked ] || rivcot build cobra --seed 1 --pairs "${PAIRS:-33}" --test-share 1 --controls 0 --out asked
run() {
  [ -f "$1.jsonl" ] || rivcot predict asked --split test --model HuggingFaceTB/SmolVLM-256M-Instruct --batch-size 4 \
    --out "$1.jsonl" "${@:2}" >&2
  printf '%-14s' "$1"
  rivcot score "$1.jsonl" --dataset asked --split test | grep '^answer changes '
}
coct=(--examples "$1" --translator "$2" --example-size 256)
run none
for pairs in 2 4 8 12; do run "$((2 * pairs))" "${coct[@]}" --pairs "$pairs"; done
run 8-random "${coct[@]}" --pairs 4 --choose random
run 8-originals "${coct[@]}" --pairs 4 --originals-only
