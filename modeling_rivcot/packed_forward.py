"""The language model's forward pass over rows that are at different points of their conversations.

The rows' new tokens are packed end to end, so the linear layers see no padding. Each row keeps its keys and values
in one slot of a preallocated cache. The model's own modules do the arithmetic; only attention is laid out here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .kernels import linear
from .limits import InputError

_GROWTH = 128  # the cache grows by this many positions at a time
_SHORT = 4  # rows with up to this many new tokens share one attention call


@dataclass(frozen=True)
class Span:
    """The new tokens of one row: its cache slot, how many tokens that holds, and how many are added."""

    slot: int
    start: int
    length: int
    drafted: int = 0  # how many of the last ones are guesses


class SlotCache:
    """Keys and values, [slots, heads, capacity, head width] for each layer. Allocated as the first pass needs it."""

    def __init__(self, slots: int) -> None:
        self.slots, self.capacity = slots, 0
        self.tensors: dict[tuple[int, str], Tensor] = {}

    def reserve(self, length: int) -> None:
        if length > self.capacity:
            self.capacity = (length // _GROWTH + 1) * _GROWTH
            for name, old in self.tensors.items():
                self.tensors[name] = torch.nn.functional.pad(old, (0, 0, 0, self.capacity - old.shape[2]))

    def write(self, name: tuple[int, str], new: Tensor, slots: Tensor, places: Tensor) -> Tensor:
        if name not in self.tensors:  # zeros, because a masked NaN would still spread
            self.tensors[name] = new.new_zeros(self.slots, new.shape[1], self.capacity, new.shape[2])
        self.tensors[name][slots, :, places] = new
        return self.tensors[name]

    def copy_out(self, slot: int, length: int) -> dict[tuple[int, str], Tensor]:
        return {name: tensor[slot, :, :length].clone() for name, tensor in self.tensors.items()}

    def copy_in(self, slot: int, prefix: dict[tuple[int, str], Tensor]) -> None:
        for name, saved in prefix.items():
            self.tensors[name][slot, :, : saved.shape[1]] = saved


class _Layout:
    """Where each packed token lies in the cache, and what it may attend to. Built once a pass."""

    def __init__(self, spans: Sequence[Span], group: int, like: Tensor) -> None:
        def tensor(values: list[int]) -> Tensor:
            return torch.tensor(values, dtype=torch.long, device=like.device)

        def mask(places: Tensor, length: int) -> Tensor:
            future = torch.arange(length, device=like.device) > places[..., None]
            return like.new_zeros(future.shape).masked_fill_(future, -torch.inf)

        offsets = [0, *accumulate(span.length for span in spans)]
        ends = zip(offsets[1:], spans, strict=True)
        self.last = tensor([place for end, span in ends for place in range(end - 1 - span.drafted, end)])
        self.slots = tensor([span.slot for span in spans for _ in range(span.length)])
        self.places = tensor([span.start + i for span in spans for i in range(span.length)])
        placed = list(zip(offsets, spans, strict=False))
        self.long = [
            (at, span, mask(self.places[at : at + span.length], span.start + span.length) if span.start else None)
            for at, span in placed
            if span.length > _SHORT
        ]
        short = [(at, span) for at, span in placed if span.length <= _SHORT]
        self.short = tensor([at + i for at, span in short for i in range(span.length)])
        if short:
            # A grid of [slot, new token]. Idle cells look at position 0 and are not read back.
            self.grid = (max(span.slot for _, span in short) + 1, max(span.length for _, span in short))
            self.cells = (self.slots[self.short], tensor([i for _, span in short for i in range(span.length)]))
            self.reach = max(span.start + span.length for _, span in short)
            places = self.places.new_zeros(self.grid).index_put_(self.cells, self.places[self.short])
            self.mask = mask(places.repeat_interleave(group, dim=1), self.reach)[:, None]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """`queries` and the result are [tokens, heads, head width]."""
        out = torch.empty_like(queries)
        for at, span, mask in self.long:
            end = span.start + span.length
            k, v = keys[None, span.slot, :, :end], values[None, span.slot, :, :end]
            q = queries[None, at : at + span.length].transpose(1, 2)
            seen = scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, scale=scale, enable_gqa=True)
            out[at : at + span.length] = seen[0].transpose(0, 1)
        if len(self.short):
            # Query heads that share a key head are stacked as extra tokens, so the cache is never copied.
            (slots, width), kv_heads, size = self.grid, keys.shape[1], queries.shape[2]
            q = queries.new_zeros(slots, width, *queries.shape[1:]).index_put_(self.cells, queries[self.short])
            q = q.view(slots, width, kv_heads, -1, size).transpose(1, 2).flatten(2, 3)
            k, v = keys[:slots, :, : self.reach], values[:slots, :, : self.reach]
            seen = scaled_dot_product_attention(q, k, v, self.mask, scale=scale)
            out[self.short] = seen.unflatten(2, (width, -1)).transpose(1, 2)[self.cells].flatten(1, 2)
        return out


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.addcmul(x * cos, torch.cat((-second, first), dim=-1), sin)


def run_pass(model: Any, cache: SlotCache, spans: Sequence[Span], embedded: Any, positions: Tensor) -> Tensor:
    """The logits after each span's last sure token and after each guess, span by span: [places, vocabulary].

    `embedded` is what `embed` gives for the tokens.
    """
    language = model.get_submodule(model.renderer.family.language)
    config = language.config
    if set(getattr(config, "layer_types", None) or ()) - {"full_attention"}:
        raise InputError("the decoder supports only language models with full attention in every layer")
    hidden = embedded.embeds  # [tokens, hidden]
    cache.reserve(max(span.start + span.length for span in spans))
    layout = _Layout(spans, config.num_attention_heads // config.num_key_value_heads, hidden)
    cos, sin = (
        t[0, :, None] for t in language.rotary_emb(hidden, positions.to(hidden.device).movedim(0, -1).unsqueeze(-2))
    )

    for index, layer in enumerate(language.layers):
        attention, mlp = layer.self_attn, layer.mlp
        x = layer.input_layernorm(hidden)
        q, k, v = (
            linear(projection, x).unflatten(1, (-1, attention.head_dim))
            for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        if hasattr(attention, "q_norm"):
            q, k = attention.q_norm(q), attention.k_norm(k)
        keys = cache.write((index, "keys"), _rotate(k, cos, sin), layout.slots, layout.places)
        values = cache.write((index, "values"), v, layout.slots, layout.places)
        seen = layout.attend(_rotate(q, cos, sin), keys, values, attention.scaling)
        hidden = hidden + linear(attention.o_proj, seen.flatten(1))
        x = layer.post_attention_layernorm(hidden)
        hidden = hidden + linear(mlp.down_proj, mlp.act_fn(linear(mlp.gate_proj, x)) * linear(mlp.up_proj, x))
        if index < len(embedded.deep):
            hidden[embedded.is_picture] += embedded.deep[index]
    return linear(model.lm_head, language.norm(hidden[layout.last])).float()
