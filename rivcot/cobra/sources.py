"""Graphs from annotation files: COCO's boxes, and the scene graphs of GQA and Visual Genome."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from dataset_scripts.picture_paths import PictureFolder
from dataset_scripts.raw_json import field_of, parse_json, texts_of
from modeling_rivcot.boxes import area, from_pixel_xywh
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture

from .graph import Graph, Node, Outline, Relation, Scene
from .pixels import colour_of
from .words import noun, predicate, quality

logger = logging.getLogger(__name__)


def _json(path: Path, kind: type) -> Any:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if not isinstance(whole := parse_json(path.read_bytes(), path), kind):
        raise InputError(f"{path} must hold a JSON {'list' if kind is list else 'object'}")
    return whole


def scenes_of(
    items: Iterable[tuple[Any, Any]], read: Callable[[str, Any], Scene], tally: Counter[str]
) -> Iterator[Scene]:
    for name, item in items:
        try:
            yield read(str(name), item)
        except InputError as error:
            tally["scenes that cannot be read"] += 1
            if tally["scenes that cannot be read"] <= 10:
                logger.warning("Skipped the scene %s: %s", ascii(str(name)), ascii(str(error))[1:-1])


def loader(folder: PictureFolder, name: str) -> Callable[[], Image.Image]:
    return lambda: load_picture(folder.read(name))


def with_colours(graph: Graph, picture: Image.Image) -> Graph:
    """A colour for each lifeless thing that has none, where its pixels agree on one."""
    for node in graph.nodes:
        plain = node.name.role not in ("person", "animal") and not node.values("colour")
        if plain and (colour := colour_of(picture, node)):
            graph = graph.putting(replace(node, properties=(*node.properties, quality(colour))))
    return graph


def _size(item: Any) -> tuple[float, float]:
    width, height = (field_of(item, side, int | float) for side in ("width", "height"))
    if min(width, height) <= 0:
        raise InputError("its picture has no size")
    return width, height


def _outline(annotation: dict[str, Any]) -> Outline:
    (x, y, w, h), polygons = annotation["bbox"], annotation.get("segmentation")
    with suppress(TypeError, ZeroDivisionError):
        whole = [polygon for polygon in polygons if len(polygon) >= 6] if isinstance(polygons, list) else []
        return tuple(tuple((v - y) / h if i % 2 else (v - x) / w for i, v in enumerate(own)) for own in whole)
    return ()


def coco_scenes(file: Path, pictures: PictureFolder | None, tally: Counter[str]) -> Iterator[Scene]:
    whole, annotations = _json(file, dict), defaultdict(list)
    try:
        names = {c["id"]: noun(c["name"], c.get("supercategory")) for c in whole["categories"]}
        for annotation in whole["annotations"]:
            annotations[annotation["image_id"]].append((names[annotation["category_id"]], annotation))
        images = [(image["id"], image) for image in whole["images"]]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a COCO file of images, annotations and categories ({error!r})") from None

    def read(name: str, image: Any) -> Scene:
        own = annotations[image["id"]]
        if any(annotation.get("iscrowd") for _, annotation in own):
            raise InputError("it has a crowd, whose members cannot be counted")
        nodes = [
            Node(str(n), word, from_pixel_xywh(a.get("bbox"), _size(image)), (), _outline(a))
            for n, (word, a) in enumerate(own)
        ]
        graph = Graph(tuple(node for node in nodes if area(node.box)))
        if pictures is None:
            return Scene(name, graph)
        picture = loader(pictures, field_of(image, "file_name", str))
        return Scene(name, with_colours(graph, picture()), picture)

    return scenes_of(images, read, tally)


def _graph(
    objects: Iterable[tuple[Any, str, Any]], links: Iterable[tuple[Any, str, Any]], size: Any, tally: Counter[str]
) -> Graph:
    nodes = {}
    for id_, name, item in objects:
        with suppress(InputError):
            box = from_pixel_xywh([item.get(key) for key in "xywh"], size)
            if area(box) and name.strip():
                words = [quality(text) for text in texts_of(item, "attributes", []) if text.strip()]
                nodes[str(id_)] = Node(str(id_), noun(name), box, tuple(words))
        tally["things with no usable box"] += str(id_) not in nodes
    relations = []
    for subject, text, target in links:
        if not {str(subject), str(target)} <= set(nodes) or str(subject) == str(target):
            tally["relations that dangle"] += 1
        elif word := predicate(text):
            relations.append(Relation(str(subject), word, str(target)))
    return Graph(tuple(nodes.values()), tuple(dict.fromkeys(relations)))


def gqa_scenes(file: Path, pictures: PictureFolder | None, tally: Counter[str]) -> Iterator[Scene]:
    def read(name: str, item: Any) -> Scene:
        objects = [(id_, field_of(own, "name", str), own) for id_, own in field_of(item, "objects", dict).items()]
        links = [
            (id_, field_of(link, "name", str), link.get("object"))
            for id_, _, own in objects
            for link in field_of(own, "relations", list, [])
        ]
        return Scene(
            name, _graph(objects, links, _size(item), tally), loader(pictures, f"{name}.jpg") if pictures else None
        )

    return scenes_of(_json(file, dict).items(), read, tally)


def genome_scenes(file: Path, pictures: PictureFolder | None, tally: Counter[str]) -> Iterator[Scene]:
    """`scene_graphs.json`. The pictures' sizes come from `image_data.json` beside it, or from the pictures."""
    listed = _json(sizes, list) if (sizes := file.with_name("image_data.json")).is_file() or not pictures else []
    images = {str(image.get("image_id", image.get("id"))): image for image in listed if isinstance(image, dict)}

    def read(name: str, item: Any) -> Scene:
        objects = [
            (field_of(o, "object_id", int | str), "".join(texts_of(o, "names")[:1]), o)
            for o in field_of(item, "objects", list)
        ]
        links = [
            (field_of(link, "subject_id", int | str), field_of(link, "predicate", str), link.get("object_id"))
            for link in field_of(item, "relationships", list, [])
        ]
        picture = loader(pictures, f"{name}.jpg") if pictures else None
        size = picture().size if picture and name not in images else _size(images.get(name, {}))
        return Scene(name, _graph(objects, links, size, tally), picture)

    return scenes_of(
        ((isinstance(item, dict) and item.get("image_id"), item) for item in _json(file, list)), read, tally
    )
