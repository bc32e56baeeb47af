"""The options that a reply settles on."""

# ruff: noqa: RUF001 (replies use dashes, curly quotes and full-width marks)
import re

from modeling_rivcot.question import Question

from .cues import ATTRIBUTED, NEGATION, REASON, REFUSAL, SECOND_THOUGHTS, SENTENCE_END, UNREAL, WITHDRAWAL, words
from .markup import BOX_END
from .option_lists import APPROVED, REJECTED, Choice, OptionReader, for_options
from .statements import WINDOW, Statement, statements

_NUMBERED = re.compile(r"(?i)\b(answer) 1(:[^\n]{1,80}?)[.,]?\s+answer 2:")
_ENDS = re.compile(rf"[{BOX_END})]?(?:[.!。](?!\w)|\n|$)", re.ASCII)
_SET_OFF = re.compile(r":(?! ?\d| I\b)|[.,;)。]| ?[-–—(]")
_CONCLUDING = re.compile(
    r"(?i)(?:\b(?:so|therefore|thus|hence|makes? it|leaves|gives|means|go(?:ing)? with"
    r"|(?:it|that|this|which)(?:'s| is| must be| should be| has to be)(?: \w+ly)?)"
    r"|→|->|=>|所以是?|因此是?|应该是)[,:]? ?$"
)
_MATCHING = re.compile(r"(?:\b(?:is|matches|corresponds to|shows|points to|be|to|with)|[:,]) ?$")
_SURVEY = words(r"options|choices|candidates|possibilities|alternatives|one of|either|between|each|one by one|or")
_LISTED = re.compile(r"(?m)(?:^|[.,;:] |\b(?:and|or) )(?:Option )?\(?([A-Z])(?:[.):]| [-–—]|$)")
_DENIED = re.compile(
    r"(?i:neither|either|none|unclear|unknown|uncertain|wrong|incorrect|the (?:first|second|third|fourth|last))\b"
    r"|\(?[A-Z]\b(?! (?!or)[a-z])"
)
_HEDGED = words(r"if|unless|when|only|for|would|was|were|had", "如果|假如|若")
_PARTLY = re.compile(r" (?:fits|matches)\b.*\b(?:but|not|only|though|yet|too|also)\b")
_FAVOURED = words(
    r"also|additionally|in addition|likewise|appl(?:y|ies)|too(?=\W*$)|as well"
    r"|better|(?:best|correct|right)(?= (?:one|option|choice)|\W*$)|instead|prefer\w*|fits|or|answer"
)
_CONCLUDES_AGAIN = words(r"(?:so|therefore|thus|hence),? it(?:'s| is| must be)")
_ALTERNATIVES = re.compile(r"\b[A-Z]\)? (?:if|when|unless|for)\b.{0,80}\b[A-Z]\)? (?:otherwise|if|when|for)\b")
_CONTRAST = words(r"unlike|than|instead of|over|except")
_DISOWNED = re.compile(
    r"\b(?:not|isn't|can't be|cannot be) (?:option )?\(?([A-Z])\b(?! (?!after|at all)[a-z])"
    r"|\b([A-Z])\)? (?:(?:is|was) (?:wrong|incorrect|a mistake|not (?:right|correct))|(?:cannot|can't) be)"
)


def chosen_options(text: str, question: Question) -> list[str] | None:
    """`text` is what `without_markup` gives.

    The statements are read in order, leaving out asides. A later one replaces an earlier one if it is firm or follows
    second thoughts. If it does neither, or if the last one is taken back, the reply has no answer.
    """
    reader = OptionReader(question)
    text = reader.without_echo(_NUMBERED.sub(r"\1\2,", for_options(text)))
    answer: list[str] = []
    end, aside_end, marked, unread = 0, 0, False, text
    for statement in statements(text):
        if statement.value_start < max(end, aside_end):
            continue
        choice, answered = reader.read(statement.value), end > 0
        if not choice:
            in_words = reader.mentioned(statement.value.partition("\n")[0], by_words=True) == set(answer)
            answer = [] if answer and not in_words and _cancels(statement) else answer
            continue
        if _ALTERNATIVES.search(SENTENCE_END.split(statement.value, 1)[0]) and len(choice.letters) > 1:
            answer, aside_end = [], statement.value_start + choice.end  # they are answers to different questions
            continue
        rethought = answered and statement.follows_second_thoughts(end)
        if not _offers(statement, choice, reader, answered=bool(answer), rethought=rethought):
            continue
        start, stop = statement.value_start, statement.value_start + choice.end
        if statement.is_aside(choice.end, answered=answered):
            if statement.kind != "bare" and not rethought:  # its options are accounted for
                unread = unread[:start] + "…" * choice.end + unread[stop:]
            aside_end = stop
            continue
        if statement.kind == "bare" and not rethought and (marked or set(choice.letters) < set(answer)):
            continue  # it gives reasons, for an answer that has been stated or for one of several
        if answer and _in_other_parts(answer, choice.letters, question):
            answer = sorted(answer + choice.letters)
        elif not answered or choice.letters == answer or statement.is_firm or rethought:
            answer = choice.letters
        else:
            answer = []
        end, marked = stop, marked or statement.kind != "bare"
    after = unread[end:]
    if not answer or _taken_back(after, answer, reader) or (not marked and REFUSAL.search(after[:WINDOW])):
        return None
    return answer


def _cancels(statement: Statement) -> bool:
    """Whether a statement that names no option still does away with the answer before it."""
    if statement.kind not in ("label", "stated") or statement.is_aside(0, answered=True):
        return False
    return bool(_DENIED.match(statement.value)) if statement.kind == "stated" else statement.is_firm


def _in_other_parts(earlier: list[str], later: list[str], question: Question) -> bool:
    return not any(set(group) & set(earlier) and set(group) & set(later) for group in question.letter_groups)


def _offers(statement: Statement, choice: Choice, reader: OptionReader, *, answered: bool, rethought: bool) -> bool:
    """Whether the options are offered as an answer. With no marker before them, their place must show it."""
    if statement.kind in ("label", "box", "stated"):
        return True
    rest = statement.value[choice.end :]
    ends = bool(_ENDS.match(rest) or REASON.match(rest.lstrip(", ")))
    if statement.kind != "bare":
        return ends and (rethought or statement.kind == "heading")
    if NEGATION.search(statement.clause) or _SURVEY.search(statement.clause):
        return False
    if choice.lettered and APPROVED.match(rest):
        sentence = SENTENCE_END.split(rest, 1)[0]
        return not (_PARTLY.match(sentence) or (answered and _HEDGED.search(sentence)))
    if statement.starts_line:
        if "\n" in statement.value[: choice.end]:
            return False  # with no label above it, a column of letters may be one of candidates
        if not rest.strip(" .!。\n"):
            return _ends_reply(statement, choice, reader)
        return not answered and _opens_line(statement, choice, reader)
    if not statement.lead:
        return choice.lettered and not rest.strip(".。")
    in_list = _LISTED.search(statement.lead) or ATTRIBUTED.search(statement.lead)
    matches = _MATCHING.search(statement.before[-30:]) and (rethought or not (choice.plain or in_list))
    return ends and choice.lettered and bool(matches or _CONCLUDING.search(statement.lead))


def _ends_reply(statement: Statement, choice: Choice, reader: OptionReader) -> bool:
    """Whether a last line that holds only options is the answer, and not the last item of a list."""
    before = statement.before
    above = before.rstrip().rpartition("\n")[2]
    item, listed = reader.read(above), _LISTED.search(above)
    if item and item.lettered == choice.lettered and item.plain == choice.plain and not above[item.end :].strip(".,;"):
        return False
    if re.search(r"(?i)\b(?:or|and|vs|versus)\.?$|/$", above):
        return False
    if not listed or choice.letters[0] <= listed[1]:
        return True
    list_is_tight = bool(re.search(r"\S\n[^\n]{1,300}\n\n$", before[-310:]))
    return before.endswith("\n\n") and (choice.plain or list_is_tight)


def _opens_line(statement: Statement, choice: Choice, reader: OptionReader) -> bool:
    """Whether options with more text after them are the answer, and not one of several that the reply goes through."""
    before, written = statement.before, statement.value[: choice.end]
    line, _, below = statement.value[choice.end :].partition("\n")
    alone = not line.strip(" .!。")
    if not choice.lettered:
        is_yes_or_no = reader.texts[choice.letters[0]] in ("yes", "no")
        return (is_yes_or_no or alone) if not before else (is_yes_or_no and not below.strip())
    others = {listed[1] for listed in _LISTED.finditer(f"{before}\n{line.lstrip('.')}\n{below}")} - set(choice.letters)
    if others or re.fullmatch("[A-Z]{2,}", written):  # "AB" with more after it names a line of the picture
        return False
    if REJECTED.match(line) or (not alone and _SURVEY.search(before.rstrip().rpartition("\n")[2])):
        return False
    # "A:" also stands for "Answer:", and "a)" for a first step, so the words after it must not say something else.
    opening = SENTENCE_END.split(line.lstrip(".: "), 1)[0]
    named = set() if NEGATION.search(opening) else reader.mentioned(written + opening, by_words=True)
    names_another = named - set(choice.letters) and choice.plain and not REASON.search(opening)
    if not alone and (names_another or written.islower()):
        return False
    is_heading = re.match(r"\(?[A-Z][.):] \S", written) or not (
        choice.plain or (line.startswith(" is ") and not line.startswith(" is what"))
    )
    return alone or bool(is_heading or _SET_OFF.match(line) or REASON.match(line, 1))


def _taken_back(after: str, answer: list[str], reader: OptionReader) -> bool:
    """Whether what follows the answer withdraws it, or leans to another option in words that could not be read."""
    after = after if len(after) <= 2 * WINDOW else f"{after[:WINDOW]}\n{after[-WINDOW:]}"
    rethinking = False
    for place, sentence in enumerate(SENTENCE_END.split(re.sub(r"(?m)^([A-Z])\. ", r"\1) ", after))):
        rethinking = rethinking or bool(SECOND_THOUGHTS.search(sentence) or _CONCLUDES_AGAIN.search(sentence))
        hedged = bool(_HEDGED.search(sentence))
        # What is said against the other options supports the answer.
        clauses = [_CONTRAST.split(own)[0] for own in re.split(r"[,;:]|\bbut\b", sentence) if not NEGATION.search(own)]
        rivals = reader.mentioned(",".join(clauses), by_words=rethinking) - set(answer)
        if UNREAL.search(sentence) and (hedged or not (rethinking and rivals)):
            continue
        if {first or second for first, second in _DISOWNED.findall(sentence)} & set(answer):
            return True
        if WITHDRAWAL.search(sentence) and not reader.mentioned(sentence) - set(answer):
            return True
        if rethinking and (rivals or WITHDRAWAL.search(sentence) or REFUSAL.search(sentence)):
            return True
        reported = ATTRIBUTED.search(sentence) and not re.match(r"(?i)or\b|maybe|perhaps", sentence)
        if rivals and place and not (reported or hedged):
            named = ",".join(own for own in clauses if reader.mentioned(own) & rivals)
            if _FAVOURED.search(named):
                return True
    return False
