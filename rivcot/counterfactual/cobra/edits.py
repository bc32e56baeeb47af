"""The eleven edit rules. Each draws from its own random numbers, and favours what is rare in the source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from random import Random
from typing import TypeVar

from dataset_scripts.geometry import shared_area
from modeling_rivcot.boxes import Box

from .graph import Graph, Node, Relation, left_of
from .words import ATTRIBUTES, LEFT, RIGHT, SYMMETRIC, Word

T = TypeVar("T")


class NoEditError(Exception):
    """This rule, with these draws, does not apply to this graph."""


@dataclass(frozen=True)
class Edit:
    rule: str
    nodes: tuple[str, ...]  # for a relation, its subject and its object
    old: str = ""
    new: str = ""


def _any(rng: Random, choices: Iterable[T]) -> T:
    if not (listed := list(choices)):
        raise NoEditError
    return rng.choice(listed)


def _rare(rng: Random, choices: Iterable[Word], counts: Mapping[Word, int]) -> Word:
    if not (listed := sorted(choices)):
        raise NoEditError
    return rng.choices(listed, [1 / (1 + counts.get(word, 0)) for word in listed])[0]


class Lexicon:
    """What the source has, and how often. An edit brings in nothing else."""

    def __init__(self, graphs: Iterable[Graph]) -> None:
        self.names, self.links = Counter[Word](), defaultdict[tuple[str, str], Counter[Word]](Counter)
        self.values = defaultdict[Word, Counter[Word]](Counter)  # by the name that they were seen on
        self.boxes: dict[Word, Box] = {}
        self._pools = defaultdict[str, set[Word]](set)
        for graph in graphs:
            for node in graph.nodes:
                self.names[node.name] += 1
                self.values[node.name].update(node.properties)
                self.boxes.setdefault(node.name, node.box)
                self._pools[self._pool(graph, node.name)].update(node.properties)
            for r in graph.relations:
                self.links[graph[r.subject].name.role, graph[r.object].name.role][r.word] += 1

    @staticmethod
    def _pool(graph: Graph, name: Word) -> str:
        # A complete source shows all that a kind can be. In another, what it did not list may still occur.
        return name.role if graph.complete else ""

    def qualities(self, graph: Graph, name: Word) -> set[Word]:
        """The properties that suit a name: every value of the attributes that it was seen with."""
        tags = {word.tag for word in self.values[name] if word.role in ATTRIBUTES}
        return {word for word in self._pools[self._pool(graph, name)] if word.tag in tags} | set(self.values[name])

    def required(self, graph: Graph, name: Word) -> list[str]:
        """The attributes that no thing of this name lacks."""
        roles = Counter(word.role for word in self.values[name].elements())
        return sorted(role for role, count in roles.items() if graph.complete and count >= self.names[name])

    def filled(self, graph: Graph, node: Node, rng: Random) -> Node:
        suitable = self.qualities(graph, node.name)
        properties = [word for word in node.properties if word in suitable and graph.complete]
        for role in self.required(graph, node.name):
            if all(word.role != role for word in properties):
                properties.append(_rare(rng, (w for w in suitable if w.role == role), self.values[node.name]))
        return replace(node, properties=tuple(properties), outline=())

    def relation(self, graph: Graph, a: str, b: str, rng: Random, unlike: Word | None = None) -> Relation:
        counts = self.links[graph[a].name.role, graph[b].name.role]
        there = {r.word for r in graph.relations if (r.subject, r.object) == (a, b)}
        words = [word for word in counts if word not in there and (not unlike or word.tag == unlike.tag)]
        return Relation(a, _rare(rng, words, counts), b)


Edited = tuple[Graph, tuple[str, ...], str, str]


def _add_entity(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    name = _rare(rng, lexicon.names, lexicon.names)
    x1, y1, x2, y2 = lexicon.boxes[name]
    x = rng.uniform(0, 1 - (x2 - x1))
    box, ids = (x, y1, min(x + x2 - x1, 1.0), y2), {node.id for node in graph.nodes}
    id_ = next(f"new{n}" for n in range(len(ids) + 1) if f"new{n}" not in ids)
    if any(shared_area(box, node.box) > 0.2 * shared_area(node.box, node.box) for node in graph.nodes):
        raise NoEditError  # it would hide that thing
    return graph.putting(lexicon.filled(graph, Node(id_, name, box), rng)), (id_,), "", name.text


def _add_relationship(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    joined = {frozenset((r.subject, r.object)) for r in graph.relations}
    a, b = _any(rng, (p for p in permutations([node.id for node in graph.nodes], 2) if frozenset(p) not in joined))
    relation = lexicon.relation(graph, a, b, rng)
    return replace(graph, relations=(*graph.relations, relation)), (a, b), "", relation.word.text


def _add_property(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    node = _any(rng, graph.nodes)
    lacking = (word for word in lexicon.qualities(graph, node.name) if not node.values(word.role))
    word = _rare(rng, lacking, lexicon.values[node.name])
    return graph.putting(replace(node, properties=(*node.properties, word))), (node.id,), "", word.text


def _remove_entity(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    node = _any(rng, graph.nodes if len(graph.nodes) > 1 else ())
    return graph.without(node.id), (node.id,), node.name.text, ""


def _swapping(graph: Graph, old: Relation, *new: Relation) -> Graph:
    return replace(graph, relations=(*(r for r in graph.relations if r != old), *new))


def _remove_relationship(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    old = _any(rng, graph.relations)
    return _swapping(graph, old), (old.subject, old.object), old.word.text, ""


def _trading(node: Node, old: Word, *new: Word) -> Node:
    return replace(node, properties=(*(word for word in node.properties if word != old), *new))


def _remove_property(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    optional = ((n, w) for n in graph.nodes for w in n.properties if w.role not in lexicon.required(graph, n.name))
    node, old = _any(rng, optional)
    return graph.putting(_trading(node, old)), (node.id,), old.text, ""


def _replace_entity_class(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    node = _any(rng, graph.nodes)
    name = _rare(
        rng, (word for word in lexicon.names if word.tag == node.name.tag and word != node.name), lexicon.names
    )
    return graph.putting(lexicon.filled(graph, replace(node, name=name), rng)), (node.id,), node.name.text, name.text


def _replace_entity_property(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    node, old = _any(rng, ((node, word) for node in graph.nodes for word in node.properties))
    others = (w for w in lexicon.qualities(graph, node.name) if w.tag == old.tag and w not in node.properties)
    new = _rare(rng, others, lexicon.values[node.name])
    return graph.putting(_trading(node, old, new)), (node.id,), old.text, new.text


def _replace_entity_relationship(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    old = _any(rng, graph.relations)
    new = lexicon.relation(graph, old.subject, old.object, rng, old.word)
    return _swapping(graph, old, new), (old.subject, old.object), old.word.text, new.word.text


def _moved(node: Node, centre: float) -> Node:
    x1, y1, x2, y2 = node.box
    left = min(max(centre - (x2 - x1) / 2, 0.0), 1 - (x2 - x1))
    return replace(node, box=(left, y1, min(left + x2 - x1, 1.0), y2))


def _invert_relationship(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    """A stored relation turns round; or two things change sides."""
    turned = {r: Relation(r.object, r.word, r.subject) for r in graph.relations if r.word.text not in SYMMETRIC}
    olds = [old for old, new in turned.items() if new not in graph.relations]
    if olds and rng.random() < 0.5:
        old = rng.choice(olds)
        return _swapping(graph, old, turned[old]), (old.subject, old.object), old.word.text, old.word.text
    a, b = _any(rng, ((a, b) for a, b in permutations(graph.nodes, 2) if a.name != b.name and left_of(a, b)))
    a, b = _moved(a, b.centre), _moved(b, a.centre)
    if not left_of(b, a):
        raise NoEditError
    return graph.putting(a, b), (a.id, b.id), LEFT, RIGHT


def _swap_property(graph: Graph, lexicon: Lexicon, rng: Random) -> Edited:
    held = [(node, word) for node in graph.nodes for word in node.properties]
    a, x = _any(rng, held)
    b, y = _any(rng, ((b, y) for b, y in held if y.tag == x.tag and y not in a.properties and x not in b.properties))
    if y not in lexicon.qualities(graph, a.name) or x not in lexicon.qualities(graph, b.name):
        raise NoEditError
    return graph.putting(_trading(a, x, y), _trading(b, y, x)), (a.id, b.id), x.text, y.text


RULES: dict[str, Callable[[Graph, Lexicon, Random], Edited]] = {
    "addEntity": _add_entity,
    "addRelationship": _add_relationship,
    "addProperty": _add_property,
    "removeEntity": _remove_entity,
    "removeRelationship": _remove_relationship,
    "removeProperty": _remove_property,
    "replaceEntityClass": _replace_entity_class,
    "replaceEntityProperty": _replace_entity_property,
    "replaceEntityRelationship": _replace_entity_relationship,
    "invertRelationship": _invert_relationship,
    "swapProperty": _swap_property,
}


def apply_rule(rule: str, graph: Graph, lexicon: Lexicon, rng: Random) -> tuple[Graph, Edit] | None:
    try:
        edited, nodes, old, new = RULES[rule](graph, lexicon, rng)
    except NoEditError:
        return None
    return edited, Edit(rule, nodes, old, new)
