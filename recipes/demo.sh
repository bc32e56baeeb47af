#!/usr/bin/env bash
# The whole path on drawn scenes: build, fine-tune, reason, predict, score, report. `make demo` runs it; it writes to ./demo.
set -euo pipefail
mkdir -p demo
cd demo
run() { printf '\n$ %s\n' "$*" >&2; "$@"; }

run rivcot build scenes --train 40 --validation 0 --test 24 --seed 1

rm -rf tuned
run rivcot train --config pointer --model_name_or_path HuggingFaceTB/SmolVLM-256M-Instruct \
  --max_steps 3 --pointer_steps 0 --logging_steps 1 --output_dir tuned

python - <<'PY'
from pathlib import Path
from dataset_scripts.reader import open_split

Path("scene.jpg").write_bytes(next(open_split("scenes", "test").records()).image)
PY
run rivcot ask scene.jpg "What is the speed limit here?" --model starter --save trace.png

rm -f predicted.jsonl
run rivcot predict scenes --split test --model starter --out predicted.jsonl
run rivcot score predicted.jsonl --dataset scenes --split test
run rivcot report predicted.jsonl --dataset scenes --split test --out report.html
printf '\nThe scores are those of the starter model. Open demo/report.html to see its boxes and crops.\n'
