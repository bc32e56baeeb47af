"""Results as tables, and tables as text, Markdown or LaTeX. Cells stay text in each."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

TITLES = {
    "exam_score": "exam score",
    "f1": "F1",
    "reasoning": "reasoning",
    "box_accuracy": "box accuracy",
    "box_accuracy_right": "in right answers",
    "box_accuracy_wrong": "in wrong answers",
    "gap": "gap",
    "both": "both right",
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


def _text(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _markdown(lines: list[list[str]]) -> str:
    cells = [[re.sub(r"[\\`*_~$\[\]<>|&]", r"\\\g<0>", cell) for cell in line] for line in lines]
    header, *rows = ("| " + " | ".join(line) + " |" for line in cells)
    return "\n".join([header, "|" + "---|" * len(lines[0]), *rows])


def _latex(lines: list[list[str]]) -> str:
    header, *rows = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in lines)
    begin = r"\begin{tabular}{" + "l" * len(lines[0]) + "}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def render(tables: Sequence[Table], style: str = "text", notes: Sequence[str] = ()) -> str:
    """The tables without their empty columns, and then `notes`, which are our own words."""
    blocks = []
    for table in tables:
        columns = [i for i in range(len(table.header)) if any(row[i] for row in table.rows)]
        lines = [[" ".join(line[i].split()) for i in columns] for line in (table.header, *table.rows)]
        if columns:
            blocks.append({"text": _text, "markdown": _markdown, "latex": _latex}[style](lines))
    if notes:
        blocks.append("\n".join(f"% {note}" if style == "latex" else note for note in notes))
    return "\n\n".join(blocks)


def score_tables(result: dict[str, Any]) -> list[Table]:
    plain = {name: value for name, value in result.items() if not isinstance(value, dict)}
    for name in ("stop_reasons", "judge"):
        plain[name] = ", ".join(f"{key} {count}" for key, count in result.get(name, {}).items()) or None
    rows = [
        [name, number(value) if isinstance(value, float) else str(value), span(result["intervals"].get(name))]
        for name, value in plain.items()
        if value is not None
    ]
    wide = [row for row in rows if row[0] in ("stop_reasons", "judge")]
    tables = [Table(["result", "value", "95% interval"], [row for row in rows if row not in wide])]
    tables.append(Table(["counts", "", ""], wide))
    for name, groups in result["breakdowns"].items():
        rows = [[g["group"], str(g["n"]), number(g["exam_score"]), span(g["interval"])] for g in groups]
        tables.append(Table([f"by {name.replace('_', ' ')}", "n", "exam score", "95% interval"], rows))
    rows = [
        [name, str(d["n"]), number(d["accuracy"]), span(d["interval"]), number(d["precision"]), number(d["mean_iou"])]
        for name, d in result.get("detection", {}).items()
        if result["detection"]["all"]["precision"] is not None  # the file has boxes
    ]
    tables.append(Table(["answers", "n", "box accuracy", "95% interval", "precision", "mean IoU"], rows))
    if gap := result.get("counterfactual"):
        groups = {"answer changes": gap, "controls": gap["controls"], **gap["by_rule"]}
        groups.update({f"{name}()": own for name, own in gap["by_function"].items()})
        rows = [
            [
                *(name, str(g["pairs"]), number(g["original"]), number(g["counterfactual"]), number(g["gap"], "+")),
                *(span(g["intervals"]["gap"], "+"), number(g["both"]), span(g["intervals"]["both"])),
            ]
            for name, g in groups.items()
            if g["pairs"]
        ]
        tables.append(
            Table(["pairs", "n", "original", "edited", "gap", "95% interval", "both right", "95% interval"], rows)
        )
    return tables


def _over_seeds(score: dict[str, Any] | None) -> str:
    if not score:
        return ""
    return number(score["mean"]) + ("" if score["deviation"] is None else f" ± {number(score['deviation'])}")


def comparison_tables(result: dict[str, Any]) -> list[Table]:
    first, tallies = result["metric"], ("unparsed", "missing", "unjudged")
    others = [name for name in TITLES if name != first]
    seeded = any(system["seeds"] > 1 for system in result["systems"])
    systems = [
        [
            system["name"],
            str(system["seeds"]) * seeded,
            _over_seeds(system["scores"][first]),
            span(system["scores"][first]["interval"]),
            *(_over_seeds(system["scores"].get(name)) for name in others),
            *(str(system[tally] or "") for tally in tallies),
        ]
        for system in result["systems"]
    ]
    differences = [
        [
            *(pair["system"], pair["against"], number(pair["difference"], "+"), span(pair["interval"], "+")),
            *(p_value(pair["p"]), p_value(pair["p_corrected"])),
        ]
        for pair in result["comparisons"]
    ]
    return [
        Table(["system", "seeds", TITLES[first], "95% interval", *(TITLES[n] for n in others), *tallies], systems),
        Table(["system", "against", f"{TITLES[first]} difference", "95% interval", "p", "corrected p"], differences),
    ]


def comparison_notes(result: dict[str, Any]) -> list[str]:
    seeds = [system["seeds"] for system in result["systems"]]
    notes = [f"{result['n']} questions on {result['pictures']} pictures. Intervals resample pictures."]
    if max(seeds) > 1:
        notes.append("Scores are means over seeds, ± one standard deviation. Intervals and p-values include it.")
    if min(seeds) == 1:
        notes.append("With one seed, an interval leaves out how much another training run would differ.")
    if (count := len(result["comparisons"])) > 1:
        notes.append(f"The correction is Holm's, for {count} comparisons.")
    return notes


def write_comparison(result: dict[str, Any], style: str) -> str:
    return json.dumps(result) if style == "json" else render(comparison_tables(result), style, comparison_notes(result))
