"""The edit rules and the executor, on random graphs."""

from collections import Counter
from itertools import islice
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rivcot.counterfactual.cobra.drawn import drawn_scenes
from rivcot.counterfactual.cobra.edits import RULES, Lexicon, apply_rule
from rivcot.counterfactual.cobra.graph import Graph, Node, Relation, left_of
from rivcot.counterfactual.cobra.programs import FUNCTIONS, AmbiguousError, ProgramStep, execute, is_valid
from rivcot.counterfactual.cobra.words import LEFT, RIGHT, noun, predicate, quality

NAMES = {"car": "vehicle", "bus": "vehicle", "dog": "animal", "cat": "animal"}
VALUES = {"colour": ["red", "blue"], "pattern": ["striped", "spotted"], "number": ["30", "100"]}
LINKS = ["on", "near", "pulling", "facing"]


def random_graph(rng):
    nodes = []
    for id_ in range(rng.randint(1, 4)):
        x, side = rng.randrange(6) / 8, rng.choice((1, 2)) / 8
        words = [quality(rng.choice(own)) for own in VALUES.values() if rng.random() < 0.7]
        nodes.append(Node(str(id_), noun(rng.choice(list(NAMES))), (x, 0.5, x + side, 0.5 + side), tuple(words)))
    links = [
        Relation(a.id, predicate(rng.choice(LINKS)), b.id)
        for a in nodes
        for b in nodes
        if a != b and rng.random() < 0.3
    ]
    return Graph(tuple(nodes), tuple(links), complete=rng.random() < 0.5)


LEXICON = Lexicon(random_graph(Random(seed)) for seed in range(200))


def atoms(graph):
    names = {("name", node.id, node.name) for node in graph.nodes}
    properties = {("property", node.id, word) for node in graph.nodes for word in node.properties}
    return names | properties | {("relation", r.subject, r.word, r.object) for r in graph.relations}


def differs_as_stated(before, after, edit):
    gone, new, first = atoms(before) - atoms(after), atoms(after) - atoms(before), edit.nodes[0]
    rule, boxes = edit.rule, {node.id: node.box for node in before.nodes}
    moved = {node.id for node in after.nodes if boxes.get(node.id, node.box) != node.box}
    if edit.old == LEFT:
        a, b = edit.nodes
        return not gone | new and moved == {a, b} and left_of(before[a], before[b]) and left_of(after[b], after[a])
    assert not moved and all(set(edit.nodes) & {atom[1], atom[-1]} for atom in gone | new)
    if rule == "addEntity":
        return not gone and first not in boxes and ("name", first, noun(edit.new)) in new
    if rule == "removeEntity":
        return not new and gone == {atom for atom in atoms(before) if first in (atom[1], atom[-1])}
    if rule == "replaceEntityClass":
        old, name = before[first].name, after[first].name
        return (
            (old.text, name.text) == (edit.old, edit.new)
            and old != name
            and old.tag == name.tag
            and before.relations == after.relations
        )

    def stated(text, ids):
        if not text:
            return set()
        return (
            {("property", ids[0], quality(text))}
            if "Property" in rule
            else {("relation", ids[0], predicate(text), ids[1])}
        )

    expected = [stated(edit.old, edit.nodes), stated(edit.new, edit.nodes[::-1] if "invert" in rule else edit.nodes)]
    if rule == "swapProperty":
        expected = [expected[0] | stated(edit.new, edit.nodes[1:]), expected[1] | stated(edit.old, edit.nodes[1:])]
    shape = (not rule.startswith("add"), not rule.startswith("remove"))
    return (
        [gone, new] == expected and (bool(gone), bool(new)) == shape and len({atom[2].tag for atom in gone | new}) == 1
    )


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_gives_a_valid_graph_that_differs_as_stated(rule):
    applied = []

    @given(st.integers(0, 10**6))
    def holds(seed):
        before = random_graph(Random(seed))
        edited = apply_rule(rule, before, LEXICON, Random(seed))
        assert edited == apply_rule(rule, before, LEXICON, Random(seed))
        if edited:
            assert not list(edited[0].faults()) and differs_as_stated(before, *edited)
            applied.append(seed)

    holds()
    assert len(applied) >= 10 and len(RULES) == 11


def test_edits_favour_what_is_rare_in_the_source():
    graphs = [scene.graph for scene in islice(drawn_scenes(0, bias=0.9), 400)]
    lexicon, cars = Lexicon(graphs), Counter()
    for seed in range(3000):
        if edited := apply_rule("addEntity", Graph((), complete=True), lexicon, Random(seed)):
            cars.update(
                colour for node in edited[0].nodes if node.name.text == "car" for colour in node.values("colour")
            )
    seen = lexicon.values[noun("car")]
    assert seen[quality("red")] > 0.85 * lexicon.names[noun("car")] and cars["red"] < 0.05 * cars.total()


def reference(program, graph):
    """The answer by recursion over truth values of each thing, where None is unknown and spoils what rests on it."""
    nodes, steps = graph.nodes, list(program)

    def known(value):
        if value is None:
            raise AmbiguousError
        return value

    def only(members):
        return known(nodes[members.index(True)] if sum(members) == 1 else None)

    def value(node, attribute):
        return next((word.text for word in node.properties if word.text in VALUES.get(attribute, ())), None)

    def has(node, text):
        own = value(node, next(name for name, values in VALUES.items() if text in values))
        return known(own == text if own or graph.complete else None)

    def stands(node, link, other):
        if link in (LEFT, RIGHT):
            a, b = (node.box, other.box) if link == LEFT else (other.box, node.box)
            return known(True if a[2] <= b[0] else False if b[2] <= a[0] else None)
        there = {(r.subject, r.word.text, r.object) for r in graph.relations}
        return (node.id, link, other.id) in there or (link == "near" and (other.id, link, node.id) in there)

    def members():
        function, word = steps.pop()
        if function == "Find":
            return [word in ("all", node.name.text, NAMES[node.name.text]) for node in nodes]
        inner = members()
        if function == "Relate":
            anchor = only(inner)
            return [node != anchor and stands(node, word, anchor) for node in nodes]
        if function in ("Filter", "Not"):
            return [not own if function == "Not" else own and has(n, word) for n, own in zip(nodes, inner, strict=True)]
        return [(a and b) if function == "And" else (a or b) for a, b in zip(members(), inner, strict=True)]

    (function, word), last = steps.pop(), members()
    if function == "Count":
        return str(sum(last))
    if function == "Identify":
        return "yes" if (has(only(last), word) if word else any(last)) else "no"
    node = only(last)
    if function == "Describe":
        special = {"name": node.name.text, "pattern": "plain" if graph.complete else None}
        special["purpose"] = {"car": "private travel", "bus": "public transport"}.get(node.name.text)
        return known(value(node, word) or special.get(word))
    if function == "Classify":
        others = [other for other in nodes if other != node]
        shared = [
            sum(w in o.properties for w in node.properties) + (NAMES[o.name.text] == NAMES[node.name.text])
            for o in others
        ]
        clear = graph.complete and len(others) > 1 and shared.count(max(shared)) == 1
        name = known(others[shared.index(max(shared))].name.text if clear else None)
        return known(name if [other.name.text for other in nodes].count(name) == 1 else None)
    first = only(members())
    known(first != node or None)
    if word == "size":
        a, b = (own.box[2] - own.box[0] for own in (first, node))
        return known(None if a == b else "yes" if a > b else "no")
    a, b = (known(value(own, word)) for own in (first, node))
    return "yes" if (int(a) > int(b) if word == "number" else a == b) else "no"


def random_program(rng):
    values = [text for own in VALUES.values() for text in own]
    words = {
        "Find": [*NAMES, *NAMES, "vehicle", "all"],
        "Filter": values,
        "Relate": [*LINKS, LEFT, RIGHT],
        "Identify": ["", *values],
    }

    def grown(function, depth):
        takes, _, choices = FUNCTIONS[function]
        inner = ["Find"] * 4 + ["Filter", "Relate", "And", "Or", "Not"] * (depth < 2)
        steps = [step for _ in range(takes) for step in grown(rng.choice(inner), depth + 1)]
        return [
            *steps,
            ProgramStep(function, rng.choice(choices if isinstance(choices, tuple) else words.get(function, [""]))),
        ]

    return grown(rng.choice(["Count", "Identify", "Describe", "Compare", "Compare", "Classify"]), 0)


def test_the_executor_agrees_with_a_brute_force_reference():
    answered = Counter()

    def outcome(run, *args):
        try:
            return run(*args)
        except AmbiguousError:
            return None

    @settings(max_examples=200)
    @given(st.integers(0, 10**6))
    def agrees(seed):
        graph = random_graph(rng := Random(seed))
        for program in (random_program(rng) for _ in range(40)):
            answer = outcome(lambda *args: execute(*args).answer, program, graph)
            assert answer == outcome(reference, program, graph)
            answered.update(step.function for step in program if answer)

    agrees()
    assert min(answered[name] for name in FUNCTIONS) >= 10 and len(FUNCTIONS) == 11


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Count",
        "Find:car",
        "Find Count",
        "Find:a Find:b Count",
        "Find:a Count Count",
        "Find:a Describe:mood",
        "Find:a Not:x Count",
        "Run:a",
    ],
)
def test_an_ill_typed_program_is_not_valid(text):
    assert not is_valid([ProgramStep(*part.split(":")) for part in text.split()])
