"""The decoder of this package: a checkpoint's, with drafts, options that are scored, and shared examples."""

from collections import OrderedDict
from collections.abc import Hashable

import torch
from torch import Tensor

from modeling_rivcot import decoder
from modeling_rivcot.backends import Feed, Span
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.decoder import Pending, Row, Start, failing_only
from modeling_rivcot.generation_state import Warper
from modeling_rivcot.jobs import Examples
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.prompting import example_shape, preamble
from modeling_rivcot.tiles import TileEncoder

from .likelihood import log_likelihoods, option_endings
from .speed.drafting import Drafter

_KEPT_EXAMPLES = 4  # only neighbouring questions tend to have the same examples


class Decoder(decoder.Decoder):
    draft_length = 3

    def __init__(
        self, model: RivCotModel, decoding: Decoding, tiles: TileEncoder | None = None, warper: Warper | None = None
    ) -> None:
        super().__init__(model, decoding, tiles, warper)
        self._drafter = Drafter(self.renderer, self.draft_length)
        self._examples: OrderedDict[Hashable, Start] = OrderedDict()

    def _draft(self, row: Row) -> list[int]:
        drafting = len(self._rows) <= self._backend.draft_rows and not row.state.wants_options
        self.counts["drafted"] += len(draft := self._drafter.draft(row.state.ids) if drafting else [])
        return draft

    def _advance(self, row: Row, draft: list[int], pictures: list[Tensor]) -> Feed:
        self._drafter.learn(row.state.ids, row.fed)
        return super()._advance(row, draft, pictures)

    def _write(self, pending: list[Pending], logits: Tensor) -> list[Pending]:
        """A row goes on in the same pass for as long as what it writes is its draft."""
        scored = [(row, place) for row, _, place in pending if row.state.wants_options]
        pending, opened = [entry for entry in pending if not entry[0].state.wants_options], []
        while pending:
            opened += super()._write(pending, logits)
            going_on = []
            for row, draft, place in pending:
                new = row.state.ids[row.fed :]
                if new and not row.state.trace and new == draft[: len(new)]:
                    self._advance(row, [], [])
                    self.counts.update(tokens=len(new), accepted=len(new))
                    going_on.append((row, draft[len(new) :], place + len(new)))
            pending = going_on
        for row, place in scored:
            with failing_only(row):
                self._score_options(row, logits[place])
        return opened

    def _score_options(self, row: Row, logits: Tensor) -> None:
        """An option's score is the log-probability of its text as the reply."""
        question, endings = row.task.job.question, option_endings(self.renderer, row.task.job.question)
        fed = [named + own for named, own in endings]
        found = log_likelihoods(self._backend, row.slot, row.fed, row.position, logits, fed)
        scores = torch.stack([whole[len(named) :].sum() for whole, (named, _) in zip(found, endings, strict=True)])
        chances = torch.cat([part.double().softmax(0) for part in scores.split(question.option_counts)])
        likely = dict(zip(question.letters, chances.tolist(), strict=True))
        row.state.end_on([max(letters, key=likely.__getitem__) for letters in question.letter_groups], likely)
        self._retire([row])

    def _start_afresh(self, row: Row) -> None:
        if row.task.job.examples and not row.task.decoding.blind:
            self._start_from(row, self._read_examples(row.task.job.examples, row.slot))

    def _read_examples(self, examples: Examples, slot: int) -> Start:
        """The cache of a prompt's examples, which are read once for neighbouring questions that share them."""
        key, renderer = (examples.parts, examples.size), self.renderer
        if key not in self._examples:
            pictures = (load_picture(part) for part in examples.parts if isinstance(part, bytes))
            tiles = [renderer.tile(picture, example_shape(renderer, examples, picture.size)) for picture in pictures]
            ids = preamble(renderer, examples)
            positions, after = renderer.family.positions(ids, (tile.shape for tile in tiles), 0)
            logits, _ = self._backend.run([Feed(Span(slot, 0, len(ids)), ids, positions, self._encode(tiles))])
            self._examples[key] = Start(self._backend.save(slot, len(ids)), len(ids), after, logits[0])
            self.counts.update(passes=1, tokens=len(ids))
            if len(self._examples) > _KEPT_EXAMPLES:
                self._examples.popitem(last=False)
        return self._examples[key]

    def _start_again(self, slots: int) -> None:
        super()._start_again(slots)
        self._examples.clear()
