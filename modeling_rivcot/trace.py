"""What reasoning about one question gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image

from .boxes import Box
from .parsing import Answer
from .pictures import PictureSource, blank, cut, load_picture


@dataclass(frozen=True)
class Step:
    """One turn of the model. Each but the last ends on a box."""

    text: str
    box: Box | None = None  # as written, then ordered and clipped
    region: Box | None = None  # what the crop showed; None if it was blank
    fault: str | None = None  # why the written box could not be used

    def crop(self, image: PictureSource) -> Image.Image | None:
        """The crop that followed this turn, cut again from `image`. Traces hold no pixels, to stay small."""
        if self.region is not None:
            return cut(load_picture(image), self.region)
        return blank() if self.box or self.fault else None


@dataclass(frozen=True)
class Trace:
    text: str
    answer: Answer  # sorted letters; text if the question has no options; None if there is no answer
    steps: tuple[Step, ...]
    stop_reason: str  # end, early_end, max_crops, max_new_tokens, context or error
    probabilities: dict[str, float] | None = None
    votes: dict[str, int] | None = None
    error: str | None = None
    tokens: tuple[int, ...] = field(default=(), repr=False)  # the whole conversation

    @property
    def boxes(self) -> list[Box]:
        return [step.box for step in self.steps if step.box is not None]

    def to_dict(self) -> dict[str, Any]:
        """The trace as JSON values, as a prediction row and `ask --json` hold it."""
        optional = {
            "probabilities": self.probabilities and {key: round(p, 3) for key, p in self.probabilities.items()},
            "votes": self.votes,
            "error": self.error,
        }
        return {
            "text": self.text,
            "answer": self.answer,
            "boxes": [list(box) for box in self.boxes],
            "invalid_boxes": sum(step.fault is not None for step in self.steps),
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
