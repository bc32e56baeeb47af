"""Print a GRPO run's curve, and prediction files' crops: `python recipes/grpo_figures.py CHECKPOINT [FILE ...]`."""

import json
import sys
from pathlib import Path
from statistics import mean

STEPS_A_ROW = 10
COLUMNS = {
    "reward": "reward",
    "right answers": "rewards/right_answer/mean",
    "unsolved groups": "unsolved",
    "crops a question": "crops",
    "entropy": "entropy",
}


def main(checkpoint: str, *predictions: str) -> None:
    history = json.loads((Path(checkpoint) / "trainer_state.json").read_text(encoding="utf-8"))["log_history"]
    rows: dict[int, list[dict[str, float]]] = {}
    for entry in history:
        if "reward" in entry:
            rows.setdefault((entry["step"] - 1) // STEPS_A_ROW, []).append(entry)
    print("| to step | " + " | ".join(COLUMNS) + " |")
    print("|---" * (1 + len(COLUMNS)) + "|")
    for entries in rows.values():
        means = [f"{mean(entry[key] for entry in entries):.3f}" for key in COLUMNS.values()]
        print(f"| {entries[-1]['step']} | " + " | ".join(means) + " |")
    for name in predictions:
        lines = Path(name).read_text(encoding="utf-8").splitlines()
        print(f"{name}: {mean(len(json.loads(line)['crops']) for line in lines):.2f} crops a question")


if __name__ == "__main__":
    main(*sys.argv[1:])
