"""What an edit changes in the picture: where, and what is to be seen there before and after."""

from dataclasses import dataclass

from modeling_rivcot.boxes import Box

from .edits import Edit
from .graph import Graph, Node
from .words import LEFT, with_article

NOTHING = "an empty background"


@dataclass(frozen=True)
class Change:
    box: Box
    before: str
    after: str
    around: tuple[str, ...] = ()  # the thing's relations after the edit


def _phrase(node: Node) -> str:
    return with_article(" ".join([*(word.text for word in node.properties), node.name.text]))


def _joined(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def _between(graph: Graph, ids: tuple[str, ...]) -> str:
    links = [r for r in graph.relations if {r.subject, r.object} == set(ids)]
    told = [f"{_phrase(graph[r.subject])} {r.word.text} {_phrase(graph[r.object])}" for r in links]
    return ", ".join(told) or " apart from ".join(_phrase(graph[id_]) for id_ in ids)


def changes(before: Graph, after: Graph, edit: Edit) -> list[Change]:
    old, new = ({node.id: node for node in graph.nodes if node.id in edit.nodes} for graph in (before, after))
    if edit.old == LEFT:
        return [
            Change(_joined(old[a].box, new[b].box), _phrase(old[a]), _phrase(new[b]))
            for a, b in (edit.nodes, edit.nodes[::-1])
        ]
    if "Relationship" in edit.rule:
        box = _joined(*(old[id_].box for id_ in edit.nodes))
        return [Change(box, _between(before, edit.nodes), _between(after, edit.nodes))]
    return [
        Change(
            _joined((old.get(id_) or new[id_]).box, (new.get(id_) or old[id_]).box),
            _phrase(old[id_]) if id_ in old else NOTHING,
            _phrase(new[id_]) if id_ in new else NOTHING,
            tuple(f"{r.word.text} {_phrase(after[r.object])}" for r in after.relations if r.subject == id_),
        )
        for id_ in edit.nodes
    ]
