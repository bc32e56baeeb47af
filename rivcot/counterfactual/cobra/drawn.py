"""Drawn scenes, whose graphs are exact and whose every edit can be drawn: signs in a row above vehicles in a row."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, permutations
from random import Random

from PIL import Image, ImageDraw

from dataset_scripts.sources.scenes import drawing, layout
from modeling_rivcot.boxes import to_pixel_xyxy

from .edits import RULES, Edit
from .graph import Graph, Node, Relation, Scene
from .words import Word, noun, quality

_CELL, _COLUMNS = 256, 3
_SIZE = (_COLUMNS * _CELL, 2 * _CELL)
_SIDES = {"small": 96, "large": 164}
_SIGNS = (layout.SPEED_SIGN, layout.STOP_SIGN, layout.CROSSING_SIGN, layout.LIGHT, "warning sign", "no parking sign")
_NUMBERS = ("30", "50", "70", "90", "110")
_LINKS = tuple(Word(text, "VERB", "action") for text in ("pointing at", "shining on", "tied to"))
Point = tuple[float, float]


def _cell(node: Node) -> tuple[int, int]:
    return min(int(node.centre * _COLUMNS), _COLUMNS - 1), int(node.name.role == "vehicle")


def _placed(node: Node, scene_id: str) -> Node:
    """In its cell, at the size and shape that its name and properties give."""
    (column, row), shape = _cell(node), layout.SHAPES.get(node.name.text, (1, 1))
    rng = Random(f"{scene_id}/{column}/{row}")
    x, y = ((place + 0.5) * _CELL + rng.randint(-14, 14) for place in (column, row))
    w, h = (round(_SIDES[node.values("size")[0]] * side / max(shape) / 2) for side in shape)
    return replace(node, box=((x - w) / _SIZE[0], (y - h) / _SIZE[1], (x + w) / _SIZE[0], (y + h) / _SIZE[1]))


def _neighbours(a: Node, b: Node) -> bool:
    return abs(_cell(a)[0] - _cell(b)[0]) <= 1


def _graph(scene_id: str, bias: float) -> Graph:
    rng, nodes = Random(scene_id), list[Node]()

    def pick(name: str, values: tuple[str, ...]) -> str:
        """With the chance `bias`, the value that is typical of this name."""
        typical = values[(*layout.VEHICLES, *_SIGNS).index(name) % len(values)]
        return typical if rng.random() < bias else rng.choice(values)

    for place in sorted(rng.sample(range(2 * _COLUMNS), rng.randint(3, 5))):
        vehicle, centre = place >= _COLUMNS, (place % _COLUMNS + 0.5) / _COLUMNS
        name = rng.choice(layout.VEHICLES if vehicle else _SIGNS)
        values = [pick(name, tuple(_SIDES))]
        if vehicle:
            values += [pick(name, layout.PAINTS), *[pick(name, ("striped", "spotted"))] * (rng.random() < 0.4)]
        elif name in (layout.SPEED_SIGN, layout.LIGHT):
            values.append(pick(name, _NUMBERS if name == layout.SPEED_SIGN else layout.LIGHT_COLOURS))
        nodes.append(
            _placed(Node(str(place), noun(name), (centre, 0, centre, 0), tuple(map(quality, values))), scene_id)
        )
    near = [(a.id, b.id) for a, b in permutations(nodes, 2) if _neighbours(a, b)]
    chosen = {frozenset(ids): ids for ids in rng.sample(near, min(rng.randint(0, 2), len(near)))}
    return Graph(tuple(nodes), tuple(Relation(a, rng.choice(_LINKS), b) for a, b in chosen.values()), complete=True)


def drawn_scenes(seed: int, bias: float = 0.0) -> Iterator[Scene]:
    return (Scene(name, _graph(name, bias)) for name in (f"drawn-{seed}-{number}" for number in count()))


def _pattern(canvas: ImageDraw.ImageDraw, node: Node) -> None:
    x1, y1, x2, y2 = to_pixel_xyxy(node.box, _SIZE)
    ink = "#151515" if node.values("colour")[0] in ("white", "yellow") else "#ffffff"
    top, bottom, unit = y1 + 0.52 * (y2 - y1), y1 + 0.75 * (y2 - y1), (x2 - x1) / 9
    for left in (x1 + unit * place for place in (1, 3, 5, 7)):
        if node.values("pattern") == ["striped"]:
            canvas.rectangle((left + 0.15 * unit, top, left + 0.85 * unit, bottom), ink)
        elif node.values("pattern"):
            canvas.circle((left + unit / 2, (top + bottom) / 2), 0.62 * unit, ink)


def _link(canvas: ImageDraw.ImageDraw, text: str, subject: Node, target: Node) -> None:
    boxes = [to_pixel_xyxy(node.box, _SIZE) for node in (subject, target)]
    (ax, ay), (bx, by) = (((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in boxes)
    length = math.hypot(bx - ax, by - ay)
    dx, dy = (bx - ax) / length, (by - ay) / length
    reach = [min((x2 - x1) / (abs(dx) or 1e-9), (y2 - y1) / (abs(dy) or 1e-9)) / 2 for x1, y1, x2, y2 in boxes]
    start, end = reach[0], length - reach[1]

    def at(along: float, aside: float = 0) -> Point:
        return ax + dx * along - dy * aside, ay + dy * along + dx * aside

    if text == "shining on":
        canvas.polygon([at(start), at(end, 36), at(end, -36)], "#fff27acc")
    elif text == "pointing at":
        canvas.line([at(start), at(end - 30)], "#ff2bd6", 11)
        canvas.polygon([at(end), at(end - 36, 22), at(end - 36, -22)], "#ff2bd6")
    else:
        rope = [at(start + (end - start) * n / 12, 7 * math.sin(n * math.pi / 2)) for n in range(13)]
        canvas.line(rope, "#4a2508", 9, joint="curve")


def draw_graph(scene_id: str, graph: Graph) -> Image.Image:
    things = [
        layout.Thing(n.name.text, "".join(n.values("colour") + n.values("number")), to_pixel_xyxy(n.box, _SIZE))
        for n in graph.nodes
    ]
    picture = drawing.draw(layout.SceneLayout(_SIZE, _CELL, things), Random(scene_id))
    canvas = ImageDraw.Draw(picture, "RGBA")
    for relation in sorted(graph.relations, key=lambda r: sorted((r.subject, r.object))):
        _link(canvas, relation.word.text, graph[relation.subject], graph[relation.object])
    for node in graph.nodes:
        if node.name.role == "vehicle":
            _pattern(canvas, node)
    return picture


class DrawnPainter:
    name, rules = "drawing", tuple(RULES)

    def fit(self, scene: Scene, after: Graph, edit: Edit) -> Graph | None:
        after = after.putting(*(_placed(node, scene.id) for node in after.nodes))
        apart = len(set(map(_cell, after.nodes))) == len(after.nodes)
        return after if apart and all(_neighbours(after[r.subject], after[r.object]) for r in after.relations) else None

    def paint(self, scene: Scene, after: Graph, edit: Edit, seed: int) -> tuple[Image.Image, Image.Image]:
        return draw_graph(scene.id, scene.graph), draw_graph(scene.id, after)
