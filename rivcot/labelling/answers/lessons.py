"""What a row that has only its answer is taught, once it is known where to look."""

from dataclasses import replace

from dataset_scripts.interleave import weave
from dataset_scripts.record import Record
from dataset_scripts.solution import Passage
from modeling_rivcot.boxes import Box
from modeling_rivcot.question import Entity

from ...locators.phrases import thing_asked_about
from ..looking_first import looking_first

_NO_LOOK = "The picture shows the answer."  # it stays true if a box is added later, in an annotation tool


def answer_text(record: Record) -> str:
    question, answers = record.question, record.solution.answers
    texts = [question.lettered[letter] for letter in sorted(answers)] if question.options else answers[:1]
    return ", ".join(text.strip() for text in texts)


def taught(record: Record, box: Box | None) -> Record:
    """With this box in place of any that it had. A row with an explanation keeps it."""
    solution = replace(record.solution, entities=(), steps=())
    if box:
        solution = weave(replace(solution, entities=(Entity(thing_asked_about(record.question), box),)))
        solution = looking_first(replace(record, solution=solution)).solution
    if solution.explanation.strip():
        return replace(record, solution=solution)
    steps = solution.steps or (Passage(_NO_LOOK),)
    if record.question.options:  # a small model finds the right letter only once it has said what it sees
        said = f"{steps[-1].text} It is: {answer_text(record).removesuffix('.')}."
        steps = (*steps[:-1], Passage(said))
    return replace(record, solution=replace(solution, steps=steps))
