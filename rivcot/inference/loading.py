"""Loading a model with the installed classes. No code from the checkpoint is run."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel

from modeling_rivcot.checkpoints import ADAPTER_CONFIG, holder_of, save_with_adapters
from modeling_rivcot.configuration_rivcot import LOCATORS, PLAIN
from modeling_rivcot.families import FAMILIES
from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel, model_class
from modeling_rivcot.renderer import Renderer, recipe_of

from ..devices import default_dtype, pick_device
from ..locators.supply import Supply, check_locator
from ..outputs.bases import bases_of, register_adapter
from ..resources import model_source
from .decoder import Decoder
from .speed.backends import speed_up
from .stock_recipes import asked_as


def load_config(source: str, revision: str | None = None) -> PreTrainedConfig:
    if Path(source).is_dir():
        if not any((Path(source) / name).is_file() for name in ("config.json", ADAPTER_CONFIG)):
            raise InputError(f"{source} is not a model folder: it has no config.json")
    elif not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise InputError(f"there is no model folder {source!r}")
    try:
        holder, hub = holder_of("config.json", source, {"revision": revision})
        config = AutoConfig.from_pretrained(holder, trust_remote_code=False, **hub)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {source!r}: {str(error).splitlines()[0]}") from None
    if config.model_type not in FAMILIES:
        raise InputError(f"{source} is a {config.model_type!r} model; the supported types are {', '.join(FAMILIES)}")
    return config


def set_recipe(config: PreTrainedConfig, settings: Mapping[str, object], stock_format: str = PLAIN) -> None:
    """Give a stock model a recipe, in `stock_format` unless it names a format or a prompt. A trained one has one."""
    recipe = recipe_of(config)
    if not getattr(config, "rivcot", None):
        config.rivcot = asked_as(recipe, settings, stock_format).to_dict()
    elif other := [name for name in settings if getattr(recipe.changed(settings), name) != getattr(recipe, name)]:
        name = other[0]
        own = getattr(recipe, name)
        how = f"in the {name} {own}" if name in ("format", "notation") else f"with {name}={own!r}"
        raise InputError(f"this model was trained {how}; only a stock model takes another value")


def load_weights(source: str, config: PreTrainedConfig, **kwargs: object) -> RivCotModel:
    if bases_of(Path(source)):  # it may have been moved here, or trained elsewhere
        register_adapter(Path(source))
    try:
        model: RivCotModel = model_class(config.model_type).from_pretrained(source, config=config, **kwargs)
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot load the model {source!r}: {str(error).splitlines()[0]}") from None
    return _equipped(model)


def load_onto(source: str, config: PreTrainedConfig, device: str | None, dtype: str | None) -> RivCotModel:
    """The device `auto` spreads the model over all GPUs, and what does not fit on them over the CPU."""
    place = pick_device(None if device == "auto" else device)
    # Loading straight onto a GPU spares the CPU's memory a copy of the weights.
    device_map = "auto" if device == "auto" else None if place.type == "cpu" else place
    return load_weights(source, config, dtype=dtype or default_dtype(place), device_map=device_map)


def load_model(
    model: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    locator: str | None = None,
    **recipe: object,
) -> RivCotModel:
    """A checkpoint, an adapter or a stock Hub model, ready to `reason`. By default stock SmolVLM-500M.

    Args:
        device: By default the machine's accelerator. `auto` spreads the model over all GPUs.
        dtype: By default bfloat16 on a GPU that has it, and else float32.
        locator: The default for `reason`. Without it, a checkpoint has its own and a stock model has `auto`.
        **recipe: For a stock model, the keys of the recipe by which it is asked or trained, such as `format="rivcot"`.
    """
    source = model_source(model)
    config = load_config(source)
    is_stock = not getattr(config, "rivcot", None)
    if locator in LOCATORS:
        recipe, locator = {**recipe, "locator": locator}, None
    set_recipe(config, recipe)
    if locator:
        check_locator(locator, recipe_of(config))
    loaded = load_onto(source, config, device, dtype)
    loaded.stock_recipe_keys = recipe if is_stock else None
    loaded.default_locator, loaded.more_locators = locator, Supply(device=None if device == "auto" else device)
    return loaded


def _equipped(model: RivCotModel) -> RivCotModel:
    model.decoder_class = Decoder
    speed_up(model)
    return model


def adopt(model: PreTrainedModel) -> RivCotModel:
    """Make a model of a stock class, or of another copy of this code, one of ours in place. No weight is copied."""
    if isinstance(model, RivCotModel):
        return model
    own = model_class(model.config.model_type) if model.config.model_type in FAMILIES else None
    if own is None or own.__bases__[-1] not in type(model).__mro__:
        raise InputError(
            f"{type(model).__name__} is not supported: load a model of the type {', '.join(FAMILIES)} "
            "with `rivcot.load_model` or `AutoModelForImageTextToText`"
        )
    if not model.name_or_path:
        raise InputError("this model has no tokenizer, since it was not loaded from a checkpoint")
    renderer = Renderer.from_pretrained(model.name_or_path, model.config)
    model.__class__ = own
    model.add_parts()
    model.renderer = renderer
    model.source_folders = model.source_folders or (Path(model.name_or_path).resolve(),)
    save_with_adapters(getattr(model, "peft_config", {}).values(), model.save_recipe)
    return _equipped(model)
