"""A dataset as a page: its statistics and warnings, then its rows with their boxes and crops."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path

from markupsafe import Markup

from dataset_scripts.reader import Split
from dataset_scripts.turns import write_turns
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.trace import Crop, trace_html

from ..data.inspection import Finding, Inspection, box_fault
from .page import Pictures, picture_of, write_page

Row = tuple[str, str]  # split and id
_BOX_FAULTS = {"small_boxes": "is too small", "whole_boxes": "covers the whole picture"}


def _anchors(splits: Mapping[str, Split], warnings: Sequence[Finding], limit: int) -> dict[Row, str]:
    """The rows to show, each with its name in the page. Up to half have a warning; the others are spread evenly."""
    rows = [(name, record.id) for name, split in splits.items() for record in split.records(pictures=False)]
    in_turn = chain.from_iterable(zip_longest(*(warning.rows for warning in warnings)))  # so each warning has some
    warned = list(dict.fromkeys(filter(None, in_turn)))
    chosen = set(warned[: max(limit // 2, min(len(warnings), limit))])
    rest = [row for row in rows if row not in chosen]
    count = min(limit - len(chosen), len(rest))
    chosen.update(rest[index * len(rest) // count] for index in range(count))
    return {row: f"row-{number}" for number, row in enumerate(rows, 1) if row in chosen}


def _rows(
    splits: Mapping[str, Split], anchors: Mapping[Row, str], warned: Mapping[Row, list[str]]
) -> Iterator[dict[str, object]]:
    pictures = Pictures()
    for name, record in ((name, record) for name, split in splits.items() for record in split.records()):
        if (name, record.id) not in anchors:
            continue
        (picture, fault), solution, text, crops = picture_of(record), record.solution, "", list[Crop]()
        with suppress(InputError):  # a row with no answer or no explanation has no conversation
            for turn in write_turns(record.question, solution, Recipe()):
                text += turn.text
                crops += [Crop(len(text), region) for region in turn.regions]
        entities = solution.entities
        mentioned = [step.entity for step in solution.steps if step.entity is not None and text]
        others = [index for index in range(len(entities)) if index not in mentioned]
        boxes = [entities[index].box for index in mentioned]
        trace = trace_html(picture, text, boxes, crops, [entities[index] for index in others], pictures)
        searched = "gain" in record.details
        scores = (not searched and record.details.get("confidences")) or [None] * len(entities)
        labels = [
            f"{number}: {entities[index].label}" + (f" ({scores[index]:.2f})" if scores[index] else "")
            for number, index in enumerate(mentioned + others, 1)  # the order in which the script numbers the boxes
        ]
        labels += [f"gain {record.details['gain']:.1f}"] if searched else []
        faults = [box_fault(entities[index].box, picture.size) if picture else None for index in mentioned + others]
        bad_boxes = [f"box {number} {_BOX_FAULTS[own]}" for number, own in enumerate(faults, 1) if own]
        marks = [f"split-{name}", *warned[name, record.id], *["no_box"] * (not entities)]
        yield {
            "record": record,
            "anchor": anchors[name, record.id],
            "fault": fault,
            "split": name,
            "trace": Markup(trace),
            "labels": labels,
            "warnings": [*dict.fromkeys(own for own in warned[name, record.id] if own not in _BOX_FAULTS), *bad_boxes],
            "outcomes": " ".join(marks),
            "pictures": pictures.take_new(),
        }


def write_gallery(out: Path, title: str, splits: Mapping[str, Split], result: Inspection, limit: int) -> None:
    warned = defaultdict(list)
    for warning in result.warnings:
        for row in warning.rows:
            warned[row].append(warning.kind)
    anchors = _anchors(splits, result.warnings, limit)
    write_page(
        out, "gallery.html", title=title, result=result, anchors=anchors, questions=_rows(splits, anchors, warned)
    )
