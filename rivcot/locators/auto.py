"""The locator `auto`: it chooses where to look and whether to, looks again if unsure, and last of all tiles."""

from dataclasses import replace
from statistics import median

from modeling_rivcot.locator import Asked, Attempt, Locator, Search
from modeling_rivcot.renderer import Renderer
from modeling_rivcot.trace import Trace

from .attention import AttentionLocator
from .recognition import as_text
from .text import Page, note
from .tiles import TilesLocator

# The thresholds are chosen on validation questions, which docs/locators.md names.
_DOCUMENT = 15  # lines
_MATCH = 0.5, 1.5  # a line bears on the question from this score for its words, or from this in all
_LEGIBLE = 20  # pixels of a line's height in the scene
_FOCUSED = 0.3, 0.2  # the shares of the attention that earn a first crop and a second
_SURE, _LOST = 0.6, 0.3  # a reply's confidence: below the first it gets another look, and below the second the tiling
_BRIEF = 6  # words; in a longer reply the least sure token shows a choice of wording, and no doubt


class AutoLocator(Locator):
    def __init__(self, renderer: Renderer, attention: AttentionLocator, tiles: TilesLocator) -> None:
        self._renderer, self._attention, self._tiles = renderer, attention, tiles

    def search(self, asked: Asked) -> Search:
        if asked.more_pictures or not asked.decoding.max_crops:  # crops would favour the first picture
            return (yield Attempt())
        attempts, traces = self._attempts(asked), list[Trace]()
        if not (asked.decoding.true_crops and self._renderer.recipe.layout.plain):
            return (yield attempts[0])  # a control must not see more, and a trained format gives no confidence
        for attempt in attempts:
            if len(_crops_of(traces, attempt)) > asked.decoding.max_crops and traces:
                break
            trace = yield replace(attempt, last=False)
            if trace.error:
                return _with_all_crops(max(traces, key=_confidence), traces) if traces else trace
            traces.append(trace)
            if _confidence(trace) >= _SURE or (attempt.scene and not _is_brief(trace)):
                return _with_all_crops(trace, traces)
        best = max(traces, key=_confidence)
        if _confidence(best) < _LOST and (tiled := self._tiles.if_it_can(asked.picture)):
            trace = yield Attempt(tiled=tiled, last=False)
            best = best if trace.error else trace
        return _with_all_crops(best, traces)

    def _attempts(self, asked: Asked) -> list[Attempt]:
        """The looks that are worth making, in order."""
        page = Page(asked)
        found, text, is_document = page.regions(), note(page.best_text()), len(page.lines) >= _DOCUMENT
        if not page.matches(*_MATCH):
            looking = self._by_attention(asked, page)
            return [replace(looking, note=text), Attempt((next(found),), text)] if is_document else [looking]
        height = min(page.ranked[0].height, median(line.height for line in page.lines))
        if height * self._renderer.scene_size / max(page.size) >= _LEGIBLE:
            return [Attempt(), Attempt(note=text)]
        first = next(found)
        if is_document:
            return [Attempt((first,), text, scene=False), Attempt((next(found, first),), text)]
        return [Attempt((first,), scene=False), Attempt((first,), text)]  # a few words it reads better by itself

    def _by_attention(self, asked: Asked, page: Page) -> Attempt:
        regions = []
        for least, region in zip(_FOCUSED, self._attention.regions(asked), strict=False):
            if (region.confidence or 0) < least:
                break
            regions.append(replace(region, read=as_text(page.within(region.box))))
        return Attempt(tuple(regions))


def _confidence(trace: Trace) -> float:
    return trace.confidence or 0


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
