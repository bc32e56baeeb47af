"""Results as tables, and tables as text, Markdown or LaTeX. Cells stay text in each."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import TYPE_CHECKING

from tabulate import SEPARATING_LINE, DataRow, Line, TableFormat, tabulate

from .results import Comparison, Cost, CostComparison, Scores, SeedScore

if TYPE_CHECKING:
    from evaluate_metrics.counterfactual_gap.gap_math import GapResult

TITLES = {
    "exam_score": "exam score",
    "f1": "F1",
    "holds_answer": "holds the answer",
    "vqa_accuracy": "VQA accuracy",
    "anls": "ANLS",
    "reasoning": "reasoning",
    "box_accuracy": "box accuracy",
    "box_accuracy_right": "in right answers",
    "box_accuracy_wrong": "in wrong answers",
    "gap": "gap",
    "both": "both right",
    "q_a": "Q-A",
    "qa_r": "QA-R",
    "q_ar": "Q-AR",
}
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"},
}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{round(value, 3) + 0.0:{sign}.3f}"


def span(interval: Sequence[float] | None, sign: str = "") -> str:
    return f"{number(interval[0], sign)} to {number(interval[1], sign)}" if interval else ""


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _markdown_rule(widths: list[int], _: list[str]) -> str:
    return "|" + "---|" * len(widths)


def _latex_begin(widths: list[int], _: list[str]) -> str:
    return r"\begin{tabular}{" + "l" * len(widths) + "}\n" + r"\hline"


def _text(lines: list[list[str]]) -> str:
    return tabulate(lines, tablefmt="plain", disable_numparse=True)


def _markdown(lines: list[list[str]]) -> str:
    row = DataRow("| ", " | ", " |")
    layout = TableFormat(None, _markdown_rule, None, None, row, row, 0, None)
    return tabulate(lines, "firstrow", layout, stralign=None, disable_numparse=True)


def _latex(lines: list[list[str]]) -> str:
    row = DataRow("", " & ", r" \\")
    rule, end = Line(r"\hline", "", "", ""), Line("\\hline\n\\end{tabular}", "", "", "")
    layout = TableFormat(_latex_begin, rule, None, end, row, row, 0, None)
    return tabulate(lines, "firstrow", layout, stralign=None, disable_numparse=True)


def _cell(text: str, style: str) -> str:
    text = " ".join(text.split()).replace(SEPARATING_LINE, "\ufffd")  # tabulate would draw a rule for that row
    if style == "markdown":
        return re.sub(r"[\\`*_~$\[\]<>|&]", r"\\\g<0>", text)
    return text.translate(str.maketrans(_LATEX)) if style == "latex" else text


def render(tables: Sequence[Table], style: str = "text", notes: Sequence[str] = ()) -> str:
    """The tables without their empty columns, and then `notes`, which are our own words."""
    blocks = []
    for table in tables:
        filled = [any(column) for column in zip(*table.rows, strict=True)]
        lines = []
        for line in (table.header, *table.rows):
            lines.append([_cell(text, style) for text in compress(line, filled)])
        if any(filled):
            blocks.append({"text": _text, "markdown": _markdown, "latex": _latex}[style](lines))
    if notes:
        blocks.append("\n".join(f"% {note}" if style == "latex" else note for note in notes))
    return "\n\n".join(blocks)


def _headline_table(result: Scores) -> Table:
    rows = []
    for name, value in vars(result).items():
        if isinstance(value, int | float):
            shown = number(value) if isinstance(value, float) else str(value)
            rows.append([name, shown, span(result.intervals.get(name))])
    return Table(["result", "value", "95% interval"], rows)


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def _counts_table(result: Scores) -> Table:
    counts = {"stop_reasons": result.stop_reasons, "judge": asdict(result.judge) if result.judge else {}}
    return Table(["counts", ""], [[name, _listed(own)] for name, own in counts.items() if own])


def _gap_table(gap: "GapResult") -> Table:
    # Pairs that come with neither programs nor controls, as C-VQA's do, are not sorted by whether the answer changes.
    counted = "answer changes" if gap["by_function"] or gap["controls"]["pairs"] else "all"
    groups = {counted: gap, "controls": gap["controls"], **gap["by_rule"]}
    groups.update({f"{name}()": own for name, own in gap["by_function"].items()})
    rows = [
        [
            name,
            str(own["pairs"]),
            number(own["original"]),
            number(own["counterfactual"]),
            number(own["gap"], "+"),
            span(own["intervals"]["gap"], "+"),
            number(own["both"]),
            span(own["intervals"]["both"]),
        ]
        for name, own in groups.items()
        if own["pairs"]
    ]
    return Table(["pairs", "n", "original", "edited", "gap", "95% interval", "both right", "95% interval"], rows)


def score_tables(result: Scores) -> list[Table]:
    tables = [_headline_table(result), _counts_table(result)]
    for name, groups in result.breakdowns.items():
        rows = [[own.group, str(own.n), number(own.exam_score), span(own.interval)] for own in groups]
        tables.append(Table([f"by {name.replace('_', ' ')}", "n", "exam score", "95% interval"], rows))
    if result.reasoning_by_kind:
        rows = [[own.group, str(own.n), number(own.reasoning), span(own.interval)] for own in result.reasoning_by_kind]
        tables.append(Table(["by kind", "judged", "reasoning", "95% interval"], rows))
    if result.detection and result.detection["all"].precision is not None:  # the file has boxes
        rows = [
            [name, str(own.n), number(own.accuracy), span(own.interval), number(own.precision), number(own.mean_iou)]
            for name, own in result.detection.items()
        ]
        tables.append(Table(["answers", "n", "box accuracy", "95% interval", "precision", "mean IoU"], rows))
    if result.counterfactual:
        tables.append(_gap_table(result.counterfactual))
    return tables


def _over_seeds(score: SeedScore | None) -> str:
    if not score:
        return ""
    return number(score.mean) + ("" if score.deviation is None else f" ± {number(score.deviation)}")


def _cost_cells(cost: Cost | None) -> list[str]:
    if not cost:
        return ["", ""]
    return ["" if cost.picture_tokens is None else f"{cost.picture_tokens:.1f}", number(cost.seconds)]


def _systems_table(result: Comparison) -> Table:
    others = [name for name in TITLES if name != result.metric]
    seeded = any(system.seeds > 1 for system in result.systems)
    costs = result.costs if isinstance(result, CostComparison) else {}
    rows = []
    for system in result.systems:
        tested = system.scores[result.metric]
        row = [system.name, str(system.seeds) if seeded else "", _over_seeds(tested), span(tested.interval)]
        row += [_over_seeds(system.scores.get(name)) for name in others]
        row += _cost_cells(costs.get(system.name))
        row += [str(count or "") for count in (system.unparsed, system.missing, system.unjudged)]
        rows.append(row)
        if isinstance(result, CostComparison) and (theirs := result.published.get(system.name)):
            figures = [_over_seeds(theirs.get(name)) for name in (result.metric, *others)]
            row = [f"{system.name} in {result.source}", "", figures[0], "", *figures[1:]]
            rows.append(row + [""] * (len(rows[-1]) - len(row)))
    header = ["system", "seeds", TITLES[result.metric], "95% interval", *(TITLES[name] for name in others)]
    return Table([*header, "picture tokens", "seconds", "unparsed", "missing", "unjudged"], rows)


def _differences_table(result: Comparison) -> Table:
    rows = [
        [
            pair.system,
            pair.against,
            number(pair.difference, "+"),
            span(pair.interval, "+"),
            p_value(pair.p),
            p_value(pair.p_corrected),
        ]
        for pair in result.comparisons
    ]
    return Table(["system", "against", f"{TITLES[result.metric]} difference", "95% interval", "p", "corrected p"], rows)


def comparison_tables(result: Comparison) -> list[Table]:
    notes = [[note] for note in result.notes] if isinstance(result, CostComparison) else []
    return [_systems_table(result), _differences_table(result), Table(["notes"], notes)]


def sample_note(questions: int, pictures: int) -> str:
    return f"{questions} questions on {pictures} pictures. Intervals resample pictures."


def timing_note(result: CostComparison) -> str:
    if len(result.timed_on) > 1:
        return f"The seconds do not compare: runs were timed on {' and on '.join(result.timed_on)}."
    return f"Seconds are the mean of {result.timed_questions} questions, asked one at a time on {result.timed_on[0]}."


def _cost_notes(result: CostComparison) -> list[str]:
    notes = []
    if any("box_accuracy" in system.scores for system in result.systems):
        notes.append("Box accuracy is the share of gold boxes that the model's own match at an IoU of 0.5.")
    if any(cost.picture_tokens is not None for cost in result.costs.values()):
        notes.append("Picture tokens are those that the language model reads for a question: the scene and the crops.")
    if result.timed_questions:
        notes.append(timing_note(result))
    return notes


def comparison_notes(result: Comparison) -> list[str]:
    seeds = [system.seeds for system in result.systems]
    notes = [sample_note(result.n, result.pictures)]
    if max(seeds) > 1:
        notes.append("Scores are means over seeds, ± one standard deviation. Intervals and p-values include it.")
    if min(seeds) == 1:
        notes.append("With one seed, an interval leaves out how much another training run would differ.")
    if len(result.comparisons) > 1:
        notes.append(f"The correction is Holm's, for {len(result.comparisons)} comparisons.")
    if isinstance(result, CostComparison):
        notes += _cost_notes(result)
    return notes


def write_comparison(result: Comparison, style: str) -> str:
    if style == "json":
        return json.dumps(result.to_dict())
    return render(comparison_tables(result), style, comparison_notes(result))
