"""The locators that need no training. This file loads none of them."""

from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import LOCATORS
from modeling_rivcot.parts import Parts

if TYPE_CHECKING:
    from .untrained import Untrained

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
UNTRAINED_LOCATORS: "Parts[type[Untrained]]" = Parts(
    {
        "auto": "auto.AutoLocator",
        "text": "text.TextLocator",
        "attention": "attention.AttentionLocator",
        "detector": "detector.DetectorLocator",
        "tiles": "tiles.TilesLocator",
        "none": "untrained.NoLocator",
    },
    __name__,
)
NAMES = (*UNTRAINED_LOCATORS, *LOCATORS)


def kind_of(name: object) -> "type[Untrained]":
    """What a locator of this name does beside the model. A model's own does nothing."""
    return UNTRAINED_LOCATORS[str(name) if name in UNTRAINED_LOCATORS else "none"]
