"""A vision tower of SigLIP's design as two graphs, so that the pointer can stop after the first."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import pointer_layer, tower_layers

from .graph import RUNTIME, Graph


def fits(config: PreTrainedConfig) -> bool:
    vision = config.vision_config
    siglip = vision.model_type in ("idefics3_vision", "smolvlm_vision", "siglip_vision_model")
    reads_last_layer = getattr(config, "vision_feature_layer", -1) == -1
    return siglip and reads_last_layer and vision.hidden_act == "gelu_pytorch_tanh"


def _session(layers: Sequence[Any]) -> onnxruntime.InferenceSession:
    graph = Graph()
    shape = graph.node("Shape", tiles := graph.input("tiles"))
    hidden = graph.reshaped(tiles, -1, width := layers[0].embed_dim)

    def normed(value: str, norm: nn.LayerNorm) -> str:
        weights = graph.constant(norm.weight), graph.constant(norm.bias)
        return graph.node("LayerNormalization", value, *weights, epsilon=norm.eps)

    for layer in layers:
        attention, mlp = layer.self_attn, layer.mlp
        projections = [attention.q_proj], [attention.k_proj], [attention.v_proj]
        parts = graph.linears(normed(hidden, layer.layer_norm1), *projections)
        parts = [graph.node("Reshape", part, shape) for part in parts]
        seen = graph.node("MultiHeadAttention", *parts, domain=RUNTIME, num_heads=attention.num_heads)
        hidden = graph.node("Add", hidden, graph.linear(graph.reshaped(seen, -1, width), attention.out_proj))
        inner = graph.node("FastGelu", graph.linear(normed(hidden, layer.layer_norm2), mlp.fc1), domain=RUNTIME)
        hidden = graph.node("Add", hidden, graph.linear(inner, mlp.fc2))
    return graph.session([graph.node("Reshape", hidden, shape)])


def _forward(session: onnxruntime.InferenceSession | None, states: Tensor, *_: object, **__: object) -> Tensor:
    """A tile has no padding, so there is no mask to heed."""
    return torch.from_numpy(session.run(None, {"tiles": states.contiguous().numpy()})[0]) if session else states


def convert(model: RivCotModel) -> None:
    """The last layer of each half does the work of that half, and the others pass their input on."""
    layers = list(tower_layers(model.model))
    middle = pointer_layer(model.model) + 1
    for half in filter(None, (layers[:middle], layers[middle:])):
        session = _session(half)
        for layer in half:
            layer._modules.clear()
            layer.forward = partial(_forward, session if layer is half[-1] else None)
