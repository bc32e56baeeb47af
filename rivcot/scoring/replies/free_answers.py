"""The answer in a reply to a question without options."""

# ruff: noqa: RUF001 (replies use dashes, curly quotes and full-width marks)
import re

from modeling_rivcot.question import Question

from .cues import REFUSAL, SECOND_THOUGHTS, SENTENCE_END, WITHDRAWAL, YES_NO, words
from .markup import BOLD, BOLD_END, BOX, BOX_END
from .statements import WINDOW, Statement, statements

_MARKS = re.compile(f"[{BOX}{BOX_END}{BOLD}{BOLD_END}]")
_PAIRS = ("()", "[]", "{}", "<>", '""', "''", "“”", "‘’", "«»", "「」", "【】", "（）", "《》")
_ENCLOSED = re.compile(
    rf"{BOLD}?{BOX}[^{BOX_END}]*{BOX_END}|{BOLD}[^{BOLD_END}\n]*{BOLD_END}"
    r"|\"[^\"\n]+\"|“[^”\n]+”|\[[^\[\]\n]+\]|\([^()\n]+\)"
)
_EXPLANATION = re.compile(
    r",? \(?(?:because|since (?:it|there|they|the \w+ \w+)|based on|according to|judging"
    r"|as (?:\w+ed|shown|seen|written|it|there|the|you)\b)"
    r"|,? (?:only )?(?:if|unless) (?=\w+ \w)|, (?:as|which|given|so|but|not|though|although)\b|[,，]因为"
    r"|(?:;| [-–—]) (?=(?:it|the|there|this|that) )"
)
_COMMENT = re.compile(r"$|[.!。]|[,;:]? [-–—(]? ?[a-z]+ \w|[,;:] [a-z]")
# A stop ends the answer if a sentence follows, and not after an initial or a short word such as "St."
_STOP = re.compile(
    r"(?<!\b[A-Za-z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!\bAve)[.!] (?=[A-Z][a-z']*,? [a-zI]|[A-Z][a-z]+[.!:])|。"
    r"|\. (?=(?:Actually|Wait|The|It|This|That|There)\b)"
)
_NO_ANSWER = re.compile(
    r"(?i)(?:not|unclear|unknown|uncertain|wrong|incorrect|correct|either|hard|difficult|impossible|as follows|below"
    r"|(?:[a-z]{3,}ed|shown|written|given|found|visible|hidden|clear|obvious) (?:on|in|at|by|from|below|near))\b"
)
_ANSWER = re.compile(r"(?i)answer|r[ée]ponse|antwort|resp[uo]e?sta|risposta")
_RESTATED = re.compile(r"(?i)(?:the )?(?:final )?answer(?::| is) (.+)")
_ABOUT = words(r"of|for|behind|this|that|long|full|detailed")  # as in "Reason for the answer:"
_RIVAL = words(r"or|maybe|perhaps|possibly")
_DESCRIBED = words(r"the|an?|its|their|that|this|what\w*|which\w*|where|how|one|some\w*")
_CLOSED_QUESTION = re.compile(
    r"(?im)(?:^|[.,?] )(?:is|are|was|were|do|does|did|has|have|can|could|may|must|should|will|would)\b(?! you\b)"
    r"|\byes or no\b"
)
_COURTESY = words(r"I (?:can|will|could)|sure|of course|legible|readable|says|reads")
_VALUE = re.compile(rf'[\d:"“{BOLD}{BOX}]')
_TUPLE = re.compile(r"-?[\d.]+(?:, -?[\d.]+)+")
_TICKS = re.compile(r"(?<=\S) ?[✅✔✓☑👍]\ufe0f?$|^[✅✔✓☑👉➡]\ufe0f? ?(?=\S)")
_COLUMN = re.compile(r"[^\n:.]{1,30}\n[^\n:.!]{1,30}(?:\n|$)|\d\d?[.)] ")
_STEPS = re.compile(r"(?s)Step 1\b|1[.)] .*\s2[.)] ")
_MOST_PAIRS = 5
_MOST_WORDS = 5  # after "the answer is"; more of them talk about it


def _is_wrapped(text: str) -> bool:
    """Whether one pair of brackets or quotes holds the whole. Those of a tuple of numbers are part of it."""
    if len(text) < 3 or text[0] + text[-1] not in _PAIRS:
        return False
    inner = re.sub(r"(?<=\w)['’](?=\w)", "", text[1:-1])  # an apostrophe closes nothing
    closes_early = text[-1] in (inner if text[0] == text[-1] else inner.partition(text[0])[0])
    return not closes_early and not _TUPLE.fullmatch(inner)


def _unwrapped(text: str) -> str:
    """Without a final stop, the marks around the whole, or the end of a pair that began before the label."""
    text = _MARKS.sub("", text).strip()
    for _ in range(_MOST_PAIRS):
        text = text.removesuffix(".").removesuffix("。").strip()
        text = _TICKS.sub("", text)
        if emphasised := re.fullmatch(r"[*_`]{1,6}([^*`]+?)[*_`]{1,6}", text):
            text = emphasised[1]
            continue
        for mark in ("**", "`"):
            text = text.removeprefix(mark).removesuffix(mark) if text.count(mark) == 1 else text
        if _is_wrapped(text) or (text.startswith("$$") and text.endswith("$")):
            text = text[1:-1].strip()
        elif re.fullmatch(r"[^(\[]*[^(\[:;-][)\]]", text):
            text = text[:-1]
        else:
            break
    return text.strip()


def extent(value: str) -> int:
    """How much of the text after a marker is the answer: up to the end of its markup, sentence or line, or a reason."""
    line = value.partition("\n")[0]
    enclosed = _ENCLOSED.match(value)
    if enclosed:
        rest = value[enclosed.end() :].partition("\n")[0]
        more = re.match(rf",? (?:or|and|to)\b|, ?[{BOLD}{BOX}\"(\[]", rest)
        if not more and (BOX in enclosed[0] or _COMMENT.match(rest)) and not (value[0] == "(" and rest[:1] == " "):
            return enclosed.end()
    ends = [found.start() for found in (_STOP.search(line), _EXPLANATION.search(line)) if found and found.start()]
    return min(ends, default=len(line))


def _yes_or_no(text: str, question: Question) -> str | None:
    """The word that opens a sentence such as "No, there is no dog." A word that stands alone keeps its case.

    It is "" where the word may be a courtesy: the question does not ask for it, and the reply has more to say.
    """
    text = text[:WINDOW].lstrip(f"\"“'([{BOLD}{BOX}")
    opening = YES_NO.match(_MARKS.sub("", text))
    if not opening or not (rest := text[opening.end() :].strip(f" ,.!\n\"”')]{BOLD_END}{BOX_END}")):
        return None
    says_more = SENTENCE_END.search(f"{opening[0]} {rest}") or _VALUE.search(rest) or _COURTESY.search(rest)
    asked = _CLOSED_QUESTION.search("\n".join(question.parts))
    return opening[1].lower() if asked or (len(rest.split()) > 2 and not says_more) else ""


def _stated(statement: Statement, question: Question) -> tuple[str, int] | None:
    """What a label, a box or "the answer is" gives, and its length. None if it is prose about the answer."""
    value = statement.value
    length = extent(value)
    answer = _unwrapped(" ".join(value[:length].split()))
    before_box, box, _ = value[:length].partition(BOX)
    if box and any(map(str.isalnum, before_box)):
        return None  # the box is a statement of its own
    if inner := _RESTATED.match(answer):
        answer = _unwrapped(inner[1])
    if _STEPS.match(value) or ("\n" in statement.marker and (_COLUMN.match(value) or not statement.is_firm)):
        return None  # it heads a list or some steps
    if statement.kind == "stated" and not box:
        goes_on = value[length:].strip(" .!\n") or len(answer.split()) > 3
        talks = len(answer.split()) > _MOST_WORDS or ": " in answer or (_DESCRIBED.match(answer) and goes_on)
        if _NO_ANSWER.match(answer) or not _ANSWER.search(statement.marker) or (talks and value[0] != BOLD):
            return None
    return ("" if answer.endswith(":") else _yes_or_no(answer, question) or answer), length


def free_answer(text: str, question: Question) -> str | None:
    """`text` is what `without_markup` gives.

    The statements are read in order, leaving out asides. A later one replaces an earlier one if it is firm or follows
    second thoughts, but prose does not replace a label. In any other conflict the reply has no answer.
    """
    opening = _yes_or_no(text, question)
    answer = opening or ""
    end, labelled, marked = len(answer), False, False
    for statement in statements(text):
        if statement.kind not in ("label", "box", "stated") or statement.value_start < end:
            continue
        marked = marked or statement.kind != "stated" or bool(_ANSWER.search(statement.marker))
        stated = _stated(statement, question)
        if not stated or statement.is_aside(stated[1], answered=bool(answer)):
            continue
        (own, length), is_set_out = stated, statement.kind != "stated" or statement.value.startswith(BOX)
        if answer and own.lower() != answer.lower() and not statement.follows_second_thoughts(end):
            if _ABOUT.search(statement.clause) and not statement.is_firm:
                continue
            if not statement.is_firm or (labelled and not is_set_out and "final" not in statement.clause.lower()):
                own = ""
        answer, end, labelled = own, statement.value_start + length, labelled or is_set_out
    if not answer:
        answer = "" if marked or (opening == "" and len(text.split()) > 3) else _unmarked(text, question)
    elif _taken_back(text[end:][:WINDOW], doubted=not marked):
        return None
    return answer if answer and not REFUSAL.search(answer) else None


def _unmarked(text: str, question: Question) -> str:
    """With no marker: a reply of one line, or a last line that is a name, a number, or a yes or no."""
    before, _, line = text.rpartition("\n")
    answer = _yes_or_no(line, question) or _unwrapped(line)
    if not before:
        return "" if line.startswith("Reasoning:") else line if re.fullmatch(r"\([\d.,]+\)", line) else answer
    if not before.rstrip().endswith((".", "。", "!")) or REFUSAL.search(line) or re.match(r"\d+[.)] ", line):
        return ""
    is_name = all(not word[0].islower() for word in answer.split()) and not answer.endswith(("!", "?", ":", ","))
    is_short = len(answer.split()) == 1 or ((is_name or answer[:1].isdigit()) and len(answer.split()) <= 4)
    return answer if is_short or re.fullmatch(rf"{BOLD}[^{BOLD_END}]*{BOLD_END}\.?", line) else ""


def _taken_back(after: str, *, doubted: bool) -> bool:
    """`doubted` says that the answer has no marker, so that a refusal after it is enough."""
    after = after.lstrip(",. ")
    doubts = (SECOND_THOUGHTS, WITHDRAWAL, REFUSAL) if doubted else (SECOND_THOUGHTS, WITHDRAWAL)
    return any(doubt.search(after) for doubt in doubts) or bool(_RIVAL.match(after))
