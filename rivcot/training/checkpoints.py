"""Deciding where a run starts, without mixing two runs or overwriting one."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from ..storage.outputs import write_lines
from .arguments import Settings

RUN_FILE = "run.json"
# Settings that may change between two starts of a run, because they leave the weights as they are.
_FREE = (
    "resume_from_checkpoint", "output_dir", "run_name", "report_to", "disable_tqdm", "local_rank", "cache_features",
    "features_dir", "log", "save_", "eval_", "dataloader_", "hub_", "push_to_hub", "per_device_eval",
)  # fmt: skip


def decides_weights(setting: str) -> bool:
    return not setting.startswith(_FREE)


def describe(settings: Settings, data_digest: str) -> dict[str, Any]:
    """Every resolved setting, as it is stored with the run. Tokens are masked."""
    values = {
        **asdict(settings.data),
        **asdict(settings.recipe),
        **asdict(settings.model),
        **settings.training.to_dict(),
    }
    return dict(json.loads(json.dumps({**values, "data_digest": data_digest}, default=str)))


def _last_checkpoint(folder: Path) -> Path | None:
    for path in sorted(folder.glob("checkpoint-*"), key=lambda path: (len(path.name), path.name), reverse=True):
        try:  # the state is written last, so a checkpoint that was cut short has none
            json.loads((path / "trainer_state.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            continue
        return path
    return None


def starting_point(folder: Path, run: dict[str, Any]) -> Path | None:
    """The checkpoint to resume from: the one asked for, or the last one of the same run in `folder`."""
    asked = run["resume_from_checkpoint"]
    if asked and str(asked).lower() not in ("true", "false"):
        if not (Path(asked) / "trainer_state.json").is_file():
            raise InputError(f"{asked} is not a whole checkpoint: it has no trainer_state.json")
        return Path(asked)
    last = _last_checkpoint(folder)
    if not (folder / RUN_FILE).is_file():
        if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
            raise InputError(f"{folder} is not empty and holds no run of ours; choose another output_dir")
    elif last or (folder / "config.json").exists():
        before = json.loads((folder / RUN_FILE).read_text(encoding="utf-8"))
        if changed := [key for key in run if decides_weights(key) and before.get(key, run[key]) != run[key]]:
            raise InputError(
                f"{folder} holds a run with other settings ({', '.join(changed)}); choose another output_dir, "
                "or go on from one of its checkpoints with --resume_from_checkpoint PATH"
            )
    return None if str(asked).lower() == "false" else last


def record_run(folder: Path, run: dict[str, Any]) -> None:
    write_lines(folder / RUN_FILE, [json.dumps(run, indent=2, sort_keys=True)])
