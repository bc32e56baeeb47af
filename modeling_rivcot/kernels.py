"""Float32 matrix products on a CPU through oneDNN.

PyTorch sends them to MKL, which is slow on AMD processors and leaves their AVX-512 unused. oneDNN is in the same wheel.
The arithmetic is the same up to the order of additions. `torch.backends.mkldnn.enabled = False` turns this off.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


@cache
def _available() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def _product(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if (
        type(weight) in (Tensor, nn.Parameter)
        and weight.is_cpu
        and input.dtype == weight.dtype == torch.float32
        and _available()
        and torch.backends.mkldnn.enabled
        and not torch.is_grad_enabled()
        and not torch.is_autocast_enabled("cpu")
    ):
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return nn.functional.linear(input, weight, bias)


def linear(module: nn.Module, x: Tensor) -> Tensor:
    """`module(x)`. Adapted, quantised and offloaded layers are called as they are."""
    if type(module) is nn.Linear and not hasattr(module, "_hf_hook"):
        return _product(x, module.weight, module.bias)
    return module(x)


class _FastLinears(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_product if func is nn.functional.linear else func)(*args, **(kwargs or {}))


def fast_linears() -> AbstractContextManager[Any]:
    """Within this block, and in this thread only, stock modules take the same route."""
    return _FastLinears() if _available() else nullcontext()
