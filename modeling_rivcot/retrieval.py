"""The one retrieval loop: the method at the level of text. It runs no model, and any backend can write for it."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from PIL import Image

from .boxes import Box, clean_box, shifted
from .configuration_rivcot import Decoding, Recipe
from .conversation import (
    ANSWER_MARK,
    PICTURE,
    QUARTERS,
    crops_note,
    prompt_regions,
    read_ending,
    text_note,
    write_prompt,
)
from .jobs import Examples, Job
from .limits import MAX_PICTURES, InputError
from .locator import Attempt, Region
from .notation import Notation
from .parts import part
from .pictures import HeldPicture, blank, cut, load_picture
from .trace import Crop, Step, Trace

Cutting = Callable[[], Image.Image]  # a crop is cut when its tile is made, so that no row holds its pixels


@dataclass(frozen=True)
class Stretch:
    """What a backend has written since its last report: up to a box, the end of the turn, or a limit."""

    text: str
    box: Box | None = None  # the corners on which it ends, as written
    limit: str | None = None  # the stop reason, if a limit has cut it off
    room_for_crops: bool = True
    found: Region | None = None  # if a locator has placed the box
    picture: int | None = None  # which of the scenes the box names, if any


@dataclass(frozen=True)
class Order:
    """What the backend does next: start a turn after `crops`, make the model `answer`, or else let it go on."""

    crops: tuple[Cutting, ...] = ()
    note: str = ""  # the text of their turn
    answer: bool = False


class Retrieval:
    """One conversation: its steps so far, and the crops that answer its boxes."""

    def __init__(
        self,
        job: Job,
        pictures: Sequence[HeldPicture],
        recipe: Recipe,
        decoding: Decoding,
        notation: Notation,
        read: Callable[[HeldPicture, Box], str] | None = None,
    ) -> None:
        """`read` gives the text in a crop, if the recipe asks for it."""
        self._read = read if recipe.crop_text else None
        self.job, self.pictures, self.recipe, self.decoding, self.notation = job, pictures, recipe, decoding, notation
        self.steps: list[Step] = []
        self.turn = 0
        self.turn_text = ""
        self.waiting: list[tuple[Crop, Cutting]] = []  # of the boxes in this turn
        self._stop_reason = "end"
        self._crops: list[Crop] = []
        self._text, self._untaken = "", ""  # all that was written; and the part of it that no step holds yet
        self._unused = [entity.box for entity in job.gold] if decoding.crops == "oracle" else []

        self.attempt, examples = job.attempt or Attempt(), job.examples or Examples(())
        self.plain = recipe.layout.plain and not (job.prompt or job.examples)  # examples show how to end an answer
        # It has learnt none of our marks, or is a stock model that zooms by itself and needs no letters.
        self.is_free = recipe.own_wording or (notation.is_call and not (recipe.trained or job.question.options))
        note = self.attempt.note if decoding.true_crops else ""  # it would give away what a control hides
        if self.plain:
            asked = part("prompting.write_plainly", "plain questions")(job.question, after_note=bool(note))
        else:
            asked = write_prompt(job.question, replace(recipe, own_wording=self.is_free), job.gold, notation)
            asked = asked.replace(f" {PICTURE}", "") if decoding.blind else asked
        self.prompt = examples.lead + note + (job.prompt or asked) + examples.tail
        self._beside_scene = () if decoding.blind else self._first_crops()
        self.scenes: Sequence[int] = [self.attempt.picture] if self.attempt.alone else range(len(pictures))
        if decoding.blind or (self._beside_scene and not self.attempt.scene):
            self.scenes = []
        if len(self.scenes) > MAX_PICTURES:
            raise InputError(f"a model can be shown {MAX_PICTURES} pages at once, so {len(pictures)} need a locator")

    def first_crops(self) -> Iterator[Image.Image]:
        """What the first turn shows after the scene."""
        return (crop() for crop in self._beside_scene)

    @property
    def takes_boxes(self) -> bool:
        layout = self.recipe.layout
        return layout.writes_boxes and self._stop_reason == "end" and not (layout.crops_after_list and self.turn)

    @property
    def out_of_crops(self) -> bool:
        return self.recipe.layout.crops and (len(self.steps) >= self.decoding.max_crops or self._has_repeated)

    @property
    def _has_repeated(self) -> bool:
        """Whether the last call of the tool was one that had been made before."""
        calls = [(step.box, step.page) for step in self.steps if step.box or step.fault]
        return self.notation.is_call and len(calls) > 1 and calls[-1] in calls[:-1]

    @property
    def note(self) -> str:
        """The text of the turn that brings the waiting crops."""
        if self.notation.is_call and self.steps and (fault := self.steps[-1].fault):
            return f"That call cannot be used: {fault}."
        if self._read and self.waiting:
            return text_note(self.waiting[-1][0].read)
        return crops_note(self.turn_text, len(self.waiting), self.recipe)

    def loop(self) -> Generator[Order, Stretch, Trace]:
        """Yields each order for the backend, is sent what the model then wrote, and returns the trace."""
        order = Order()
        while True:
            stretch = yield order
            self._take(stretch)
            if stretch.box and not self.recipe.layout.crop_after_each_box:
                order = Order()
            elif self.waiting and stretch.room_for_crops and (stretch.box or ANSWER_MARK not in self.turn_text):
                order = Order(note=self.note, crops=self._end_turn())
            else:
                break
        answered = read_ending(self.turn_text, self.job.question)
        is_call = self.notation.is_call
        if is_call and self.notation.opener in self.turn_text and not stretch.limit and not answered:  # never closed
            self._take(stretch := Stretch("", limit="early_end"))
        has_own_ending = self.job.prompt or self.plain or (self.is_free and not is_call)
        if stretch.limit not in (None, "no_match") and not answered and not has_own_ending:
            self._take((yield Order(answer=True)))
        return self._trace()

    def _take(self, stretch: Stretch) -> None:
        self._add(stretch.text)
        if stretch.limit and self._stop_reason == "end":
            self._stop_reason = stretch.limit
        if stretch.box:
            named = None if stretch.picture is None else dict(enumerate(self.scenes or [0])).get(stretch.picture, -1)
            self._take_box(stretch.box, stretch.found or Region(stretch.box, "written", picture=named))

    def _add(self, text: str) -> None:
        self._text += text
        self._untaken += text
        self.turn_text += text

    def _take_box(self, corners: Box, found: Region) -> None:
        """End a step on this box. If the format has crops, the box's crop waits."""
        try:
            if any(map(math.isnan, corners)):
                raise InputError("it must be of image_zoom_in_tool, with four numbers as bbox_2d")
            if found.picture == -1:
                raise InputError(f"img_idx must be from 0 to {max(len(self.scenes) - 1, 0)}")
            box, fault = clean_box(corners), None
        except InputError as error:
            box, fault = None, str(error)
        region, cropped, page = None, self.recipe.layout.crops, self._page(found.picture) if box else None
        if cropped:
            shown = self._gold_for(box) or box
            crop, pixels = self._cut(shown and self.recipe.region(shown), found.picture)
            if (region := crop.region) and self._read:
                found = replace(found, read=self._read(self.pictures[(page or 1) - 1], region))
            self.waiting.append((_marked(crop, found), pixels))
        said = found.confidence, found.locator, found.read, page
        self.steps.append(Step(self._untaken, box, region, fault, cropped, *said))
        self._untaken = ""
        self.tell(self.steps[-1])

    def tell(self, event: str | Step | None) -> None:
        if self.job.listener and (self.attempt.last or not isinstance(event, str)):
            self.job.listener(event)

    def _end_turn(self) -> tuple[Cutting, ...]:
        if self.recipe.layout.crops_after_list:  # parts the two turns in the trace; the model never sees it
            self._add("\n")
            self.tell("\n")
        self.turn, self.turn_text = self.turn + 1, ""
        return self._release()

    def _first_crops(self) -> tuple[Cutting, ...]:
        for index, region in enumerate(prompt_regions(self.recipe, self.job.gold, self.notation)):
            quarter = self.recipe.anyres and index < len(QUARTERS)  # part of the scene, whatever the crops are
            self.waiting.append((Crop(0, region), self._cutting(region)) if quarter else self._cut(region))
        for found in self.attempt.regions[: self.decoding.max_crops]:
            crop, pixels = self._cut(found.window or self.recipe.region(found.box), found.picture)
            crop = _marked(crop, found if self.decoding.true_crops else replace(found, read=""))
            self.waiting.append((crop, pixels))
            said = crop.confidence, crop.locator, crop.read, self._page(found.picture)
            self.steps.append(Step("", found.box, crop.region, None, True, *said))
            self.tell(self.steps[-1])
        return self._release()

    def _release(self) -> tuple[Cutting, ...]:
        waiting, self.waiting = self.waiting, []
        self._crops += [replace(crop, at=len(self._text.strip())) for crop, _ in waiting]
        return tuple(pixels for _, pixels in waiting)

    def _page(self, picture: int | None = None) -> int | None:
        return None if len(self.pictures) == 1 else 1 + (self.attempt.picture if picture is None else picture)

    def _cut(self, region: Box | None, picture: int | None = None) -> tuple[Crop, Cutting]:
        decoding, index = self.decoding, len(self._crops) + len(self.waiting)
        if region is None or decoding.crops == "blank" or decoding.blind:
            return Crop(0, None), blank
        if other := self.job.other:
            # Its own entities where it has any: a crop of empty road would only repeat the blank test.
            shown = self.recipe.region(other.gold[index % len(other.gold)].box) if other.gold else region
            return Crop(0, None, foreign=True), lambda: cut(load_picture(other.picture), shown)
        if decoding.shift:
            region = shifted(region, decoding.shift, Random(repr((decoding.seed, self.job.question, region, index))))
        return Crop(0, region, page=self._page(picture)), self._cutting(region, picture)

    def _cutting(self, region: Box, picture: int | None = None) -> Cutting:
        return partial(self.pictures[self.attempt.picture if picture is None else picture].crop, region)

    def _gold_for(self, box: Box | None) -> Box | None:
        # The nearest one, because the model need not mention things in the gold explanation's order.
        if not self._unused:
            return None
        gold = min(self._unused, key=lambda gold: math.dist(gold, box or gold))
        self._unused.remove(gold)
        return self.notation.snap(gold)

    def _trace(self) -> Trace:
        served = len(self.steps) - len(self.waiting)
        unserved = [replace(step, region=None, cropped=False) for step in self.steps[served:]]
        steps = (*self.steps[:served], *unserved, Step(self._untaken))
        text = self._text.strip()
        answer = read_ending(text, self.job.question) or (self.plain and text.removesuffix(".")) or None
        if self.is_free and ANSWER_MARK not in text:
            answer = read_ending(ANSWER_MARK + self.turn_text, self.job.question)
        page = self._page() if self.attempt.alone else next((step.page for step in steps if step.page), None)
        crops, tiled = tuple(self._crops), bool(self.attempt.tiled)
        return Trace(text, answer, steps, self._stop_reason, crops=crops, tiled=tiled, page=page)


def _marked(crop: Crop, found: Region) -> Crop:
    return replace(crop, locator=found.locator, confidence=found.confidence, read=found.read)
