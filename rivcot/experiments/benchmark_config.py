"""The config of an experiment that trains nothing: ways of prompting by benchmarks, with published figures."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

from ..scoring.metrics import FREE_TEXT, PAIR_SCORES, STAGES
from ..settings import validated
from ..wording import Wording
from .schedule import MAX_RUNS, JudgeConfig, folder_name

if TYPE_CHECKING:
    from ..client.judge_calls import JudgeOptions

CHANCE = "chance"
_OWN_SCORES = ("exam_score", "f1", *FREE_TEXT, *STAGES, "reasoning", *PAIR_SCORES)


@dataclass(frozen=True)
class Column:
    name: str
    metric: str
    rule: str | None = None  # for a score of pairs: of the pairs of this type alone
    scale: float = 1  # brings our figure to the published scale and sign


@dataclass(frozen=True)
class Benchmark:
    """A built dataset, or a task of lmms-eval. Its columns share one run for each row."""

    name: str
    columns: list[Column]
    dataset: str | None = None
    split: str = "test"
    task: str | None = None
    judged: bool = False  # whether the task's scorer asks a judge

    def __post_init__(self) -> None:
        folder_name(self.name)
        if bool(self.dataset) == bool(self.task):
            raise InputError(f"the benchmark {self.name} must have either a dataset or a task")
        if not self.columns:
            raise InputError(f"the benchmark {self.name} must have columns")
        if self.task and self.split != Benchmark.split:
            raise InputError(f"the task of {self.name} has its own split")
        if self.dataset and self.judged:
            raise InputError(f"judged is for a task; to judge {self.name}, give a column the metric reasoning")
        for column in self.columns:
            if self.dataset and column.metric not in _OWN_SCORES:
                raise InputError(f"the metric of {column.name} must be one of {', '.join(_OWN_SCORES)}")
            if column.rule and (self.task or column.metric not in PAIR_SCORES):
                raise InputError(f"the rule of {column.name} needs a dataset and one of {', '.join(PAIR_SCORES)}")

    @property
    def needs_judge(self) -> bool:
        return self.judged if self.task else any(column.metric == "reasoning" for column in self.columns)


@dataclass(frozen=True)
class Published:
    method: str
    model: str
    figures: list[float | None]  # in the order of the columns
    row: str | None = None  # the row of ours that it stands beside


@dataclass(frozen=True)
class _File:
    """The keys of the YAML file."""

    output_dir: str
    rows: list[dict[str, object]]
    benchmarks: list[dict[str, object]]
    model: str | None = None
    predict: dict[str, object] = field(default_factory=dict)
    judge: dict[str, object] = field(default_factory=dict)
    harness: str = "lmms-eval"
    wording: str = ""
    chance: bool = False
    source: str = ""
    published: list[dict[str, object]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BenchmarkConfig:
    name: str
    folder: Path
    rows: dict[str, dict[str, object]]  # by name, all its keywords of `predict`
    benchmarks: list[Benchmark]
    judge: "JudgeOptions"
    harness: list[str]
    chance: bool  # whether the table has a row for it
    source: str
    published: list[Published]
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        return [column.name for benchmark in self.benchmarks for column in benchmark.columns]

    def __post_init__(self) -> None:
        _refuse_repeats("benchmarks", (benchmark.name for benchmark in self.benchmarks))
        _refuse_repeats("columns", self.columns)
        if not 0 < (runs := len(self.rows) * len(self.benchmarks)) <= MAX_RUNS:
            raise InputError(f"the rows and benchmarks make {runs} runs, and must make from 1 to {MAX_RUNS}")
        if not self.harness:
            raise InputError("harness must be a command, such as lmms-eval")
        if self.published and not self.source:
            raise InputError("published figures need a source, which says whose they are")
        for own in self.published:
            if len(own.figures) != len(self.columns):
                raise InputError(f"{own.method} has {len(own.figures)} figures for {len(self.columns)} columns")
            if own.row is not None and own.row not in (*self.rows, *[CHANCE] * self.chance):
                raise InputError(f"the row of {own.method} must be one of {', '.join(self.rows)}, not {own.row!r:.80}")


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise InputError(f"two {what} are called {name}")
        seen.add(name.casefold())


def _benchmark(values: Mapping[str, object], where: str) -> Benchmark:
    columns = values.get("columns")
    for column in columns if isinstance(columns, list) else ():
        if isinstance(column, dict):  # by itself, so that a message names the column's own key
            validated(Column, column, f"a column of {where}")
    return validated(Benchmark, values, where)


def _rows(file: _File, model: str | None, wording: Wording) -> dict[str, dict[str, object]]:
    if not all("name" in row for row in file.rows):
        raise InputError("each of the rows needs a `name`")
    names = [folder_name(str(row["name"])) for row in file.rows]
    _refuse_repeats("rows", names)
    rows = {}
    for name, row in zip(names, file.rows, strict=True):
        own = {**file.predict, **{key: value for key, value in row.items() if key != "name"}}
        named = own.get("model") or (None if "base_url" in row else file.model)
        rows[name] = {**own, "model": model or named if named or "base_url" not in own else None}
        if prompt := wording.recipe_keys(str(own.get("format"))).get("prompt"):
            rows[name]["prompt"] = prompt
    return rows


def benchmark_config(
    path: Path, values: Mapping[str, object], model: str | None = None, dataset: str | None = None
) -> BenchmarkConfig:
    """`model` replaces each one that runs here, and `dataset` that of a config with one benchmark."""
    file = validated(_File, {key: value for key, value in values.items() if value is not None}, str(path))
    try:
        harness = shlex.split(file.harness)
    except ValueError as error:
        raise InputError(f"the harness cannot be split into words: {error}") from None
    benchmarks = [_benchmark(own, f"benchmark {number}") for number, own in enumerate(file.benchmarks, 1)]
    if dataset and [bool(own.dataset) for own in benchmarks] != [True]:
        raise InputError("--dataset does not go with these benchmarks, each of which names its own")
    wording = Wording.read(file.wording)
    return BenchmarkConfig(
        name=path.stem,
        folder=Path(file.output_dir),
        rows=_rows(file, model, wording),
        benchmarks=[replace(own, dataset=dataset or own.dataset) for own in benchmarks],
        judge=validated(JudgeConfig, file.judge, "judge").options(wording),
        harness=harness,
        chance=file.chance,
        source=file.source,
        published=[validated(Published, own, "an entry of published") for own in file.published],
        notes=file.notes,
    )
