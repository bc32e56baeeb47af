"""Rows of `messages` and `images`: reading one, and what its words show of its format."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.conversation import ANSWER_MARK, PICTURE, first_mark, prompt_pattern, write_instruction
from modeling_rivcot.limits import MAX_CROPS, MAX_PICTURES, InputError
from modeling_rivcot.notation import Notation, find_boxes
from modeling_rivcot.question import check_unicode

from .rows import Row, file_of_picture

_INSTRUCTIONS = {
    (name, options): write_instruction(Recipe(name), options=options) for name in FORMATS for options in (True, False)
}
_LEADING = re.compile(rf"\A(?:\s*{PICTURE})*")


@dataclass(frozen=True)
class Said:
    """A user's turn. Those of its pictures that have no place in its text come before it."""

    text: str = ""
    pictures: int = 0

    @classmethod
    def of(cls, text: str) -> "Said":
        """As a model is asked: the pictures come first, unless one stands between two texts."""
        rest = _LEADING.sub("", text)
        is_between = PICTURE in rest.rstrip(f" \n{PICTURE}")
        return cls((rest if is_between else rest.replace(PICTURE, "")).strip(), text.count(PICTURE))


@dataclass(frozen=True)
class Conversation:
    sources: tuple[object, ...]  # its pictures, the scene first
    asked: Said
    replies: tuple[str, ...]
    handed: tuple[Said, ...]  # after each reply; after the last, nothing
    named_format: str | None = None

    @cached_property
    def files(self) -> list[bytes]:
        return list(map(file_of_picture, self.sources))

    @property
    def image(self) -> bytes:
        return self.files[0]

    @classmethod
    def from_row(cls, row: Row) -> "Conversation":
        messages, given = row["messages"], row.get("images", row.get("image"))
        if not isinstance(messages, list | tuple) or not all(
            isinstance(own, Mapping) and "role" in own for own in messages
        ):
            raise InputError(
                "its messages must be a list, each with a role and a content; `rivcot build table` reads others"
            )
        sources = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        inline: list[object] = []
        roles, texts = [own.get("role") for own in messages], [_text(own.get("content"), inline) for own in messages]
        if roles[:2] == ["system", "user"]:  # a model is asked with no system turn, and gets that text first
            roles, texts = roles[1:], [f"{texts[0]}\n{texts[1]}", *texts[2:]]
            texts[0] = PICTURE * texts[0].count(PICTURE) + texts[0].replace(PICTURE, "")
        if not roles or roles != ["user", "assistant"] * (len(roles) // 2):
            listed = ", ".join(map(str, roles))
            raise InputError(f"its turns must go user, assistant, and so on to a last reply, not {listed:.200}")
        sources = sources or inline
        if PICTURE not in "".join(texts) and all(isinstance(own["content"], str) for own in messages):
            texts = [own.replace("<image>", PICTURE) for own in texts]
            texts[0] = PICTURE * (len(sources) == 1 and PICTURE not in "".join(texts)) + texts[0]  # as TRL has it
        _check_pictures(texts, len(sources))
        first = Said.of(texts[0])
        if first.text.count(PICTURE) == first.pictures:
            first = Said.of(PICTURE + texts[0].replace(PICTURE, "", 1))
        handed = (*map(Said.of, texts[2::2]), Said())
        if Said() in handed[:-1] or not all(map(str.strip, texts[1::2])):
            raise InputError("one of its turns is empty")
        named = row.get("format") if row.get("format") in tuple(FORMATS) else None
        return cls(tuple(sources), first, (texts[1].lstrip(), *texts[3::2]), handed, named)

    @cached_property
    def instructed(self) -> dict[str, bool]:
        """The formats on whose instruction the question ends, each with whether that asks for letters."""
        return {name: options for (name, options), own in _INSTRUCTIONS.items() if self.asked.text.endswith(own)}

    @property
    def question(self) -> str:
        """Without our instruction."""
        ending = next((_INSTRUCTIONS[key] for key in self.instructed.items()), "")
        return self.asked.text.removesuffix(ending).rstrip()

    def has_boxes_in(self, notation: Notation) -> bool:
        """Whether each box is spelt exactly as `notation` writes it."""
        boxes = ((reply, box) for reply in self.replies for box in find_boxes(reply))
        return all(
            min(box.corners) >= 0
            and max(box.corners) <= 1
            and notation.write(box.corners) == reply[box.start : box.end]
            for reply, box in boxes
        )

    def formats(self, recipe: Recipe) -> set[str]:
        """Those in which it could have been written."""
        mark = "|".join(map(re.escape, (recipe.entities_mark, Recipe.entities_mark)))
        given = re.search(rf"\n(?:{mark}) (.*)\.\Z", self.question)
        listed = re.match(rf"(?:{mark})(.*)", self.replies[0])
        boxed = [any(find_boxes(reply)) for reply in self.replies]
        cropped = any(box and said.pictures for box, said in zip(boxed, self.handed, strict=True))
        if given and not any(boxed):
            kind = "crops" if self.asked.pictures > 1 else "boxes" if any(find_boxes(given[1])) else "labels"
            shown = {f"oracle-{own}" for own in (("labels", "boxes", "crops") if given[1] == "none" else (kind,))}
        elif listed and listed[1].strip() == "none.":
            shown = {"labels", "boxes", "crops"}
        elif cropped:
            shown = {"crops" if listed or max(said.pictures for said in self.handed) > 1 else "rivcot"}
        elif listed or any(boxed):
            shown = {"interleaved-boxes" if not listed else "boxes" if any(boxed) else "labels"}
        else:
            shown = {name for name, layout in FORMATS.items() if not layout.given}
        return shown & {*([self.named_format] if self.named_format else self.instructed or shown)} or shown

    def has_own_wording(self, recipe: Recipe) -> bool:
        """Whether it lacks what a model in this recipe is told, or is held to."""
        notation = recipe.box_notation
        told = self.instructed or prompt_pattern(recipe, notation).fullmatch(self.asked.text)
        marked = self.replies[0].startswith(first_mark(recipe)) and ANSWER_MARK in self.replies[-1]
        return not (told and marked and (self.has_boxes_in(notation) or self.has_boxes_in(Recipe().box_notation)))


def _text(content: Any, inline: list[object]) -> str:
    """A message's text with the places of its pictures. `inline` gets those that its parts hold themselves."""
    text = ""
    for part in content if isinstance(content, list | tuple) else [{"type": "text", "text": content}]:
        kind = part.get("type") if isinstance(part, Mapping) else None
        if kind == "image":
            text += PICTURE
            inline += [part[key] for key in ("image", "path") if part.get(key) is not None][:1]
        elif kind == "text" and isinstance(part.get("text"), str):
            check_unicode(part["text"])
            text += part["text"]
        else:
            raise InputError(f"a message holds texts and images, not {part!r:.80}")
    return text


def _check_pictures(texts: Sequence[str], pictures: int) -> None:
    if (places := "".join(texts).count(PICTURE)) != pictures:
        raise InputError(f"its pictures number {pictures}, and their placeholders {places}")
    if PICTURE not in texts[0] or PICTURE in "".join(texts[1::2]):
        raise InputError("its first turn must have a picture, and the assistant's turns none")
    if pictures > MAX_PICTURES + MAX_CROPS:
        raise InputError(f"it has {pictures} pictures; the limit is {MAX_PICTURES + MAX_CROPS}")


def narrowed(left: Collection[str], own: Collection[str]) -> set[str]:
    if not (both := {*left} & {*own}):
        one, other = (next(name for name in FORMATS if name in names) for names in (own, left))
        raise InputError(f"it is in the format {one}, and the model is trained in {other}")
    return both


def in_format(recipe: Recipe, formats: Collection[str]) -> Recipe:
    """The recipe in its own format if that is among these, and else in the simplest of them."""
    return replace(recipe, format=next(name for name in (recipe.format, *FORMATS) if name in formats))


def fitted(recipe: Recipe, rows: Iterable[Row], formats: Collection[str]) -> Recipe:
    """The recipe in the format and the wording of these rows, of which an unusable one is passed over."""
    conversations = []
    for row in rows:
        with suppress(InputError):
            conversations.append(replace(Conversation.from_row(row), sources=()))
    left = set(formats)
    for own in conversations:
        if left & (possible := own.formats(recipe)) or len(formats) > 1:
            try:
                left = narrowed(left, possible)
            except InputError as error:
                raise InputError(
                    f"the row that asks {own.question!r:.80} differs from those before it: {error}"
                ) from None
    recipe = in_format(recipe, left)
    usable = (own for own in conversations if recipe.format in own.formats(recipe))
    return replace(recipe, own_wording=recipe.own_wording or any(own.has_own_wording(recipe) for own in usable))
