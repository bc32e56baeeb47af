"""Loading a model with the installed classes. No code from the checkpoint is run."""

import os
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig

from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import MODEL_CLASSES

from ..storage.resources import model_source


def load_config(source: str, revision: str | None = None) -> Any:
    if Path(source).is_dir():
        if not (Path(source) / "config.json").is_file():
            raise InputError(f"{source} is not a model folder: it has no config.json")
    elif not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise InputError(f"there is no model folder {source!r}")
    try:
        config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {source!r}: {str(error).splitlines()[0]}") from None
    if config.model_type not in MODEL_CLASSES:
        raise InputError(
            f"{source} is a {config.model_type!r} model; the supported types are {', '.join(MODEL_CLASSES)}"
        )
    return config


def load_weights(source: str, config: Any, **kwargs: Any) -> Any:
    try:
        return MODEL_CLASSES[config.model_type].from_pretrained(source, config=config, **kwargs)
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot load the model {source!r}: {str(error).splitlines()[0]}") from None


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
    if device.type == "cpu":
        return torch.float32
    return torch.bfloat16 if device.type == "cuda" and torch.cuda.is_bf16_supported(False) else torch.float16


def load_model(
    model: str | os.PathLike[str] | None = None, *, device: str | None = None, dtype: str | None = None
) -> Any:
    """A checkpoint, an adapter or a stock Hub model, ready to `reason`. By default the starter model.

    `device` defaults to the machine's accelerator, and `dtype` to float32 on a CPU and to 16 bits elsewhere.
    """
    source, place = model_source(model), pick_device(device)
    return load_weights(source, load_config(source), dtype=dtype or default_dtype(place)).to(place)
