"""The recipe in which a model that a script has loaded is trained."""

from collections.abc import Mapping

from peft import PeftModel
from transformers import PreTrainedModel

from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.renderer import Renderer, recipe_of, stock_recipe

from ..inference.loading import adopt
from ..locators.supply import Supply
from .base_guard import guard_base


def formats_open_to(model: PreTrainedModel | PeftModel, settings: Mapping[str, object]) -> set[str]:
    """The format that the user has named; or else all, among which conversations then choose."""
    named = settings.get("format") or (getattr(model, "stock_recipe_keys", None) or {}).get("format")
    return {str(named)} if named else set(FORMATS)


def with_recipe(model: PreTrainedModel | PeftModel, settings: Mapping[str, object]) -> RivCotModel:
    """The model itself, under any adapter, changed in place to carry the recipe that `rivcot train` would give it.

    That is its own, or for a stock model the paper's, with `settings` over it. A stock model is otherwise asked for
    its answer directly, and training in that format would teach no boxes.
    """
    base = model.get_base_model() if isinstance(model, PeftModel) else model
    if not isinstance(base, PreTrainedModel):
        raise InputError(f"give the model itself, as `rivcot.load_model` returns it, not {type(base).__name__}")
    core = adopt(base)
    if isinstance(model, PeftModel):
        guard_base(model)
    config, renderer = core.config, core.renderer
    if core.stock_recipe_keys is None:
        recipe = recipe_of(config, Recipe())
    else:
        recipe = stock_recipe(config, Recipe()).changed(core.stock_recipe_keys)
    recipe = recipe.changed({**settings, "trained": True})
    if not recipe.heads and (idle := settings.keys() & {"pointer_size", "second_look", "pointer_depth"}):
        raise InputError(f'{min(idle)} would do nothing without locator="pointer", in the format rivcot')
    core.renderer = Renderer(renderer.tokenizer, renderer.family, recipe, renderer.stock_files)
    heads = (getattr(core, name, None) for name in recipe.heads)
    if isinstance(model, PeftModel) and not all(hasattr(head, "original_module") for head in heads):
        raise InputError(
            'this adapter would be saved without the pointer: load the model with locator="pointer", and give '
            'LoraConfig modules_to_save=["pointer"]; or leave the adapter to RivCotTrainer\'s peft_config'
        )
    core.fit_heads(recipe)
    config.rivcot, core.stock_recipe_keys, core.default_locator = recipe.to_dict(), None, None
    if recipe.crop_text:  # for the answers that a trainer asks of it
        core.more_locators = core.more_locators or Supply()
    return core
