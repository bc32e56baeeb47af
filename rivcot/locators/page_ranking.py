"""Which of several pictures or pages a question is about."""

import math
import re
from dataclasses import dataclass, replace
from itertools import islice

import torch
from PIL import Image

from modeling_rivcot.backends import Feed, Span, backend_for
from modeling_rivcot.locator import Asked
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.tiles import TileEncoder

from .recognition import lines_of
from .text import DOCUMENT, line_scores
from .untrained import Means

# These are chosen on validation questions, which docs/results.md names.
_CHANCE = 0.4  # a page of many lines has a good one by chance, so it loses this much for each e-fold
_FIT, _MISFIT = 0.115, 10  # the weight of the fit, and how far below the best one it still counts
_MOST_FITTED = 12  # pages
_FLAT = 24  # a picture whose values lie within this range shows nothing
_NAMED = re.compile(r"\b(?:on|in|of|from|at|does|is) (?:page|slide|picture|image|photo) (\d{1,3})\b", re.IGNORECASE)
_PROMPT = "Ask a question about this picture."
_TOKENS = 64


@dataclass(frozen=True)
class Ranked:
    index: int
    score: float
    matches: bool  # one of its lines bears on the question, or the question names it
    is_document: bool


def _is_blank(picture: Image.Image) -> bool:
    return all(high - low < _FLAT for low, high in (band.getextrema() for band in picture.split()))  # type: ignore[operator]


def ranked_pages(asked: Asked, means: Means) -> list[Ranked]:
    """The best first, without the blank ones. A page is as good as its best line, and as the question fits its look."""
    question = " ".join(asked.question.parts)
    named = {int(number) - 1 for number in _NAMED.findall(question)}
    if len(named) == 1 and (index := named.pop()) in range(len(asked.pictures)):
        return [Ranked(index, 0, True, False)]
    lines = [lines_of(picture) for picture in asked.pictures]
    every = zip(*line_scores(asked.question, [line for own in lines for line in own]), strict=True)
    pages = []
    for index, own in enumerate(lines):
        scores, matches = zip(*islice(every, len(own)), strict=True) if own else ((0,), ())
        if own or not _is_blank(asked.pictures[index]()):
            pages.append(
                Ranked(index, max(scores) - _CHANCE * math.log1p(len(own)), any(matches), len(own) >= DOCUMENT)
            )
    pages.sort(key=lambda page: -page.score)
    close = [page for page in pages[:_MOST_FITTED] if pages[0].score - page.score < _FIT * _MISFIT]
    if len(close) < 2:
        return pages
    fits = [question_likelihood(*means.local(), asked.pictures[page.index](), question) for page in close]
    misfits = [_FIT * min(max(fits) - own, _MISFIT) for own in fits]
    fitted = [replace(page, score=page.score - misfit) for page, misfit in zip(close, misfits, strict=True)]
    return sorted(fitted, key=lambda page: -page.score) + pages[len(close) :]


@torch.inference_mode()
def question_likelihood(model: RivCotModel, encode: TileEncoder, picture: Image.Image, question: str) -> float:
    renderer, backend = model.renderer, backend_for(model, 1)
    scene, asked = renderer.scene_tile(picture), renderer.encode(renderer.family.reply_lead + question)[:_TOKENS]
    ids = renderer.opening(_PROMPT, [scene.shape]) + asked[:-1]
    positions, _ = renderer.family.positions(ids, iter([scene.shape]), 0)
    feed = Feed(Span(0, 0, len(ids)), ids, positions, encode([scene]), drafted=len(asked) - 1)
    with backend.running():
        logits, _ = backend.run([feed])
    return float(logits.log_softmax(1)[range(len(asked)), asked].sum())
