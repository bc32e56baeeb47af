"""Teach a vision-language model to look closer while it reasons.

The public Python interface is `load_model`, `InputError`, `Translator`, and the `reason` method of a loaded model.
"""

from typing import TYPE_CHECKING, Any

from modeling_rivcot.limits import InputError

if TYPE_CHECKING:
    from .coct.translator import Translator
    from .inference.loading import load_model

__all__ = ["InputError", "Translator", "load_model"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name == "load_model":  # on demand, because it imports torch
        from .inference.loading import load_model

        return load_model
    if name == "Translator":
        from .coct.translator import Translator

        return Translator
    raise AttributeError(f"module 'rivcot' has no attribute {name!r}")
