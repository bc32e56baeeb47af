"""What `CropCollator`'s batch checks, and settles, when it reaches the model."""

from dataclasses import dataclass, replace
from typing import NoReturn
from weakref import WeakKeyDictionary

import torch
from transformers import PreTrainedModel

from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.renderer import Renderer

from .conversations import in_format, narrowed

_SAME_MODEL = "give the trainer the very model that the collator was given, not its name or a second copy"
_formats_left = WeakKeyDictionary[Renderer, set[str]]()  # by a model's renderer: those that fit all its batches so far


@dataclass
class PendingTiles:
    """Stands for the tower's output in a batch until our hook encodes its tiles.

    A stock model ignores `tiles`, and would train without seeing a picture. It reads this instead, and stops.
    """

    recipe: Recipe
    formats: set[str] | None = None  # of a batch of conversations

    @property
    def pooler_output(self) -> NoReturn:
        raise InputError(f"this model cannot see the pictures of CropCollator's batch: {_SAME_MODEL}")

    def meet(self, backbone: PreTrainedModel) -> None:
        """A model that learns in one recipe must not be saved with another.

        Conversations tell the model their format here, because the collator may run in another process.
        """
        renderer: Renderer = backbone.renderer
        own = renderer.recipe
        if self.formats and torch.is_grad_enabled():
            try:
                left = _formats_left[renderer] = narrowed(_formats_left.get(renderer, FORMATS), self.formats)
            except InputError as error:
                raise InputError(f"a batch differs from those before it: {error}") from None
            own = replace(in_format(own, left), own_wording=own.own_wording or self.recipe.own_wording)
            renderer.recipe, renderer.family.config.rivcot = own, own.to_dict()
        told = {"format": own.format, "own_wording": own.own_wording} if self.formats else {}
        if backbone.training and self.recipe.changed(told) != own:
            raise InputError(f"this model has another recipe than CropCollator's batch: {_SAME_MODEL}")
