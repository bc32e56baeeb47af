"""COCO JSON and Label Studio's JSON. Tools renumber ids and drop unknown keys, so a row is known by its file's name."""

import cmath
import json
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from pydantic import Field

from dataset_scripts.box_conventions import Frame, degrees_of
from dataset_scripts.coco import coco_images
from dataset_scripts.raw_json import Number, RawItem, parse_json
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, four_numbers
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
    ids = {label: number for number, label in enumerate(labels, 1)}
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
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


def label_studio_steps(home: Path) -> str:
    """Label Studio serves a local file only from a storage of the project, which lies below its document root."""
    root = shlex.quote(str(home.parent))
    return f"""\
To correct these rows in Label Studio:
1. Start it so that it serves local files:
   LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root} label-studio
2. Create a project. Under Settings > Labeling Interface > Code, paste {home / "config.xml"}
3. Under Settings > Cloud Storage, add a source storage of the type Local Files, with the path {home / "images"}
   Save it, and do not sync it: that would add each picture again, without its question and boxes.
4. Import {home / "tasks.json"}
5. Open the tasks with Label All Tasks, or from the list. One that is loaded by its own address can open without
   its boxes, and submitting it then removes them.
6. Correct and submit the tasks, export them as JSON, and give that file to `rivcot refine import`.
"""


def write_label_studio(folder: Path, sheets: Sequence[Sheet], labels: Sequence[str], home: Path) -> None:
    """`home` is the absolute path that `folder` will have. Label Studio serves its files from the folder above."""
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
        data = {"image": f"/data/local-files/?d={quote(home.name)}/images/{sheet.name}", **sheet.texts}
        tasks.append(
            {"data": data, "predictions": [{"model_version": "rivcot", "score": sheet.confidence, "result": results}]}
        )
    _dump(folder / "tasks.json", tasks)
    (folder / "steps.txt").write_text(label_studio_steps(home), "utf-8", "surrogateescape")
    view = [
        *(f'<Text name="{name}" value="${name}"/>' for name in ("question", "answer", "explanation")),
        '<Image name="image" value="$image" zoom="true"/>',
        '<RectangleLabels name="label" toName="image" canRotate="false">',
        *(f"  <Label value={quoteattr(label)}/>" for label in labels or ["region"]),
        "</RectangleLabels>",
    ]
    (folder / "config.xml").write_text("<View>\n" + "".join(f"  {line}\n" for line in view) + "</View>\n", "utf-8")


def _coco_rows(whole: object) -> Iterator[tuple[str, list[Entity]]]:
    for image in coco_images(whole):
        entities = []
        for own in image.objects:
            try:
                if not image.size:
                    raise InputError("its image has no size")
                box = Frame(image.size).box(own.bbox, "pixel-xywh", degrees_of(own.rotation))
            except InputError as error:
                raise InputError(f"the annotation {own.bbox!r:.100} of {image.file_name}: {error}") from None
            entities.append(Entity(own.category.name, box))
        yield image.file_name, entities


class _Rectangle(RawItem):
    """In percent of the picture. It may be turned about its first corner."""

    x: Number
    y: Number
    width: Number
    height: Number
    rotation: Number = 0
    rectanglelabels: list[object] = Field(default_factory=list)


class _Region(RawItem):
    type: str
    value: object = None
    original_width: Number | None = None
    original_height: Number | None = None


class _Attempt(RawItem):
    """What Label Studio calls an annotation: one person's pass over a task."""

    was_cancelled: bool = False
    result: list[_Region] | None = None


class _Task(RawItem):
    data: object = None
    annotations: list[_Attempt] = Field(default_factory=list)


class _TaskData(RawItem):
    image: str


def _box_of(rectangle: _Rectangle, region: _Region) -> Box:
    x, y, w, h = four_numbers([rectangle.x, rectangle.y, rectangle.width, rectangle.height])
    if not rectangle.rotation:
        return Frame((100, 100)).box((x, y, w, h), "pixel-xywh")
    wide, high = region.original_width or 0, region.original_height or 0
    if min(wide, high) <= 0:  # a turn in percentages would be right only on a square picture
        raise InputError("it has a rotated box without original_width and original_height")
    size, degrees = complex(w * wide, h * high) / 100, degrees_of(rectangle.rotation)
    centre = complex(x * wide, y * high) / 100 + size / 2 * cmath.rect(1, math.radians(degrees))
    return Frame((wide, high)).box([centre.real, centre.imag, size.real, size.imag], "pixel-cxcywh", degrees)


def _entities(attempt: _Attempt) -> Iterator[Entity]:
    if attempt.result is None:
        raise InputError("it has no result")
    for region in attempt.result:
        if region.type == "rectanglelabels":
            rectangle = _Rectangle.of(region.value)
            label = str(rectangle.rectanglelabels[0]) if rectangle.rectanglelabels else "region"
            yield Entity(label, _box_of(rectangle, region))
        elif region.original_width is not None:
            raise InputError(f"it has a region of the type {region.type}, and only rectanglelabels are read")


def _label_studio_rows(tasks: list[object]) -> Iterator[tuple[str, list[Entity]]]:
    """A task's last annotation counts. One that was skipped, or never opened, is no edit."""
    for number, raw in enumerate(tasks, 1):
        try:
            task = _Task.of(raw)
            if task.data is None:
                raise InputError("it has no data; export as JSON, not as JSON-MIN")
            done = [attempt for attempt in task.annotations if not attempt.was_cancelled]
            if done:
                yield _TaskData.of(task.data).image, list(_entities(done[-1]))
        except InputError as error:
            raise InputError(f"task {number}: {error}") from None


def read_edits(path: Path) -> tuple[str, list[tuple[str, list[Entity]]]]:
    """The kind of file, and each picture's name with its entities."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    whole = parse_json(path.read_bytes(), path)
    tool, rows = ("Label Studio", _label_studio_rows(whole)) if isinstance(whole, list) else ("COCO", _coco_rows(whole))
    try:
        return tool, list(rows)
    except InputError as error:
        raise InputError(f"{path}, read as a {tool} file: {error}") from None
