"""The model of a run: loaded with its recipe, and with the right parts set to learn."""

import logging
import re
from collections.abc import Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset
from peft import PeftConfig, PeftModel, get_peft_model, load_peft_weights, set_peft_model_state_dict
from torch import nn
from transformers import PreTrainedConfig, set_seed
from transformers.utils import is_bitsandbytes_available
from trl import get_peft_config, get_quantization_config

from modeling_rivcot.checkpoints import ADAPTER_CONFIG, ADAPTER_WEIGHTS, check_adapter, find_file
from modeling_rivcot.configuration_rivcot import FORMATS, LOCATORS, Recipe
from modeling_rivcot.families import FAMILIES
from modeling_rivcot.family_smolvlm import SmolVlm
from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.renderer import recipe_of

from ..inference.loading import load_config, load_weights
from ..resources import model_source, public_name
from .arguments import DataArguments, Settings, TrainConfig
from .conversations import fitted
from .sharding import import_parts

logger = logging.getLogger(__name__)

_OF_THE_POINTER = ("pointer_size", "second_look", "pointer_depth", "pointer_steps")


def recipe_for(
    settings: Settings, config: PreTrainedConfig, checkpoint: Path | None = None, conversations: Sequence[Dataset] = ()
) -> Recipe:
    recipe = recipe_of(config, Recipe())
    if checkpoint and (checkpoint / "config.json").is_file():  # a run goes on with the tiles and markup that it had
        begun = recipe_of(load_config(str(checkpoint)))
        recipe = recipe.changed({"keep_aspect": begun.keep_aspect, "former_markup": begun.former_markup})
    recipe = settings.recipe.over(recipe).changed({"trained": True})
    if conversations:
        is_named = settings.recipe.format and not settings.is_built_in("format")
        recipe = fitted(recipe, chain(*conversations), [recipe.format] if is_named else FORMATS)
        logger.info(
            "Training in the format %s%s.", recipe.format, ", in the conversations' own wording" * recipe.own_wording
        )
    family = FAMILIES[config.model_type](config)
    for name in filter(settings.is_built_in, ("scene_size", "crop_size")):
        if (size := family.nearest_size(getattr(recipe, name))) != getattr(recipe, name):
            logger.info("This model does not read the config's %s, so it is %d.", name, size)
            recipe = recipe.changed({name: size})
    for size in (recipe.scene_size or family.default_size, recipe.crop_size or family.default_size):
        family.tile_shape((1, 1), size, recipe.keep_aspect)  # it refuses a tile that the model cannot read
    if not recipe.heads:
        settings.refuse_idle(_OF_THE_POINTER, "locator", "--locator pointer, in the format rivcot")
    if recipe.layout.writes_boxes and recipe.own_locator != recipe.locator:
        logger.warning("The %s serves the format rivcot alone: %s writes its boxes.", recipe.locator, recipe.format)
    if isinstance(settings.data, DataArguments) and settings.data.small_scenes and recipe.notation != "paper":
        raise InputError("small_scenes needs the notation paper, whose numbers do not depend on the scene's tile")
    return recipe


def prepare_model(
    settings: Settings, checkpoint: Path | None = None, conversations: Sequence[Dataset] = ()
) -> RivCotModel | PeftModel:
    options, training = settings.model, settings.training
    source = model_source(options.model_name_or_path)
    supervised = isinstance(training, TrainConfig)
    if supervised and options.use_peft and (Path(source) / ADAPTER_CONFIG).exists():
        raise InputError(
            f"{options.model_name_or_path} is itself an adapter; merge it with `rivcot export model` and train on that"
        )
    config = load_config(source, options.model_revision)
    config.rivcot = recipe_for(settings, config, checkpoint, conversations).to_dict()
    loading = {"revision": options.model_revision, "dtype": options.dtype, **(training.model_init_kwargs or {})}
    training.model_init_kwargs = None
    tower_learns = supervised and training.vision_learning_rate > 0
    tower = FAMILIES[config.model_type].tower
    if options.load_in_4bit or options.load_in_8bit:
        if not options.use_peft or not is_bitsandbytes_available():
            raise InputError("quantised training needs use_peft, and bitsandbytes (the extra `qlora`)")
        quantization = get_quantization_config(options)
        quantization.llm_int8_skip_modules = [tower, "lm_head", "pointer"]
        loading.update(quantization_config=quantization, device_map={"": training.device})
    import_parts(config)
    loading["attn_implementation"] = options.attn_implementation
    if options.use_peft and not supervised and find_file(source, ADAPTER_CONFIG, revision=loading["revision"]):
        return _with_own_adapter(source, config, loading)
    model = load_weights(source, config, **loading)
    model.master_weights = options.dtype in (None, "auto")  # a dtype that is named stays
    if supervised and training.box_guidance:
        if not isinstance(model.renderer.family, SmolVlm) or len(model.renderer.encode("10")) != 2:
            raise InputError(
                "box_guidance needs SmolVLM, whose tokens cover the picture evenly and hold one digit each"
            )
        if model.recipe.notation != "paper":
            raise InputError("box_guidance needs the notation paper")
        model.get_submodule(model.renderer.family.language).set_attn_implementation("eager")  # to see its weights
    if not options.use_peft:
        return model

    lora = get_peft_config(options)
    lora.task_type = None  # PEFT's task wrappers would add arguments to our forward pass
    lora.revision = options.model_revision
    lora.target_modules = _lora_targets(model, options.lora_target_modules, frozen_parts(model, tower_learns))
    save_heads_with(lora, model)
    set_seed(training.seed)
    return get_peft_model(model, lora)


def _with_own_adapter(source: str, config: PreTrainedConfig, loading: dict[str, Any]) -> PeftModel:
    """An adapter on its base, unmerged. It goes on learning, so the result needs that base alone."""
    weights = find_file(source, ADAPTER_WEIGHTS, revision=loading["revision"])
    if weights is None:
        raise InputError(f"the adapter weights in {source} cannot be read: there is no {ADAPTER_WEIGHTS}")
    folder = weights.parent
    adapter = PeftConfig.from_pretrained(str(folder))
    if set(adapter.modules_to_save or ()) & LOCATORS.keys() != set(recipe_of(config).heads):
        raise InputError(
            f"the adapter {source} was trained with another locator; to change that, start from `rivcot export model`"
        )
    logger.info("The adapter of %s goes on learning, with its own rank and layers.", public_name(source))
    adapter.inference_mode = False
    base = load_weights(adapter.base_model_name_or_path, config, **{**loading, "revision": adapter.revision})
    model = get_peft_model(base, adapter)
    check_adapter(model, folder)
    set_peft_model_state_dict(model, load_peft_weights(str(folder), device="cpu"))
    return model


def save_heads_with(adapter: PeftConfig, model: RivCotModel) -> None:
    """A locator's head has no pretrained weights to adapt, so it is trained whole and stored in the adapter."""
    adapter.modules_to_save = sorted({*(adapter.modules_to_save or ()), *model.recipe.heads}) or None


def fitted_adapter(config: PeftConfig, model: RivCotModel, frozen: Sequence[str]) -> PeftConfig:
    config = copy(config)
    save_heads_with(config, model)
    # By name alone, `q_proj` or `all-linear` would reach into a frozen tower.
    if frozen and not getattr(config, "exclude_modules", True):
        config.exclude_modules = "|".join(rf"{re.escape(part)}\..*" for part in frozen)
    return config


def frozen_parts(model: RivCotModel, tower_learns: bool) -> list[str]:
    """The paths of the modules that do not learn. Those for sound never get a gradient, which DDP cannot abide."""
    sound = [f"model.{name}" for name, _ in model.model.named_children() if "audio" in name]
    return sound if tower_learns else [*sound, model.renderer.family.tower]


def _lora_targets(model: nn.Module, wanted: list[str] | str | None, frozen: list[str]) -> list[str]:
    """The linear layers to adapt. By name alone, `q_proj` or `all-linear` would reach into a frozen tower."""
    endings = [wanted] if isinstance(wanted, str) else wanted or ["all-linear"]
    names = [
        name
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear)
        and name != "lm_head"
        and not name.startswith(tuple(f"{part}." for part in (*frozen, "pointer")))
        and any(ending == "all-linear" or f".{name}".endswith(f".{ending}") for ending in endings)
    ]
    if not names:
        raise InputError(f"lora_target_modules {endings} match no trainable linear layer")
    return names
