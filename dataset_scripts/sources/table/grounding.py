"""Boxes in a conversation: ms-swift's `objects` with their placeholders, Qwen's tags, and JSON."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from modeling_rivcot.limits import InputError

from .cells import first_of, keyed, structure, text_of
from .entities import UNNAMED, RawEntity, label_of, raw_entities

BOX = "<bbox>"
NAME = "<ref-object>"
_SWIFT = {"real": "pixel-xyxy", "norm1": "normalised-xyxy", "norm1000": "grid-xyxy"}
_MARK = re.compile(
    rf"(?s){BOX}|{NAME}"
    r"|<(?:ref|\|object_ref_start\|)>(?P<name>.{0,500}?)<(?:/ref|\|object_ref_end\|)>"
    r"|<(?:box|\|box_start\|)>(?P<box>[\d\s.,()\[\]]*)<(?:/box|\|box_end\|)>"
    r"""|(?P<json>\{[^{}<]{0,500}?["'](?:b?box_2d|b?box)["'] ?:\s*\[[^{}<]{0,1000}\})"""
)


def is_grounded(text: str) -> bool:
    return bool(_MARK.search(text))


@dataclass
class Grounded:
    """A text with its names written out, and `BOX` wherever it has a box."""

    text: str
    entities: list[RawEntity] = field(default_factory=list)


def _objects(cell: object) -> tuple[list[str], list[tuple[object, str | None]]]:
    """The names, and the boxes with their conventions. Earlier releases of ms-swift list one object for each thing."""
    objects, names, boxes = structure(cell, "objects") or [], list[str](), list[tuple[object, str | None]]()
    for fields in map(keyed, objects if isinstance(objects, list) else [objects]):
        kind = text_of(fields.get("bbox_type"), "bbox_type").lower().replace("_", "") or "real"
        if kind not in _SWIFT:
            raise InputError(f"its bbox_type {kind!r:.80} is none of {', '.join(_SWIFT)}")
        named, boxed = first_of(fields, "ref", "caption") or [], fields.get("bbox") or []
        names += [text_of(name, "ref") for name in (named if isinstance(named, list) else [named])]
        several = isinstance(boxed, list) and all(isinstance(box, list) for box in boxed)
        # Without a key of ms-swift's own, `objects` may be any other tool's.
        convention = _SWIFT[kind] if fields.keys() & {"ref", "caption", "bbox_type"} else None
        boxes += [(box, convention) for box in (boxed if several and isinstance(boxed, list) else [boxed])]
    return names, boxes


def grounded(texts: Sequence[str], cell: object) -> tuple[list[Grounded], list[RawEntity]]:
    """The texts of one conversation, which use up the names and boxes in order; and the boxes that none of them has."""
    names, boxes = _objects(cell)
    if not any(BOX in text for text in texts):
        labels = names if len(names) == len(boxes) else names * len(boxes) if len(names) == 1 else []
        pairs = zip_longest(labels, boxes, fillvalue=None)
        loose = [RawEntity(label_of(label), box[0], convention=box[1]) for label, box in pairs if box]
    else:
        loose, boxes = [], [(box, convention or _SWIFT["real"]) for box, convention in boxes]
    for placeholder, values in ((NAME, names), (BOX, boxes)):
        if (count := sum(text.count(placeholder) for text in texts)) not in (0, len(values)):
            raise InputError(
                f"it has {count} of the placeholder {placeholder}, and its objects have {len(values)} for them"
            )

    results, latest = [], UNNAMED
    for text in texts:
        written, position, said, own = "", 0, list[str](), list[tuple[str, object, str | None]]()
        for mark in _MARK.finditer(text):
            written, position = written + text[position : mark.start()], mark.end()
            if mark[0] == NAME or mark["name"] is not None:
                latest = names.pop(0) if mark[0] == NAME else mark["name"]
                said.append(latest)
                written += latest
            elif mark["json"]:
                found = list(raw_entities(mark[0]))
                own += [(latest if raw.label == UNNAMED else raw.label, raw.box, None) for raw in found]
                answer = first_of(keyed(structure(mark[0], "reply")), "answer", "text_content")
                written += BOX * len(found) + (f"<answer>{answer}</answer>" if answer else "")
            else:
                numbers = re.findall(r"\d+(?:\.\d+)?", mark["box"] or "")
                fours = (
                    [numbers[i : i + 4] for i in range(0, len(numbers), 4)]
                    if numbers and not len(numbers) % 4
                    else [numbers]
                )
                marked = [boxes.pop(0)] if mark[0] == BOX else [(four, None) for four in fours]
                own += [(latest, *box) for box in marked]
                written += BOX * len(marked)
        labels = said if len(said) == len(own) else [label for label, _, _ in own]  # in JSON, a name may follow its box
        entities = [
            RawEntity(label_of(label), box, convention=convention)
            for label, (_, box, convention) in zip(labels, own, strict=True)
        ]
        results.append(Grounded(written + text[position:], entities))
    return results, loose
