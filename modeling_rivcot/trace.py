"""What reasoning about one question gives."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from PIL import Image

from .answers import Answer
from .boxes import Box
from .conversation import write_question
from .limits import InputError
from .pages import HeldPicture, pages_of
from .pictures import blank
from .trace_html import STYLE, as_text, trace_html

if TYPE_CHECKING:
    from .retrieval import Job


def picture_of(image: object, page: int | None) -> HeldPicture:
    pages = [own for source in (image if isinstance(image, list | tuple) else [image]) for own in pages_of(source)]
    return HeldPicture(pages[(page or 1) - 1], {})


@dataclass(frozen=True)
class Step:
    """A stretch of the model's text. Each but the last ends on a box."""

    text: str
    box: Box | None = None  # as written, then ordered and clipped
    region: Box | None = None  # what its crop showed; None if there was none, or not of this picture
    fault: str | None = None  # why the written box could not be used
    cropped: bool = True  # False in the formats that write boxes and get no crop
    confidence: float | None = None  # from 0 to 1, if the locator that placed the box gives one
    locator: str | None = None
    read: str = ""  # the text that the locator recognised there
    page: int | None = None  # which of several pictures or pages its box is on, from 1

    def crops(self, at: int) -> list["Crop"]:
        """Its crop, if it has one, as it stands in a trace whose text so far has `at` characters."""
        return [Crop(at, self.region, False, self.locator, self.confidence, self.read, self.page)] * self.cropped

    def crop(self, image: object) -> Image.Image | None:
        """The crop of this box, cut again from `image`, which may be a list. Traces hold no pixels."""
        if self.region is not None:
            return picture_of(image, self.page).crop(self.region)
        return blank() if self.cropped and (self.box or self.fault) else None


@dataclass(frozen=True)
class Crop:
    """A tile that the model was handed beside the scene, after `at` characters of its text."""

    at: int
    region: Box | None  # None: blank, or cut from another picture
    foreign: bool = False
    locator: str | None = None  # None: the format or the dataset gave it
    confidence: float | None = None
    read: str = ""
    page: int | None = None

    def to_dict(self) -> dict[str, object]:
        region = self.region and [round(value, 5) for value in self.region]
        found = {"foreign": self.foreign, "locator": self.locator, "read": self.read, "page": self.page}
        sure = {} if self.confidence is None else {"confidence": round(self.confidence, 3)}
        return {"at": self.at, "region": region, **{key: value for key, value in found.items() if value}, **sure}


@dataclass(frozen=True)
class Trace:
    text: str
    answer: Answer  # sorted letters; text if the question has no options; None if there is no answer
    steps: tuple[Step, ...]
    stop_reason: str  # end, early_end, max_crops, max_new_tokens, context, no_match or error; while watched, writing
    probabilities: dict[str, float] | None = None
    votes: dict[str, int] | None = None
    error: str | None = None
    tokens: tuple[int, ...] = field(default=(), repr=False)  # the whole conversation
    crops: tuple[Crop, ...] = field(default=(), repr=False)
    # In the format `plain`: the probability of the least sure token, or of the least sure option that was chosen.
    confidence: float | None = field(default=None, compare=False)
    tiled: bool = False  # whether the answer came from the model's own tiling
    page: int | None = None  # of several pictures or pages, the one that the answer rests on, from 1
    usage: dict[str, int] | None = field(default=None, compare=False)  # of a server's tokens

    @property
    def boxes(self) -> list[Box]:
        return [step.box for step in self.steps if step.box is not None]

    def about(self, job: Callable[[], "Job | None"]) -> "Trace":
        """Tell the trace where its picture and question are found, should it be shown. This is no part of its value."""
        object.__setattr__(self, "_job", job)
        return self

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_job"}

    def _repr_html_(self) -> str:
        job = vars(self)["_job"]() if "_job" in vars(self) else None
        blocks = [f'<p class="rv-asked">{as_text(write_question(job.question))}</p>'] if job else []
        for page in dict.fromkeys(filter(None, [self.page, *(step.page for step in self.steps)])) or [None]:
            try:
                picture = picture_of(job.sources, page)() if job else None
            except InputError:  # it never was readable, or its file has gone since
                picture = None
            text = "" if len(blocks) > bool(job) else self.error or self.text
            boxes = [step.box for step in self.steps if step.box and step.page == page]
            crops = [crop for crop in self.crops if crop.page in (page, None)]
            blocks.append((f"<p>Page {page}</p>" if page else "") + trace_html(picture, text, boxes, crops))
        return f"<style>{STYLE}</style>{''.join(blocks)}"

    def to_dict(self) -> dict[str, object]:
        """The trace as JSON values, as a prediction row and `ask --json` hold it."""
        optional = {
            "probabilities": self.probabilities and {key: round(p, 3) for key, p in self.probabilities.items()},
            "confidences": [round(step.confidence, 3) for step in self.steps if step.confidence is not None],
            "confidence": self.confidence and round(self.confidence, 3),
            "tiled": self.tiled,
            "page": self.page,
            "box_pages": [step.page for step in self.steps if step.box and step.page],
            "usage": self.usage,
            "votes": self.votes,
            "error": self.error,
        }
        return {
            "text": self.text,
            "answer": self.answer,
            "boxes": [list(box) for box in self.boxes],
            "invalid_boxes": sum(step.fault is not None for step in self.steps),
            "crops": [crop.to_dict() for crop in self.crops],
            "stop_reason": self.stop_reason,
            **{key: value for key, value in optional.items() if value},
        }


def failed(error: Exception) -> Trace:
    return Trace("", None, (), "error", error=str(error))


def majority(traces: Sequence[Trace]) -> Trace:
    """The first trace with the commonest answer. Traces without an answer do not vote."""
    if len(traces) == 1:
        return traces[0]
    ballots = [", ".join(t.answer) if isinstance(t.answer, list) else (t.answer or "").casefold() for t in traces]
    votes = Counter(ballot for ballot in ballots if ballot)
    winner = ballots.index(votes.most_common(1)[0][0]) if votes else 0
    return replace(traces[winner], votes=dict(votes.most_common()))
