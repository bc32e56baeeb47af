"""Reading the list of options with which a text starts, by their letters or their words."""

# ruff: noqa: RUF001 (replies use dashes, curly quotes and full-width marks)
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from modeling_rivcot.question import Question

from .cues import NEGATION, REASON, SECOND_THOUGHTS, SENTENCE_END, YES_NO
from .markup import BOLD, BOLD_END, BOX, BOX_END, without_markup

_OPEN, _CLOSE = rf"(?:[(\[{{<\"'“‘「【{BOX}] ?){{0,3}}", rf"[)\]}}>\"'”’」】{BOX_END}]{{0,3}}"
_LETTER = re.compile(
    rf"(?i:both |only )?{_OPEN}(?P<named>(?i:(?:the )?(?:option|choice|letter|answer)s? |选项 ?))?{_OPEN}"
    rf"(?P<token>[A-Z]+|[a-z])(?![0-9A-Za-zÀ-ɏ/]|['’.-][A-Za-z])(?P<close>{_CLOSE})"
)
# "A" and "I" are words too: "A car is ahead" names no option, "A because ..." does.
_AS_WORD = re.compile(r" (?!(?:and|or|because|since|as|is|are|only|for|seems|fits|matches|would|was)\b)(?![A-Z]\b)\w")
_MENTION = re.compile(r"(?<![\w'’°/.-])([A-Z])(?![\w'’/-])(?! ?[=<>≈≠×*^])", re.ASCII)
_ARTICLE = r"(?:(?:an?|the) )"
_WORD_END = r"(?![0-9A-Za-z_]|[.,]\d)"
_ECHO_LEAD = re.compile(rf"(?:[.:,=]| ?[-–—=])? ?{_OPEN}")
_TEXT_LEAD = re.compile(_OPEN)
_TEXT_END = re.compile(rf"(?= ?(?:$|[\n;:!?(。—–]|[.,](?!\d))| (?:-|and|or|because|since|as)\s|[)\]\"”{BOX_END}])")
_CLOSED = re.compile(rf"(?:\.(?={BOX_END}))?{_CLOSE}")
_UNIT = re.compile(r"(?<=\d) ?(?!or\b|not\b)[a-z°%][a-z/²³]{0,5}(?=(?:[,;]| and) \(?[A-Z]\b)")
_REMARK = re.compile(rf" ?[(\[](?![A-Z][)\]])([^()\[\]\n]{{1,100}})[)\]]{_CLOSE}")
_AND = r"(?:and also|and|as well as|plus|along with|together with|also)\b|以及|[&+和与及]"
_JOINER = re.compile(rf"\.?\n{{1,2}}(?!and )|(?:\.(?=,| and )|\n(?=and ))? ?(?:[,;、]\s?)?(?:{_AND})?\s?")
_VERB = re.compile(
    r" ?\b(?:is|are|was|were|would|could|might|does|do|has|seems|looks|being|applies|can(?:not)?)(?:n't)?\b"
)
_DOUBT = re.compile(
    r"[ ,(]{0,3}(?:or\b|through|/|\?|(?:is |are )?also\b(?! \W?[A-Z]\b)"
    r"|或|还是|and/or|to \(?[A-Z]\b|[-–] ?[A-Z]\b(?! \w))"
)
REJECTED = re.compile(
    r" ?[:-]? ?(?:(?:is|are|was|would|does|can|seems|looks)(?:n't| ?not\b|(?: be)?(?: \w+ly| both)? "
    r"(?:wrong|incorrect|false|too|out|ruled out|unlikely|impossible))|(?:wrong|incorrect)\b|是?错|不)"
)
APPROVED = re.compile(
    r"(?:(?: (?:is|are|seems|must be|should be|would be|appears to be|both))(?: \w+ly| both| therefore)?"
    r"(?: the| my)?(?: only| most| final)? "
    r"(?:correct|right(?! (?:of|next|behind))|best|answers?|true|apply|appropriate|choice)"
    r"| (?:fits|matches)\b| it is\b(?=[.!]|$)| ?(?:选项)?是?正确)"
)
_JOINED = re.compile(
    r"(?:[,;]|\band|&) (?:option )?\(?([A-Z])\b\)?(?= ?(?:$|[^\w\s])| (?:as|because|since|which|too)\b)"
)
_PARALLEL = re.compile(r"(?:[,;]|\band|\bor|\n) ?\(?([A-Z])(?:[.):]| [-–—]) ?(\w[^\n]{0,80})")


def for_options(text: str) -> str:
    """What `without_markup` gives, in the form in which options are looked for. A letter in bold is one in brackets."""
    text = re.sub(rf"{BOLD}([A-Z]){BOLD_END}(?= [a-z])", r"(\1)", unicodedata.normalize("NFKC", text))
    text = re.sub(rf"[*`{BOLD}{BOLD_END}]", "", text).replace("’", "'")
    return re.sub(r"(?m)^\d\d?[.)] (?=(?:Option )?\(?[A-Z](?:[.):]| [-–—(]|$))", "", text)


@dataclass(frozen=True)
class Choice:
    letters: list[str]
    end: int
    lettered: bool  # False if it names its options by their words alone
    plain: bool  # its first letter has no bracket, no "option" before it and no words of its option after it


@dataclass(frozen=True)
class _Item:
    letter: str  # several, where they are written as one word; none, where a letter and its words disagree
    end: int
    lettered: bool = True
    marked: bool = False
    echoed: bool = False


class OptionReader:
    def __init__(self, question: Question) -> None:
        self.texts: Mapping[str, str] = {
            letter: for_options(without_markup(option)).removesuffix(".").lower()
            for letter, option in question.lettered.items()
        }
        self._cores = {letter: re.sub(f"^{_ARTICLE}", "", text) for letter, text in self.texts.items()}
        self._spellings = {  # with or without spaces, as in "C = 5 F" for "C=5F"
            letter: re.compile(" ?".join(map(re.escape, re.findall(r"\d+|[^\W\d]+|\S", core))) + _WORD_END, re.I)
            for letter, core in self._cores.items()
            if core
        }

    def mentioned(self, text: str, *, by_words: bool = False) -> set[str]:
        """The options that a text names anywhere."""
        found = {m[1] for m in _MENTION.finditer(text) if m[1] not in "AI" or not _AS_WORD.match(text, m.end())}
        if by_words:
            said = set(re.findall(r"\w+", text.lower()))
            own = {letter: set(re.findall(r"\w+", core)) for letter, core in self._cores.items()}
            shared = set.intersection(*own.values())
            found |= {letter for letter, all_of in own.items() if all_of - shared and all_of - shared <= said}
        return found & self.texts.keys()

    def without_echo(self, text: str) -> str:
        """The text without any copy of the whole list of options, unless it ends on that copy as its answer."""
        lowered = text.lower()
        if len(self.texts) < 2 or not all(core in lowered for core in self._cores.values()):
            return text
        items = [rf"(?:option )?[(\[]?\b{x}\W{{1,4}}{_ARTICLE}?{re.escape(core)}" for x, core in self._cores.items()]
        echo = r"[^\n]{0,12}?\s{0,2}".join(items) + r"(?!\w)\)?[.?]?"
        if re.search(rf"(?i)\b(?:answer(?:\(s\))?:|(?:correct|the) answers(?: are:?|:))\s{echo}\Z", text):
            return text
        return re.sub(f"(?i){echo}", "…", text)

    def read(self, text: str) -> Choice | None:
        """None unless the list is whole and sure: "A or B", and a letter with another option's words, are not."""
        items, joiner = self._items(text)
        if not items or not all(item.letter and set(item.letter) <= self.texts.keys() for item in items):
            return None
        last = items[-1]
        verb = _VERB.match(text, last.end) and not APPROVED.match(text, last.end)
        if verb and len(items) > 1:  # the last letter begins a clause of its own, as in "B, A is wrong"
            if not re.search("[,;]", joiner) or text.startswith((" are", " were"), last.end):
                return None
            items.pop()
        elif (REJECTED.match(text, last.end) and not last.echoed) or self._goes_on(text[last.end :], items):
            return None
        letters = sorted({letter for item in items for letter in item.letter})
        worded = {item.letter for item in items if not item.lettered}
        lettered = {item.letter for item in items if item.lettered}
        if worded and worded != (lettered or worded):
            return None
        if len(worded) > 1 and not lettered and {self.texts[letter] for letter in worded} & {"yes", "no"}:
            return None
        return Choice(letters, items[-1].end, items[0].lettered, not (items[0].marked or items[0].echoed))

    def _goes_on(self, rest: str, items: list[_Item]) -> bool:
        """Whether more options follow, in a way that could not be read."""
        chosen = {letter for item in items for letter in item.letter}
        sentence = REASON.split(SENTENCE_END.split(rest, 1)[0], 1)[0]
        if _DOUBT.match(rest) or (self.mentioned(sentence) - chosen and not NEGATION.search(sentence)):
            return True
        # Even after a reason, a letter that is joined on, and is not the subject of a clause, may be one more answer.
        whole = SENTENCE_END.split(rest, 1)[0]
        joined = _JOINED.search(whole)
        if joined and self.mentioned(whole[: joined.end()]) - chosen == {joined[1]} and not NEGATION.search(whole):
            return True
        line, _, below = rest.partition("\n")
        parallel = _PARALLEL.search(line + "\n" + below.partition("\n")[0] if line.strip(".") else "")
        return bool(parallel and max(chosen) < parallel[1] <= max(self.texts) and not NEGATION.search(parallel[2]))

    def _items(self, text: str) -> tuple[list[_Item], str]:
        """The items, and what stands before the last."""
        first = self._item(text, 0)
        items, joiner = [first] if first else [], ""
        while items and len(items) <= len(self.texts) * 2 and (following := self._following(text, items[-1])):
            items.append(following[0])
            joiner = following[1]
        return items, joiner

    def _following(self, text: str, item: _Item) -> tuple[_Item, str] | None:
        joiner = _JOINER.match(text, item.end)
        if not joiner or not (following := self._item(text, joiner.end())):
            return None
        if not joiner[0].strip(".\n"):
            # A line goes on with the list if it is of the same make, and holds nothing else.
            alike = (following.lettered, following.echoed) == (item.lettered, item.echoed)
            alone = not text[following.end :].partition("\n")[0].strip(".,;")
            if joiner[0] and not (alike and alone and (item.echoed or "\n\n" not in joiner[0])):
                return None
        elif joiner[0] == " " and following.lettered and following.marked != item.marked:
            return None  # as in "(B) C major"
        return following, joiner[0]

    def _words_at(self, text: str, start: int, *, whole: bool) -> dict[str, int]:
        """The longest options whose words stand at `start`, each with its end."""
        ends = {}
        for letter, core in self._spellings.items():
            article = re.compile(_ARTICLE, re.IGNORECASE).match(text, start)
            is_letter = text.startswith("A ", start) and not self.texts[letter].startswith("a ")
            for begin in (start, article.end()) if article and not (whole and is_letter) else (start,):
                if found := core.match(text, begin):
                    ends[letter] = found.end()
        longest = max(ends.values(), default=0)
        return {
            letter: end for letter, end in ends.items() if end == longest and (not whole or _TEXT_END.match(text, end))
        }

    def _item(self, text: str, start: int) -> _Item | None:
        match, begin = _LETTER.match(text, start), _end(_TEXT_LEAD, text, start)
        named = self._words_at(text, begin, whole=True)
        if not named and (yes_no := YES_NO.match(text, begin)):
            named = {x: yes_no.end(1) for x, own in self.texts.items() if own == yes_no[1].lower()}
        if len(named) == 1:
            [(letter, end)] = named.items()
            own = self.texts[letter]
            # "Yes, ..." may be a rewording of a longer option, and an option may itself be a letter.
            unsure = text.startswith(",", end) and (
                any(other.startswith(own + ",") for other in self.texts.values())
                or (own in ("yes", "no") and not YES_NO.match(text, begin))
            )
            if not unsure and not (match and len(own) == 1 and own.upper() in self.texts):
                return _Item(letter, _end(_CLOSED, text, end), lettered=False)
        return self._lettered(text, match) if match else None

    def _lettered(self, text: str, match: re.Match[str]) -> _Item | None:
        token, end, marked = match["token"], match.end(), bool(match["close"] or match["named"])
        letter = token.upper()
        if len(token) > 1:
            alone = re.match(r"\.?(?:\n|$)|\. ", text[end:])  # "AB: 6 cm" names a line of the picture
            return _Item(token, end) if alone and list(token) == sorted(set(token) & self.texts.keys()) else None
        start = _end(_ECHO_LEAD, text, end)
        named = self._words_at(text, start, whole=False) or self._words_at(text, end + 1, whole=False)
        may_be_word = not marked and (token.islower() or token in "AI")
        if letter in named:
            item = _Item(letter, _end(_CLOSED, text, _end(_UNIT, text, named[letter])), marked=marked, echoed=True)
        elif (may_be_word and _AS_WORD.match(text, end)) or (token == "I" and token not in self.texts):
            return None
        else:
            other = {x for x in self._words_at(text, start, whole=True) if self.texts[x].upper() not in self.texts}
            if other and not (YES_NO.match(text, start) and SECOND_THOUGHTS.match(text, start)):
                return _Item("", end)
            item = _Item(letter, _end(_CLOSED, text, end), marked=marked)
        if remark := _REMARK.match(text, item.end):
            rival = self.mentioned(remark[1]) - {letter} and not NEGATION.search(remark[1])
            return _Item("" if rival or REJECTED.match(remark[1]) else letter, remark.end(), True, True, item.echoed)
        return item


def _end(optional: re.Pattern[str], text: str, start: int) -> int:
    match = optional.match(text, start)
    return match.end() if match else start
