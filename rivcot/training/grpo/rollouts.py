"""Rollouts: the decoder's sampled conversations, with each choice that the model made in them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dataset_scripts.record import Record
from dataset_scripts.turns import write_turns
from modeling_rivcot.configuration_rivcot import Decoding, Recipe
from modeling_rivcot.conversation import ANSWER_MARK
from modeling_rivcot.decoder import Row
from modeling_rivcot.generation_state import Choice, draw
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import Look, Maps
from modeling_rivcot.renderer import Renderer
from modeling_rivcot.tiles import BatchTile, Key, Tile, TileEncoder, key_of
from modeling_rivcot.trace import Trace

from ...inference.decoder import Decoder


@dataclass(frozen=True)
class Action:
    """One choice: a token, or with a `look` the pointer's patch.

    What the decoder puts in by itself is no action: crops, turn markup, and a token that is the only one allowed.
    A chosen token need not be the conversation's next, since the decoder cuts one that runs past a box.
    """

    place: int  # of the last token that the model had read
    choice: int
    log_prob: float  # with which it was sampled; NaN if it is gold
    allowed: Sequence[int] = ()  # the tokens that a constraint left; empty where any text may follow
    may_end: bool = True
    look: Look | None = None
    gold: bool = False  # a token of the dataset's answer, put in the place of the model's


@dataclass(frozen=True)
class Rollout:
    trace: Trace
    ids: list[int]  # the whole conversation
    tiles: list[BatchTile]  # each with the tower's features
    actions: list[Action]
    prompt_length: int
    answer_at: int | None  # where in `ids` the answer starts

    @property
    def chosen_ids(self) -> list[int]:
        """A token for each action. For a patch it is the one that opened the box."""
        return [action.choice if action.look is None else self.ids[action.place] for action in self.actions]

    def corrected(self, record: Record, renderer: Renderer) -> "Rollout":
        """The same reasoning and crops, followed by the gold answer."""
        if self.answer_at is None:
            return self
        (turn,) = write_turns(record.question, record.solution, Recipe(format="direct"))
        answer = [*renderer.encode(turn.text.removeprefix(ANSWER_MARK)), renderer.end_id]
        last = self.answer_at - 1
        kept = [action for action in self.actions if action.place < last]
        gold = [Action(last + index, token, torch.nan, gold=True) for index, token in enumerate(answer)]
        return replace(self, ids=self.ids[: self.answer_at] + answer, actions=kept + gold)


class _FeatureKeeper(TileEncoder):
    """Keeps the frozen tower's output for the update. The projector after it may learn, and so runs again."""

    def __init__(self, model: RivCotModel) -> None:
        super().__init__(model, Counter())
        self._features: dict[Key, Tensor] = {}

    def features(self, tiles: Mapping[Key, Tile]) -> list[Tensor]:
        if fresh := {key: tile for key, tile in tiles.items() if key not in self._features}:
            self._features.update(zip(fresh, super().features(fresh), strict=True))
        return [self._features[key] for key in tiles]

    def batch_tile(self, tile: Tile) -> BatchTile:
        key = key_of(tile)
        return BatchTile(key=repr(key), shape=tile.shape, features=self.features({key: tile})[0])


class RolloutDecoder(Decoder):
    """Samples the pointer's patch as it samples a token, and notes every choice."""

    def __init__(self, model: RivCotModel, decoding: Decoding) -> None:
        self._keeper = _FeatureKeeper(model)
        super().__init__(model, decoding, self._keeper)
        self.least_confidence = 0.0  # a doubtful patch has to be tried, to be learnt from
        self._actions: defaultdict[Row, list[Action]] = defaultdict(list)
        self._rollouts: dict[tuple[int, int], Rollout] = {}

    def groups(self, records: Sequence[Record]) -> list[list[Rollout]]:
        """For each record, `decoding.samples` rollouts."""
        jobs = [Job(r.image, r.question, r.solution.entities, draw=index) for index, r in enumerate(records)]
        if failures := [(index, trace.error) for index, trace in self.run(jobs) if trace.error]:
            index, error = failures[0]
            raise InputError(f"row {records[index].id} cannot be trained on: {error}")
        samples = range(self.decoding.samples)
        return [[self._rollouts[index, sample] for sample in samples] for index in range(len(records))]

    def pick(self, rows: list[Row], logits: Tensor) -> list[Choice]:
        choices = super().pick(rows, logits)  # which also strikes the banned tokens from `logits`
        for row, scores, (token, _) in zip(rows, logits / self.decoding.sampling_temperature, choices, strict=True):
            state, allowed = row.state, row.state.allowed
            log_prob = scores[token] - (scores[allowed] if allowed else scores).logsumexp(0)
            self._actions[row].append(Action(len(state.ids) - 1, token, float(log_prob), allowed, state.may_end))
        return choices

    def pick_patch(self, row: Row, look: Look, maps: Maps) -> int:
        log_probs = (maps.choice / self.decoding.sampling_temperature).log_softmax(0).cpu()
        if not log_probs.isfinite().all():
            raise InputError("the pointer's choice is not finite: its weights are broken, or its dtype is too narrow")
        (patch,) = draw(log_probs.exp()[None], [row.generator])
        self._actions[row].append(Action(len(row.state.ids) - 1, patch, float(log_probs[patch]), look=look))
        return patch

    def finish(self, row: Row, trace: Trace) -> None:
        state, actions = row.state, self._actions.pop(row, [])
        tiles = [self._keeper.batch_tile(tile) for tile in state.all_tiles]
        rollout = Rollout(trace, state.ids, tiles, actions, state.prompt_length, state.answer_at)
        self._rollouts[row.task.index, row.sample] = rollout
