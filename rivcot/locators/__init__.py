"""The locators that need no training. This file holds what the command line shows without loading anything."""

from modeling_rivcot.configuration_rivcot import LOCATORS

TRAINING_FREE = ("auto", "text", "attention", "detector", "tiles", "none")
NAMES = (*TRAINING_FREE, *LOCATORS)
DEFAULT_DETECTOR = "google/owlvit-base-patch32"
