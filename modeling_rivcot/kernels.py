"""The choice of kernels: oneDNN for float32 products on a CPU, and attention without cuDNN on a GPU."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel


@cache
def _has_onednn() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


class _OneDnnLinear(nn.Linear):
    """PyTorch sends these products to MKL, which is slow on AMD processors and leaves their AVX-512 unused.

    oneDNN is in the same wheel, and its arithmetic is the same up to the order of additions.
    """

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        own = self._parameters  # read directly, since this runs hundreds of times a pass
        return torch.ops.mkldnn._linear_pointwise.default(input, own["weight"], own["bias"], "none", [], "")


def plain_linears(module: nn.Module) -> list[nn.Module]:
    """The layers that `fast_linears` acts on. `torch.backends.mkldnn.enabled = False` leaves none."""
    if not _has_onednn() or not torch.backends.mkldnn.enabled:
        return []
    layers = [layer for layer in module.modules() if type(layer) is nn.Linear and type(layer.weight) is nn.Parameter]
    return [layer for layer in layers if layer.weight.is_cpu and layer.weight.dtype == torch.float32]


@contextmanager
def fast_linears(layers: nn.Module | Sequence[nn.Module]) -> Iterator[None]:
    """Within this block, a module's linear layers, or those that `plain_linears` has listed, use oneDNN."""
    layers = plain_linears(layers) if isinstance(layers, nn.Module) else layers
    # Changing their class costs nothing for each call, unlike a torch function mode, which sees every operation.
    for layer in layers:
        object.__setattr__(layer, "__class__", _OneDnnLinear)
    try:
        yield
    finally:
        for layer in layers:
            object.__setattr__(layer, "__class__", nn.Linear)


def attention_for_any_length(device: torch.device) -> AbstractContextManager[object]:
    """cuDNN builds a graph for each new shape, and nearly every pass of the decoder has one."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
