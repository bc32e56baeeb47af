"""Tying entities to their mentions in an explanation by rule, and keeping the ties as the entities are edited."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from modeling_rivcot.question import Entity

from .solution import Passage, Solution
from .word_forms import plural, singular

Mark = tuple[int, int]  # where in the text a mention ends, and its entity
_LOOK = "I look at the "  # starts the sentence for an entity that the explanation does not mention


def mentions(name: str, text: str) -> Iterator[re.Match[str]]:
    """Where the text has these words: in any case, singular or plural, perhaps possessive."""
    name = " ".join(name.lower().split())
    forms = sorted({name, singular(name), plural(name)}, key=len, reverse=True)
    either = "|".join(r"[\s-]+".join(map(re.escape, re.split("[ -]", form))) for form in forms)
    return re.finditer(rf"(?<![\w-])({either})(?:['\u2019]s)?(?![\w-])", text, re.IGNORECASE) if name else iter(())


def _last_word(label: str) -> str:
    return "".join(label.split()[-1:])


def marked(solution: Solution) -> tuple[str, list[Mark]]:
    text, marks = "", []
    for step in solution.steps:
        text += step.text
        if step.entity is not None:
            marks.append((len(text), step.entity))
    return text or solution.explanation, marks


def steps_of(text: str, marks: Sequence[Mark]) -> tuple[Passage, ...]:
    steps, position = [], 0
    for end, entity in sorted(marks, key=lambda mark: mark[0]):
        steps.append(Passage(text[position:end], entity))
        position = end
    return (*steps, Passage(text[position:])) if text[position:] else tuple(steps)


def _spliced(text: str, marks: Sequence[Mark], start: int, end: int, new: str) -> tuple[str, list[Mark]]:
    shift = len(new) - (end - start)
    return text[:start] + new + text[end:], [(max(at + shift, start) if at > start else at, i) for at, i in marks]


def unmentioned(solution: Solution) -> list[int]:
    return sorted(set(range(len(solution.entities))) - {step.entity for step in solution.steps})


def weave(solution: Solution, synonyms: Callable[[str], Sequence[str]] = lambda _: ()) -> Solution:
    """Put each entity that has no step yet after the first free mention of its label.

    Failing that it joins the last box of its label, or takes a mention of the label's last word, or gets a sentence.

    >>> box = (0.0, 0.0, 1.0, 1.0)
    >>> weave(Solution((), "The cars wait.", (Entity("car", box), Entity("light", box)))).steps
    (Passage(text='I look at the light', entity=1), Passage(text='. The cars', entity=0), Passage(text=' wait.', entity=None))
    """  # noqa: E501
    text, marks = marked(solution)
    entities = solution.entities
    spans: dict[str, list[tuple[int, int]]] = {}
    for label in {entity.label for entity in entities}:
        matches = chain.from_iterable(mentions(name, text) for name in (label, *synonyms(label)))
        spans[label] = sorted(match.span() for match in matches)
    every = set(chain.from_iterable(spans.values()))
    added: dict[str, list[int]] = {}

    def free(candidates: Sequence[tuple[int, int]]) -> Iterator[int]:
        """Not taken, nor a part of a longer label's mention, as "car" is of "police car"."""
        for start, end in candidates:
            within = any(a <= start and end <= b and (a, b) != (start, end) for a, b in every)
            if not within and all(at != end for at, _ in marks):
                yield end

    for index in unmentioned(solution):
        label = entities[index].label
        siblings = [at for at, other in marks if entities[other].label == label]
        last_word = [match.span() for match in mentions(_last_word(label), text) if match.span() not in every]
        if place := next(free(spans[label]), None) or max(siblings, default=None) or next(free(last_word), None):
            marks.append((place, index))
        else:
            added.setdefault(label, []).append(index)
    for label, indices in reversed(added.items()):
        text, marks = _spliced(text, marks, 0, 0, f"{_LOOK}{label}." + " " * bool(text))
        marks += [(len(_LOOK + label), index) for index in indices]
    return replace(solution, steps=steps_of(text, marks))


def edited(solution: Solution, kept: Mapping[int, Entity]) -> Solution:
    """With only the `kept` entities, by their old index, each as it now is. A new label rewrites its mention."""
    text, marks = marked(solution)
    old = solution.entities
    for place in sorted({at for at, _ in marks}, reverse=True):
        here = [index for at, index in marks if at == place]
        label, staying = old[here[0]].label, [index for index in here if index in kept]
        labels = {kept[index].label for index in staying}
        sentence = f"{_LOOK}{label}."
        if not staying and text[: place + 1].endswith(sentence):
            text, marks = _spliced(text, marks, place + 1 - len(sentence), place + 2, "")
        renamed = [index for index in staying if kept[index].label != old[index].label]
        said = chain(mentions(label, text), mentions(_last_word(label), text))
        mention = next((match for match in said if match.end() == place), None)
        if renamed and len(labels) == 1 and mention:
            new = labels.pop()
            new = new[0].upper() + new[1:] if mention[1][0].isupper() else new
            text, marks = _spliced(text, marks, *mention.span(1), new)
            if article := re.search(r"\b[Aa](n?) $", text[: mention.start()]):
                text, marks = _spliced(text, marks, *article.span(1), "n" * (new[0].lower() in "aeiou"))
            renamed = []
        marks = [(at, index) for at, index in marks if index not in renamed and (index in kept or index not in here)]
    places = {index: place for place, index in enumerate(kept)}
    steps = steps_of(text.rstrip(), [(at, places[index]) for at, index in marks])
    return replace(solution, entities=tuple(kept.values()), steps=steps)
