"""Graphs from annotation files: COCO's boxes, and the scene graphs of GQA and Visual Genome."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from PIL import Image
from pydantic import Field

from dataset_scripts.box_conventions import Frame, degrees_of
from dataset_scripts.coco import CocoImage, read_coco
from dataset_scripts.geometry import area
from dataset_scripts.picture_paths import PictureFolder
from dataset_scripts.raw_json import Id, Number, RawItem, parse_json
from modeling_rivcot.boxes import four_numbers
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture

from .graph import Graph, Node, Outline, Relation, Scene
from .pixels import colour_of
from .words import noun, predicate, quality

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
_Link = tuple[object, str, object]  # the subject's id, the words, and the object's id


def _json(path: Path, kind: type[Item]) -> Item:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    whole = parse_json(path.read_bytes(), path)
    if not isinstance(whole, kind):
        raise InputError(f"{path} must hold a JSON {'list' if kind is list else 'object'}")
    return whole


def scenes_of(
    items: Iterable[tuple[object, Item]], read: Callable[[str, Item], Scene], tally: Counter[str]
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
        colour = colour_of(picture, node) if plain else None
        if colour:
            graph = graph.putting(replace(node, properties=(*node.properties, quality(colour))))
    return graph


class _Size(RawItem):
    width: Number
    height: Number


def _size(item: object) -> tuple[float, float]:
    size = _Size.of(item)
    if min(size.width, size.height) <= 0:
        raise InputError("its picture has no size")
    return size.width, size.height


def _outline(polygons: object, xywh: tuple[float, float, float, float]) -> Outline:
    """Empty for a mask, or for polygons that cannot be read."""
    x, y, w, h = xywh
    outline = []
    try:
        for polygon in polygons if isinstance(polygons, list) else ():
            if len(polygon) >= 6:
                outline.append(tuple((v - y) / h if i % 2 else (v - x) / w for i, v in enumerate(polygon)))
    except (TypeError, ZeroDivisionError):
        return ()
    return tuple(outline)


def coco_scenes(file: Path, pictures: PictureFolder | None, tally: Counter[str]) -> Iterator[Scene]:
    def read(name: str, image: CocoImage) -> Scene:
        if any(own.is_crowd for own in image.objects):
            raise InputError("it has a crowd, whose members cannot be counted")
        if not image.size:
            raise InputError("it has no width and height")
        nodes = []
        for number, own in enumerate(image.objects):
            box = Frame(image.size).box(own.bbox, "pixel-xywh", degrees_of(own.rotation))
            word = noun(own.category.name, own.category.supercategory)
            nodes.append(Node(str(number), word, box, (), _outline(own.segmentation, four_numbers(own.bbox))))
        graph = Graph(tuple(node for node in nodes if area(node.box)))
        if pictures is None:
            return Scene(name, graph)
        picture = loader(pictures, image.file_name)
        return Scene(name, with_colours(graph, picture()), picture)

    return scenes_of(((image.id, image) for image in read_coco(file)), read, tally)


class _Thing(RawItem):
    """What GQA's and Visual Genome's objects share. One that lacks it is left out of its scene, and counted."""

    x: Number
    y: Number
    w: Number
    h: Number
    attributes: list[str] = Field(default_factory=list)


def _graph(
    objects: Iterable[tuple[Id, str, object]], links: Iterable[_Link], size: tuple[float, float], tally: Counter[str]
) -> Graph:
    nodes = {}
    for id_, name, raw in objects:
        with suppress(InputError):
            thing = _Thing.of(raw)
            box = Frame(size).box((thing.x, thing.y, thing.w, thing.h), "pixel-xywh")
            if area(box) and name.strip():
                words = [quality(text) for text in thing.attributes if text.strip()]
                nodes[str(id_)] = Node(str(id_), noun(name), box, tuple(words))
        tally["things with no usable box"] += str(id_) not in nodes
    relations = []
    for subject, text, target in links:
        if not {str(subject), str(target)} <= set(nodes) or str(subject) == str(target):
            tally["relations that dangle"] += 1
        elif word := predicate(text):
            relations.append(Relation(str(subject), word, str(target)))
    return Graph(tuple(nodes.values()), tuple(dict.fromkeys(relations)))


class _GqaRelation(RawItem):
    name: str
    object: Id | None = None


class _GqaObject(RawItem):
    name: str
    relations: list[_GqaRelation] = Field(default_factory=list)


class _GqaScene(RawItem):
    objects: dict[str, object]


def _gqa_graph(item: object, tally: Counter[str]) -> Graph:
    objects = []
    links: list[_Link] = []
    for id_, raw in _GqaScene.of(item).objects.items():
        thing = _GqaObject.of(raw)
        objects.append((id_, thing.name, raw))
        links += [(id_, relation.name, relation.object) for relation in thing.relations]
    return _graph(objects, links, _size(item), tally)


def gqa_scenes(file: Path, pictures: PictureFolder | None, tally: Counter[str]) -> Iterator[Scene]:
    def read(name: str, item: object) -> Scene:
        return Scene(name, _gqa_graph(item, tally), loader(pictures, f"{name}.jpg") if pictures else None)

    return scenes_of(_json(file, dict).items(), read, tally)


def gqa_facts(file: Path) -> Callable[[str, set[str]], list[str]]:
    """What gives the facts of a picture about the objects with these ids."""
    graphs = _json(file, dict)

    def facts(picture: str, about: set[str]) -> list[str]:
        if picture not in graphs:
            raise InputError(f"{file.name} has no graph of its picture")
        return _gqa_graph(graphs[picture], Counter()).triples(about)

    return facts


class _GenomeRelationship(RawItem):
    subject_id: Id
    predicate: str
    object_id: Id | None = None


class _GenomeObject(RawItem):
    object_id: Id
    names: list[str]


class _GenomeScene(RawItem):
    objects: list[object]
    relationships: list[_GenomeRelationship] = Field(default_factory=list)


def genome_scenes(file: Path, pictures: PictureFolder | None, tally: Counter[str]) -> Iterator[Scene]:
    """`scene_graphs.json`. The pictures' sizes come from `image_data.json` beside it, or from the pictures."""
    sizes = file.with_name("image_data.json")
    listed = _json(sizes, list) if sizes.is_file() or not pictures else []
    images = {str(image.get("image_id", image.get("id"))): image for image in listed if isinstance(image, dict)}

    def read(name: str, item: object) -> Scene:
        scene, objects = _GenomeScene.of(item), []
        for raw in scene.objects:
            thing = _GenomeObject.of(raw)
            objects.append((thing.object_id, "".join(thing.names[:1]), raw))
        links = [(link.subject_id, link.predicate, link.object_id) for link in scene.relationships]
        picture = loader(pictures, f"{name}.jpg") if pictures else None
        size = picture().size if picture and name not in images else _size(images.get(name, {}))
        return Scene(name, _graph(objects, links, size, tally), picture)

    named = ((isinstance(item, dict) and item.get("image_id"), item) for item in _json(file, list))
    return scenes_of(named, read, tally)
