"""A picture's knowledge graph: its things with their boxes and properties, their relations, and outside facts."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace

from PIL import Image

from dataset_scripts.geometry import area
from modeling_rivcot.boxes import Box
from modeling_rivcot.limits import InputError

from .words import LEFT, Word, known_facts

Outline = tuple[tuple[float, ...], ...]  # polygons as x, y, x, y ..., from 0 to 1 within the box


@dataclass(frozen=True)
class Node:
    id: str
    name: Word
    box: Box
    properties: tuple[Word, ...] = ()
    outline: Outline = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "properties", tuple(sorted(set(self.properties), key=lambda w: (w.role, w.text))))

    def values(self, attribute: str) -> list[str]:
        return [word.text for word in self.properties if word.role == attribute]

    @property
    def centre(self) -> float:
        return (self.box[0] + self.box[2]) / 2


@dataclass(frozen=True)
class Relation:
    subject: str
    word: Word
    object: str


def left_of(a: Node, b: Node) -> bool | None:
    """None where their boxes overlap too far to say."""
    slack = 0.2 * min(a.box[2] - a.box[0], b.box[2] - b.box[0])
    return True if a.box[2] <= b.box[0] + slack else False if b.box[2] <= a.box[0] + slack else None


@dataclass(frozen=True)
class Graph:
    """Left and right are not stored but read from the boxes, so no edit can leave them stale."""

    nodes: tuple[Node, ...]
    relations: tuple[Relation, ...] = ()
    complete: bool = False  # a property that is not listed is not there; otherwise it is unknown

    def __getitem__(self, id_: str) -> Node:
        return next(node for node in self.nodes if node.id == id_)

    @property
    def facts(self) -> list[tuple[str, str, str]]:
        return [fact for name in dict.fromkeys(node.name for node in self.nodes) for fact in known_facts(name)]

    def putting(self, *nodes: Node) -> "Graph":
        """With these nodes added, or in the place of those with their ids."""
        return replace(self, nodes=tuple({node.id: node for node in (*self.nodes, *nodes)}.values()))

    def without(self, id_: str) -> "Graph":
        relations = tuple(r for r in self.relations if id_ not in (r.subject, r.object))
        return replace(self, nodes=tuple(node for node in self.nodes if node.id != id_), relations=relations)

    def faults(self) -> Iterator[str]:
        ids = [node.id for node in self.nodes]
        if len(set(ids)) < len(ids) or len(set(self.relations)) < len(self.relations):
            yield "a thing or a relation repeats"
        if any(not area(node.box) or min(node.box) < 0 or max(node.box) > 1 for node in self.nodes):
            yield "a box is empty or leaves the picture"
        if any(r.subject == r.object or not {r.subject, r.object} <= set(ids) for r in self.relations):
            yield "a relation does not join two things"

    def triples(self, about: set[str]) -> list[str]:
        """What is known of the things with these ids, as `subject-link-object`."""
        nodes = [node for node in self.nodes if node.id in about]
        found = [(n.name.text, f"has {word.role}", word.text) for n in nodes for word in n.properties]
        for r in self.relations:
            if {r.subject, r.object} & about:
                found.append((self[r.subject].name.text, r.word.text, self[r.object].name.text))
        found += [(a.name.text, LEFT, b.name.text) for a in nodes for b in nodes if left_of(a, b)]
        found += [fact for node in nodes for fact in known_facts(node.name)]
        return ["-".join(triple) for triple in dict.fromkeys(found)]

    def to_dict(self) -> dict[str, object]:
        nodes = list(map(asdict, self.nodes))
        for node in nodes:
            del node["outline"]
        relations = list(map(asdict, self.relations))
        return {"nodes": nodes, "relations": relations, "facts": self.facts, "complete": self.complete}


@dataclass(frozen=True)
class Scene:
    """A graph with the name of its picture, and a way to get that if there is one."""

    id: str
    graph: Graph
    picture: Callable[[], Image.Image] | None = None

    def load(self) -> Image.Image:
        if self.picture is None:
            raise InputError("it has no picture")
        return self.picture()
