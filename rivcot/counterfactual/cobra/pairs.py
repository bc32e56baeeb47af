"""Finding an edit and a question for a scene: one question over the original graph and the edited one."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from random import Random

from dataset_scripts.geometry import area, shared_area
from dataset_scripts.record import Record
from modeling_rivcot.question import Question

from .edits import Edit, Lexicon, apply_rule
from .explanations import explain, looked_at
from .graph import Graph, Node, Scene
from .programs import AmbiguousError, Execution, Program, execute
from .questions import Asked, ask

ROLES = ("original", "counterfactual")
MOST_BOXES = 4
_LEAST_AREA = 0.01
_EDIT_TRIES, _QUESTION_TRIES = 8, 4
Fit = Callable[[Scene, Graph, Edit], Graph | None]  # the edited graph as it can be painted, if it can


@dataclass(frozen=True)
class Pair:
    scene: Scene
    graphs: tuple[Graph, Graph]
    edit: Edit
    asked: Asked
    runs: tuple[Execution, Execution]
    options: tuple[str, str]

    @property
    def control(self) -> bool:
        return self.runs[0].answer == self.runs[1].answer

    @property
    def mark(self) -> str:
        """Ends the pair's name, so that answers to another build's pairs are not taken for answers to these."""
        return hashlib.sha256(repr((self.graphs, self.asked.text, self.options)).encode()).hexdigest()[:6]

    def records(self, name: str, pictures: Sequence[bytes]) -> Iterator[Record]:
        asked, question = self.asked, Question((self.asked.text,), self.options)
        for role, graph, run, picture in zip(ROLES, self.graphs, self.runs, pictures, strict=True):
            solution = explain(asked.program, graph, run, question.letters[self.options.index(run.answer)])
            details: dict[str, object] = {"pair": name, "role": role, "control": self.control, "scene": self.scene.id}
            details.update(edit=asdict(self.edit), program=asked.program, wording=asked.wording, graph=graph.to_dict())
            details.update(knowledge=graph.triples({*self.edit.nodes, *(node.id for node in looked_at(run))}))
            yield Record(f"{name}-{role}", picture, question, solution, asked.template, details)


def _plain_to_see(things: Sequence[Node]) -> bool:
    """In a photo, tiny things and heaps of one thing are counted differently by everyone."""
    heaped = any(a.name == b.name and shared_area(a.box, b.box) for a, b in combinations(things, 2))
    return not heaped and all(area(node.box) >= _LEAST_AREA for node in things)


def _run(program: Program, graph: Graph) -> Execution | None:
    try:
        run = execute(program, graph)
    except AmbiguousError:
        return None
    things = looked_at(run)
    return run if len(things) <= MOST_BOXES and (graph.complete or _plain_to_see(things)) else None


class Pairer:
    """Takes the rules and templates that it has used least first, so that a set has them evenly."""

    def __init__(
        self, lexicon: Lexicon, rules: Sequence[str], templates: Sequence[str], fit: Fit, controls: float
    ) -> None:
        self.lexicon, self.rules, self.templates, self.fit, self.controls = lexicon, rules, templates, fit, controls
        self.used, self.rejected = Counter[str](), Counter[str]()

    def _least_used(self, names: Sequence[str], rng: Random) -> list[str]:
        return sorted(rng.sample(names, len(names)), key=self.used.__getitem__)

    def keep(self, pair: Pair) -> None:
        self.used.update([pair.edit.rule, pair.asked.template])

    def pair(self, scene: Scene, rng: Random) -> Pair | None:
        control = rng.random() < self.controls
        for rule in self._least_used(self.rules, rng):
            for _ in range(_EDIT_TRIES):
                edited = apply_rule(rule, scene.graph, self.lexicon, rng)
                if not edited:
                    continue
                after = self.fit(scene, *edited)
                if not after or any(after.faults()):
                    self.rejected["edits passed over because they cannot be painted"] += 1
                elif pair := self._question(scene, after, edited[1], control, rng):
                    return pair
        return None

    def _question(self, scene: Scene, after: Graph, edit: Edit, control: bool, rng: Random) -> Pair | None:
        graphs, about = (scene.graph, after), edit
        others = [node.id for node in after.nodes if node.id not in edit.nodes]
        if control and not after.complete and others:
            about = Edit(edit.rule, (rng.choice(others),))  # too little is known of the edited thing to ask about more
        for template in self._least_used(self.templates, rng):
            for asked in filter(None, (ask(template, graphs, about, rng) for _ in range(_QUESTION_TRIES))):
                first = _run(asked.program, scene.graph)
                second = _run(asked.program, after) if first else None
                if not first or not second:
                    self.rejected["questions passed over as ambiguous or needing too many boxes"] += 1
                elif (first.answer == second.answer) == control:
                    other = self._another_answer(asked.program, scene.graph, first, rng) if control else second.answer
                    if other:
                        x, y = rng.sample([first.answer, other], 2)
                        return Pair(scene, graphs, edit, asked, (first, second), (x, y))
        return None

    def _another_answer(self, program: Program, graph: Graph, run: Execution, rng: Random) -> str | None:
        """A control's wrong option is what another edit would have made right, so its options look like any pair's."""
        for _ in range(2 * _EDIT_TRIES):
            edited = apply_rule(rng.choice(self.rules), graph, self.lexicon, rng)
            other = _run(program, edited[0]) if edited else None
            if other and other.answer != run.answer:
                return other.answer
        return None
