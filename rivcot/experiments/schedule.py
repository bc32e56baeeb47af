"""An experiment's config, checked and spelt out as runs."""

import re
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

import yaml

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.retrieval import Decoding

from ..evaluation.metrics import COMPARABLE
from ..storage.resources import find_config
from ..validation import validated

if TYPE_CHECKING:
    from evaluate_metrics.reasoning_judge.judge_calls import JudgeOptions

MAX_RUNS = 1000
_OURS = ("dataset_name", "seed", "output_dir", "features_dir")  # of a training config, set for each run


@dataclass(frozen=True)
class ExperimentConfig:
    """The keys of the YAML file."""

    dataset: str
    output_dir: str
    formats: list[object]
    split: str = "test"
    seeds: list[int] = field(default_factory=lambda: [0])
    config: str = ""
    train: dict[str, object] = field(default_factory=dict)
    predict: dict[str, object] = field(default_factory=dict)
    judge: dict[str, object] = field(default_factory=dict)
    metric: str = field(default="exam_score", metadata={"choices": COMPARABLE})
    all_pairs: bool = False
    launcher: str = ""
    keep_models: bool = True

    def __post_init__(self) -> None:
        if not all(0 <= seed < 2**32 for seed in self.seeds) or len(set(self.seeds)) < len(self.seeds):
            raise InputError("seeds must be different whole numbers, from 0 up")
        runs = len(self.seeds) * len(self.formats)
        if runs > MAX_RUNS:
            raise InputError(f"the experiment has {runs} runs; the limit is {MAX_RUNS}")
        if (self.judge or self.metric == "reasoning") and not self.judge.get("model"):
            raise InputError("judge must name a model")


@dataclass(frozen=True)
class PredictConfig(Decoding):
    """The keys under `predict`."""

    device: str | None = None
    dtype: str | None = None


@dataclass(frozen=True)
class JudgeConfig:
    """The keys under `judge`. One that is left out has the default of the metric `reasoning_judge`."""

    model: str | None = None
    base_url: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    retries: int | None = None

    def options(self) -> "JudgeOptions":
        return cast("JudgeOptions", {key: value for key, value in asdict(self).items() if value is not None})


@dataclass(frozen=True)
class Run:
    name: str
    seed: int
    folder: Path
    training: dict[str, object]  # a whole training config, but for its folders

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
class Schedule:
    name: str
    folder: Path
    dataset: str
    split: str
    runs: list[Run]
    decoding: Decoding
    device: str | None  # for predicting, as is the dtype
    dtype: str | None
    judge: "JudgeOptions"
    metric: str
    all_pairs: bool
    launcher: list[str]
    keep_models: bool


def _read(path: Path) -> dict[str, object]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings, one `name: value` a line")
    return values


def _variants(entries: list[object]) -> dict[str, dict[str, object]]:
    """Each entry of `formats` by its name, with its own training settings."""
    variants: dict[str, dict[str, object]] = {}
    for entry in entries:
        own = dict(entry) if isinstance(entry, dict) else {"format": entry}
        if not isinstance(own.get("format"), str):
            raise InputError(f"an entry of formats is a format's name, or settings with `format`, not {entry!r:.80}")
        Recipe(str(own["format"]))
        name = str(own.pop("name", own["format"]))
        if not re.fullmatch(r"[^\W_][\w.+-]{0,63}", name):
            raise InputError(f"the name {name!r:.80} cannot name a folder; use letters, digits and hyphens")
        if name.casefold() in map(str.casefold, variants):
            raise InputError(f"two entries of formats are called {name}; give one a `name`")
        variants[name] = own
    return variants


def _read_config(path: Path, dataset: str | None, out: Path | None) -> ExperimentConfig:
    values = {key: value for key, value in _read(path).items() if value is not None}
    if dataset:
        values["dataset"] = dataset
    if out:
        values["output_dir"] = str(out)
    config = validated(ExperimentConfig, values, str(path))
    for key in ("dataset", "output_dir", "formats", "seeds"):
        if not getattr(config, key):
            raise InputError(f"{path} must set {key}")
    return config


def _runs(config: ExperimentConfig, folder: Path) -> list[Run]:
    """`folder` holds the experiment's file, beside which its training config may lie."""
    variants = _variants(config.formats)
    for own in (config.train, *variants.values()):
        for key in _OURS:
            if key in own:
                raise InputError(f"the experiment sets {key} for each run: use dataset, seeds and output_dir")
    beside = folder / config.config
    base = _read(beside if beside.is_file() else find_config(config.config)) if config.config else {}
    shared = {key: value for key, value in {**base, **config.train}.items() if key not in _OURS}
    runs = []
    for seed in config.seeds:  # seed by seed, so that an experiment that is stopped early is still balanced
        for name, own in variants.items():
            training = {**shared, **own, "dataset_name": config.dataset, "seed": seed}
            runs.append(Run(name, seed, Path(config.output_dir, name, f"seed-{seed}"), training))
    return runs


def read_schedule(name: str, dataset: str | None = None, out: Path | None = None) -> Schedule:
    path = find_config(name, "experiments")
    config = _read_config(path, dataset, out)
    decoding = asdict(validated(PredictConfig, config.predict, "predict"))
    device, dtype = decoding.pop("device"), decoding.pop("dtype")
    try:
        launcher = shlex.split(config.launcher)
    except ValueError as error:
        raise InputError(f"the launcher cannot be split into words: {error}") from None
    return Schedule(
        name=path.stem,
        folder=Path(config.output_dir),
        dataset=config.dataset,
        split=config.split,
        runs=_runs(config, path.parent),
        decoding=Decoding(**decoding),
        device=device,
        dtype=dtype,
        judge=validated(JudgeConfig, config.judge, "judge").options(),
        metric=config.metric,
        all_pairs=config.all_pairs,
        launcher=launcher,
        keep_models=config.keep_models,
    )
