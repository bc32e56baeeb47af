"""Questions about an edit: templates that give a program and its wordings from the same slots."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from dataset_scripts.word_forms import plural

from .edits import Edit
from .graph import Graph, Node
from .programs import Program, ProgramStep
from .words import ATTRIBUTES, LEFT, RIGHT, Word, with_article

# X and Y stand for the steps that find a thing, and each other word for one step.
TEMPLATES: dict[str, tuple[str, Sequence[str]]] = {
    "exists": (
        "X Identify",
        (
            "Is there {a_x}?",
            "Can you see {a_x}?",
            "Does the picture show {a_x}?",
            "Is {a_x} in view?",
            "Is there {a_x} anywhere here?",
        ),
    ),
    "has": (
        "X Identify:value",
        (
            "Is the {x} {said}?",
            "Does the {x} look {said}?",
            "Would you call the {x} {said}?",
            "Look at the {x}. Is it {said}?",
            "In this picture, is the {x} really {said}?",
        ),
    ),
    "describe": (
        "X Describe:attribute",
        (
            "What is the {attribute} of the {x}?",
            "Which {attribute} does the {x} have?",
            "Name the {attribute} of the {x}.",
            "Look at the {x}. What is its {attribute}?",
            "Tell me what {attribute} the {x} has.",
        ),
    ),
    "count": (
        "X Count",
        (
            "How many {xs} are there?",
            "Count the {xs}.",
            "What is the number of {xs} in view?",
            "How many {xs} can you see?",
            "Tell me how many {xs} the picture shows.",
        ),
    ),
    "related": (
        "Y Relate:relation Describe:=name",
        (
            "What is {relation} the {y}?",
            "Name the thing that is {relation} the {y}.",
            "Which thing is {relation} the {y}?",
            "Look at the {y}. What is {relation} it?",
            "Tell me what you see {relation} the {y}.",
        ),
    ),
    "stands": (
        "X Y Relate:relation And Identify",
        (
            "Is there {a_x} {relation} the {y}?",
            "Can you see {a_x} {relation} the {y}?",
            "Is {a_x} {relation} the {y}?",
            "Look at the {y}. Is {a_x} {relation} it?",
            "Does the picture show {a_x} that is {relation} the {y}?",
        ),
    ),
    "purpose": (
        "Y Relate:relation Describe:=purpose",
        (
            "What is the thing {relation} the {y} for?",
            "What is the purpose of the thing {relation} the {y}?",
            "Something is {relation} the {y}. What is it used for?",
            "Name the use of the thing {relation} the {y}.",
            "Which purpose does the thing that is {relation} the {y} serve?",
        ),
    ),
    "larger": (
        "X Y Compare:=size",
        (
            "Does the {x} look larger than the {y}?",
            "Does the {x} take more room in the picture than the {y}?",
            "In the picture, is the {x} bigger than the {y}?",
            "Look at the {x} and the {y}. Does the first look larger?",
            "Would you say the {x} looks bigger than the {y}?",
        ),
    ),
    "matching": (
        "X Y Compare:=colour",
        (
            "Is the {x} the same colour as the {y}?",
            "Do the {x} and the {y} share a colour?",
            "Does the colour of the {x} match the {y}?",
            "Look at the {x} and the {y}. Are they one colour?",
            "Do the {x} and the {y} have the same colour here?",
        ),
    ),
    "alike": (
        "X Classify",
        (
            "Which other thing is most like the {x} in kind and looks?",
            "In kind and looks, what is closest to the {x}?",
            "Name the thing that has most in common with the {x}.",
            "Look at the {x}. Which other thing is most like it?",
            "Tell me what has most in common with the {x} here.",
        ),
    ),
    "either": (
        "X Y Or Count",
        (
            "How many things are {xs} or {ys}?",
            "Count the {xs} and the {ys} together.",
            "What is the total of {xs} and {ys}?",
            "How many {xs} and {ys} are there in all?",
            "Tell me how many {xs} or {ys} you can see.",
        ),
    ),
    "others": (
        "Find:kind Find:kind Filter:value Not And Count",
        (
            "How many {kinds} are not {said}?",
            "Count the {kinds} that are not {said}.",
            "What is the number of {kinds} that are not {said}?",
            "Look at the {kinds}. How many are not {said}?",
            "Tell me how many of the {kinds} do not look {said}.",
        ),
    ),
}


@dataclass(frozen=True)
class Asked:
    template: str
    wording: int
    text: str
    program: Program


def _reference(node: Node, avoiding: Sequence[str], rng: Random) -> list[ProgramStep]:
    """Its name, now and then with a property that is not what the question is about."""
    words = [
        word for word in node.properties if word.role in ("colour", "size", "pattern") and word.role not in avoiding
    ]
    narrowed = [ProgramStep("Filter", rng.choice(words).text)] if words and rng.random() < 0.3 else []
    return [ProgramStep("Find", node.name.text), *narrowed]


def ask(template: str, graphs: Sequence[Graph], edit: Edit, rng: Random) -> Asked | None:
    """A question of this template around what the edit touched, as it is in one of the graphs."""
    (shape, wordings), graph = TEMPLATES[template], rng.choice(graphs)
    touched = [node for node in graph.nodes if node.id in edit.nodes]
    rest = [node for node in graph.nodes if node not in touched]
    if not touched:
        return None
    pair = [*touched, *rng.sample(rest, min(len(rest), 1)), *touched][:2]
    a, b = rng.sample(pair, 2) if "Y" in shape or len(touched) > 1 else pair
    qualities = [word for word in a.properties if word.text in (edit.old, edit.new)] or a.properties
    value: Word | None = rng.choice(qualities) if qualities else None
    needs_value = ":value" in shape or ":attribute" in shape
    if (needs_value and not value) or (value and ":attribute" in shape and value.role not in ATTRIBUTES):
        return None
    if ("X Y" in shape and a == b) or (":kind" in shape and a.name.role == "object"):
        return None
    links = [r.word.text for r in graph.relations if {r.subject, r.object} == {a.id, b.id}]
    slots = {"relation": rng.choice([*links * 4, LEFT, RIGHT]), "kind": a.name.role, "kinds": plural(a.name.role)}
    if value:
        slots.update(value=value.text, attribute=value.role, said="marked " * (value.role == "number") + value.text)
    avoiding = [*re.findall(r":=(\w+)", shape), *([value.role] if value and needs_value else [])]
    references = {"X": _reference(a, avoiding, rng), "Y": _reference(b, avoiding, rng)}
    if "Or" in shape:  # "red cars or buses" could mean red buses
        references["X"] = references["X"][:1]
    if "X Y" in shape and references["X"] == references["Y"]:
        return None
    for slot, steps in references.items():
        phrase = " ".join(step.parameter for step in reversed(steps))
        slots |= {slot.lower(): phrase, f"{slot.lower()}s": plural(phrase), f"a_{slot.lower()}": with_article(phrase)}
    program: list[ProgramStep] = []
    for function, _, slot in (part.partition(":") for part in shape.split()):
        program += references.get(function) or [ProgramStep(function, slots.get(slot, slot.removeprefix("=")))]
    wording = rng.randrange(len(wordings))
    if "Or" in shape and a.name.text == b.name.text:  # "trucks and white trucks" could count one twice
        return None
    return Asked(template, wording, wordings[wording].format_map(slots), tuple(program))
