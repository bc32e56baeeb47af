"""An experiment's config, checked and spelt out as runs."""

import re
import shlex
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.retrieval import Decoding

from ..evaluation.metrics import COMPARABLE
from ..storage.resources import find_config

MAX_RUNS = 1000
# Each setting with its type and its default.
_SETTINGS: dict[str, tuple[type, Any]] = {
    "dataset": (str, None),
    "split": (str, "test"),
    "output_dir": (str, None),
    "formats": (list, None),
    "seeds": (list, [0]),
    "config": (str, ""),
    "train": (dict, {}),
    "predict": (dict, {}),
    "judge": (dict, {}),
    "metric": (str, "exam_score"),
    "all_pairs": (bool, False),
    "launcher": (str, ""),
    "keep_models": (bool, True),
}
_OURS = ("dataset_name", "seed", "output_dir", "features_dir")  # of a training config, set for each run


@dataclass(frozen=True)
class Run:
    name: str
    seed: int
    folder: Path
    training: dict[str, Any]  # a whole training config, but for its folders

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def trained(self) -> Path:
        """The file that marks the model as whole."""
        return self.folder / "trained"

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.jsonl"

    @property
    def state(self) -> str:
        if self.predictions.exists():
            return "finished"
        return "trained" if self.trained.exists() else "started" if self.model.exists() else "to do"


@dataclass(frozen=True)
class Plan:
    name: str
    folder: Path
    dataset: str
    split: str
    runs: list[Run]
    decoding: Decoding
    loading: dict[str, Any]  # the device and dtype for predicting
    judge: dict[str, Any]
    metric: str
    all_pairs: bool
    launcher: list[str]
    keep_models: bool


def _read(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings, one `name: value` a line")
    return values


def _check_names(values: dict[Any, Any], known: list[str], where: str) -> None:
    for key in values:
        if key not in known:
            hint = "".join(f"; did you mean {near}?" for near in get_close_matches(str(key), known, n=1))
            raise InputError(f"{where} has an unknown setting, {key}{hint}")


def _variants(entries: list[Any]) -> dict[str, dict[str, Any]]:
    """Each entry of `formats` by its name, with its own training settings."""
    variants: dict[str, dict[str, Any]] = {}
    for entry in entries:
        own = dict(entry) if isinstance(entry, dict) else {"format": entry}
        if not isinstance(own.get("format"), str):
            raise InputError(f"an entry of formats is a format's name, or settings with `format`, not {entry!r:.80}")
        Recipe(own["format"])
        name = str(own.pop("name", own["format"]))
        if not re.fullmatch(r"[^\W_][\w.+-]{0,63}", name):
            raise InputError(f"the name {name!r:.80} cannot name a folder; use letters, digits and hyphens")
        if name.casefold() in map(str.casefold, variants):
            raise InputError(f"two entries of formats are called {name}; give one a `name`")
        variants[name] = own
    return variants


def read_plan(config: str, dataset: str | None = None, out: Path | None = None) -> Plan:
    path = find_config(config, "experiments")
    given = {**_read(path), **({"dataset": dataset} if dataset else {}), **({"output_dir": str(out)} if out else {})}
    _check_names(given, list(_SETTINGS), str(path))
    values = {key: default if given.get(key) is None else given[key] for key, (_, default) in _SETTINGS.items()}
    for key, (kind, default) in _SETTINGS.items():
        if not values[key] and (default is None or key == "seeds"):
            raise InputError(f"{path} must set {key}")
        if not isinstance(values[key], kind):
            raise InputError(f"in {path}, {key} must be a {kind.__name__}, not {values[key]!r:.80}")
    seeds, variants = values["seeds"], _variants(values["formats"])
    if any(type(seed) is not int or not 0 <= seed < 2**32 for seed in seeds) or len(set(seeds)) < len(seeds):
        raise InputError("seeds must be different whole numbers, from 0 up")
    if len(seeds) * len(variants) > MAX_RUNS:
        raise InputError(f"the experiment has {len(seeds) * len(variants)} runs; the limit is {MAX_RUNS}")
    if ours := [key for own in (values["train"], *variants.values()) for key in _OURS if key in own]:
        raise InputError(f"the experiment sets {ours[0]} for each run: use dataset, seeds and output_dir")
    _check_names(values["predict"], [*(field.name for field in fields(Decoding)), "device", "dtype"], "predict")
    _check_names(values["judge"], ["model", "base_url", "concurrency", "timeout", "retries"], "judge")
    if (values["judge"] or values["metric"] == "reasoning") and not values["judge"].get("model"):
        raise InputError("judge must name a model")
    if values["metric"] not in COMPARABLE:
        raise InputError(f"metric must be one of {', '.join(COMPARABLE)}")

    beside = path.parent / values["config"]
    base = _read(beside if beside.is_file() else find_config(values["config"])) if values["config"] else {}
    shared = {key: value for key, value in {**base, **values["train"]}.items() if key not in _OURS}
    folder, dataset_name = Path(values["output_dir"]), values["dataset"]
    runs = [
        Run(name, seed, folder / name / f"seed-{seed}", {**shared, **own, "dataset_name": dataset_name, "seed": seed})
        for seed in seeds  # seed by seed, so that an experiment that is stopped early is still balanced
        for name, own in variants.items()
    ]
    predict = dict(values["predict"])
    loading = {key: predict.pop(key) for key in ("device", "dtype") if key in predict}
    try:
        launcher = shlex.split(values["launcher"])
    except ValueError as error:
        raise InputError(f"the launcher cannot be split into words: {error}") from None
    return Plan(
        path.stem,
        folder,
        dataset_name,
        values["split"],
        runs,
        Decoding(**predict),
        loading,
        values["judge"],
        values["metric"],
        values["all_pairs"],
        launcher,
        values["keep_models"],
    )
