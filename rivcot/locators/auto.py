"""The locator `auto`: it chooses where to look and whether to, looks again if unsure, and last of all tiles."""

from dataclasses import replace
from statistics import median

from modeling_rivcot.locator import Asked, Attempt, Locator, Search
from modeling_rivcot.trace import Trace

from .attention import FOCUSED
from .recognition import text_in
from .second_opinion import SecondOpinion
from .text import DOCUMENT, Page, note, printed_share
from .tiles import TilesLocator
from .untrained import Means, Untrained

# The thresholds are chosen on validation questions, which docs/results.md names.
_LEGIBLE = 20  # pixels of a line's height in the scene
SURE, LOST = 0.6, 0.3  # a reply's confidence: below the first it gets another look, and below the second the tiling
_UNKNOWN_SCENE = 512  # pixels; a server's model may see no more than this
_BRIEF = 6  # words; in a longer reply the least sure token shows a choice of wording, and no doubt


class AutoLocator(Untrained):
    reads_lines, shows_plain_tiles = True, False

    def __init__(self, means: Means) -> None:
        """Only a model that is asked plainly gets a second look. A server's model cannot be given our tiling."""
        super().__init__(means)
        self._scene_size, self._plain = means.scene_size or _UNKNOWN_SCENE, means.recipe.layout.plain
        self._tiles = TilesLocator(means) if means.answering else None

    @classmethod
    def for_model(cls, means: Means) -> Locator:
        return SecondOpinion(means) if means.recipe.layout.writes_boxes else cls(means)

    def search(self, asked: Asked) -> Search:
        if not asked.decoding.max_crops:
            return (yield Attempt())
        page, traces = Page(asked), list[Trace]()
        attempts = self._attempts(asked, page)
        if not (asked.decoding.true_crops and self._plain):
            return (yield attempts[0])  # a control must not see more, and a trained format gives no confidence

        def confidence(trace: Trace) -> float:
            """A server does not say how sure it is, so a short reply is as sure as its words are printed."""
            if trace.confidence is not None:
                return trace.confidence
            if len(trace.text.split()) > 2 * _BRIEF and not asked.question.options:
                return 0  # it may have needed more than a crop shows
            options = [asked.question.lettered[letter] for letter in trace.answer or () if asked.question.options]
            return printed_share(" ".join(options) or trace.text, asked.question, page.lines)

        for attempt in attempts:
            if len(_crops_of(traces, attempt)) > asked.decoding.max_crops and traces:
                break
            trace = yield replace(attempt, last=False)
            if trace.error:
                return _with_all_crops(max(traces, key=confidence), traces) if traces else trace
            traces.append(trace)
            if confidence(trace) >= SURE or (attempt.scene and not _is_brief(trace)):
                return _with_all_crops(trace, traces)
        best = max(traces, key=confidence) if self._tiles else traces[-1]  # a server's last look showed it the most
        if self._tiles and confidence(best) < LOST and (tiled := self._tiles.if_it_can(asked.picture)):
            trace = yield Attempt(tiled=tiled, last=False)
            best = best if trace.error else trace
        return _with_all_crops(best, traces)

    def _attempts(self, asked: Asked, page: Page) -> list[Attempt]:
        """The looks that are worth making, in order."""
        found, text, is_document = page.regions(), note(page.best_text()), len(page.lines) >= DOCUMENT
        if not page.matches:
            looking = self._by_attention(asked, page)
            return [replace(looking, note=text), Attempt((next(found),), text)] if is_document else [looking]
        height = min(page.ranked[0].height, median(line.height for line in page.lines))
        if height * self._scene_size / max(page.size) >= _LEGIBLE:
            return [Attempt(), Attempt(note=text)]
        first = next(found)
        if is_document:
            return [Attempt((first,), text, scene=False), Attempt((next(found, first),), text)]
        return [Attempt((first,), scene=False), Attempt((first,), text)]  # a few words it reads better by itself

    def _by_attention(self, asked: Asked, page: Page) -> Attempt:
        regions = []
        for least, region in zip(FOCUSED, self.means.attention.regions(asked.picture, asked.question), strict=False):
            if (region.confidence or 0) < least:
                break
            regions.append(replace(region, read=text_in(page.lines, region.box, page.size)))
        return Attempt(tuple(regions))


def _is_brief(trace: Trace) -> bool:
    return trace.stop_reason == "end" and len(trace.text.split()) <= _BRIEF


def _crops_of(traces: list[Trace], attempt: Attempt) -> set[object]:
    return {crop.region for trace in traces for crop in trace.crops} | {region.window for region in attempt.regions}


def _with_all_crops(answer: Trace, traces: list[Trace]) -> Trace:
    """The answer's own crops come first, and then those of the other looks."""
    every = [answer, *traces]
    crops = dict.fromkeys(crop for trace in every for crop in trace.crops)
    steps = dict.fromkeys(step for trace in every for step in trace.steps[:-1])
    return replace(answer, crops=tuple(crops), steps=(*steps, answer.steps[-1]))
