"""What `--fast` does, given the model and the machine."""

import logging
from collections.abc import Callable
from importlib.util import find_spec

import torch
from transformers import PreTrainedConfig

from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel

from ...devices import cpu_has_bfloat16

logger = logging.getLogger(__name__)


def load_fast(load: Callable[[str | None], RivCotModel], config: PreTrainedConfig, device: torch.device) -> RivCotModel:
    """`load` gives the model in a dtype. What this returns can only answer: it cannot be trained or saved."""
    if device.type != "cpu":
        logger.warning("--fast does nothing: on a GPU the model runs in 16 bits already.")
        return load(None)
    if not all(map(find_spec, ("onnx", "threadpoolctl"))):
        raise InputError("--fast needs the package onnx: run `pip install '.[fast]'` in your clone of rivcot")
    from . import language, tower

    if parts := [part for part in (language, tower) if part.fits(config)]:
        model = load("float32")
        with torch.no_grad():
            for part in parts:
                part.convert(model)
        return model
    if cpu_has_bfloat16():
        return load("bfloat16")
    logger.warning("--fast does nothing: this model has no 8-bit form, and this processor has no bfloat16.")
    return load(None)
