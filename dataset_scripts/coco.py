"""The one reader of COCO's JSON."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ConfigDict

from modeling_rivcot.limits import InputError

from .raw_json import Id, Number, RawItem, parse_json


class _Item(RawItem):
    model_config = ConfigDict(strict=False)  # converters write numbers as texts, and ids as 4.0


class Category(_Item):
    id: Id
    name: str
    supercategory: str | None = None


class _Image(_Item):
    id: Id
    file_name: str = ""
    width: Number = 0
    height: Number = 0


class _File(_Item):
    images: list[_Image]
    categories: list[Category]
    annotations: list[dict[str, object]]  # there can be a million, and a bad box costs only itself


@dataclass(frozen=True)
class CocoObject:
    category: Category
    bbox: object  # as written: x, y, width and height in pixels, before any turn about its centre
    rotation: object  # in degrees, as CVAT adds it
    is_crowd: bool
    segmentation: object


@dataclass(frozen=True)
class CocoImage:
    id: str
    file_name: str
    size: tuple[float, float] | None
    objects: list[CocoObject] = field(default_factory=list)


def _name(id_: object) -> str:
    return str(id_).removesuffix(".0")


def coco_images(whole: object) -> list[CocoImage]:
    """The pictures of a parsed file, each with its objects."""
    file = _File.of(whole)
    categories = {_name(category.id): category for category in file.categories}
    images = {
        _name(own.id): CocoImage(
            _name(own.id), own.file_name, (own.width, own.height) if own.width > 0 < own.height else None
        )
        for own in file.images
    }
    for number, item in enumerate(file.annotations):
        image, category = images.get(_name(item.get("image_id"))), categories.get(_name(item.get("category_id")))
        if not image or not category:
            raise InputError(f"annotations[{number}] has an image or a category that is not listed")
        attributes = item.get("attributes")
        rotation = (isinstance(attributes, dict) and attributes.get("rotation")) or item.get("rotation")
        is_crowd = str(item.get("iscrowd")).lower() in ("1", "1.0", "true")
        image.objects.append(CocoObject(category, item.get("bbox"), rotation, is_crowd, item.get("segmentation")))
    return list(images.values())


def read_coco(file: Path) -> list[CocoImage]:
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    whole = parse_json(file.read_bytes(), file)
    try:
        return coco_images(whole)
    except InputError as error:
        raise InputError(f"{file} is not in COCO's format: {error}") from None
