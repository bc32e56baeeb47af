"""How likely a model finds a given answer: from the scene alone, and after it is handed each of several crops."""

from collections import Counter
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor

from modeling_rivcot.backends import Feed, Span, attention_for_any_length, backend_for
from modeling_rivcot.boxes import Box
from modeling_rivcot.limits import ANSWER_TOKENS, NOT_FINITE, InputError
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import cut
from modeling_rivcot.tiles import Tile, TileEncoder


class NotFiniteError(InputError):
    """A fault of the model, and not of a row."""


class AnswerLikelihood:
    """Reads the scene and the question once, with `ask`. Every crop then starts from a copy of that cache."""

    def __init__(self, model: RivCotModel, batch_size: int) -> None:
        self.renderer = model.renderer
        self._backend = backend_for(model, batch_size)
        self.encode = TileEncoder(model, Counter())  # the next question about a picture finds its tiles here

    def ask(self, picture: Image.Image, question: str, answer: str, looking: str = "") -> float:
        """Take up a new question, and return the log-probability of its answer from the scene alone.

        `looking` is what a trained model writes before it is handed a crop, and its `answer` is all that follows.
        """
        renderer, scene = self.renderer, self.renderer.scene_tile(picture)
        first = renderer.encode_reply(renderer.family.reply_lead + looking) if looking else []
        self._answer = renderer.encode(answer if looking else renderer.family.reply_lead + answer)[:ANSWER_TOKENS]
        *prompt, self._last = renderer.opening(question, [scene.shape]) + first
        if (length := len(prompt) + len(renderer.crop_turn([renderer.largest_crop]))) > renderer.room:
            raise InputError(f"its question and a crop take {length} tokens, and the model reads {renderer.room}")
        positions, self._position = renderer.family.positions(prompt, iter([scene.shape]), 0)
        self._picture, self._length = picture, len(prompt)
        with torch.inference_mode(), attention_for_any_length(self._backend.device):
            self._backend.run([Feed(Span(0, 0, len(prompt)), prompt, positions, self.encode([scene]))])
            self._prompt = self._backend.save(0, len(prompt))
        return self._scores([[]])[0]

    def after(self, regions: Sequence[Box]) -> list[float]:
        """The log-probability of the answer after the crop of each region."""
        scores: list[float] = []
        for start in range(0, len(regions), self._backend.slots):
            batch = regions[start : start + self._backend.slots]
            scores += self._scores([[self.renderer.crop_tile(cut(self._picture, region))] for region in batch])
        return scores

    def _feed(self, slot: int, tiles: Sequence[Tile], pictures: list[Tensor]) -> Feed:
        shapes = [tile.shape for tile in tiles]
        ids = [self._last, *(self.renderer.crop_turn(shapes) if tiles else ()), *self._answer[:-1]]
        positions, _ = self.renderer.family.positions(ids, iter(shapes), self._position)
        self._backend.restore(slot, self._prompt)
        return Feed(Span(slot, self._length, len(ids)), ids, positions, pictures, drafted=len(self._answer) - 1)

    @torch.inference_mode()
    def _scores(self, rows: Sequence[Sequence[Tile]]) -> list[float]:
        with attention_for_any_length(self._backend.device):
            pictures = iter(self.encode([tile for tiles in rows for tile in tiles]))
            feeds = [self._feed(slot, tiles, [next(pictures) for _ in tiles]) for slot, tiles in enumerate(rows)]
            logits, _ = self._backend.run(feeds)
        wanted = torch.tensor(self._answer * len(rows), device=logits.device)
        losses = torch.nn.functional.cross_entropy(logits, wanted, reduction="none").view(len(rows), -1).sum(1)
        if not losses.isfinite().all():
            raise NotFiniteError(NOT_FINITE)
        return (-losses).tolist()
