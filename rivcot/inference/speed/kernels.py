"""oneDNN for float32 products on a CPU."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh

_AVX2_TOKENS = 128
_PARTS = 16  # of a weight, for the cores to share


@cache
def _has_onednn() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


@cache
def _has_avx512() -> bool:
    """With AVX2 alone, MKL is the faster for many tokens, and oneDNN's GELU is slower than PyTorch's."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def _is_amd() -> bool:
    return "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def _in_parts(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """On AMD processors MKL gives a product with few tokens to one core, but shares out a batch of products."""
    outputs, inputs = weight.shape
    parts = weight.reshape(math.gcd(outputs, _PARTS), -1, inputs)
    product = torch.bmm(parts, input.reshape(-1, inputs).T.expand(len(parts), -1, -1))
    product = product.view(outputs, -1).T.contiguous().view(*input.shape[:-1], outputs)
    return product if bias is None else product.add_(bias)


def _is_plain_inference() -> bool:
    return not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


class _OneDnnLinear(nn.Linear):
    """PyTorch sends these products to MKL, which on AMD processors is slow for few tokens and uses no AVX-512.

    oneDNN is in the same wheel, and its arithmetic is the same up to the order of additions.
    """

    def forward(self, input: Tensor) -> Tensor:
        tokens = input.numel() // self.in_features
        if tokens in (1, 2) and _is_amd() and _is_plain_inference():
            return _in_parts(input, self.weight, self.bias)
        # For a single token, oneDNN takes longer to lay the weights out than MKL takes to multiply.
        if not _is_plain_inference() or tokens == 1 or (tokens > _AVX2_TOKENS and not _has_avx512()):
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


def _fused_mlp(mlp: nn.Module, states: Tensor) -> Tensor:
    first = mlp.get_submodule("fc1")
    inner = torch.ops.mkldnn._linear_pointwise.default(states, first.weight, first.bias, "gelu", [], "tanh")
    return mlp.get_submodule("fc2")(inner)


@contextmanager
def fast_tower(tower: nn.Module) -> Iterator[None]:
    """As `fast_linears`. With AVX-512, oneDNN also applies the activation of SigLIP's MLPs, in the same pass."""
    layers = plain_linears(tower)
    mlps = [
        mlp
        for mlp in (tower.modules() if _is_plain_inference() else ())
        if isinstance(getattr(mlp, "activation_fn", None), GELUTanh) and getattr(mlp, "fc1", None) in layers
        if "forward" not in vars(mlp)  # as it is where accelerate moves the weights
    ]
    with ExitStack() as undo, fast_linears(layers):
        for mlp in mlps if _has_avx512() else ():
            vars(mlp)["forward"] = partial(_fused_mlp, mlp)
            undo.callback(vars(mlp).pop, "forward", None)
        if mlps and (embeddings := getattr(tower, "embeddings", None)):
            # The patches come transposed. Each layer would inherit that, and each norm would copy them.
            undo.enter_context(embeddings.register_forward_hook(lambda _, __, patches: patches.contiguous()))
        yield
