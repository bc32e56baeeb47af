"""Where a reply states an answer, and whether it means it: as its own, as a correction, or as an aside."""

# ruff: noqa: RUF001 (replies use dashes, curly quotes and full-width marks)
import re
from collections import deque
from dataclasses import dataclass
from functools import cached_property

from .cues import (
    ATTRIBUTED,
    CLAUSE_END,
    CONDITION,
    REPORTED,
    SECOND_THOUGHTS,
    SELF_CORRECTION,
    SENTENCE_END,
    UNREAL,
    words,
)
from .markup import BOLD, BOLD_END, BOX

WINDOW = 2000  # characters that are read after a marker
_LEAD = 300  # and before it
_MOST = 300  # markers, from the end

_ADVERB = (
    r"(?:actually|therefore|thus|then|clearly|definitely|certainly|really|indeed|still|now|simply|in fact"
    r"|(?:most )?(?:likely|probably))"
)
NOUN = (
    r"\b(?:answers?(?:\(s\))?|ans\b|r[ée]ponses?|antwort|respuesta|resposta|risposta|ответ"
    r"|(?:correct|right|best|final|chosen|selected|appropriate|matching|my) "
    r"(?:options?|choices?|letters?|response|pick|selection|match))"
)
_COPULA = (
    r"(?:is|are|remains|becomes|est|ist|es|é|è|(?:would|should|must|will|(?:has|have|seems?|appears?|turns out) to)"
    rf"(?: {_ADVERB}| have to)? be)\b"
)
_CHOOSING = r"(?:choos(?:e|ing)|pick(?:ing)?|select(?:ing)?|go(?:ing)? (?:with|for)|opt for|settle on|say|answer)"
_MARKER = re.compile(
    rf"(?P<label>{NOUN}(?: is| are)?(?: \([^()\n]{{1,30}}\))?(?: ?(?:[:：]|=>?|->|→)| [-–—](?= )|(?=\n))"
    r"|(?:答案|正[确確]的?[选選][项項]|回答|答え|正解|解答|정답|答)"
    r"(?:[应應][该該当]?|就)?(?:[是为為选選は은][:：]?| ?[:：】]))"
    rf"|(?P<box>(?={BOX}))"
    rf"|(?P<stated>(?:{NOUN}|\b(?:correct|right|best) ones?)(?: (?:to|for|in|here|that|which)\b[^.:,\n]{{0,40}}?)?"
    rf"(?:,? {_ADVERB},?)? {_COPULA}:?"
    rf"|\b(?:I|we)(?:'ll|'d|'m| will| would| am| must| have to)?(?: {_ADVERB})? {_CHOOSING}\b:?"
    r"|\b(?:chang|switch|revis|updat|correct)\w{0,3} (?:(?:my|the) (?:answer|choice) |that |it )?to\b"
    r"|[选選][择擇]?(?![项項])(?:的?是)?[:：]?)"
    r"|(?P<heading>\b(?:option|choice|solution|result|conclusion|verdict|final|prediction|correct) ?:)"
    rf"|(?P<corrected>(?:\b(?:{SELF_CORRECTION})\b|(?<= )no(?=,| [-–—]))[,.!:]?(?: [-–—])?"
    rf"(?: (?:it|that)(?:'s| {_COPULA}))?)"
    r"|(?P<bare>(?m:^)(?=.)|(?-i:(?<![A-Za-z0-9'(\[/-])"
    r"(?=(?:[Oo]ptions? |[Cc]hoices? |选项)?[(\[]?[A-Z](?![A-Za-z0-9]))))",
    re.IGNORECASE,
)
_FILLER = re.compile(
    rf"(?P<gap>[\s:]{{0,4}})"
    rf"(?:,? ?(?:{_ADVERB}|I (?:think|believe)|of course|it(?:'s| is)(?= \W?[A-Z]\b)),? |\.\.\. ?){{0,3}}"
)
_CAPITAL = re.compile(r"\W?[A-Z]\b")
_OTHER_CASE = words(r"^(?:for|at night|then)")
_SUPPOSED = words(
    r"if(?! (?:I|we) (?!had|were|was)| anything)|unless|suppos\w+|imagin\w+|^(?:had|were|should)", "如果|假如|若"
)
_OTHERS = words(r"wrong|incorrect|people|students?|tempt\w+|might|not(?= $)")
_OBJECTION = re.compile(
    r"(?i)(?:but|however|yet)\b(?:.*\b(?:so|therefore|thus|hence))?[, ]{0,2}(?:the |it is )?(?:correct )?"
)
_FOR_ANOTHER = re.compile(r"\)? for (?:an?|the) (?!reason)")
_FINAL = re.compile(r"(?i)\bfinal|最终")
_NOUN_PHRASE = re.compile(r"(?i)(?:\b(?!(?:the|an?|my|that)\b)[\w'-]{1,30} ){1,4}$")
_ASKING = re.compile(
    r"(?i)^(?:please )?(?:choose|select|pick|which|what|give|find|mark|identify)\b(?! (?:means|is why))"
)
# "The opposite answer" and "last year's answer" are not this reply's.
_QUALIFIED = re.compile(
    r"(?i)(?:\w's|\b(?:the|an?) (?!(?:\w+ly )?(?:correct|right|best|true|real|actual|only|final|new"
    r"|revised|updated|better|proper|most|more|likely|accurate)\b)[\w-]+) $"
)
_RESTRICTED = re.compile(
    r"(?i)[,)]? (?:(?:but )?only (?!an? |the |one |two )\w|(?:if|unless|when|whenever|provided|assuming)\b)"
    r"|[^.!\n]{0,30}[?？]"
)
_PLAIN_LEAD = re.compile(
    r"(?:[\W\d]|(?:so|thus|therefore|hence|and|overall|finally|in (?:short|conclusion|summary)|I (?:think|believe)"
    r"|the|my|our|correct|right|best|true|real|only|short|final|new)\b|所以|因此|故|正确|最终)*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Statement:
    """A marker, and the text around it. What follows may or may not be an answer.

    Its `kind` is `label` ("Answer:"), `box` (\\boxed, <answer>, a JSON field), `stated` ("the answer is"), `heading`
    ("Result:"), `corrected` ("Sorry, it is"), or `bare`: the start of a line, or a capital letter that stands alone.
    """

    text: str
    kind: str
    start: int  # of the marker
    value_start: int

    @property
    def value(self) -> str:
        return self.text[self.value_start : self.value_start + WINDOW]

    @property
    def marker(self) -> str:
        return self.text[self.start : self.value_start]

    @property
    def before(self) -> str:
        return self.text[max(self.start - WINDOW, 0) : self.start]

    @property
    def starts_line(self) -> bool:
        return self.before[-1:] in ("", "\n")

    @cached_property
    def lead(self) -> str:
        """Its sentence up to the marker. At the start of a line, a line that ends in a colon leads up to it."""
        before = self.before[-_LEAD:]
        if before.rstrip().endswith(":"):
            supposed = self.starts_line and _SUPPOSED.search(SENTENCE_END.split(before.rstrip())[-1])
            if supposed or self.kind == "bare" or (self.kind == "box" and self.starts_line):
                before = before.rstrip()[:-1]
        return SENTENCE_END.split(before)[-1].replace(BOLD, "").replace(BOLD_END, "").lstrip("( ")

    @property
    def clause(self) -> str:
        return CLAUSE_END.split(self.lead)[-1]

    @property
    def is_firm(self) -> bool:
        """Whether it is set out as the reply's answer, with nothing before it that could narrow its meaning."""
        if self.value.startswith(BOX) or _FINAL.search(self.clause + self.marker):
            return not (self.kind == "box" and (_OTHERS.search(self.clause) or _SUPPOSED.search(self.lead)))
        return self.kind in ("label", "stated") and bool(_PLAIN_LEAD.fullmatch(self.lead))

    def is_aside(self, length: int, *, answered: bool) -> bool:
        """`length` is that of its answer. After an earlier answer, less is needed to make an aside of this one."""
        lead = SECOND_THOUGHTS.sub("…", self.lead)  # "I was wrong" and "another look" belong to a correction
        clause = CLAUSE_END.split(lead)[-1]
        if answered and self.kind == "box":  # a box is where a model puts its last word, unless it is plainly supposed
            sentence = lead + SENTENCE_END.split(self.value, 1)[0]
            return bool(_SUPPOSED.search(lead) and (UNREAL.search(sentence) or lead.startswith("Should")))
        if CONDITION.search(lead) or _ASKING.search(clause) or self._is_disowned(clause, answered=answered):
            return True
        if self.kind != "label" and _RESTRICTED.match(self.value, length):
            return True
        if not answered or "…" in lead or self.value.startswith(BOX):
            return False
        if UNREAL.search(clause + self.marker) and not self.marker.startswith("I"):
            return not _FINAL.search(clause + self.marker)
        return not self.is_firm and bool(_OTHER_CASE.search(lead) or _FOR_ANOTHER.match(self.value, length))

    def _is_disowned(self, clause: str, *, answered: bool) -> bool:
        """To pass over a correction would give a wrong reading, so after an answer only the surer signs count."""
        if not answered or self.kind == "bare":
            return bool(ATTRIBUTED.search(clause))
        phrase = _NOUN_PHRASE.search(clause)  # as in "a common wrong" before "answer"
        return bool(REPORTED.search(clause) or (phrase and ATTRIBUTED.search(phrase[0])) or _QUALIFIED.search(clause))

    def follows_second_thoughts(self, since: int) -> bool:
        between = self.text[max(since, self.start - _LEAD) : self.value_start]
        return bool(SECOND_THOUGHTS.search(between) or _OBJECTION.fullmatch(self.lead))


def statements(text: str) -> list[Statement]:
    """In order. `text` is what `without_markup` gives."""
    found = []
    for marker in deque(_MARKER.finditer(text), _MOST):
        kind, start = str(marker.lastgroup), marker.end()
        if marker[0] and (filler := _FILLER.match(text, start)):
            # After a label, "now" or "still" may be the first word of a free answer.
            is_filler = kind != "label" or _CAPITAL.match(text, filler.end())
            start = filler.end() if is_filler else filler.end("gap")
        found.append(Statement(text, kind, marker.start(), start))
    return found
