"""The model's own layers, with our CPU kernels and with drafts."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from modeling_rivcot.backends import Backend, Feed, PackedBackend, PlainBackend, has_full_attention
from modeling_rivcot.modeling_rivcot import RivCotModel

from .kernels import fast_linears, fast_tower, plain_linears

_CPU_DRAFT_ROWS = 12  # with more, a CPU's pass is bound by arithmetic, and wrong guesses cost what right ones save


class _WithKernels(Backend[Any]):
    def __init__(self, model: RivCotModel, slots: int) -> None:
        super().__init__(model, slots)
        self._linears = plain_linears(model.get_submodule(self.family.language)) + plain_linears(model.lm_head)

    def run(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        with fast_linears(self._linears):
            return super().run(feeds)


class _Packed(_WithKernels, PackedBackend):
    def __init__(self, model: RivCotModel, slots: int) -> None:
        super().__init__(model, slots)
        self.draft_rows = _CPU_DRAFT_ROWS if self.device.type == "cpu" else slots


class _Plain(_WithKernels, PlainBackend):
    """The stock cache cannot take a wrong guess back."""


def speed_up(model: RivCotModel) -> None:
    model.own_backend = _Packed if has_full_attention(model.config.get_text_config()) else _Plain
    model.model.tower_kernels = fast_tower
