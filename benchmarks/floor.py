"""The time that a run's necessary arithmetic would take at the machine's best rate for a large matrix product."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from torch import Tensor, nn

from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import tower_layers
from modeling_rivcot.trace import Trace
from rivcot.inference.decoder import Decoder

from .measuring import Measure, matmul_rate


def _weights(module: nn.Module) -> int:
    return sum(layer.weight.numel() for layer in module.modules() if isinstance(layer, nn.Linear))


class Floor(ExitStack):
    """Counts linear layers and attention. Within its block it sees the tower read scenes, crops and views."""

    def __init__(self, model: RivCotModel) -> None:
        super().__init__()
        self.model, self._vision = model, 0

    def __enter__(self) -> Self:
        for layer in tower_layers(self.model.model):
            self.enter_context(layer.register_forward_pre_hook(self._count))
        return self

    def _count(self, layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        patches, width = arguments[0].shape[-2:]
        self._vision += arguments[0].numel() // width * (2 * _weights(layer) + 4 * patches * width)

    def report(self, measure: Measure, decoder: Decoder, traces: Sequence[Trace]) -> str:
        model, text, counts = self.model, self.model.config.get_text_config(), decoder.counts
        flops = sum(2 * len(trace.tokens) ** 2 * text.hidden_size * text.num_hidden_layers for trace in traces)
        flops += 2 * counts["tokens"] * _weights(model.get_submodule(model.renderer.family.language))
        flops += 2 * counts["choices"] * _weights(model.lm_head)
        rate = matmul_rate(model.device, model.dtype)
        vision, language = self._vision / rate, flops / rate
        return (
            f"floor at {rate / 1e9:.0f} GFLOP/s: {vision:.1f} s for vision and {language:.1f} s for language; "
            f"ours takes {measure.seconds / (vision + language):.2f} times that, in {counts['passes']} passes"
        )
