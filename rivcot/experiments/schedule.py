"""An experiment's config, checked and spelt out as runs."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from modeling_rivcot.configuration_rivcot import Decoding, Recipe
from modeling_rivcot.limits import InputError

from ..resources import find_config
from ..scoring.metrics import COMPARABLE
from ..scoring.results import SeedScore
from ..scoring.tables import TITLES
from ..settings import read_settings, validated
from ..wording import Wording

if TYPE_CHECKING:
    from ..client.judge_calls import JudgeOptions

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
    against: str = ""
    timed_questions: int = 16
    launcher: str = ""
    keep_models: bool = True
    keep_features: bool = False
    devices_per_run: int = 1
    wording: str = ""
    source: str = ""
    published: dict[str, dict[str, float | list[float]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not all(0 <= seed < 2**32 for seed in self.seeds) or len(set(self.seeds)) < len(self.seeds):
            raise InputError("seeds must be different whole numbers, from 0 up")
        runs = len(self.seeds) * len(self.formats)
        if runs > MAX_RUNS:
            raise InputError(f"the experiment has {runs} runs; the limit is {MAX_RUNS}")
        if (self.judge or self.metric == "reasoning") and not self.judge.get("model"):
            raise InputError("judge must name a model")
        if self.against and self.all_pairs:
            raise InputError("set against or all_pairs, not both")
        if self.timed_questions < 0:
            raise InputError("timed_questions must be a whole number, from 0 up")
        if self.devices_per_run < 1:
            raise InputError("devices_per_run must be 1 or more")
        if self.published and not self.source:
            raise InputError("published figures need a source, which says whose they are")
        for name, figures in self.published.items():
            if unknown := figures.keys() - TITLES.keys():
                raise InputError(f"a published score of {name} must be one of {', '.join(TITLES)}, not {min(unknown)}")
            if any(isinstance(own, list) and len(own) != 2 for own in figures.values()):
                raise InputError(f"a published score of {name} is a number, or [mean, deviation]")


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
    api_key_env: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    retries: int | None = None

    def options(self, wording: Wording) -> "JudgeOptions":
        values = {**asdict(self), "prompt": wording.judge if self.model else None}
        return cast("JudgeOptions", {key: value for key, value in values.items() if value is not None})


@dataclass(frozen=True)
class _Entry:
    """One of `formats`."""

    training: dict[str, object]
    predict: dict[str, object]
    model: str | None  # the entry whose trained model it uses


@dataclass(frozen=True)
class Run:
    name: str
    seed: int
    folder: Path
    training: dict[str, object]  # a whole training config, but for its folders
    decoding: Decoding
    device: str | None  # for predicting, as is the dtype
    dtype: str | None
    reuses: str | None = None  # the entry whose model of the same seed it predicts with

    @property
    def model(self) -> Path:
        folder = self.folder.parents[1] / self.reuses / self.folder.name if self.reuses else self.folder
        return folder / "model"

    @property
    def trained(self) -> Path:
        """The file that marks the model as whole."""
        return self.model.with_name("trained")

    @property
    def has_model(self) -> bool:
        return self.trained.exists() and self.model.is_dir()

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.jsonl"

    @property
    def state(self) -> str:
        if self.predictions.exists():
            return "finished"
        if self.trained.exists():
            return "trained"
        return "started" if self.model.exists() and not self.reuses else "to do"


@dataclass(frozen=True)
class Schedule:
    name: str
    folder: Path
    dataset: str
    split: str
    runs: list[Run]
    judge: "JudgeOptions"
    metric: str
    all_pairs: bool
    against: str | None
    timed_questions: int
    launcher: list[str]
    keep_models: bool
    keep_features: bool
    devices_per_run: int
    source: str
    published: dict[str, dict[str, SeedScore]]
    notes: list[str]

    def by_model(self) -> list[list[Run]]:
        """For each model, the run that trains it and then those that reuse it."""
        groups = {run.model: [run] for run in self.runs if not run.reuses}
        for run in self.runs:
            if run.reuses:
                groups[run.model].append(run)
        return list(groups.values())


def folder_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.+-]{0,63}", name):
        raise InputError(f"the name {name!r:.80} cannot name a folder; use letters, digits and hyphens")
    return name


def _entry(given: object) -> tuple[str, _Entry]:
    own = dict(given) if isinstance(given, dict) else {"format": given}
    predict, model = own.pop("predict", None) or {}, own.pop("model", None)
    if model is not None:
        if "name" not in own:
            raise InputError(f"the entry that reuses the model of {model!s:.80} needs a `name`")
    elif isinstance(own.get("format"), str):
        Recipe(str(own["format"]))
    else:
        raise InputError(
            f"an entry of formats is a format's name, or settings with `format` or `model`, not {given!r:.80}"
        )
    name = folder_name(str(own.pop("name", own.get("format"))))
    if model is not None and own:
        raise InputError(f"{name} reuses a trained model, so it takes only `predict`, not {next(iter(own))}")
    if not isinstance(predict, dict):
        raise InputError(f"the predict of {name} must hold settings, such as {{crops: oracle}}")
    return name, _Entry(own, predict, None if model is None else str(model))


def _entries(formats: list[object]) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for name, entry in map(_entry, formats):
        if name.casefold() in map(str.casefold, entries):
            raise InputError(f"two entries of formats are called {name}; give one a `name`")
        entries[name] = entry
    trained = [name for name, entry in entries.items() if entry.model is None]
    for name, entry in entries.items():
        if entry.model is not None and entry.model not in trained:
            known = ", ".join(trained) or "there is none"
            raise InputError(f"the model of {name} must be an entry that trains one ({known}), not {entry.model!r:.80}")
    return entries


def _read_config(path: Path, given: Mapping[str, object]) -> ExperimentConfig:
    values = {key: value for own in (read_settings(path), given) for key, value in own.items() if value is not None}
    config = validated(ExperimentConfig, values, str(path))
    for key in ("dataset", "output_dir", "formats", "seeds"):
        if not getattr(config, key):
            raise InputError(f"{path} must set {key}")
    return config


def _runs(config: ExperimentConfig, folder: Path, wording: Wording, model: str | None) -> list[Run]:
    """`folder` holds the experiment's file, beside which its training config may lie."""
    entries = _entries(config.formats)
    if config.against and config.against not in entries:
        raise InputError(f"against must be one of {', '.join(entries)}, not {config.against!r:.80}")
    if unknown := config.published.keys() - entries.keys():
        raise InputError(f"published figures are for {', '.join(entries)}, not {min(unknown)}")
    for own in (config.train, *(entry.training for entry in entries.values())):
        for key in _OURS:
            if key in own:
                raise InputError(f"the experiment sets {key} for each run: use dataset, seeds and output_dir")
    beside = folder / config.config
    base = read_settings(beside if beside.is_file() else find_config(config.config)) if config.config else {}
    shared = {key: value for key, value in {**base, **config.train}.items() if key not in _OURS}
    validated(PredictConfig, config.predict, "predict")  # so that no entry is blamed for a mistake there
    runs = []
    for seed in config.seeds:  # seed by seed, so that an experiment that is stopped early is still balanced
        for name, entry in entries.items():
            training = {**shared, **entries[entry.model or name].training, "dataset_name": config.dataset, "seed": seed}
            training |= wording.recipe_keys(str(training["format"])) | ({"model_name_or_path": model} if model else {})
            predict = asdict(validated(PredictConfig, {**config.predict, **entry.predict}, f"the predict of {name}"))
            device, dtype = predict.pop("device"), predict.pop("dtype")
            out = Path(config.output_dir, name, f"seed-{seed}")
            runs.append(Run(name, seed, out, training, Decoding(**predict), device, dtype, entry.model))
    return runs


def _published(figure: float | list[float]) -> SeedScore:
    mean, deviation = figure if isinstance(figure, list) else (figure, None)
    return SeedScore(mean, deviation, None, [])


def read_schedule(name: str, model: str | None = None, **given: object) -> Schedule:
    """`model` replaces the one that is trained, and `given` the config's keys."""
    path = find_config(name, "experiments")
    config = _read_config(path, given)
    wording = Wording.read(config.wording)
    try:
        launcher = shlex.split(config.launcher)
    except ValueError as error:
        raise InputError(f"the launcher cannot be split into words: {error}") from None
    return Schedule(
        name=path.stem,
        folder=Path(config.output_dir),
        dataset=config.dataset,
        split=config.split,
        runs=_runs(config, path.parent, wording, model),
        judge=validated(JudgeConfig, config.judge, "judge").options(wording),
        metric=config.metric,
        all_pairs=config.all_pairs,
        against=config.against or None,
        timed_questions=config.timed_questions,
        launcher=launcher,
        keep_models=config.keep_models,
        keep_features=config.keep_features,
        devices_per_run=config.devices_per_run,
        source=config.source,
        published={name: {key: _published(own) for key, own in row.items()} for name, row in config.published.items()},
        notes=config.notes,
    )
