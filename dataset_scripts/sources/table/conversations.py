"""A conversation, as LLaVA, ShareGPT, TRL or ms-swift keep it, as one row for each question and its reply."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from modeling_rivcot.limits import MAX_QUESTION_CHARS, InputError

from .cells import first_of, keyed, plain, structure, text_of
from .columns import Row, is_empty
from .entities import UNNAMED, RawEntity, raw_entities
from .grounding import BOX, NAME, Grounded, grounded, is_grounded
from .picture_cells import only_picture, pictures_in
from .placeholders import check_one_picture, count_placeholders, without_placeholders
from .trajectories import Said, explanation_of, is_trajectory, read_trajectory

_ASKS = ("user", "human")
_REPLIES = ("assistant", "gpt", "model", "bot", "chatgpt", "ai")
_CALLS, _RESULTS = ("function_call", "tool_call"), ("tool", "function", "observation", "tool_response")
_PASSED_OVER = ("system", "developer")
_PATH = re.compile(r"<img>([^<]+)</img>")
_TAGGED = (
    re.compile(r"(?is)(.*)<(?:answer|conclusion)>(.*)</(?:answer|conclusion)>\s*"),
    re.compile(r"(?s)(.*?)\$*\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}\$*\.?\s*"),
    re.compile(r"(?is)(.*)</think(?:ing)?>(.+)"),
)
_REASONED = (
    *_TAGGED,
    re.compile(r"(?is)(|.*[\n.!?])\s*(?:#+ *)?\**(?:final )?answer(?:\(s\))?\**:\**([^\n]+)"),
    re.compile(r"(?s)(|.*[\n.!?])\s*(?i:(?:so|thus|therefore),? )?(?i:the (?:\w+ )?answer is):? (\(?[A-Z]\)?)\.?"),
)
_KEEPS = ("loss", "weight", "train", "trainable", "step_loss_mask")  # a turn's keys, by which it can be marked as bad
# Visual-CoT names a crop by its picture and its box, and asks for that box in these words.
_CROP = re.compile(r"(.+)###(\[[\d\s.,]+\])")
_ASKS_FOR_BOX = re.compile(r"(?i)\s*Please provide the bounding box coordinates? of the region that can help[^.\n]*\.")
_REASONING_TAG = re.compile(r"(?i)</?(?:think|thinking|reasoning|summary|caption)>|\A\s*reasoning:")


def _content(content: object, pictures: list[object]) -> str:
    """Its text. The pictures that it names are added to `pictures`."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        fields = keyed(part)
        kind = str(fields.get("type", "")).lower()
        if not isinstance(part, dict) or "text" in kind or (not kind and "text" in fields):
            text = text_of(first_of(fields, "text", "value", "content") if fields else part, "turn")
            pictures += _PATH.findall(text)
            texts.append(_PATH.sub("<image>", text))
        elif "image" in kind or (not kind and "image" in fields):
            pictures += pictures_in(first_of(fields, "image", "image_url", "url", "path", "value", "base64"))
        else:
            raise InputError(f"a turn has a part that is neither text nor a picture: {part!r:.80}")
    return "\n".join(filter(None, texts))


def _is_no(mark: object) -> bool:
    return str(mark).strip().lower() in ("false", "0", "0.0")


def _whole_content(fields: dict[str, object]) -> object:
    """With the thinking and the calls of tools that OpenAI's shape keeps apart, as a model writes them."""
    content, thought = first_of(fields, "content", "value", "text"), first_of(fields, "reasoning_content", "reasoning")
    calls = structure(first_of(fields, "tool_calls", "function_call"), "tool_calls") or []
    if not (calls or thought):
        return content
    written = [
        json.dumps(keyed(own).get("function", own), default=str)
        for own in (calls if isinstance(calls, list) else [calls])
    ]
    parts = content if isinstance(content, list) else [content]
    return [thought and f"<think>{thought}</think>", *parts, *(f"<tool_call>{own}</tool_call>" for own in written)]


def _turns(messages: object) -> Iterator[tuple[str, object, bool]]:
    """Each one's role and content, and whether the file marks it as bad."""
    if isinstance(messages, dict) and all(isinstance(values, list) for values in messages.values()):
        messages = [dict(zip(messages, turn, strict=False)) for turn in zip(*messages.values(), strict=False)]
    if not isinstance(messages, list):
        raise InputError(f"its conversation must be a list of turns, not {messages!r:.80}")
    for turn in messages:
        fields = keyed(turn)
        if role := first_of(fields, "role", "from"):
            yield (
                unicodedata.normalize("NFKC", text_of(role, "role")).lower().strip(".:"),
                _whole_content(fields),
                _is_no(first_of(fields, *_KEEPS)),
            )
        elif fields.keys() & set(_ASKS):  # a question and its reply in one object
            yield from (("user", first_of(fields, *_ASKS), False), ("assistant", first_of(fields, *_REPLIES), False))
        else:
            raise InputError(f"a turn must have a role and a content, or from and value: {turn!r:.80}")


def _texts(messages: object, pictures: list[object]) -> tuple[list[str], set[int]]:
    """Questions and replies by turns, and the places of the bad replies."""
    texts, bad = list[str](), set[int]()
    for role, content, is_bad in _turns(messages):
        if role in _PASSED_OVER:
            continue
        if role not in (*_ASKS, *_REPLIES):
            raise InputError(f"it has a turn of {role!r:.80}; only questions and their replies are read")
        text = _content(content, pictures)
        if (role in _ASKS) == (len(texts) % 2 == 0):
            texts.append(text)
        elif texts:
            texts[-1] = f"{texts[-1]}\n{text}".strip()
        if is_bad and role in _REPLIES:
            bad.add(len(texts) - 1)
    if not texts:
        raise InputError("its conversation has no question")
    return texts, bad


def _crops_taken_out(texts: list[str], pictures: list[object]) -> list[RawEntity]:
    """A box that a turn with its crop follows is no answer. Both turns and the crop go, and the box is given."""
    crops = [found for own in pictures if isinstance(own, str) and (found := _CROP.fullmatch(own))]
    shown = [place for place in range(2, len(texts), 2) if not without_placeholders(texts[place])]
    if not crops or len(shown) != len(crops) or any(crop[1] != pictures[0] for crop in crops):
        return []
    for place in reversed(shown):
        del texts[place - 1 : place + 1]
    texts[0], pictures[1:] = _ASKS_FOR_BOX.sub("", texts[0]), []
    return [RawEntity(UNNAMED, structure(crop[2], "box"), convention="pixel-xyxy") for crop in crops]


def _reply_cells(reply: Grounded) -> tuple[dict[str, object], tuple[str, ...]]:
    text = re.sub(f" *{BOX}", "", reply.text).strip()
    if reply.entities:  # what is left of the JSON around its boxes
        text = re.sub(r"```\w*|\[[\s,]*(<answer>.*</answer>)?[\s,]*\]", r"\1", text).strip()
    parts = next(filter(None, (form.fullmatch(text) for form in _REASONED)), None)
    reasoning, answer = (_REASONING_TAG.sub("", parts[1]).strip(), parts[2].strip()) if parts else ("", text)
    doubts: tuple[str, ...] = ()
    if reply.entities and (not re.search(r"\w", answer) or answer.startswith(("[", "{", "```"))):
        answer = ", ".join(dict.fromkeys(entity.label for entity in reply.entities))
        doubts = ("its reply is only boxes, so their labels are its answer",)
    return {"answer": [answer], **({"explanation": reasoning} if reasoning else {})}, doubts


def _messages(row: Row) -> object:
    """None for a row that is no conversation."""
    cells, question = row.cells, row.cells.get("question")
    if not is_empty(cells.get("messages")) or ("messages" in cells and is_empty(question)):
        return structure(cells["messages"], "conversation") or []
    if isinstance(question, list) and question and isinstance(question[0], dict):  # a prompt, and its answer apart
        answer = cells.get("answer")
        replies = isinstance(answer, list) and answer and "role" in keyed(answer[0])
        return [*question, *answer] if replies and isinstance(answer, list) else question
    answer = cells.get("answer")
    if isinstance(question, str) and isinstance(answer, str) and (_is_marked_up(answer) or is_grounded(question)):
        return [{"user": question, "assistant": answer}]
    return None


def _is_marked_up(answer: str) -> bool:
    """Whether an answer is written as a model's reply is."""
    return is_grounded(answer) or (len(answer) <= MAX_QUESTION_CHARS and any(own.fullmatch(answer) for own in _TAGGED))


def _said(messages: object, pictures: list[object]) -> list[Said]:
    """By turns of the model and of the other side, which is the user or a tool."""
    turns: list[Said] = []
    for role, content, _ in _turns(messages):
        if role in (*_ASKS, *_REPLIES, *_CALLS, *_RESULTS):
            text, parts = _content(content, pictures), content if isinstance(content, list) else []
            shown = sum("image" in str(own.get("type", own.keys())) for own in map(keyed, parts))
            text = f"<tool_call>{text}</tool_call>" if role in _CALLS else text
            said = Said(role in (*_REPLIES, *_CALLS), text, shown or count_placeholders(text))
            if turns and turns[-1].by_model == said.by_model:
                earlier = turns.pop()
                said = Said(said.by_model, f"{earlier.text}\n{text}".strip(), earlier.pictures + said.pictures)
            turns.append(said)
    return turns


def _trajectory(row: Row, messages: object, listed: list[object]) -> Row | None:
    turns = _said(messages, pictures := list(listed))
    if not is_trajectory(turns) or any(isinstance(own, str) and _CROP.fullmatch(own) for own in pictures):
        return None
    read = read_trajectory(turns)
    answered, _ = _reply_cells(Grounded(read.reply))
    answered["explanation"] = explanation_of(read, answered.get("explanation"))
    if any(is_bad for _, _, is_bad in list(_turns(messages))[-1:]):
        answered["verdict"] = False
    asked = {"image": only_picture(pictures[:1]), "question": read.question, "entities": read.entities}
    return replace(row, cells={**row.cells, **asked, **answered})


def _questions(row: Row, messages: object) -> list[Row]:
    pictures = pictures_in(row.cells.get("image")) or pictures_in(row.cells.get("images"))
    if zooming := _trajectory(row, messages, pictures):
        return [zooming]
    texts, bad = _texts(messages, pictures)
    crops = _crops_taken_out(texts, pictures)
    picture = only_picture(list(dict.fromkeys(map(_hashable, pictures))))
    for question in texts[::2]:  # some sets repeat the placeholder in every turn
        check_one_picture([question])
    objects, listed = row.cells.get("objects"), row.cells.get("entities")
    if objects is None and any(BOX in text or NAME in text for text in texts):  # it is no conversation's column
        objects, listed = listed, None
    turns, loose = grounded(texts, objects)
    loose += [*raw_entities(listed), *crops]
    rows = []
    for number, place in enumerate(range(0, len(turns), 2), 1):
        asked, reply = turns[place], turns[place + 1] if place + 1 < len(turns) else None
        answered, doubts = _reply_cells(reply) if reply else ({}, ())
        if not is_empty(row.cells.get("explanation")):
            answered.pop("explanation", None)
        if not reply and is_empty(row.cells.get("answer")):  # beside a prompt alone, a label is the answer
            answered = {"answer": row.cells.get("verdict"), "verdict": None}
        entities = [*asked.entities, *(reply.entities if reply else ()), *loose]
        cells = {**row.cells, "image": picture, "question": asked.text, "entities": entities, **answered}
        if place + 1 in bad:
            cells["verdict"] = False
        own = replace(row, cells=cells, doubts=row.doubts + doubts)
        if len(turns) > 2:
            cells["id"] = cells["id"] and f"{cells['id']}-{number}"
            own = replace(own, place=f"{row.place}, question {number}")
        rows.append(own)
    return rows


def _hashable(picture: object) -> bytes | str:
    return picture if isinstance(picture, bytes) else plain(str(picture))


def question_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Any other row passes as it is."""
    seen = Counter[str]()
    for row in rows:
        try:
            messages = None if row.fault else _messages(row)
            if messages is None:
                yield row
                continue
            name = text_of(row.cells.get("id"), "id")
            row = replace(row, place=f"{row.place} ({name:.80})" if name else row.place)
            seen[name] += 1  # LLaVA's sets give a picture's id to every conversation about it
            name += f"#{seen[name]}" if name and seen[name] > 1 else ""
            yield from _questions(replace(row, cells={**row.cells, "id": name}), messages)
        except InputError as error:
            yield replace(row, fault=str(error))
