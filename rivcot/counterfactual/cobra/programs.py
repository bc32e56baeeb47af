"""The eleven reasoning functions: a program is their sequence in postfix order, on a stack of sets of things."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dataset_scripts.geometry import area

from .graph import Graph, Node, left_of
from .words import ATTRIBUTES, LEFT, RIGHT, SYMMETRIC, known_facts, quality


class ProgramStep(NamedTuple):
    function: str
    parameter: str = ""


class Signature(NamedTuple):
    takes: int  # sets from the stack
    gives: str  # "things" goes on the stack; any other type is the answer, and ends the program
    parameter: str | tuple[str, ...] = "none"  # "words", "optional", "none", or its choices


Program = tuple[ProgramStep, ...]
FUNCTIONS = {
    "Find": Signature(0, "things", "words"),
    "Filter": Signature(1, "things", "words"),
    "Relate": Signature(1, "things", "words"),
    "And": Signature(2, "things"),
    "Or": Signature(2, "things"),
    "Not": Signature(1, "things"),
    "Count": Signature(1, "number"),
    "Identify": Signature(1, "truth", "optional"),
    "Describe": Signature(1, "value", ("name", "purpose", *ATTRIBUTES)),
    "Compare": Signature(2, "truth", ("size", "number", "colour")),
    "Classify": Signature(1, "value"),
}
_CLEARLY_LARGER = 1.5  # times the area


class AmbiguousError(Exception):
    """The graph does not settle the question."""


def is_valid(program: Sequence[ProgramStep]) -> bool:
    depth = 0
    for place, (function, parameter) in enumerate(program, 1):
        if function not in FUNCTIONS:
            return False
        takes, gives, wanted = FUNCTIONS[function]
        fits = parameter in wanted if isinstance(wanted, tuple) else wanted != ("none" if parameter else "words")
        if not fits or depth < takes or (gives != "things") != (place == len(program)):
            return False
        depth += 1 - takes
    return depth == 1


def written(program: Sequence[ProgramStep]) -> str:
    """
    >>> written([ProgramStep("Find", "car"), ProgramStep("Count")])
    '1. Find(car) 2. Count()'
    """
    return " ".join(f"{number}. {function}({parameter})" for number, (function, parameter) in enumerate(program, 1))


@dataclass
class Execution:
    answer: str = ""
    found: list[tuple[ProgramStep, list[Node]]] = field(default_factory=list)  # by each step that looks at the picture


def _one(nodes: list[Node]) -> Node:
    if len(nodes) != 1:
        raise AmbiguousError
    return nodes[0]


def _sure(truth: bool | None) -> bool:
    if truth is None:
        raise AmbiguousError
    return truth


def _has(graph: Graph, node: Node, value: str) -> bool:
    role = quality(value).role
    settled = graph.complete or (role in ATTRIBUTES and node.values(role))
    return value in node.values(role) or _sure(False if settled else None)


def _related(graph: Graph, node: Node, relation: str, anchor: Node) -> bool:
    if relation in (LEFT, RIGHT):
        return _sure(left_of(node, anchor) if relation == LEFT else left_of(anchor, node))
    ways = [(node.id, anchor.id), (anchor.id, node.id)][: 1 + (relation in SYMMETRIC)]
    return any(r.word.text == relation and (r.subject, r.object) in ways for r in graph.relations)


def _describe(graph: Graph, node: Node, attribute: str) -> str:
    known = {"name": [node.name.text], "purpose": [v for _, link, v in known_facts(node.name) if link == "is for"]}
    values = known.get(attribute, node.values(attribute))
    if len(values) != 1 and not (graph.complete and attribute == "pattern" and not values):
        raise AmbiguousError
    return values[0] if values else "plain"


def _compare(graph: Graph, a: Node, b: Node, attribute: str) -> bool:
    """Whether the first is larger, shows the higher number, or has the same colour."""
    if a == b:
        raise AmbiguousError
    if attribute == "size":
        ratio = area(a.box) / area(b.box)
        return _sure(None if 1 / _CLEARLY_LARGER < ratio < _CLEARLY_LARGER else ratio > 1)
    x, y = (_describe(graph, node, attribute) for node in (a, b))
    return int(x) > int(y) if attribute == "number" else x == y


def _most_alike(graph: Graph, node: Node) -> Node:
    """The other thing that shares the most of its kind and properties."""
    others = [other for other in graph.nodes if other is not node]
    if not graph.complete or len(others) < 2:
        raise AmbiguousError
    shared = [len(set(o.properties) & set(node.properties)) + (o.name.role == node.name.role) for o in others]
    best = _one([other for other, count in zip(others, shared, strict=True) if count == max(shared) > 0])
    if sum(other.name == best.name for other in graph.nodes) > 1:
        raise AmbiguousError
    return best


def _things(graph: Graph, step: ProgramStep, sets: list[list[Node]]) -> list[Node]:
    function, parameter = step
    if function == "Find":
        return [node for node in graph.nodes if parameter in ("all", node.name.text, node.name.role)]
    if function == "Filter":
        return [node for node in sets[0] if _has(graph, node, parameter)]
    if function == "Relate":
        anchor = _one(sets[0])
        return [node for node in graph.nodes if node is not anchor and _related(graph, node, parameter, anchor)]
    counts = {"And": (2,), "Or": (1, 2), "Not": (0,)}[function]
    held = Counter(node.id for own in sets for node in own)
    return [node for node in graph.nodes if held[node.id] in counts]


def execute(program: Sequence[ProgramStep], graph: Graph) -> Execution:
    """Raises `AmbiguousError` where "the car" is not one thing, or the graph does not know what is asked."""
    if not is_valid(program):
        raise ValueError(f"not a valid program: {written(program)}")
    run, stack = Execution(), list[list[Node]]()
    for step in program[:-1]:
        sets = [stack.pop() for _ in range(FUNCTIONS[step.function].takes)]
        stack.append(_things(graph, step, sets))
        if step.function in ("Find", "Relate"):
            run.found.append((step, stack[-1]))
    function, parameter = program[-1]
    if function == "Count":
        run.answer = str(len(stack[0]))
    elif function == "Describe":
        run.answer = _describe(graph, _one(stack[0]), parameter)
    elif function == "Classify":
        run.found.append((program[-1], [_most_alike(graph, _one(stack[0]))]))
        run.answer = run.found[-1][1][0].name.text
    elif function == "Compare":
        run.answer = "yes" if _compare(graph, _one(stack[0]), _one(stack[1]), parameter) else "no"
    else:
        run.answer = "yes" if (_has(graph, _one(stack[0]), parameter) if parameter else stack[0]) else "no"
    return run
