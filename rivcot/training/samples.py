"""A training sample: one seeded copy of a record, rendered as turns and the regions to show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from random import Random

from PIL import Image

from dataset_scripts.record import Record
from dataset_scripts.solution import reordered
from dataset_scripts.turns import Turn, alike_after, write_turns
from modeling_rivcot.boxes import WHOLE, Box, Size, clean_box, to_pixel_xyxy
from modeling_rivcot.conversation import ANOTHER, prompt_regions, write_prompt
from modeling_rivcot.pictures import GREY, crop_size, picture_size
from modeling_rivcot.question import Entity, Question
from modeling_rivcot.renderer import IGNORED, Renderer
from modeling_rivcot.tiles import TileShape

from ..inference.controls import movable, names_options
from ..settings import setting

_ELSEWHERE = 0.25  # of the jittered crops, where an answer is printed more than once


@dataclass
class Augmentation:
    zoom: float = setting(0.0, "Shift and rescale each copy's picture by up to this share, keeping its boxes in view.")
    crop_jitter: float = setting(0.0, "Shift each training crop by up to this share of its size.")
    shuffle_options: float = setting(0.0, "The share of copies whose options are shuffled.")
    drop_options: float = setting(0.0, "The share of one-part questions that are trained without options.")
    box_drills: int = setting(0, "For each copy, this many more samples that stop after the first box.")
    small_scenes: float = setting(0.0, "The share of pictures whose scene is trained at half of scene_size.")


@dataclass(frozen=True)
class Sample:
    prompt: str
    turns: list[Turn]
    window: Box  # the part of the picture that is the scene; it may reach past the edges
    size: Size  # of the scene, in pixels
    tile: TileShape  # in which the scene is shown
    beside_scene: tuple[Box, ...] = ()
    supplied: tuple[bytes | None, ...] = ()  # of a conversation: for each region, any picture that stands in its place
    question: Question | None = None  # of a record
    is_drill: bool = False
    elsewhere: tuple[Box, ...] = ()  # where the answer is printed too

    @property
    def regions(self) -> list[Box]:
        """Every tile after the scene, in the order of their tokens."""
        return [*self.beside_scene, *(region for turn in self.turns for region in turn.regions)]

    @property
    def crops(self) -> list[Box | bytes]:
        return [file or region for region, file in zip(self.regions, chain(self.supplied, repeat(None)), strict=False)]

    def shapes(self, renderer: Renderer) -> list[TileShape]:
        sizes = (picture_size(own) if isinstance(own, bytes) else crop_size(self.size, own) for own in self.crops)
        return [self.tile, *map(renderer.crop_shape, sizes)]

    def tokens(self, renderer: Renderer) -> tuple[list[int], list[int]]:
        """Its token ids and labels."""
        return conversation_tokens(renderer, self.prompt, self.turns, self.shapes(renderer))


def make_sample(record: Record, picture: Size, renderer: Renderer, augmentation: Augmentation, seed: str) -> Sample:
    """`picture` is the size of the record's upright picture."""
    rng = Random(seed)
    question, solution, window = record.question, record.solution, WHOLE
    lettered = names_options(solution.explanation + "".join(step.text for step in solution.steps), question.letters)
    if rng.random() < augmentation.shuffle_options and question.options and not lettered:
        order: list[str] = []
        for group in question.letter_groups:
            count = movable([question.lettered[letter] for letter in group])
            order += [*rng.sample(group[:count], count), *group[count:]]
        question, solution = reordered(question, solution, order)
    if rng.random() < augmentation.drop_options and question.options and len(question.parts) == 1 and not lettered:
        answer = ", ".join(question.lettered[letter] for letter in solution.answers)
        question = Question(question.parts, context=question.context)
        solution = replace(solution, answers=(answer,) if answer else ())
    elsewhere = record.elsewhere
    if elsewhere and augmentation.crop_jitter and rng.random() < _ELSEWHERE:  # the pointer may choose any of them
        (entity,), (box, *others) = solution.entities, rng.sample(elsewhere, len(elsewhere))
        solution, elsewhere = replace(solution, entities=(Entity(entity.label, box),)), (entity.box, *others)
    if augmentation.zoom and solution.entities:
        window = _window([entity.box for entity in solution.entities], augmentation.zoom, rng)
        entities = tuple(Entity(entity.label, _within(entity.box, window)) for entity in solution.entities)
        solution, elsewhere = replace(solution, entities=entities), ()
    size, recipe = _scene_size(picture, window), renderer.recipe
    notation = renderer.notation(size)
    turns = write_turns(question, solution, recipe, notation)
    if jitter := augmentation.crop_jitter:
        turns = [replace(turn, regions=tuple(_jittered(own, jitter, rng) for own in turn.regions)) for turn in turns]
    if recipe.crop_text:
        from .crop_text import with_crop_text  # which loads the recogniser

        turns = with_crop_text(turns, record.image, window)
    tile = renderer.scene_shape(size)
    # Drawn for the picture and not for the copy, so that each picture is encoded at one size.
    if augmentation.small_scenes and Random(record.image).random() < augmentation.small_scenes:
        tile = renderer.family.tile_shape(size, renderer.scene_size // 2, recipe.keep_aspect)
    beside_scene = prompt_regions(recipe, solution.entities, notation)
    prompt = write_prompt(question, recipe, solution.entities, notation)
    return Sample(prompt, turns, window, size, tile, beside_scene, question=question, elsewhere=elsewhere)


def drill(sample: Sample, renderer: Renderer) -> Sample:
    """The sample without its options and cut after its first box: cheap practice at placing boxes."""
    assert sample.question
    question = Question(sample.question.parts, context=sample.question.context)
    prompt = write_prompt(question, renderer.recipe, (), renderer.notation(sample.size))
    return replace(sample, prompt=prompt, turns=[replace(sample.turns[0], regions=(), note="")], is_drill=True)


def scene_of(picture: Image.Image, window: Box) -> Image.Image:
    """The picture through the window, grey where the window reaches past it."""
    if window == WHOLE:
        return picture
    left, top, _, _ = to_pixel_xyxy(window, picture.size)
    scene = Image.new("RGB", _scene_size(picture.size, window), GREY)
    scene.paste(picture, (-left, -top))
    return scene


def _scene_size(picture: Size, window: Box) -> Size:
    left, top, right, bottom = to_pixel_xyxy(window, picture)
    return max(right - left, 1), max(bottom - top, 1)


def _window(boxes: list[Box], zoom: float, rng: Random) -> Box:
    spans = [(min(box[axis] for box in boxes), max(box[axis + 2] for box in boxes)) for axis in (0, 1)]
    side = max(rng.uniform(1 - zoom, 1 + zoom / 2), *(high - low for low, high in spans))
    overhang = zoom / 2
    x, y = (rng.uniform(max(high - side, -overhang), min(low, 1 + overhang - side)) for low, high in spans)
    return x, y, x + side, y + side


def _within(box: Box, window: Box) -> Box:
    side = window[2] - window[0]
    return clean_box([min(max((value - window[i % 2]) / side, 0.0), 1.0) for i, value in enumerate(box)])


def _jittered(region: Box, jitter: float, rng: Random) -> Box:
    x1, y1, x2, y2 = region
    dx, dy = (
        min(max(rng.triangular(-jitter, jitter) * (high - low), -low), 1 - high) for low, high in ((x1, x2), (y1, y2))
    )
    return x1 + dx, y1 + dy, x2 + dx, y2 + dy


def conversation_tokens(
    renderer: Renderer, prompt: str, turns: Sequence[Turn], shapes: Sequence[TileShape]
) -> tuple[list[int], list[int]]:
    """Token ids and labels, with `shapes` for all its pictures. Only the model's turns and their ends have labels.

    Of a box that the pointer places, the language model writes and reads the opener alone.
    """
    shown = len(shapes) - sum(len(turn.regions) for turn in turns)
    ids, opener = renderer.opening(prompt, shapes[:shown]), renderer.recipe.box_notation.opener
    labels = [IGNORED] * len(ids)
    for index, turn in enumerate(turns):
        text = turn.written(opener)
        written = renderer.encode_reply(text if index else renderer.family.reply_lead + text)
        crops, note = (
            shapes[shown : shown + len(turn.regions)],
            turn.note + ANOTHER * bool(alike_after(turns, index)),
        )
        closing = renderer.crop_turn(crops, note) if crops or note else [renderer.end_id]
        ids, shown = ids + written + closing, shown + len(crops)
        labels += [*written, IGNORED if turn.pointed else renderer.end_id, *[IGNORED] * (len(closing) - 1)]
    return ids, labels
