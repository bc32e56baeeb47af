"""The ways to run a model on the new tokens of several rows, which are at different points of their conversations.

The rows' new tokens are packed end to end, so the model's linear layers see no padding. Each row keeps its keys and
values in one slot of a preallocated cache. The model's own layers call `packed_attention` through transformers'
`AttentionInterface`.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, DynamicCache, PreTrainedConfig, PreTrainedModel

from .tiles import input_device

PACKED = "rivcot_packed"
_GROWTH = 128  # the cache grows by this many positions at a time
_SHORT = 4  # rows with up to this many new tokens share one attention call
Prefix = dict[int, tuple[Tensor, Tensor]]  # for each layer, the keys and values of a slot's first tokens
Saved = TypeVar("Saved")
_CPU_TOKENS = 640  # more at once only spill the processor's cache


@dataclass(frozen=True)
class Span:
    """Where a row's new tokens go: its cache slot, how many tokens that holds, and how many are added."""

    slot: int
    start: int
    length: int

    @property
    def end(self) -> int:
        return self.start + self.length


def _zeros(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """On a CPU, NumPy's zeros cost nothing until they are written, and much of a cache never is."""
    if not like.is_cpu:
        return like.new_zeros(shape)
    return torch.from_numpy(np.zeros(math.prod(shape) * like.element_size(), np.uint8)).view(like.dtype).view(shape)


class SlotCache:
    """Keys and values, [slots, heads, capacity, head width] for each layer. Allocated as the first pass needs it."""

    def __init__(self, slots: int) -> None:
        self.slots, self.capacity = slots, 0
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    def reserve(self, length: int) -> None:
        if length > self.capacity:
            capacity = (length // _GROWTH + 1) * _GROWTH
            padding = (0, 0, 0, capacity - self.capacity)
            for index, (keys, values) in self.layers.items():
                self.layers[index] = nn.functional.pad(keys, padding), nn.functional.pad(values, padding)
            self.capacity = capacity

    def layer(self, index: int, like: Tensor) -> tuple[Tensor, Tensor]:
        if index not in self.layers:  # zeros, because a masked NaN would still spread
            shape = self.slots, like.shape[1], self.capacity, like.shape[3]
            self.layers[index] = _zeros(like, shape), _zeros(like, shape)
        return self.layers[index]


def _attend_alone(
    queries: Tensor, keys: Tensor, values: Tensor, span: Span, mask: Tensor | None, scale: float
) -> Tensor:
    keys, values = keys[span.slot, None, :, : span.end], values[span.slot, None, :, : span.end]
    if span.start:
        stacked = queries.reshape(1, keys.shape[1], -1, keys.shape[3])
        seen = scaled_dot_product_attention(stacked, keys, values, mask, scale=scale).reshape(queries.shape)
    else:
        seen = scaled_dot_product_attention(queries, keys, values, is_causal=True, scale=scale, enable_gqa=True)
    return seen.transpose(1, 2)


class _Layout:
    """Where each packed token lies in the cache, and what it may attend to. Built once a pass for each device.

    Query heads that share a key head are stacked as extra tokens, so the cache is never copied.
    """

    def __init__(self, spans: Sequence[Span], group: int, like: Tensor, fixed: SlotCache | None) -> None:
        """The shared call spans the whole of the `fixed` cache, or else only as much as the rows need."""

        def tensor(values: list[int]) -> Tensor:
            return torch.tensor(values, dtype=torch.long, device=like.device)

        def mask(places: Tensor, length: int) -> Tensor:
            future = torch.arange(length, device=like.device) > places[..., None]
            return like.new_zeros(future.shape).masked_fill_(future, -torch.inf)

        self.slots = tensor([span.slot for span in spans for _ in range(span.length)])
        self.places = tensor([place for span in spans for place in range(span.start, span.end)])
        self.alone: list[tuple[int, Span, Tensor | None]] = []
        short: list[tuple[int, Span]] = []
        for at, span in zip(accumulate((span.length for span in spans), initial=0), spans, strict=False):
            if span.length <= _SHORT and (fixed or len(spans) > 1):
                short.append((at, span))
            elif span.start and span.length > 1:
                self.alone.append((at, span, mask(self.places[at : at + span.length].repeat(group), span.end)))
            else:
                self.alone.append((at, span, None))

        self.sharing = bool(short)
        if short:
            self.short = tensor([at + i for at, span in short for i in range(span.length)])
            # A grid of [slot, new token]. Idle cells look at position 0 and are not read back.
            self.grid = max(span.slot for _, span in short) + 1, max(span.length for _, span in short)
            self.reach = max(span.end for _, span in short)
            if fixed:
                self.grid, self.reach = (fixed.slots, 1 if self.grid[1] == 1 else _SHORT), fixed.capacity
            self.cells = self.slots[self.short], tensor([i for _, span in short for i in range(span.length)])
            places = self.places.new_zeros(self.grid).index_put_(self.cells, self.places[self.short])
            self.mask = mask(places.repeat_interleave(group, dim=1), self.reach)[:, None]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """`queries` is [1, heads, tokens, head width], and the result [1, tokens, heads, head width]."""
        if len(self.alone) == 1 and not self.sharing:
            _, span, mask = self.alone[0]
            return _attend_alone(queries, keys, values, span, mask, scale)
        _, heads, tokens, size = queries.shape
        out = queries.new_empty(tokens, heads, size)
        for at, span, mask in self.alone:
            own = queries[:, :, at : at + span.length]
            out[at : at + span.length] = _attend_alone(own, keys, values, span, mask, scale)
        if self.sharing:
            slots, width = self.grid
            q = queries.new_zeros(slots, width, heads, size)
            q.index_put_(self.cells, queries[0].transpose(0, 1)[self.short])
            q = q.view(slots, width, keys.shape[1], -1, size).transpose(1, 2).flatten(2, 3)
            k, v = keys[:slots, :, : self.reach], values[:slots, :, : self.reach]
            seen = scaled_dot_product_attention(q, k, v, self.mask, scale=scale)
            out[self.short] = seen.unflatten(2, (width, -1)).transpose(1, 2)[self.cells].flatten(1, 2)
        return out[None]


class PackedPass:
    """What the attention layers of one forward pass share."""

    def __init__(self, cache: SlotCache, spans: Sequence[Span], fixed_shapes: bool = False) -> None:
        cache.reserve(max(span.end for span in spans))
        self._cache, self._spans, self._fixed = cache, spans, cache if fixed_shapes else None
        self._layouts: dict[torch.device, _Layout] = {}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if query.device not in self._layouts:
            self._layouts[query.device] = _Layout(self._spans, query.shape[1] // key.shape[1], value, self._fixed)
        layout = self._layouts[query.device]
        keys, values = self._cache.layer(layer, value)
        if query.dtype != value.dtype:  # under autocast, the rotary embedding widens queries and keys
            query, key = query.to(value.dtype), key.to(value.dtype)
        if len(self._spans) == 1:
            span = self._spans[0]
            keys[span.slot, :, span.start : span.end] = key
            values[span.slot, :, span.start : span.end] = value
        else:
            keys[layout.slots, :, layout.places] = key[0].transpose(0, 1)
            values[layout.slots, :, layout.places] = value[0].transpose(0, 1)
        return layout.attend(query, keys, values, scale)


class _AttentionLayer(Protocol):
    layer_idx: int


def packed_attention(
    module: _AttentionLayer,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    packed_pass: PackedPass,
    **_: object,
) -> tuple[Tensor, None]:
    return packed_pass.attend(module.layer_idx, query, key, value, scaling), None


AttentionInterface.register(PACKED, packed_attention)


class AttentionSwitch:
    """Gives a model another attention for one pass, and its own back afterwards. Threads take turns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["AttentionSwitch"], tuple[()]]:
        return AttentionSwitch, ()  # a lock cannot be copied, and a copy of the model needs one of its own

    @contextmanager
    def using(self, config: PreTrainedConfig, name: str | None = None) -> Iterator[None]:
        """Without a name, the pass keeps the model's own."""
        with self._lock:
            own = config._attn_implementation
            config._attn_implementation = name or own
            try:
                yield
            finally:
                config._attn_implementation = own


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

    def __init__(self, model: PreTrainedModel, slots: int) -> None:
        self.model, self.slots, self.family = model, slots, model.renderer.family
        self.device = input_device(model)

    def running(self) -> AbstractContextManager[object]:
        """The decoder is within this block from a pass's start until it has chosen the next tokens."""
        return nullcontext()

    def run(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        """The logits and the states after each feed's last sure token and after each guess: [places, ...] each.

        Of several feeds, there is one for each slot that is in use.
        """
        states = self._hidden_states(feeds)
        return self.family.logits(self.model, states), states

    def _hidden_states(self, feeds: Sequence[Feed]) -> Tensor:
        """The last layer's output at those places."""
        raise NotImplementedError

    def _forward(self, feeds: Sequence[Feed], cached: int, **arguments: object) -> Tensor:
        """Run the backbone on the feeds, end to end as one sequence: [tokens, hidden]."""
        ids = torch.tensor([[token for feed in feeds for token in feed.ids]], device=self.device)
        positions = torch.cat([feed.positions for feed in feeds], dim=-1).unsqueeze(-2).to(self.device)
        if pictures := [picture for feed in feeds for picture in feed.pictures]:
            arguments.update(self.family.picture_inputs(ids, pictures, cached))
        return self.model.model(input_ids=ids, position_ids=positions, **arguments).last_hidden_state[0]

    @abstractmethod
    def save(self, slot: int, length: int) -> Saved:
        """A copy of a slot's cache, which holds `length` tokens apart from any guesses."""

    @abstractmethod
    def restore(self, slot: int, saved: Saved) -> None: ...


class PackedBackend(Backend[Prefix]):
    """All rows in one pass, for models with full attention in every layer, whose cache is only keys and values."""

    def __init__(self, model: PreTrainedModel, slots: int) -> None:
        super().__init__(model, slots)
        self._cache = SlotCache(slots)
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

    def save(self, slot: int, length: int) -> Prefix:
        layers = self._cache.layers.items()
        return {index: (k[slot, :, :length].clone(), v[slot, :, :length].clone()) for index, (k, v) in layers}

    def restore(self, slot: int, saved: Prefix) -> None:
        for index, own in saved.items():
            for whole, part in zip(self._cache.layers[index], own, strict=True):
                whole[slot, :, : part.shape[1]] = part


class PlainBackend(Backend[DynamicCache]):
    """One row at a time on the stock cache, which also knows sliding windows, convolutions and recurrent states."""

    def __init__(self, model: PreTrainedModel, slots: int) -> None:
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


def backend_for(model: PreTrainedModel, slots: int) -> Backend[Any]:
    stock = PackedBackend if has_full_attention(model.config.get_text_config()) else PlainBackend
    return (model.own_backend or stock)(model, slots)


def attention_for_any_length(device: torch.device) -> AbstractContextManager[object]:
    """cuDNN builds a graph for each new shape, and nearly every pass of the decoder has one."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
