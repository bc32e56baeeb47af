"""A schema's values, each with its type and its box, from the answers to its questions."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from modeling_rivcot.boxes import Box, clean_box
from modeling_rivcot.conversation import ANSWER_MARK
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import HeldPicture
from modeling_rivcot.prompting import BRIEFLY
from modeling_rivcot.question import Question
from modeling_rivcot.trace import Trace

from ..locators import kind_of
from .schemas import Field, Value

_NUMBER = re.compile(
    r"(?<![\d/:,-])(?<![\d\s]\.)(?P<minus>(?<!\w)[-\u2212\u2013])?[$€£¥]?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<!\w)\.\d+)"
    r"(?P<power>[eE][-+]?\d{1,3})?(?![.,/:-]?\d)(?: (?P<scale>thousand|million|billion))?"
)
_OWED = re.compile(r"\([^()]*\d\)|.*\d-")  # as accounts write a negative sum
_SCALES = {None: 1, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_COUNTS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_LEAD = re.compile(r"(.{0,100}?)(?:\b(?:is|are|was)\b:?|:)\s+(.+)", re.DOTALL)
_ABSENT = re.compile(
    r"(?:n/a|none|null|unknown|unanswerable)\W*$|(?:there is |there's )no\b|I (?:cannot|can't|don't|do not)\b"
    r"|.*\b(?:not|n't) (?:visible|provided|shown|specified|mentioned|available|present|given|listed)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Found:
    value: Value
    box: Box | None  # of the printed line that holds it, or else of the look that gave it
    page: int | None
    trace: Trace = field(repr=False)


@dataclass(frozen=True)
class Filled:
    """`values` is valid under the schema."""

    values: dict[str, Value]
    fields: dict[str, Found]

    @property
    def usage(self) -> dict[str, int]:
        """One request with the whole picture could have asked for every field."""
        each = [Counter(found.trace.usage) for found in self.fields.values()]
        total = sum(each, Counter())
        total["whole_prompt_tokens"] = max(own["whole_prompt_tokens"] for own in each)
        return dict(+total)

    def to_dict(self) -> dict[str, object]:
        fields = {
            name: {"value": own.value, "box": own.box, "page": own.page, "trace": own.trace.to_dict()}
            for name, own in self.fields.items()
        }
        return {"values": self.values, "fields": fields, **({"usage": self.usage} if self.usage else {})}


def questions_of(fields: Sequence[Field], said: str = "", *, remote: bool = False) -> list[Question]:
    """What the user has `said` counts if it asks something. A small model would obey an order to write JSON."""
    questions = [own.question(said if "?" in said else "", only=len(fields) == 1) for own in fields]
    return [replace(own, context=f"{own.context} {BRIEFLY}".strip()) if remote else own for own in questions]


def read_number(text: str) -> float | None:
    """The first that is no part of a date or a time. Of two kinds of separator, the last is the decimal one.

    >>> [read_number(text) for text in ("RM26.60.", "1.234,5 €", "-$1,200", "0,750", "three cans", "12/03/2018")]
    [26.6, 1234.5, -1200.0, 0.75, 3.0, None]
    """
    if not (found := _NUMBER.search(text)):
        return next((float(_COUNTS.index(word)) for word in re.findall(r"\w+", text.lower()) if word in _COUNTS), None)
    digits = re.sub("[ ']", "", found["digits"])
    if re.fullmatch(r"[1-9]\d{0,2}(?:(?:,\d{2,3})*,\d{3}|(?:\.\d{3}){2,})", digits):
        digits = re.sub("[.,]", "", digits)
    value = float(re.sub(r"[.,](?=.*[.,])", "", digits).replace(",", ".") + (found["power"] or ""))
    value *= _SCALES[found["scale"]] * (-1 if found["minus"] or _OWED.fullmatch(text.strip()) else 1)
    return value if math.isfinite(value) else None


def _bare(reply: str, own: Field) -> str:
    """Without the words that repeat the question, as in "The total is"."""
    lead = _LEAD.fullmatch(reply := reply.replace("**", "").strip())
    repeats = lead and set(own.words.lower().split()) & set(re.findall(r"\w+", lead[1].lower()))
    return (lead[2] if lead and repeats else reply).removesuffix(".").strip('"“” ')


def _typed(text: str, own: Field) -> Value:
    if own.type == "string":
        return text or None
    number = read_number(text)
    if own.type == "number" or number is None:
        return number
    return int(number) if number.is_integer() else None


def _printed(value: Value, own: Field, picture: HeldPicture, near: Box | None) -> Box | None:
    """The box of the line that holds the value. Of several, the nearest to the look."""
    from ..locators.recognition import lines_of
    from ..locators.relevance import words

    def holds(text: str) -> bool:
        if own.type != "string":
            return any(read_number(number[0]) == value for number in _NUMBER.finditer(text))
        printed, wanted = "".join(words(text)), "".join(words(str(value)))
        return bool(wanted) and (wanted in printed or (printed in wanted and 2 * len(printed) >= len(wanted)))

    (width, height), lines = picture.size, [line.box for line in lines_of(picture) if holds(line.text)]
    boxes = [clean_box((x1 / width, y1 / height, x2 / width, y2 / height)) for x1, y1, x2, y2 in lines]
    return min(boxes, key=lambda box: math.dist(box, near or box), default=None)


def _found(own: Field, question: Question, trace: Trace, pictures: Sequence[HeldPicture], reads: bool) -> Found:
    from ..locators.auto import SURE

    look = next((step for step in trace.steps if step.box), None)
    box, page = (look.box, look.page) if look else (None, trace.page)
    if question.options:
        choices = (True, False) if own.type == "boolean" and not own.choices else own.choices
        value = choices[question.letters.index(trace.answer[0])] if trace.answer else None
        return Found(value, box, page, trace) if trace.answer else Found(None, None, None, trace)
    reply, may_lack = str(trace.answer or ""), own.nullable or not own.required
    is_cut = trace.stop_reason in ("max_new_tokens", "context") and ANSWER_MARK not in trace.text
    value = None if is_cut or _ABSENT.match(reply) else _typed(_bare(reply, own), own)
    if value is None and look and own.type != "string" and not may_lack and reads and not _ABSENT.match(reply):
        value = _typed(_text_in(look.box, pictures[(page or 1) - 1]), own)  # the model has read the label alone
    printed = _printed(value, own, pictures[(page or 1) - 1], box) if reads and value is not None else None
    is_guess = reads and not printed and trace.confidence is not None and trace.confidence < SURE
    if value is None or (is_guess and may_lack):
        return Found(None, None, None, trace)
    return Found(value, printed or box, page, trace)


def _text_in(box: Box | None, picture: HeldPicture) -> str:
    from ..locators.recognition import lines_of
    from ..locators.windows import shows

    return " ".join(line.text for line in lines_of(picture) if box and shows(box, line.centre, picture.size))


def filled(
    fields: Sequence[Field],
    questions: Sequence[Question],
    traces: Sequence[Trace],
    pictures: Sequence[HeldPicture],
    locator: str,
) -> Filled:
    """A value that is not found is null, or is left out. If the schema allows neither, that is an error."""
    values, found = dict[str, Value](), {}
    for own, question, trace in zip(fields, questions, traces, strict=True):
        if trace.error:
            raise InputError(trace.error)
        found[own.name] = _found(own, question, trace, pictures, reads=kind_of(locator).reads_lines)
        if found[own.name].value is not None or own.nullable:
            values[own.name] = found[own.name].value
        elif own.required:
            raise InputError(
                f"no {own.type} was found for the field {own.name!r:.80}: the reply was {trace.text!r:.200}. "
                "If a picture can lack it, let the schema allow null"
            )
    return Filled(values, found)
