"""Reading the answer out of any model's reply. It never guesses, and never sees the gold answer."""

import re
from collections import deque
from dataclasses import replace

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import ANSWER_MARK, Answer, read_ending
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Trace

from ..written_boxes import without_boxes
from .free_answers import extent, free_answer
from .markup import CONTROL_TOKEN, THINKING_TAG, turns, without_markup, without_thinking
from .option_answers import chosen_options
from .option_lists import OptionReader
from .statements import NOUN, WINDOW

_MOST = 100  # answers that are taken out of one reasoning
_TURNS = 3  # a model that runs past its end token has answered by then
_ANY_OPTIONS = Question(("?",), ("\0",) * 8)
_ANSWER_MARKER = re.compile(
    r"(?:,? \b(?:so|therefore|thus|hence),? |\b(?:so|therefore|thus|hence), )?"
    r"(?:\b(?:the|my|final|correct|right|best) ){0,3}"
    rf"{NOUN}(?:(?P<label>(?: is| are)? ?[:=])| (?:is|are|(?:would|should|must) be)\b)\s{{0,3}}",
    re.IGNORECASE,
)
_SHORT = 8  # words; more than that after a label is reasoning


def parse_answer(text: str, question: Question, *, trained: bool = True) -> Answer:
    """The answer that the text settles on: sorted letters, or text if there are no options. None if it gives none.

    If the model may have been `trained` on our ending, that ending is read exactly, and no rule for prose applies.

    >>> parse_answer("<think>The answer is 80, or 60.</think> Answer: **60**.", Question(("How fast?",)))
    '60'
    """
    text = text.rpartition("</tool_call>")[2] or text  # what comes before a tool's result is no answer yet
    _, mark, ending = text.rpartition(ANSWER_MARK)
    ends = mark and not THINKING_TAG.search(ending)  # a model is made to write the mark at a limit, even in thinking
    dressed = "**" in ending or "\\boxed" in ending or CONTROL_TOKEN.search(ending)
    if ends and (question.options or (trained and not dressed)) and (answer := read_ending(text, question)):
        return answer
    for turn in turns(without_thinking(text) or (mark + ending if ends else ""))[:_TURNS]:
        plain = without_markup(turn)
        if answer := chosen_options(plain, question) if question.options else free_answer(plain, question):
            return answer
    return None


def as_prose(trace: Trace, question: Question, recipe: Recipe) -> Trace:
    """The trace with the answer that its text gives, if its model was asked for an ending that it has not learnt."""
    if recipe.trained or recipe.layout.plain or trace.error:
        return trace
    return replace(trace, answer=parse_answer(trace.text, question, trained=False))


def reasoning_of(text: str, question: Question | None = None) -> str:
    """The text without its list of entities, its boxes and its bare answer. Thinking is reasoning, and stays.

    >>> reasoning_of("Entities: sign.\\nReasoning: The sign [0.1, 0.1, 0.2, 0.2] shows 50.\\nAnswer(s): B.")
    'The sign shows 50.'
    >>> reasoning_of("The right answer is to slow down, so the answer is (B).")
    'The right answer is to slow down.'
    """
    text = re.sub(
        r"(?i)\A(?:Entities:.*|[^\n:]*: .*\.(?=\nReasoning:))", "", without_boxes(text).replace("**", "").strip()
    )
    text = re.sub(r"(?is)<answer>(.{0,200}?)</answer>", r"\nAnswer: \1\n", THINKING_TAG.sub("\n", text))
    text = re.sub(r"\$?\\boxed\{(?:\\text\{)?([A-Z])\}\}?\$?", r"(\1)", CONTROL_TOKEN.sub("", text))
    reader = OptionReader(question if question and question.options else _ANY_OPTIONS)
    kept, position = [], 0
    for marker in deque(_ANSWER_MARKER.finditer(text), _MOST):
        length = _answer_length(marker, reader) if marker.start() >= position else None
        if length is not None:
            kept.append(text[position : marker.start()])
            position = marker.end() + length
            if not marker[0].startswith((",", " ")):  # the stop is the answer's own, and not that of a longer sentence
                position += text.startswith((".", ","), position)
    return " ".join("".join([*kept, text[position:]]).strip().removeprefix("Reasoning:").split())


def _answer_length(marker: re.Match[str], reader: OptionReader) -> int | None:
    """How much after a marker is the answer alone. None if the marker is part of the reasoning's own words."""
    value = marker.string[marker.end() : marker.end() + WINDOW]
    choice = reader.read(value)
    ends = choice and re.match(r"[.\n]|$", value[choice.end :])
    if choice and choice.lettered and (marker["label"] or ends):
        return choice.end
    before = marker.string[max(marker.start() - 3, 0) : marker.start()].rstrip(" ")
    if not marker["label"] or before[-1:].isalnum():
        return None
    length = extent(value)
    return length if len(value[:length].split()) <= _SHORT or marker[0].startswith(ANSWER_MARK) else 0
