"""A dataset as a page: its statistics and warnings, then its rows with their boxes and crops."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from markupsafe import Markup

from dataset_scripts.reader import Split
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import write_turns
from modeling_rivcot.limits import InputError
from modeling_rivcot.trace import Crop
from modeling_rivcot.trace_html import trace_html

from ..data.inspection import Inspection
from .page import Pictures, picture_of, write_page


def _chosen(splits: Mapping[str, Split], warned: Mapping[tuple[str, str], object], limit: int) -> set[tuple[str, str]]:
    """Up to half the rows are those with a warning; the others are spread evenly."""
    rows = [(name, record.id) for name, split in splits.items() for record in split.records(pictures=False)]
    first = set(list(warned)[: limit // 2])
    rest = [row for row in rows if row not in first]
    count = min(limit - len(first), len(rest))
    return first | {rest[index * len(rest) // count] for index in range(count)}


def _rows(
    splits: Mapping[str, Split], chosen: set[tuple[str, str]], warned: Mapping[tuple[str, str], list[str]]
) -> Iterator[dict[str, object]]:
    pictures = Pictures()
    for name, record in ((name, record) for name, split in splits.items() for record in split.records()):
        if (name, record.id) not in chosen:
            continue
        (picture, fault), solution, text, crops = picture_of(record), record.solution, "", list[Crop]()
        with suppress(InputError):  # a row with no answer or no explanation has no conversation
            for turn in write_turns(record.question, solution, Recipe()):
                text += turn.text
                crops += [Crop(len(text), region) for region in turn.regions]
        mentioned = [step.entity for step in solution.steps if step.entity is not None and text]
        others = [entity for index, entity in enumerate(solution.entities) if index not in mentioned]
        boxes = [solution.entities[index].box for index in mentioned]
        trace = Markup(trace_html(picture, text, boxes, crops, others, pictures))
        scores = record.details.get("confidences") or [None] * len(solution.entities)
        labels = [
            e.label + (f" ({score:.2f})" if score else "") for e, score in zip(solution.entities, scores, strict=True)
        ]
        marks = [f"split-{name}", *warned[name, record.id], *["no_box"] * (not solution.entities)]
        shown = {"record": record, "fault": fault, "split": name, "trace": trace, "labels": labels}
        yield {
            **shown,
            "warnings": warned[name, record.id],
            "outcomes": " ".join(marks),
            "pictures": pictures.take_new(),
        }


def write_gallery(out: Path, title: str, splits: Mapping[str, Split], result: Inspection, limit: int) -> None:
    warned = defaultdict(list)
    for warning in result.warnings:
        for row in warning.rows:
            warned[row].append(warning.kind)
    chosen = _chosen(splits, warned, limit)
    write_page(
        out, "gallery.html", title=title, result=result, shown=len(chosen), questions=_rows(splits, chosen, warned)
    )
