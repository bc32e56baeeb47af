"""Our figures on benchmarks, in one table with the published ones."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from modeling_rivcot.limits import InputError

from ..scoring.metrics import PAIR_SCORES
from ..scoring.results import Interval, Scores
from ..scoring.tables import Table, render

if TYPE_CHECKING:
    from .benchmark_config import BenchmarkConfig, Column
    from .harness_calls import TaskResults

OURS = "measured here"


@dataclass(frozen=True)
class Figure:
    """On the scale of its column."""

    value: float
    interval: Interval = None


@dataclass(frozen=True)
class BenchmarkRow:
    method: str
    model: str
    source: str  # whose figures they are
    figures: dict[str, Figure]  # by column, without those that were skipped


@dataclass(frozen=True)
class BenchmarkTable:
    columns: list[str]
    rows: list[BenchmarkRow]
    skipped: dict[str, str]  # the cause, by ROW/BENCHMARK
    flaws: dict[str, str]  # likewise, for a run with questions that were not asked or not judged
    notes: list[str]

    def to_dict(self) -> dict[str, object]:
        return asdict(self)


def _scaled(column: "Column", value: float, interval: Interval) -> Figure:
    return Figure(value * column.scale + 0.0, interval and sorted(end * column.scale + 0.0 for end in interval))


def own_figure(column: "Column", scores: Scores) -> Figure:
    own: Mapping[str, Any] = vars(scores)
    pairs: Mapping[str, Any] = scores.counterfactual or {}
    if column.metric in PAIR_SCORES:
        own = pairs.get("by_rule", {}).get(column.rule, {}) if column.rule else pairs
    if own.get(column.metric) is None:
        of_rule = f" for the rule {column.rule}" if column.rule else ""
        rules = ", ".join(pairs.get("by_rule", ())) if column.rule else ""
        known = f"; its rules are {rules}" if rules else ""
        raise InputError(f"the dataset of the column {column.name} has no score {column.metric}{of_rule}{known}")
    return _scaled(column, own[column.metric], own["intervals"].get(column.metric))


def task_figure(column: "Column", results: "TaskResults") -> Figure:
    value = results.value(column.metric)
    if value is None:
        known = [
            name.removesuffix(",none")
            for name in results.metrics
            if "stderr" not in name and results.value(name) is not None
        ]
        raise InputError(
            f"the task of the column {column.name} has no metric {column.metric}; it has {', '.join(known)}"
        )
    name, comma, filter_ = column.metric.partition(",")
    error = results.value(f"{name}_stderr{comma}{filter_}")
    return _scaled(column, value, [value - 1.96 * error, value + 1.96 * error] if error else None)


def table_rows(config: "BenchmarkConfig", ours: Sequence[BenchmarkRow]) -> list[BenchmarkRow]:
    """Each of ours with the published rows that stand beside it, and then the other published rows."""
    beside: dict[str | None, list[BenchmarkRow]] = {row.method: [row] for row in ours}
    for own in config.published:
        figures = {name: Figure(v) for name, v in zip(config.columns, own.figures, strict=True) if v is not None}
        beside.setdefault(own.row, []).append(BenchmarkRow(own.method, own.model, config.source, figures))
    return [row for rows in beside.values() for row in rows]


def _cell(figure: Figure | None, source: str, digits: int) -> str:
    if figure is None:
        return "skipped" if source == OURS else ""
    value, *ends = (f"{round(own, digits) + 0.0:.{digits}f}" for own in (figure.value, *(figure.interval or ())))
    return f"{value} ({' to '.join(ends)})" if ends else value


def _digits(table: BenchmarkTable, column: str) -> int:
    """Three for fractions, and one for points."""
    figures = [row.figures[column] for row in table.rows if column in row.figures]
    return 3 if all(abs(number) <= 1 for own in figures for number in (own.value, *(own.interval or ()))) else 1


def _by_cause(heading: str, causes: Mapping[str, str]) -> Table:
    rows: dict[tuple[str, str], list[str]] = {}
    for run, cause in causes.items():
        row, _, benchmark = run.partition("/")
        rows.setdefault((benchmark, cause), []).append(row)
    return Table([heading, "rows", "cause"], [[name, ", ".join(own), cause] for (name, cause), own in rows.items()])


def write_table(table: BenchmarkTable, style: str) -> str:
    """`style` is text, markdown or json."""
    if style == "json":
        return json.dumps(table.to_dict(), indent=2)
    digits, lines = {name: _digits(table, name) for name in table.columns}, []
    for row in table.rows:
        cells = [_cell(row.figures.get(name), row.source, digits[name]) for name in table.columns]
        lines.append([row.method, row.model, row.source, *cells])
    figures = Table(["method", "model", "figures", *table.columns], lines)
    notes = Table(["notes"], [[note] for note in table.notes])
    spans = any(figure.interval for row in table.rows for figure in row.figures.values())
    tables = [figures, _by_cause("skipped", table.skipped), _by_cause("incomplete", table.flaws), notes]
    return render(tables, style, ["In brackets: the 95% interval."] * spans)
