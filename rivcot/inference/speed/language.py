"""A language model of Llama's design as one graph, and the backend that runs it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto
from threadpoolctl import ThreadpoolController
from torch import Tensor
from transformers import PreTrainedConfig
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from modeling_rivcot.backends import Feed, PackedBackend, has_full_attention
from modeling_rivcot.modeling_rivcot import RivCotModel

from .graph import RUNTIME, Graph

_KINDS = ("keys", "values")
_OPENMP = ThreadpoolController().select(user_api="openmp")


def fits(whole: PreTrainedConfig) -> bool:
    config = whole.get_text_config()
    plain = config.model_type in ("llama", "qwen2") and config.hidden_act == "silu" and has_full_attention(config)
    # ONNX Runtime's attention rotates heads only if their width is a multiple of 16.
    return plain and config.rope_parameters["rope_type"] == "default" and _head_width(config) % 16 == 0


def _head_width(config: PreTrainedConfig) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def _session(model: RivCotModel) -> onnxruntime.InferenceSession:
    """Tokens lie end to end. For attention alone, `cells` spreads them over a grid of [slots, new tokens]."""
    graph, language = Graph(), model.get_submodule(model.renderer.family.language)
    config, half = language.config, _head_width(language.config) // 2
    hidden = graph.input("embeddings")
    cells, used, wanted = (graph.input(name, TensorProto.INT64) for name in ("cells", "used", "wanted"))
    last, reach = (graph.input(name, TensorProto.INT32) for name in ("last", "reach"))
    angles = language.rotary_emb(torch.zeros(1), torch.arange(config.max_position_embeddings)[None])
    cos, sin = (graph.constant(own[0, :, :half].contiguous()) for own in angles)
    caches = []

    def normed(value: str, norm: LlamaRMSNorm) -> str:
        weight = graph.constant(norm.weight)
        return graph.node("SimplifiedLayerNormalization", value, weight, epsilon=norm.variance_epsilon, axis=-1)

    for index, layer in enumerate(language.layers):
        attention, mlp = layer.self_attn, layer.mlp
        qkv = graph.linear(normed(hidden, layer.input_layernorm), attention.q_proj, attention.k_proj, attention.v_proj)
        cache = [graph.input(f"{kind}{index}") for kind in _KINDS]
        seen, *grown = graph.nodes(
            "GroupQueryAttention",
            [graph.node("Gather", qkv, cells), "", "", *cache, last, reach, cos, sin],
            [None, *(f"new_{name}" for name in cache)],
            domain=RUNTIME,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        caches += grown
        seen = graph.node("Gather", graph.reshaped(seen, -1, attention.o_proj.in_features), used)
        if layer is language.layers[-1]:  # of the other tokens, only the keys and values are needed
            hidden, seen = graph.node("Gather", hidden, wanted), graph.node("Gather", seen, wanted)
        hidden = graph.node("Add", hidden, graph.linear(seen, attention.o_proj))
        gate, up = graph.linears(normed(hidden, layer.post_attention_layernorm), [mlp.gate_proj], [mlp.up_proj])
        gated = graph.node("Mul", graph.node("QuickGelu", gate, domain=RUNTIME, alpha=1.0), up)  # that is SiLU
        hidden = graph.node("Add", hidden, graph.linear(gated, mlp.down_proj))
    states = normed(hidden, language.norm)
    return graph.session([graph.linear(states, model.lm_head), states, *caches])


class OnnxBackend(PackedBackend):
    """The rows that have one new token share a run of the graph. Any other row has a run of its own."""

    draft_rows = 1

    def __init__(self, model: RivCotModel, slots: int, session: onnxruntime.InferenceSession) -> None:
        super().__init__(model, slots)
        config = model.config.get_text_config()
        self._session, self._layers = session, config.num_hidden_layers
        self._results = [output.name for output in session.get_outputs()[:2]]
        self._like = torch.empty(1, config.num_key_value_heads, 0, _head_width(config))
        self._bindings: dict[range, onnxruntime.IOBinding] = {}

    def running(self) -> AbstractContextManager[object]:
        """After each operation, PyTorch's other threads would spin on the cores that the graph needs."""
        return _OPENMP.limit(limits=1)

    def run(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        capacity = self._cache.capacity
        self._cache.reserve(max(feed.span.end for feed in feeds))
        if self._cache.capacity != capacity:
            self._bindings.clear()
        single, results = [feed for feed in feeds if len(feed.ids) == 1 and feed.span.start], {}
        if single:
            slots = range(min(feed.span.slot for feed in single), max(feed.span.slot for feed in single) + 1)
            # Each slot of the grid takes a token. One that has a longer feed overwrites it, and any other is idle.
            starts = {feed.span.slot: feed.span.start for feed in feeds}
            outputs = self._run(single, slots, [starts.get(slot, 0) for slot in slots])
            if len(single) == len(feeds):
                return outputs
            results = {feed.span: (outputs[0][at, None], outputs[1][at, None]) for at, feed in enumerate(single)}
        for feed in feeds:
            if (span := feed.span) not in results:
                results[span] = self._run([feed], range(span.slot, span.slot + 1), [span.end - 1])
        logits, states = zip(*(results[feed.span] for feed in feeds), strict=True)
        return torch.cat(logits), torch.cat(states)

    def _run(self, feeds: Sequence[Feed], slots: range, last: list[int]) -> tuple[Tensor, Tensor]:
        """The feeds are of one length. `last` is the place of each slot's last token."""
        ids, length = torch.tensor([token for feed in feeds for token in feed.ids]), len(feeds[0].ids)
        embeddings = self.model.get_input_embeddings()(ids)
        if pictures := [picture for feed in feeds for picture in feed.pictures]:
            embeddings[ids == self.model.renderer.image_id] = torch.cat(pictures)
        used = np.array([(feed.span.slot - slots.start) * length + at for feed in feeds for at in range(length)])
        cells = np.zeros(len(slots) * length, np.int64)
        cells[used] = np.arange(len(used))
        wanted = np.arange(len(used))[-1 - feeds[0].drafted if length > 1 else 0 :]
        binding = self._binding(slots)
        inputs = {"embeddings": embeddings.numpy(), "cells": cells.reshape(-1, length), "used": used, "wanted": wanted}
        inputs.update(last=np.array(last, np.int32), reach=np.array(max(last) + 1, np.int32))
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        logits = torch.empty(len(wanted), self.model.lm_head.out_features)
        states = torch.empty(len(wanted), embeddings.shape[1])
        for name, result in zip(self._results, (logits, states), strict=True):
            _bind(binding.bind_output, name, result)
        self._session.run_with_iobinding(binding)
        return logits, states

    def _binding(self, slots: range) -> onnxruntime.IOBinding:
        """The graph reads and writes these slots of the cache in place."""
        if slots not in self._bindings:
            if len(self._bindings) > 2 * self.slots:
                self._bindings.clear()
            self._bindings[slots] = binding = self._session.io_binding()
            for index in range(self._layers):
                for kind, whole in zip(_KINDS, self._cache.layer(index, self._like), strict=True):
                    _bind(binding.bind_input, f"{kind}{index}", whole[slots.start : slots.stop])
                    _bind(binding.bind_output, f"new_{kind}{index}", whole[slots.start : slots.stop])
        return self._bindings[slots]


def _bind(bind: Callable[..., None], name: str, tensor: Tensor) -> None:
    bind(name, "cpu", 0, np.float32, tensor.shape, tensor.data_ptr())


def convert(model: RivCotModel) -> None:
    """From now on the model decodes through the graph, which gives out no attention."""
    model.own_backend = partial(OnnxBackend, session=_session(model))
    if model.recipe.layout.writes_boxes:  # any other model may have its attention read from its own layers
        for layer in model.get_submodule(model.renderer.family.language).layers:
            layer.to("meta")
