"""COCO JSON and Label Studio's JSON. Tools renumber ids and drop unknown keys, so a row is known by its file's name."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from dataset_scripts.raw_json import field_of, parse_json
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, clean_box, four_numbers, from_pixel_xywh
from modeling_rivcot.conversation import write_question
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity


@dataclass(frozen=True)
class Sheet:
    """One row as a tool gets it."""

    name: str
    size: tuple[int, int]
    record: Record
    confidence: float

    def boxes(self, width: float, height: float) -> Iterator[tuple[str, list[float]]]:
        for entity in self.record.solution.entities:
            x1, y1, x2, y2 = entity.box
            yield entity.label, [round(v, 4) for v in (x1 * width, y1 * height, (x2 - x1) * width, (y2 - y1) * height)]

    @property
    def texts(self) -> dict[str, str]:
        solution = self.record.solution
        asked = {"row_id": self.record.id, "question": write_question(self.record.question)}
        return {**asked, "answer": ", ".join(solution.answers), "explanation": solution.explanation}


def _dump(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def write_coco(folder: Path, sheets: Sequence[Sheet], labels: Sequence[str]) -> None:
    ids, images, annotations = {label: n for n, label in enumerate(labels, 1)}, [], list[Any]()
    for number, sheet in enumerate(sheets, 1):
        images.append(
            {"id": number, "file_name": sheet.name, "width": sheet.size[0], "height": sheet.size[1], **sheet.texts}
        )
        for label, box in sheet.boxes(*sheet.size):
            shape = {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0, "segmentation": []}
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": ids[label], **shape})
    categories = [{"id": number, "name": label, "supercategory": ""} for label, number in ids.items()]
    whole = {"info": {}, "licenses": [], "images": images, "annotations": annotations, "categories": categories}
    _dump(folder / "annotations.json", whole)


def write_label_studio(folder: Path, sheets: Sequence[Sheet], labels: Sequence[str], root: str) -> None:
    """`root` is the folder's name, under the document root from which Label Studio serves local files."""
    tasks = []
    for sheet in sheets:
        common = {"type": "rectanglelabels", "from_name": "label", "to_name": "image", "image_rotation": 0}
        common.update(original_width=sheet.size[0], original_height=sheet.size[1])
        results = [
            {
                **common,
                "id": f"e{n}",
                "value": {"x": x, "y": y, "width": w, "height": h, "rotation": 0, "rectanglelabels": [label]},
            }
            for n, (label, (x, y, w, h)) in enumerate(sheet.boxes(100, 100))
        ]
        data = {"image": f"/data/local-files/?d={quote(root)}/images/{sheet.name}", **sheet.texts}
        tasks.append(
            {"data": data, "predictions": [{"model_version": "rivcot", "score": sheet.confidence, "result": results}]}
        )
    _dump(folder / "tasks.json", tasks)
    view = [
        *(f'<Text name="{name}" value="${name}"/>' for name in ("question", "answer", "explanation")),
        '<Image name="image" value="$image" zoom="true"/>',
        '<RectangleLabels name="label" toName="image" canRotate="false">',
        *(f"  <Label value={quoteattr(label)}/>" for label in labels or ["region"]),
        "</RectangleLabels>",
    ]
    (folder / "config.xml").write_text("<View>\n" + "".join(f"  {line}\n" for line in view) + "</View>\n", "utf-8")


def _coco_rows(whole: Any) -> Iterator[tuple[str, list[Entity]]]:
    labels = {field_of(c, "id", int | str): field_of(c, "name", str) for c in field_of(whole, "categories", list)}
    images = {field_of(image, "id", int | str): image for image in field_of(whole, "images", list)}
    entities: dict[Any, list[Entity]] = {id_: [] for id_ in images}
    for annotation in field_of(whole, "annotations", list):
        try:
            image, label = (field_of(annotation, key, int | str) for key in ("image_id", "category_id"))
            if image not in images or label not in labels:
                raise InputError("its image or its category is not in the file")
            width, height = (field_of(images[image], side, int | float) for side in ("width", "height"))
            if min(width, height) <= 0:
                raise InputError("its image has no size")
            entities[image].append(Entity(labels[label], from_pixel_xywh(annotation.get("bbox"), (width, height))))
        except InputError as error:
            raise InputError(f"the annotation {annotation!r:.100}: {error}") from None
    return ((field_of(image, "file_name", str), entities[id_]) for id_, image in images.items())


def _upright(result: dict[str, Any]) -> Box:
    """The box around a rectangle in percent, which may be turned about its first corner."""
    value = field_of(result, "value", dict)
    x, y, w, h = (number / 100 for number in four_numbers([value.get(key) for key in ("x", "y", "width", "height")]))
    turn = math.radians(field_of(value, "rotation", int | float, 0))
    wide, high = (field_of(result, f"original_{side}", int | float, 1) or 1 for side in ("width", "height"))
    corners = [(dx * wide, dy * high) for dx in (0, w) for dy in (0, h)]
    xs = [x + (dx * math.cos(turn) - dy * math.sin(turn)) / wide for dx, dy in corners]
    ys = [y + (dx * math.sin(turn) + dy * math.cos(turn)) / high for dx, dy in corners]
    return clean_box((min(xs), min(ys), max(xs), max(ys)))


def _label_studio_rows(tasks: list[Any]) -> Iterator[tuple[str, list[Entity]]]:
    """A task's last annotation counts. One that was skipped, or never opened, is no edit."""
    for number, task in enumerate(tasks, 1):
        try:
            if isinstance(task, dict) and "data" not in task:
                raise InputError("it has no data; export as JSON, not as JSON-MIN")
            done = [
                own
                for own in field_of(task, "annotations", list, [])
                if not field_of(own, "was_cancelled", bool, False)
            ]
            entities = []
            for result in field_of(done[-1], "result", list) if done else ():
                if (kind := field_of(result, "type", str)) == "rectanglelabels":
                    names = field_of(field_of(result, "value", dict), kind, list, []) or ["region"]
                    entities.append(Entity(str(names[0]), _upright(result)))
                elif "original_width" in result:
                    raise InputError(f"it has a region of the type {kind}, and only rectanglelabels are read")
            if done:
                yield field_of(field_of(task, "data", dict), "image", str), entities
        except InputError as error:
            raise InputError(f"task {number}: {error}") from None


def read_edits(path: Path) -> tuple[str, list[tuple[str, list[Entity]]]]:
    """The kind of file, and each picture's name with its entities."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    whole = parse_json(path.read_bytes(), path)
    tool, read = ("Label Studio", _label_studio_rows) if isinstance(whole, list) else ("COCO", _coco_rows)
    try:
        return tool, list(read(whole))
    except InputError as error:
        raise InputError(f"{path}, read as a {tool} file: {error}") from None
