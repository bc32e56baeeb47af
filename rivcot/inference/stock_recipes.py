"""How a model that we have not trained is asked."""

from collections.abc import Mapping
from typing import Any

from modeling_rivcot.configuration_rivcot import PLAIN, Recipe


def asked_as(recipe: Recipe, settings: Mapping[str, Any], stock_format: str = PLAIN) -> Recipe:
    """The recipe of a model that we have not trained, in `stock_format` unless the settings imply another."""
    given = {name: value for name, value in settings.items() if value is not None}
    if given.get("notation") == "tool":  # it asks for the very region that it wants
        return recipe.changed({"format": "rivcot", "crop_growth": 0.0, **given})
    return recipe.changed({**({} if "prompt" in given else {"format": stock_format}), **given})
