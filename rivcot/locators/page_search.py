"""Any locator, on a question that has several pictures or pages."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from modeling_rivcot.boxes import Box
from modeling_rivcot.limits import MAX_PICTURES
from modeling_rivcot.locator import Asked, Attempt, Locator, Search
from modeling_rivcot.pictures import HeldPicture
from modeling_rivcot.trace import Step, Trace

from .untrained import Means, Untrained

NO_MATCH = "Nothing in these pages matches the question."
_FEW = 4  # pictures, which a small model can still be shown together
_DESCRIBES = 12  # words; a longer reply is about the pages as a whole, and needs no line to match


def is_long(pictures: Sequence[HeldPicture]) -> bool:
    """Whether only one of these is shown at a time."""
    return len(pictures) > (_FEW if any(picture.page for picture in pictures) else MAX_PICTURES)


class PageSearch(Locator):
    def __init__(self, kind: type[Untrained], means: Means) -> None:
        self._means, recipe = means, means.recipe
        self._inner = inner = kind.for_model(means)
        has_own = recipe.layout.writes_boxes  # among pages, a model's own boxes decide
        self._by_lines = kind.reads_lines and not has_own
        self._writes = has_own and not recipe.heads  # a written box names no picture
        self._takes_all = recipe.box_notation.is_call or not (self._writes if has_own else kind.gives_crops)
        self.places_boxes, self.at_box = inner.places_boxes, inner.at_box  # type: ignore[method-assign]

    def search(self, asked: Asked) -> Search:
        pictures = asked.pictures
        if len(pictures) == 1 or (self._takes_all and not is_long(pictures)):
            return (yield from self._inner.search(asked))
        from .page_ranking import ranked_pages  # which loads the recogniser

        ranked, paged = ranked_pages(asked, self._means), any(picture.page for picture in pictures)
        if not ranked:
            trace = yield Attempt(alone=is_long(pictures), last=not paged)
            return _unmatched(trace, stands=False) if paged else trace
        best, matching = ranked[0], [page.index for page in ranked if page.matches]
        if paged and self._by_lines and best.is_document and not matching:
            from .auto import SURE

            trace = yield Attempt(picture=best.index, alone=is_long(pictures), last=False)
            sure = trace.confidence is None or trace.confidence >= SURE
            return _unmatched(trace, stands=sure or len(trace.text.split()) > _DESCRIBES)
        is_one_file = all(own.page and pictures[0].page and own.page.file is pictures[0].page.file for own in pictures)
        if is_long(pictures) or (best.matches and (is_one_file or len(pictures) > _FEW) and not self._writes):
            return (yield from self._on(best.index, asked))
        if self._writes:
            return (yield Attempt(picture=best.index))
        others = [page.index for page in ranked[: _FEW if len(pictures) <= _FEW else 1]]
        return (yield self._together((self._by_lines and matching) or others, asked))

    def read(self, picture: HeldPicture, region: Box) -> str:
        from .recognition import lines_of, text_in

        return text_in(lines_of(picture), region, picture.size)

    def _on(self, index: int, asked: Asked) -> Search:
        search = self._inner.search(asked.about(index))
        try:
            attempt = next(search)
            while True:
                attempt = search.send((yield replace(attempt, picture=index, alone=True)))
        except StopIteration as finished:
            trace: Trace = finished.value
            return trace

    def _together(self, chosen: Sequence[int], asked: Asked) -> Attempt:
        """Every scene, and the first crop of each chosen picture."""
        regions, note = [], ""
        for index in chosen:
            with closing(self._inner.search(asked.about(index))) as search:
                attempt = next(search)
            regions += [replace(region, picture=index) for region in attempt.regions[:1]]
            note += attempt.note.replace("the picture:", f"picture {index + 1}:", 1).removesuffix("Question: ")
        return Attempt(tuple(regions), note and note + "Question: ", picture=chosen[0])


def _unmatched(trace: Trace, *, stands: bool) -> Trace:
    """A reply that no line bears out cites nothing. Unless it `stands` it is a guess, which is withheld."""
    if trace.error:
        return trace
    if stands:
        return replace(trace, stop_reason="no_match", page=None)
    return Trace(NO_MATCH, None, (Step(NO_MATCH),), "no_match")
