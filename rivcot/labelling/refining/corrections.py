"""Rows out to a labelling tool, and its edits back into their explanations."""

import hashlib
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dataset_scripts.geometry import iou
from dataset_scripts.interleave import edited, weave
from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Entity

from ...outputs.writing import new_folder
from ..looking_first import looking_first
from .annotation_formats import Sheet, label_studio_steps, read_edits, write_coco, write_label_studio

logger = logging.getLogger(__name__)
_UNMOVED = 0.0005  # of the picture's side: tools round what they store


def _token(split: str, record: Record) -> str:
    return hashlib.sha256(f"{split}/{record.id}/".encode() + record.image).hexdigest()[:20]


def confidence_of(record: Record) -> float:
    """The row's weakest box. A row with no box comes first, and one that needs no second look last."""
    if "refined_in" in record.details:
        return 1.0
    scores = record.details.get("confidences") or [None] * len(record.solution.entities)
    return min((1.0 if score is None else score for score in scores), default=0.0)


def export_rows(splits: Mapping[str, Split], tool: str, out: Path, limit: int | None = None) -> int:
    """Each row gets a picture file of its own, since rows that share a picture do not share its entities."""
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    rows = [(name, record) for name, split in splits.items() for record in split.records(pictures=False)]
    labels = sorted({entity.label for _, record in rows for entity in record.solution.entities})
    rows.sort(key=lambda row: confidence_of(row[1]))
    ranks, sheets = {(name, record.id): rank for rank, (name, record) in enumerate(rows[:limit], 1)}, []
    with new_folder(out) as folder:
        (folder / "images").mkdir()
        for name, record in ((name, record) for name, split in splits.items() for record in split.records()):
            if rank := ranks.get((name, record.id)):
                try:
                    picture, file = load_picture(record.image), f"{rank:07d}_{_token(name, record)}.jpg"
                except InputError as error:
                    logger.warning("Skipped row %s: %s", record.id, error)
                    continue
                picture.save(folder / "images" / file, quality=92)  # upright, as not every tool reads EXIF
                sheets.append(Sheet(file, picture.size, replace(record, image=b""), confidence_of(record)))
        sheets.sort(key=lambda sheet: sheet.name)
        if tool == "coco":
            write_coco(folder, sheets, labels)
        else:
            write_label_studio(folder, sheets, labels, out.resolve())
    if tool != "coco":
        logger.info("%s", label_studio_steps(out.resolve()).rstrip())
    return len(sheets)


def _matched(old: Sequence[Entity], new: Sequence[Entity]) -> dict[int, int]:
    """Which new entity each old one became: a box that stayed in place, or else the nearest one with its label."""
    pairs, matches = [], dict[int, int]()
    for i, before in enumerate(old):
        for j, after in enumerate(new):
            overlap, same = iou(before.box, after.box), before.label == after.label
            if same or overlap >= 0.5:
                pairs.append((-(overlap + 0.4 * same), math.dist(before.box, after.box), i, j))
    for *_, i, j in sorted(pairs):
        if i not in matches and j not in matches.values():
            matches[i] = j
    return dict(sorted(matches.items()))


def refined(record: Record, new: Sequence[Entity], tool: str, tally: Counter[str]) -> Record:
    old, kept, scores = record.solution.entities, {}, []
    matches, changes = _matched(old, new), Counter[str]()
    for i, j in matches.items():
        moved = max(abs(a - b) for a, b in zip(old[i].box, new[j].box, strict=True)) > _UNMOVED
        kept[i] = Entity(new[j].label, new[j].box if moved else old[i].box)
        changes.update({"boxes moved": int(moved), "labels changed": int(old[i].label != new[j].label)})
        scores.append(record.details.get("confidences", [None] * len(old))[i] if kept[i] == old[i] else None)
    added = tuple(entity for j, entity in enumerate(new) if j not in matches.values())
    changes.update({"boxes removed": len(old) - len(kept), "boxes added": len(added)})
    tally.update({"rows read": 1, "rows changed": int(changes.total() > 0), **changes})
    if not changes.total():
        # A COCO file lists every row, whether or not anyone has looked at it.
        return record if tool == "COCO" else record.noting(refined_in=tool)
    solution = edited(record.solution, kept)
    record = replace(record, solution=weave(replace(solution, entities=solution.entities + added)))
    if "weave" in record.details.get("made_by", {}) or not old:  # no box stands where the source has put it
        record = looking_first(record).made_by(weave=record.details.get("made_by", {}).get("weave", "rule"))
    return record.noting(refined_in=tool, confidences=[*scores, *[None] * len(added)]).made_by(refine=f"a {tool} file")


def refined_splits(
    splits: Mapping[str, Split], file: Path, tally: Counter[str]
) -> tuple[str, dict[str, Iterator[Record]]]:
    """Every row of the dataset, edited if the file has it. A file that does not fit is refused, so no edit is lost."""
    tool, rows = read_edits(file)
    if not rows:
        raise InputError(f"{file} holds no annotated picture")
    known = {_token(name, record) for name, split in splits.items() for record in split.records()}
    edits: dict[str, list[Entity]] = {}
    for name, entities in rows:
        token = "".join(re.findall(r"\d{7}_([0-9a-f]{20})", name)[-1:])
        if token not in known or token in edits:
            fault = "twice" if token in edits else "and it is no row of this dataset; keep the exported files' names"
            raise InputError(f"{file} has the picture {name!r:.200} {fault}")
        if not all(entity.label.strip() for entity in entities):
            raise InputError(f"{file}: a box on {name!r:.200} has an empty label")
        edits[token] = entities

    def records(name: str) -> Iterator[Record]:
        for record in splits[name].records():
            entities = edits.get(_token(name, record))
            yield record if entities is None else refined(record, entities, tool, tally)

    return tool, {name: records(name) for name in splits}
