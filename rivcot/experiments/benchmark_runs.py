"""The runs of an experiment that trains nothing: each row's prompting on each benchmark."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from dataset_scripts.reader import Split, locate, open_split
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError

from ..counterfactual.coct.settings import PromptingSettings
from ..inference.command import predict
from ..inference.engine import Engine
from ..inference.idle_settings import check_idle_settings
from ..inference.predictions import Method, run_settings
from ..outputs.grid import Grid
from ..outputs.writing import write_lines
from ..resources import DEFAULT_MODEL, public_name
from ..scoring import scores
from ..scoring.baselines import chance
from ..scoring.grades import answer_key, grade
from ..scoring.judge import check_judge
from ..scoring.prediction_files import awaits_retry, read_predictions
from ..scoring.systems import graded_systems
from ..settings import validated
from . import harness_calls
from .benchmark_config import CHANCE, Benchmark, BenchmarkConfig
from .benchmark_table import (
    OURS,
    BenchmarkRow,
    BenchmarkTable,
    Figure,
    own_figure,
    table_rows,
    task_figure,
    write_table,
)
from .harness_calls import AbsentError

logger = logging.getLogger(__name__)
_FIT_CHECKED = 8  # questions. A prompt is mostly its examples, and `predict` checks every one when its run starts.
_NOT_FOR_TASKS = ("samples", "temperature", "timeout", "retries", "blind", "prompt")


@dataclass
class BenchmarkRun:
    row: str
    benchmark: Benchmark
    settings: PromptingSettings
    folder: Path
    absent: str | None = None  # why it is skipped
    identity: dict[str, object] = field(default_factory=dict)  # all that its answers depend on
    figures: dict[str, Figure] = field(default_factory=dict)
    flaw: str = ""

    @property
    def name(self) -> str:
        return f"{self.row}/{self.benchmark.name}"

    @property
    def result(self) -> Path:
        return self.folder / (harness_calls.RESULTS if self.benchmark.task else "predictions.jsonl")

    @property
    def state(self) -> str:
        if self.absent:
            return "skipped"
        if self.result.exists():
            return "started" if self.benchmark.dataset and awaits_retry(self.result) else "finished"
        return "started" if any(path.stat().st_size for path in self.folder.glob("*.partial/rows-*")) else "to do"


def planned_runs(config: BenchmarkConfig) -> list[BenchmarkRun]:
    """Benchmark by benchmark, so that an experiment that is stopped early has whole columns."""
    rows = {}
    for name, values in config.rows.items():
        try:
            rows[name] = validated(PromptingSettings, values, "its settings")
            rows[name].decoding(), rows[name].engine()  # each refuses what it cannot take
        except InputError as error:
            raise InputError(f"the row {name}: {error}") from None
    return [
        BenchmarkRun(name, benchmark, settings, config.folder / name / benchmark.name)
        for benchmark in config.benchmarks
        for name, settings in rows.items()
    ]


def _require_dataset(dataset: str) -> None:
    try:
        locate(dataset)
    except InputError as error:
        raise AbsentError(str(error)) from None


def _require_inputs(config: BenchmarkConfig, run: BenchmarkRun) -> None:
    benchmark, settings, has_key = run.benchmark, run.settings, os.environ.get("OPENAI_API_KEY")
    if benchmark.dataset:
        _require_dataset(benchmark.dataset)
        if benchmark.needs_judge and "model" not in config.judge:
            raise AbsentError("it needs a judge, and the config names none")
        named = config.judge.get("base_url") or config.judge.get("api_key_env") or os.environ.get("OPENAI_BASE_URL")
        if benchmark.needs_judge and not (has_key or named):
            raise AbsentError("its judge needs a base_url, or OPENAI_API_KEY")
    elif settings.base_url:
        raise AbsentError("lmms-eval runs a local model, and this one is on a server")
    elif not run.result.exists():
        harness_calls.installed(config.harness)
        if benchmark.needs_judge and not (has_key or os.environ.get("AZURE_API_KEY")):
            raise AbsentError("its scorer asks a judge, and OPENAI_API_KEY is not set")
    if (
        settings.base_url
        and "//api.openai.com" in settings.base_url
        and not (has_key or settings.api_key_env or run.result.exists())
    ):
        raise AbsentError("its model is OpenAI's, and OPENAI_API_KEY is not set")
    if settings.examples:
        _require_dataset(settings.examples)
    if settings.translator and not Path(settings.translator).exists():
        raise AbsentError(f"there is no translator folder {settings.translator!r}; `rivcot translator` trains one")


def _check_columns(benchmark: Benchmark, split: Split) -> None:
    """Scoring empty replies shows which scores a split has."""
    key = answer_key(split.records(pictures=False))
    if benchmark.needs_judge and not any(record.solution.explanation.strip() for record in key):
        raise InputError(f"the judge needs gold explanations, and {benchmark.dataset} has none")
    if columns := [column for column in benchmark.columns if column.metric != "reasoning"]:
        empty = scores.score(grade([{"id": record.id, "text": ""} for record in key], key))
        for column in columns:
            own_figure(column, empty)


def _check_fit(method: Method, settings: PromptingSettings, split: Split | None, engine: Engine) -> None:
    """A task's questions are not at hand, so the examples' own stand in for them."""
    split = split or open_split(str(settings.examples), settings.examples_split)
    records = list(islice(split.records(), _FIT_CHECKED))
    method.prepare((record.id, Job(record.image, record.question)) for record in records)
    method.check_fit(split, {record.id for record in records}, engine, settings.decoding())


def _identity(config: BenchmarkConfig, run: BenchmarkRun, split: Split | None) -> dict[str, object]:
    """It refuses what `predict` or the plugin would."""
    settings = run.settings
    decoding, engine = settings.decoding(), settings.engine()
    check_idle_settings(engine, decoding, examples=settings.examples is not None)
    method = settings.method_for(split)
    if method and settings.examples and not engine.base_url and run.state != "finished":
        _check_fit(method, settings, split, engine)
    prompting = method.identity if method else {}
    if split is None:
        if unusable := [name for name in _NOT_FOR_TASKS if name in settings.changed()]:
            raise InputError(f"a task of lmms-eval takes no {unusable[0]}")
        harness_calls.model_flags(settings.changed())
        asking = {**vars(decoding), **engine.identity, **engine.locating(decoding)}
        asking.update(task=run.benchmark.task, harness=config.harness[1:])
        return {**prompting, **{key: value for key, value in asking.items() if key != "batch_size"}}
    return {**prompting, **run_settings(split, engine, decoding)}


def _grid(config: BenchmarkConfig) -> Grid:
    return Grid(config.folder, "experiment on benchmarks", "an experiment on benchmarks")


def check_runs(config: BenchmarkConfig, runs: Sequence[BenchmarkRun]) -> None:
    """Mark the runs whose data is absent, and refuse what would stop another later. Nothing is written."""
    _grid(config).guard().refuse_foreign_files()
    splits: dict[str, Split] = {}
    for run in runs:
        benchmark = run.benchmark
        try:
            _require_inputs(config, run)
            if benchmark.dataset and benchmark.name not in splits:
                splits[benchmark.name] = open_split(benchmark.dataset, benchmark.split)
                _check_columns(benchmark, splits[benchmark.name])
                if benchmark.needs_judge:
                    check_judge(**config.judge)
            run.identity = run.identity or _identity(config, run, splits.get(benchmark.name))
        except AbsentError as absent:
            run.absent = str(absent)
        except InputError as error:
            raise InputError(f"{run.name}: {error}") from None
        if run.state in ("started", "finished"):
            _grid(config).guard(run.folder).refuse_other_settings(run.identity)


def _flaw(errors: int, unjudged: int) -> str:
    counts = {"questions that could not be asked": errors, "replies without a verdict": unjudged}
    return "; ".join(f"{what}: {count}" for what, count in counts.items() if count)


def _run_task(config: BenchmarkConfig, run: BenchmarkRun) -> None:
    if run.state != "finished":
        command = [*harness_calls.installed(config.harness), *harness_calls.model_flags(run.settings.changed())]
        harness_calls.run_task(command, str(run.benchmark.task), run.folder)
    results = harness_calls.stored_results(run.folder)
    run.figures = {column.name: task_figure(column, results) for column in run.benchmark.columns}
    run.flaw = _flaw(results.errors, results.unjudged)


def _run_dataset(config: BenchmarkConfig, run: BenchmarkRun) -> None:
    benchmark = run.benchmark
    if run.state != "finished":
        logger.info(predict(benchmark.dataset, split=benchmark.split, out=run.result, **run.settings.changed()))
        if not run.settings.base_url:
            from ..devices import free_memory

            free_memory()
    split = open_split(str(benchmark.dataset), benchmark.split)
    [graded] = graded_systems({"": [run.result]}, split, config.judge if benchmark.needs_judge else {})[""]
    own = scores.score(graded)
    run.figures = {column.name: own_figure(column, own) for column in benchmark.columns}
    errors = sum("error" in row for row in read_predictions(run.result))
    run.flaw = _flaw(errors, own.judge.unjudged if own.judge else 0)


def _run_all(config: BenchmarkConfig, runs: Sequence[BenchmarkRun]) -> None:
    for number, run in enumerate(runs, 1):
        if run.absent:
            continue
        logger.info("Run %d of %d: %s (%s).", number, len(runs), run.name, run.state)
        if run.state == "to do":
            _grid(config).guard(run.folder).record(run.identity)
        try:
            (_run_task if run.benchmark.task else _run_dataset)(config, run)
        except AbsentError as absent:  # the harness loads the model before it finds out, so it is asked only once
            logger.warning("Skipping %s: %s.", run.benchmark.name, absent)
            for other in runs:
                if other.benchmark is run.benchmark and other.state == "to do":
                    other.absent = str(absent)
        except InputError as error:
            raise InputError(f"{run.name}: {error}") from None


def _chance(config: BenchmarkConfig) -> dict[str, Figure]:
    """The exam score of guessing, as the RIV-CoT paper counts it, on each dataset that is there."""
    figures = dict[str, Figure]()
    for benchmark in (own for own in config.benchmarks if own.dataset):
        with suppress(InputError):  # its runs name it as absent
            guessed = chance(list(open_split(str(benchmark.dataset), benchmark.split).records(pictures=False)))["paper"]
            figures |= {
                own.name: Figure(guessed * own.scale) for own in benchmark.columns if own.metric == "exam_score"
            }
    return figures


def _table(config: BenchmarkConfig, runs: Sequence[BenchmarkRun]) -> BenchmarkTable:
    ours: dict[str, BenchmarkRow] = {}
    for run in runs:
        model = run.settings.served_model or public_name(run.settings.model or DEFAULT_MODEL)
        ours.setdefault(run.row, BenchmarkRow(run.row, model, OURS, {})).figures.update(run.figures)
    if config.chance:
        ours[CHANCE] = BenchmarkRow(CHANCE, "", OURS, _chance(config))
    skipped = {run.name: run.absent for run in runs if run.absent}
    flaws = {run.name: run.flaw for run in runs if run.flaw}
    return BenchmarkTable(config.columns, table_rows(config, list(ours.values())), skipped, flaws, config.notes)


def run_benchmarks(
    config: BenchmarkConfig, runs: Sequence[BenchmarkRun], inputs: Sequence[Path], overwrite: bool
) -> BenchmarkTable:
    """Do what is left of the runs, and write their table."""
    sources = {own for run in runs for own in (run.settings.model, run.settings.examples, run.settings.translator)}
    sources |= {benchmark.dataset for benchmark in config.benchmarks}
    read = [*inputs, *(Path(own) for own in sources if own)]
    files = {
        style: config.folder / f"results-{config.name}.{end}" for style, end in [("markdown", "md"), ("json", "json")]
    }
    with _grid(config).opened(lambda: check_runs(config, runs), read, overwrite, files.values()):
        for run in runs:
            if run.absent:
                logger.warning("Skipping %s: %s.", run.name, run.absent)
        _run_all(config, runs)
        table = _table(config, runs)
        for style, path in files.items():
            write_lines(path, [write_table(table, style)])
    return table
