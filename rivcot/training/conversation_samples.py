"""A conversation as a sample. The model's turns are trained as they are, and it is asked as its recipe will ask it."""

import re
from dataclasses import replace

from dataset_scripts.turns import Turn
from modeling_rivcot.boxes import WHOLE, Box, Size, clean_box
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import PICTURE, QUARTERS, crops_note, fill_prompt, prompt_pattern, write_instruction
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import Notation
from modeling_rivcot.question import Entity
from modeling_rivcot.renderer import Renderer

from .conversations import Conversation, Said, narrowed
from .samples import Sample

_BUILT = Recipe()  # in which `rivcot build` writes conversations


def conversation_sample(conversation: Conversation, size: Size, renderer: Renderer, recipe: Recipe) -> Sample:
    """`recipe` is the renderer's, in a format that the conversation has."""
    narrowed([recipe.format], conversation.formats(recipe))
    if recipe.crop_text:
        raise InputError("crop_text is for a dataset's records; a conversation brings its own text")
    notation, files = renderer.notation(size), iter(conversation.files[1:])
    respelt = recipe.box_notation != _BUILT.box_notation and conversation.has_boxes_in(_BUILT.box_notation)
    resized = (recipe.crop_growth, recipe.min_crop) != (_BUILT.crop_growth, _BUILT.min_crop)
    given, quarters = conversation.asked.pictures - 1, QUARTERS * recipe.anyres
    if given and recipe.layout.given and resized:
        raise InputError("it has no boxes from which to cut other crops: leave crop_growth and min_crop as they are")
    turns, supplied = [], [*[None] * len(quarters), *(next(files) for _ in range(given))]
    for reply, said in zip(conversation.replies, conversation.handed, strict=True):
        text = _respelt(reply, notation) if respelt else reply
        own, boxes = [next(files) for _ in range(said.pictures)], _boxes(text, said.pictures, notation)
        regions = tuple(map(recipe.region, boxes)) if respelt or resized else ()
        supplied += [None] * len(regions) if regions else own
        turn = Turn(text, regions or (WHOLE,) * len(own), note=_note(text, said, recipe) if boxes else said.text)
        if recipe.heads and boxes:
            turn = replace(turn, pointed=Entity(_last_word(text.rpartition(notation.opener)[0]), boxes[0]))
        turns.append(turn)
    prompt, beside = _prompt(conversation, recipe, notation), quarters + (WHOLE,) * given
    return Sample(prompt, turns, WHOLE, size, renderer.scene_shape(size), beside, tuple(supplied))


def _last_word(text: str) -> str:
    """It stands for the label of the box that follows."""
    return "".join(re.findall(r"\w+", text)[-1:])


def _respelt(text: str, notation: Notation) -> str:
    written, position = "", 0
    while box := _BUILT.box_notation.find(text, position):
        written += text[position : box.start]
        written, position = notation.mention(written, _last_word(written), box.corners), box.end
    return (written + text[position:]).lstrip() if notation.is_call else written + text[position:]


def _boxes(reply: str, crops: int, notation: Notation) -> list[Box]:
    """Those that its crops answer. A reply without a box is followed by a new question, and not by crops."""
    boxes = [box.corners for match in notation.pattern.finditer(reply) if crops and (box := notation.find(match[0]))]
    if boxes and len(boxes) != crops:
        raise InputError(f"a reply's boxes number {len(boxes)}, and the crops that follow it {crops}")
    if any(max(box) > 1.5 for box in boxes):
        raise InputError(
            "its boxes are on another scale than the recipe's notation; `rivcot build table` converts them"
        )
    return list(map(clean_box, boxes))


def _note(reply: str, said: Said, recipe: Recipe) -> str:
    """Ours is written anew, since a stored dataset or checkpoint may have crops without labels."""
    is_ours = said.text in ("", crops_note(reply, said.pictures, Recipe("crops")))
    return crops_note(reply, said.pictures, recipe) if is_ours else said.text


def _prompt(conversation: Conversation, recipe: Recipe, notation: Notation) -> str:
    question, given = conversation.question, conversation.asked.pictures - 1
    reworded = recipe.question_prompt != _BUILT.question_prompt
    if conversation.instructed and (
        reworded or (recipe.entities_mark != _BUILT.entities_mark and recipe.layout.entities in ("listed", "given"))
    ):
        raise InputError("its question and its marks are already worded: for others, train on the dataset's records")
    if recipe.layout.given:
        before, _, listed = question.rpartition("\n")
        if recipe.former_markup:
            listed = listed.replace(f" {PICTURE}", "")
        elif PICTURE not in listed and listed.count(", ") == given - 1:
            listed = re.sub(r"(?=, |\.\Z)", f" {PICTURE}", listed)
        question = f"{before}\n{listed if recipe.box_notation == _BUILT.box_notation else _respelt(listed, notation)}"
    if recipe.format in conversation.instructed:
        instruction = write_instruction(recipe, options=conversation.instructed[recipe.format])
        return fill_prompt(recipe, "", question, instruction, notation)
    if conversation.instructed or prompt_pattern(recipe, notation).fullmatch(question):
        return conversation.asked.text
    return fill_prompt(recipe, "", question, "", notation)
