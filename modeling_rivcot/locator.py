"""The interface through which the retrieval loop asks where to look."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from PIL import Image

from .boxes import Box
from .configuration_rivcot import Decoding
from .pictures import HeldPicture
from .question import Question
from .trace import Trace

if TYPE_CHECKING:
    from torch import Tensor

    from .tiles import Tile


@dataclass(frozen=True)
class Region:
    """A place that a locator has chosen."""

    box: Box
    locator: str
    confidence: float | None = None  # from 0 to 1
    read: str = ""  # the text that was recognised there
    window: Box | None = None  # what its crop shows; None: the box with the recipe's margin
    more: bool = False  # there is another thing of the same name, which has not been looked at
    picture: int | None = None  # which of the question's pictures it lies on; None: the attempt's


@dataclass(frozen=True)
class Attempt:
    """What the model is shown before it writes."""

    regions: tuple[Region, ...] = ()
    note: str = ""  # stands before the question
    scene: bool = True  # without it, the crops are shown alone
    tiled: "Tile | None" = None  # in place of the scene
    last: bool = True  # its reply will be the answer, so it can be streamed
    picture: int = 0  # which of the question's pictures it is about
    alone: bool = False  # the other pictures' scenes are left out
    placed: Region | None = None  # where the first box that the model opens goes, in place of the pointer's choice


@dataclass(frozen=True)
class Asked:
    """All that a locator may read. The gold boxes are not among it."""

    pictures: Sequence[HeldPicture]
    question: Question
    decoding: Decoding

    @property
    def picture(self) -> Image.Image:
        """The first. Do not keep it across a `yield`, or every question of a batch holds its pixels."""
        return self.pictures[0]()

    def about(self, picture: int) -> "Asked":
        return replace(self, pictures=[self.pictures[picture]])


Search = Generator[Attempt, Trace, Trace]


def as_given(attempt: Attempt | None = None) -> Search:
    """The search that makes this one attempt, or else one at the scene."""
    return (yield attempt or Attempt())


class Locator:
    """This one leaves it to the model, which writes its own boxes (`written`) or has none (`none`)."""

    places_boxes = False  # whether `at_box` is asked, in place of the model's digits

    def search(self, asked: Asked) -> Search:
        """Yield each attempt, be sent its trace, and return the trace that stands. An unsure answer can get another."""
        return as_given()

    def at_box(self, picture: Image.Image, state: "Tensor", seen: Sequence[Box], pick: Callable[..., int]) -> Region:
        """Where the thing just named is. `state` is the language model's at the opener, and `seen` are its boxes.

        `pick` chooses among the places that the locator has scored: the best, or in GRPO a sampled one.
        """
        raise NotImplementedError

    def read(self, picture: HeldPicture, region: Box) -> str:
        """The text in a crop, for a model that was trained with it."""
        raise NotImplementedError
