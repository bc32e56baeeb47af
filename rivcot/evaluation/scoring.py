"""Scoring a prediction file against a split."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, clean_box
from modeling_rivcot.limits import InputError
from modeling_rivcot.parsing import find_boxes, normalise, parse_answer

from .metrics import metric

logger = logging.getLogger(__name__)
_NO_BOX: Box = (0.0, 0.0, 0.0, 0.0)  # an invalid box matches nothing, and still counts against precision


def _answers(record: Record, text: str) -> tuple[list[str], list[str]]:
    """The given and the right answer. Of several accepted free texts, any one is right."""
    answer = parse_answer(text, record.question)
    if record.question.options:
        return list(answer or ()), list(record.solution.answers)
    given, accepted = [normalise(str(answer))] if answer else [], list(map(normalise, record.solution.answers))
    return given, given if set(given) & set(accepted) else accepted[:1]


def _boxes(row: dict[str, Any]) -> tuple[list[Box], int]:
    """A row's valid boxes, and how many are not."""
    listed = row.get("boxes") is not None
    boxes, invalid = [], min(max(row.get("invalid_boxes") or 0, 0), len(row["text"])) if listed else 0
    for written in row["boxes"] if listed else find_boxes(row["text"]):
        try:
            boxes.append(clean_box(written))
        except InputError:
            invalid += 1
    return boxes, invalid


def _count(ids: list[str], what: str) -> int:
    if ids:
        logger.warning("%s (%d): %s%s", what, len(ids), ", ".join(ids[:5]), ", ..." if len(ids) > 5 else "")
    return len(ids)


def score(predictions: Iterable[dict[str, Any]], records: Iterable[Record]) -> dict[str, Any]:
    gold = {record.id: record for record in records}
    scored = [record for record in gold.values() if record.solution.answers]
    if not scored:
        raise InputError("this split has no answers to score against")
    rows: dict[str, dict[str, Any]] = {}
    seen = Counter[str]()
    for row in predictions:
        rows.setdefault(row["id"], row)
        seen[row["id"]] += 1
    if not rows.keys() & gold.keys():
        logger.warning("No id of the file is in this split. Are --dataset and --split those that were predicted?")

    found = [rows.get(record.id, {"text": ""}) for record in scored]
    given, right = zip(*(_answers(record, row["text"]) for record, row in zip(scored, found, strict=True)), strict=True)
    result = {
        "n": len(scored),
        **metric("exam_score")(given, right),
        "unparsed": sum(not answer and record.id in rows for record, answer in zip(scored, given, strict=True)),
        "missing": _count([r.id for r in scored if r.id not in rows], "Missing ids, which count as wrong"),
        "repeated": _count([id_ for id_, times in seen.items() if times > 1], "Repeated ids, whose first row counts"),
        "unknown": _count([id_ for id_ in rows if id_ not in gold], "Ids unknown to this split, left out"),
        "unlabelled": _count([r.id for r in gold.values() if not r.solution.answers], "Questions with no gold answer"),
        "stop_reasons": dict(Counter(str(row["stop_reason"]) for row in found if row.get("stop_reason"))),
    }
    if any(record.solution.entities for record in scored):
        boxes = [_boxes(row) for row in found]
        matching = metric("hungarian_iou")(
            [valid + [_NO_BOX] * invalid for valid, invalid in boxes],
            [[entity.box for entity in record.solution.entities] for record in scored],
        )
        result.update({f"box_{name}": value for name, value in matching.items()})
        result["invalid_boxes"] = sum(invalid for _, invalid in boxes)
    return result
