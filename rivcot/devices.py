"""Where a model runs, in which precision, and giving its memory back."""

import gc

import torch

from modeling_rivcot.limits import InputError


def pick_device(name: str | None = None) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name or accelerator or "cpu")
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; give cpu, cuda, cuda:N or mps") from None
    if device.type != "cpu" and (accelerator is None or device.type != accelerator.type):
        raise InputError(f"this machine has no {device.type} device")
    return device


def default_dtype(device: torch.device) -> torch.dtype:
    """Never float16, in which Qwen2.5-VL and Gemma 4 overflow."""
    has_bfloat16 = device.type == "mps" or (device.type == "cuda" and torch.cuda.is_bf16_supported(False))
    return torch.bfloat16 if has_bfloat16 else torch.float32


def cpu_has_bfloat16() -> bool:
    """Whether this CPU multiplies in bfloat16 itself, which is then much the faster. Others would emulate it."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def free_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
