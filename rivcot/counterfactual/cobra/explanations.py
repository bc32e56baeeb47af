"""A program's run as an explanation in which each thing's box comes before what is read from it."""

from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.question import Entity

from .graph import Graph, Node
from .programs import Execution, Program
from .words import ATTRIBUTES, quality, with_article


def looked_at(run: Execution) -> list[Node]:
    return list(dict.fromkeys(node for _, nodes in run.found for node in nodes))


def _attributes(program: Program) -> list[str]:
    """Those on which the answer rests."""
    if program[-1].function == "Classify":
        return ["colour", "size"]
    tested = [quality(s.parameter).role for s in program if s.function in ("Filter", "Identify") and s.parameter]
    read = [program[-1].parameter] * (program[-1].parameter in ATTRIBUTES)
    return list(dict.fromkeys([*tested, *read]))


def _seen(graph: Graph, node: Node, attributes: list[str]) -> list[str]:
    words = [f"marked {v}" if role == "number" else v for role in attributes for v in node.values(role)]
    return words + ["plain"] * (graph.complete and "pattern" in attributes and not node.values("pattern"))


def explain(program: Program, graph: Graph, run: Execution, letter: str) -> Solution:
    attributes, told = _attributes(program), list[Node]()
    steps, text = [], ""
    for (function, parameter), nodes in run.found:
        if not nodes:
            absence = f"Nothing is {parameter} it. " if function == "Relate" else f"There is no {parameter}. "
            text += absence * (absence not in text)
        for node in sorted(nodes, key=lambda node: node.box):
            name = node.name.text
            if node in told:
                text += f"The {name} is {parameter} it. " * (function == "Relate")
                continue
            if function == "Relate":
                lead, rest = (
                    f"The thing {parameter} it",
                    with_article(" ".join([*_seen(graph, node, attributes), name])),
                )
            else:
                lead = f"{'Another' if any(other.name == node.name for other in told) else 'The'} {name}"
                rest = " and ".join(_seen(graph, node, attributes)) or "in view"
            steps.append(Passage(text + lead, len(told)))
            told.append(node)
            text = f" is {rest}. "
    endings = {"Count": "That makes {}.", "Classify": "The {} is most like it.", "purpose": "It is for {}."}
    ending = endings.get(program[-1].function) or endings.get(program[-1].parameter, "So: {}.")
    steps.append(Passage(text + ending.format(run.answer)))
    entities = tuple(Entity(node.name.text, node.box) for node in told)
    return Solution((letter,), "".join(step.text for step in steps), entities, tuple(steps))
