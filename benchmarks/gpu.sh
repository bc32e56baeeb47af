#!/usr/bin/env bash
# The checks and benchmarks on one CUDA GPU of 40 GB or more, with random weights and no network.
# Run it from an environment that has the `dev` extra. Each part has a time limit, and together they stay under 21 minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
export HF_HUB_OFFLINE=1
python=${PYTHON:-python}

"$python" -c 'import sys, torch; print(torch.cuda.get_device_name()) if torch.cuda.is_available() else sys.exit("There is no CUDA GPU.")'

failed=0
part() { printf '\n== %s\n' "${*:2}"; timeout "$1" "$python" -m "${@:2}" || { echo "FAILED with status $?"; failed=1; }; }

# TF32 convolutions would exceed the tolerances, which are those of float32.
NVIDIA_TF32_OVERRIDE=0 OMP_NUM_THREADS=1 part 260 pytest -q --numprocesses 6 --dist loadfile \
  tests/modeling_rivcot/test_{families,tiles,generation_state,generation,decoder}.py tests/rivcot/training/test_gpu.py
part 420 benchmarks.whole_run --shape 7b
part 130 benchmarks.decoding --shape 0.5b --limit 16 --alone 4
part 200 benchmarks.decoding --shape 7b --limit 32 --alone 4
part 240 benchmarks.grpo --shape 7b
exit "$failed"
