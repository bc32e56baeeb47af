"""The ways to run a model on the new tokens of several rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedConfig

from .embedding import input_device
from .kernels import fast_linears, plain_linears
from .packed_attention import PACKED, PackedPass, Prefix, SlotCache, Span

if TYPE_CHECKING:
    from .modeling_rivcot import RivCotModel

Saved = TypeVar("Saved")
_CPU_TOKENS = 640  # more at once only spill the processor's cache
_CPU_DRAFT_ROWS = 12  # with more, a CPU's pass is bound by arithmetic, and wrong guesses cost what right ones save


@dataclass(frozen=True)
class Feed:
    """The new tokens of one row."""

    span: Span
    ids: list[int]
    positions: Tensor  # [..., tokens]
    pictures: list[Tensor]  # [image tokens, hidden] each
    drafted: int = 0  # how many of the last tokens are guesses


class Backend(ABC, Generic[Saved]):
    """Holds the caches of up to `slots` conversations."""

    draft_rows = 0  # up to this many rows, a pass gains from guessed tokens, which must be taken back out of the cache

    def __init__(self, model: "RivCotModel", slots: int) -> None:
        self.model, self.slots, self.family = model, slots, model.renderer.family
        self.device = input_device(model)

    def running(self) -> AbstractContextManager[object]:
        """The decoder is within this block from a pass's start until it has chosen the next tokens."""
        return nullcontext()

    @abstractmethod
    def run(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        """The logits and the states after each feed's last sure token and after each guess: [places, ...] each.

        Of several feeds, there is one for each slot that is in use.
        """

    @abstractmethod
    def save(self, slot: int, length: int) -> Saved:
        """A copy of a slot's cache, which holds `length` tokens apart from any guesses."""

    @abstractmethod
    def restore(self, slot: int, saved: Saved) -> None: ...


class SlotBackend(Backend[Prefix]):
    """For models with full attention in every layer, whose cache is nothing but keys and values."""

    def __init__(self, model: "RivCotModel", slots: int) -> None:
        super().__init__(model, slots)
        self._cache = SlotCache(slots)

    def save(self, slot: int, length: int) -> Prefix:
        return self._cache.copy_out(slot, length)

    def restore(self, slot: int, saved: Prefix) -> None:
        self._cache.copy_in(slot, saved)


class _OwnLayers(Backend[Saved]):
    """Runs the model's own layers."""

    def __init__(self, model: "RivCotModel", slots: int) -> None:
        super().__init__(model, slots)
        self._linears = plain_linears(model.get_submodule(self.family.language)) + plain_linears(model.lm_head)

    @abstractmethod
    def _hidden_states(self, feeds: Sequence[Feed]) -> Tensor:
        """The last layer's output at the places that `run` is asked for."""

    def run(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        with fast_linears(self._linears):
            states = self._hidden_states(feeds)
            return self.family.logits(self.model, states), states

    def _forward(self, feeds: Sequence[Feed], cached: int, **arguments: object) -> Tensor:
        """Run the backbone on the feeds, end to end as one sequence: [tokens, hidden]."""
        ids = torch.tensor([[token for feed in feeds for token in feed.ids]], device=self.device)
        positions = torch.cat([feed.positions for feed in feeds], dim=-1).unsqueeze(-2).to(self.device)
        if pictures := [picture for feed in feeds for picture in feed.pictures]:
            arguments.update(self.family.picture_inputs(ids, pictures, cached))
        return self.model.model(input_ids=ids, position_ids=positions, **arguments).last_hidden_state[0]


class PackedBackend(_OwnLayers[Prefix], SlotBackend):
    """All rows in one pass."""

    def __init__(self, model: "RivCotModel", slots: int) -> None:
        super().__init__(model, slots)
        self.draft_rows = _CPU_DRAFT_ROWS if self.device.type == "cpu" else slots
        # A GPU picks a kernel for each new shape, and has arithmetic to spare for the idle cells.
        self.fixed_shapes = self.device.type != "cpu"
        self._config = model.get_submodule(self.family.language).config

    def _hidden_states(self, feeds: Sequence[Feed]) -> Tensor:
        parts: list[list[Feed]] = [[]]
        for feed in feeds:
            if self.device.type == "cpu" and sum(len(own.ids) for own in parts[-1]) >= _CPU_TOKENS:
                parts.append([])
            parts[-1].append(feed)
        return torch.cat([self._packed_states(part) for part in parts])

    def _packed_states(self, feeds: Sequence[Feed]) -> Tensor:
        packed = PackedPass(self._cache, [feed.span for feed in feeds], self.fixed_shapes)
        with self.model.attention_switch.using(self._config, PACKED):
            hidden = self._forward(feeds, 0, use_cache=False, packed_pass=packed)
        places: list[int] = []
        for end, feed in zip(accumulate(len(feed.ids) for feed in feeds), feeds, strict=True):
            places += range(end - 1 - feed.drafted, end)
        return hidden[places]


class PlainBackend(_OwnLayers[DynamicCache]):
    """One row at a time on the stock cache, which also knows sliding windows, convolutions and recurrent states."""

    def __init__(self, model: "RivCotModel", slots: int) -> None:
        super().__init__(model, slots)
        self._caches: dict[int, DynamicCache] = {}

    def _hidden_states(self, feeds: Sequence[Feed]) -> Tensor:
        last = []
        for feed in feeds:
            if not feed.span.start:
                self._caches[feed.span.slot] = DynamicCache(config=self.model.config.get_text_config())
            hidden = self._forward([feed], feed.span.start, use_cache=True, cache=self._caches[feed.span.slot])
            last.append(hidden[-1 - feed.drafted :])
        return torch.cat(last)

    def save(self, slot: int, length: int) -> DynamicCache:
        return deepcopy(self._caches[slot])

    def restore(self, slot: int, saved: DynamicCache) -> None:
        self._caches[slot] = deepcopy(saved)


def has_full_attention(config: PreTrainedConfig) -> bool:
    """`config` is the language model's."""
    windowed = "sliding_attention" if getattr(config, "sliding_window", None) else "full_attention"
    return set(getattr(config, "layer_types", None) or [windowed]) == {"full_attention"}


def backend_for(model: "RivCotModel", slots: int) -> Backend[Any]:
    stock = PackedBackend if has_full_attention(model.config.get_text_config()) else PlainBackend
    return (model.own_backend or stock)(model, slots)
