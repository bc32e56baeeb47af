"""Deciding where a run starts, without mixing two runs or overwriting one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from ..outputs.bases import refuse_bases
from ..outputs.privacy import public
from ..outputs.resuming import OccupiedError, ResumeGuard
from ..outputs.writing import write_lines
from ..resources import model_identity, model_source
from .arguments import Settings

RUN_FILE = "run.json"
# Settings that may change between two starts of a run, because they leave the weights as they are. The model and the
# data are known by their digests.
_FREE = (
    "resume_from_checkpoint", "output_dir", "run_name", "report_to", "disable_tqdm", "local_rank", "cache_features",
    "features_dir", "log", "save_", "eval_", "dataloader_", "hub_", "push_to_hub", "per_device_eval", "overwrite",
    "model_name_or_path", "dataset_name", "wording",
)  # fmt: skip

Run = Mapping[str, object]


def decides_weights(setting: str) -> bool:
    return not setting.startswith(_FREE)


def describe(settings: Settings, data_digest: str) -> Run:
    """Every resolved setting, with the digests of the model and the data."""
    values = {**asdict(settings.data), **asdict(settings.recipe), **asdict(settings.model)}
    model = model_identity(model_source(settings.model.model_name_or_path))
    return {**values, **settings.training.to_dict(), "model": model, "data_digest": data_digest}


def _identity(run: Run) -> Run:
    derived = "gradient_accumulation_steps" if run.get("global_batch_size") else None  # from the number of devices
    return {name: value for name, value in run.items() if decides_weights(name) and name != derived}


def _guard(folder: Path) -> ResumeGuard:
    return ResumeGuard(folder, "train", "a run")


def _step(checkpoint: Path) -> tuple[int, str]:
    return len(checkpoint.name), checkpoint.name


def _last_checkpoint(folder: Path) -> Path | None:
    for path in sorted(folder.glob("checkpoint-*"), key=_step, reverse=True):
        try:  # the state is written last, so a checkpoint that was cut short has none
            json.loads((path / "trainer_state.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            continue
        return path
    return None


def named_checkpoint(run: Run) -> Path | None:
    asked = str(run["resume_from_checkpoint"])
    if not run["resume_from_checkpoint"] or asked.lower() in ("true", "false"):
        return None
    if not (Path(asked) / "trainer_state.json").is_file():
        raise InputError(f"{asked} is not a whole checkpoint: it has no trainer_state.json")
    return Path(asked)


def abandoned(folder: Path, start: Path | None, run: Run) -> list[Path]:
    """The checkpoints that other settings made after the one from which this run starts."""
    made = _guard(folder).recorded
    if not start or not made or not made.changes(_identity(run)):
        return []
    return sorted((path for path in folder.glob("checkpoint-*") if _step(path) > _step(start)), key=_step)


def starting_point(folder: Path, run: Run) -> Path | None:
    """The checkpoint to resume from: the one asked for, or the last one of the same run in `folder`."""
    named, guard, last = named_checkpoint(run), _guard(folder), _last_checkpoint(folder)
    guard.refuse_foreign_files()
    made = guard.recorded
    if made and not run["overwrite"] and (cause := made.changed_file(folder)):
        raise InputError(f"{folder} {cause}; choose another output, or replace that file with --overwrite")
    if named and named.resolve().parent == folder.resolve():
        if (later := abandoned(folder, named, run)) and not run["overwrite"]:
            raise InputError(
                f"{folder} holds checkpoints after {named.name}, up to {later[-1].name}, that other settings made; "
                "choose another output_dir, or delete them with --overwrite"
            )
    elif last or (folder / "config.json").exists():
        advice = "name one of its checkpoints with --resume_from_checkpoint PATH to go on with these settings, "
        guard.refuse_other_settings(_identity(run), advice=advice)
        if made and named and made.settings["resume_from_checkpoint"] != public(run)["resume_from_checkpoint"]:
            raise OccupiedError(folder, f"{folder} holds a run with other settings (resume_from_checkpoint)")
    start = named or (None if str(run["resume_from_checkpoint"]).lower() == "false" else last)
    if not (made and made.files and start and start == last and not made.changes(_identity(run))):  # it has finished
        earlier = [path for path in folder.glob("checkpoint-*") if start and _step(path) <= _step(start)]
        refuse_bases(folder, spared=[] if run["save_total_limit"] else earlier)
    return start


def finished_result(folder: Path, run: Run) -> Any:
    """What `record_run` noted, if the folder holds this run's finished model, whole and unchanged."""
    made = _guard(folder).recorded
    if not made or str(run["resume_from_checkpoint"]).lower() not in ("none", "true") or made.changes(_identity(run)):
        return None
    is_whole = all((folder / name).is_file() for name in made.files) and not made.changed_file(folder)
    return made.settings.get("result") if is_whole else None


def record_run(folder: Path, run: Run, files: Sequence[str] = (), result: object = None) -> None:
    """`files` and `result` are those of the finished model."""
    _guard(folder).record(_identity(run), {**run, "result": result}, files and [*files, RUN_FILE])
    if not files:
        write_lines(folder / RUN_FILE, [json.dumps(public(run), indent=2, sort_keys=True)])
