"""What a row's cells mean."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from string import ascii_uppercase

from modeling_rivcot.boxes import four_numbers
from modeling_rivcot.limits import MAX_CROPS, MAX_QUESTION_CHARS, InputError
from modeling_rivcot.notation import find_boxes
from modeling_rivcot.parsing import normalise
from modeling_rivcot.question import Entity, Passage, Question, Solution

from ...box_conventions import Frame, stored_picture
from ...interleave import unmentioned, weave
from ...mentions import split_mentions
from ...picture_paths import PictureFolder
from ...record import Record
from .columns import is_empty

ANSWER_KINDS = ("letters", "text", "from-0", "from-1")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_JOINER = r"\s*(?:[,;|&+\n]|\band\b)\s*"


def text_of(cell: object, name: str) -> str:
    if isinstance(cell, list | dict):
        raise InputError(f"its {name} must be one text, not {cell!r:.80}")
    text = "" if cell is None else str(cell)
    if len(text) > MAX_QUESTION_CHARS:
        raise InputError(f"its {name} has {len(text)} characters; the limit is {MAX_QUESTION_CHARS}")
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text).replace("\xa0", " ")).strip()


def _structure(cell: object, name: str) -> object:
    """A cell that spells a list or an object, as JSON or as Python prints it, parsed. Nothing is run."""
    text = text_of(cell, name) if isinstance(cell, str) else ""
    if not text.startswith(("[", "{")):
        return cell
    if re.fullmatch(rf"\[(?:[\s,]*+(?:{_QUOTED}))++\s*\]", text):  # NumPy writes no commas, and Python would join them
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(text)
    raise InputError(f"its {name} is not a valid JSON list: {text!r:.80}")


def _parts(text: str) -> list[str]:
    return text.split(next((mark for mark in "|\n;" if mark in text), "|"))


def _options(cells: Mapping[str, object]) -> tuple[str, ...]:
    lettered = {letter: text_of(cells.get(letter), f"option {letter}") for letter in ascii_uppercase}
    listed = _structure(cells.get("options"), "options")
    if not is_empty(listed):
        if any(lettered.values()):
            raise InputError("it has both an options list and options in lettered columns")
        if isinstance(listed, dict):
            lettered = {str(key).strip().upper(): text_of(value, "option") for key, value in listed.items()}
        else:
            listed = listed if isinstance(listed, list) else _parts(text_of(listed, "options"))
            if len(listed) > len(ascii_uppercase):
                raise InputError(f"it has {len(listed)} options; the limit is {len(ascii_uppercase)}")
            lettered = {
                letter: text_of(value, "option") for letter, value in zip(ascii_uppercase, listed, strict=False)
            }
    given = {letter: text for letter, text in lettered.items() if text}
    if gaps := [letter for letter in ascii_uppercase[: len(given)] if letter not in given]:
        raise InputError(f"its option {gaps[0]} is empty, though a later one is not")
    if len(given) == 1:
        raise InputError(f"it has one option, {given['A']!r:.80}; write several as a JSON list, or with | between them")
    prefixed = [re.fullmatch(rf"(?s)\(?{letter}[.):] +(.+)", given[letter]) for letter in sorted(given)]
    unlettered = tuple(match[1] for match in prefixed if match)
    return unlettered if len(unlettered) == len(given) else tuple(given[letter] for letter in sorted(given))


def _same(answer: str, option: str) -> bool:
    with suppress(ValueError):
        if float(answer) == float(option):
            return True
    return normalise(answer) == normalise(option)


def _as_texts(parts: list[str], question: Question) -> set[str] | None:
    options, letters = question.lettered, set()
    for part in parts:
        found = [x for x, option in options.items() if option == part]
        if not found:
            found = [x for x, option in options.items() if _same(re.sub(rf"^\(?{x}[.):] +", "", part), option)]
        if len(found) > 1:
            raise InputError(f"its answer {part!r:.80} is the text of both {found[0]} and {found[1]}; give the letter")
        if not found:
            return None
        letters.add(found[0])
    return letters


def _as_letters(parts: list[str], question: Question) -> set[str] | None:
    found = [re.fullmatch(r"\(?([A-Z]+|[a-z])[.)]?", word) for word in " ".join(parts).split()]
    letters = "".join(match[1] for match in found if match).upper()
    distinct = len(set(letters)) == len(letters) and all(m and list(m[1]) == sorted(m[1]) for m in found)
    return set(letters) if letters and distinct and set(letters) <= set(question.letters) else None


def _as_numbers(parts: list[str], question: Question, first: int) -> set[str] | None:
    letters = {str(number): letter for number, letter in enumerate(question.letters, first)}
    parts = [part.removesuffix(".0") for part in parts]
    return {letters[part] for part in parts} if set(parts) <= set(letters) else None


def _answers(cell: object, question: Question, kind: str | None) -> tuple[str, ...]:
    with suppress(InputError):  # an answer may itself start with a bracket
        parsed = _structure(cell, "answer")
        if isinstance(parsed, list):
            cell = parsed
    texts = [text_of(part, "answer") for part in (cell if isinstance(cell, list) else [cell])]
    whole = [text for text in texts if text]
    if not whole or not question.options:
        return tuple(whole)
    parts: list[str] = []
    for text in whole:
        parts += filter(None, re.split(_JOINER, text))
    parts = parts or whole
    if kind in ("from-0", "from-1"):
        letters = _as_numbers(parts, question, int(kind[-1]))
    else:
        by_letter = None if kind == "text" else _as_letters(parts, question)
        by_text = None if kind == "letters" else _as_texts(whole, question) or _as_texts(parts, question)
        if by_letter and by_text and by_letter != by_text:
            raise InputError(
                f"its answer {cell!r:.80} is ambiguous: as letters it is {', '.join(sorted(by_letter))}, and as text "
                f"{', '.join(sorted(by_text))}. Give --answers letters or --answers text"
            )
        letters = by_letter or by_text
    if not letters:
        hint = "; if answers count the options, give --answers from-0 or from-1" * (not kind and whole[0].isdigit())
        raise InputError(f"its answer {cell!r:.80} is none of its options, {list(question.options)!r:.120}{hint}")
    return tuple(sorted(letters))


def answer_style(cells: Mapping[str, object]) -> str:
    """What only the whole file can settle: a `digit` that is an option, one that can only be a `place`, and so on."""
    try:
        answer, options = text_of(cells.get("answer"), "answer"), _options(cells)
    except InputError:
        return "other"
    if not options:
        return "lone letter" if re.fullmatch("[A-H]", answer) else "other"
    if re.fullmatch(r"\d(\.0)?", answer) and float(answer) <= len(options):
        return "digit" if any(_same(answer, option) for option in options) else "place"
    return "other"


def entity_entries(cell: object) -> Iterator[tuple[str, object]]:
    """Each entity's label and raw box, which is None for a label alone."""
    entries = _structure(cell, "entities")
    if is_empty(entries):
        return
    if isinstance(entries, str):
        if re.search(r"\d\s*[,\s]\s*\d.*\d", entries):
            raise InputError(f'its entities must be JSON such as [{{"label": "car", "box": [...]}}]: {entries!r:.80}')
        entries = re.split(r"[,;|\n]", entries)
    listed: list[object] = [entries]
    if isinstance(entries, list) and not all(isinstance(value, int | float) for value in entries):
        listed = entries
    for entry in listed:
        keyed = {str(key).casefold(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
        if keyed.keys() & {"label", "box", "bbox"}:
            box = keyed.get("box", keyed.get("bbox"))
            if box is None and keyed.keys() - {"label", "box", "bbox"}:
                raise InputError(f"an entity's box must be four numbers under the key box: {entry!r:.80}")
            yield text_of(keyed.get("label", keyed.get("name")), "entity's label") or "region", box
        elif isinstance(entry, dict):
            pairs = getattr(entry, "pairs", entry.items())
            yield from ((text_of(label, "entity's label") or "region", box) for label, box in pairs)
        elif isinstance(entry, list | tuple):
            yield "region", entry
        elif not is_empty(entry):
            yield text_of(entry, "entity"), None


def _numbers(box: object) -> Sequence[float]:
    """A box's four numbers, which may have been written as texts."""
    if isinstance(box, list):
        with suppress(ValueError):
            box = [float(number) if isinstance(number, str) else number for number in box]
    checked = four_numbers(box)
    return box if isinstance(box, list) else checked  # as written, for messages


def _entity(label: str, numbers: Sequence[float], frame: Frame, convention: str) -> Entity:
    box = frame.box(numbers, convention)
    if convention.startswith("pixel") == (max(numbers) <= 1.5):
        raise InputError(f"its box {list(numbers)} does not look like {convention}")
    if convention.endswith("-xyxy") and (numbers[2] < numbers[0] or numbers[3] < numbers[1]):
        raise InputError(f"its box {list(numbers)} ends before it starts, so it is not {convention}")
    return Entity(" ".join(label.split()), box)


def record_of(
    cells: Mapping[str, object],
    number: int,
    pictures: PictureFolder,
    convention: str | None,
    answer_kind: str | None,
    repairs: list[str],
) -> Record:
    texts = {name: text_of(cells.get(name), name) for name in ("id", "image", "question", "context", "kind")}
    question = Question((texts["question"],), _options(cells), context=texts["context"])
    answers = _answers(cells.get("answer"), question, answer_kind)
    name = texts["image"].strip('"')
    if not name:
        raise InputError("it names no image")
    image, frame = stored_picture(pictures.read(name), name)

    entities, raw, names = [], [], []
    for label, numbers in entity_entries(cells.get("entities")):
        try:
            if numbers is None or convention is None:
                names.append(label)
            else:
                written = _numbers(numbers)
                entities.append(_entity(label, written, frame, convention))
                raw.append(written)
        except InputError as error:
            repairs.append(f"entity {label!r:.80} left out: {error}")
    if len(entities) > MAX_CROPS:
        raise InputError(f"it has {len(entities)} entities; the limit is {MAX_CROPS}")

    explanation, steps = text_of(cells.get("explanation"), "explanation"), list[Passage]()
    if raw and any(find_boxes(explanation)):
        steps, unmatched = split_mentions(explanation, raw, 2.0 if str(convention).startswith("pixel") else 0.005)
        explanation = "".join(step.text for step in steps)
        if unmatched:
            repairs.append(f"{unmatched} of the boxes in its explanation matched no entity, and were taken out")
    solution = Solution(answers, explanation, tuple(entities), tuple(steps))
    record = Record(texts["id"] or str(number), image, question, weave(solution), texts["kind"])
    return (record.made_by(weave="rule") if unmentioned(solution) else record).noting(names=names or None)
