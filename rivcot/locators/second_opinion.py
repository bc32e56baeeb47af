"""The locator `auto` for a model that places its own boxes: where its look fails, the others say where to look."""

from modeling_rivcot.locator import Asked, Attempt, Locator, Region, Search
from modeling_rivcot.trace import Trace

from .attention import FOCUSED
from .text import DOCUMENT, Page, printed_share
from .untrained import Means

_SURE = 0.5  # the pointer's confidence


class SecondOpinion(Locator):
    def __init__(self, means: Means) -> None:
        self._means, own = means, means.own_locator()
        self.places_boxes, self.at_box = own.places_boxes, own.at_box  # type: ignore[method-assign]

    def search(self, asked: Asked) -> Search:
        if not (asked.decoding.max_crops and asked.decoding.true_crops):
            return (yield Attempt())
        own, page = (yield Attempt(last=False)), Page(asked)

        def support(trace: Trace) -> float:
            """On a page of text, a free answer is as good as its words are printed."""
            if trace.answer is None:
                return -1
            if isinstance(trace.answer, str) and len(page.lines) >= DOCUMENT:
                return printed_share(trace.answer, asked.question, page.lines)
            first = trace.steps[0]
            return 0 if first.fault else float(first.confidence is None or first.confidence >= _SURE)

        if own.error or support(own) == 1 or not (found := self._region(asked, page, own)):
            return own
        other = yield Attempt(placed=found, last=False) if self.places_boxes else Attempt((found,), last=False)
        return max(own, other, key=support)

    def _region(self, asked: Asked, page: Page, own: Trace) -> Region | None:
        if page.matches:
            return next(page.regions())
        if own.stop_reason == "no_match":  # the attention has a peak on any picture, so it is no sign of the thing
            return None
        found = next(self._means.attention.regions(asked.picture, asked.question))
        return found if (found.confidence or 0) >= FOCUSED[0] else None
