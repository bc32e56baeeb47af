"""Loading a LoRA adapter strictly. PEFT by itself only warns when an adapter's weights do not fit."""

import json
from pathlib import Path
from types import ModuleType

from safetensors import SafetensorError, safe_open
from torch import nn

from .checkpoint_files import Hub
from .limits import InputError

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"


def adapter_base(folder: Path, hub: Hub) -> tuple[str, dict[str, object]]:
    """The name of the model that the adapter was trained on, and the Hub arguments that fetch it."""
    config = json.loads((folder / ADAPTER_CONFIG).read_text(encoding="utf-8"))
    return config["base_model_name_or_path"], {**hub, "revision": config.get("revision"), "subfolder": ""}


def _peft() -> ModuleType:
    try:
        import peft
    except ImportError:
        raise InputError(
            "this checkpoint is a LoRA adapter: install peft, or load the folder that `rivcot export model` writes"
        ) from None
    return peft


def check_adapter(adapted: nn.Module, folder: Path) -> None:
    """Refuse stored weights that are not exactly those of the PEFT model `adapted`."""
    weights = _peft().get_peft_model_state_dict(adapted, save_embedding_layers=False)
    expected = {key: list(value.shape) for key, value in weights.items()}
    try:
        with safe_open(folder / ADAPTER_WEIGHTS, "pt") as file:
            stored = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118 (not a dict)
    except (OSError, SafetensorError) as error:
        raise InputError(f"the adapter weights in {folder} cannot be read: {error}") from None
    faults = [f"{key} is missing" for key in expected if key not in stored]
    faults += [f"{key} is unexpected" for key in stored if key not in expected]
    faults += [f"{key} has another shape" for key in stored if expected.get(key, stored[key]) != stored[key]]
    if faults:
        raise InputError(
            f"the adapter in {folder} does not fit its model ({len(faults)} faults): {'; '.join(faults[:3])}"
        )


def merge_adapter(model: nn.Module, folder: Path) -> None:
    """Fold the adapter in `folder` into the weights of `model`."""
    peft = _peft()
    adapted = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(folder)))
    check_adapter(adapted, folder)
    peft.set_peft_model_state_dict(adapted, peft.load_peft_weights(str(folder), device="cpu"))
    adapted.merge_and_unload()
    vars(model).pop("peft_config", None)
    model.requires_grad_(True).eval()
