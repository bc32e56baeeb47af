"""Teach a vision-language model to look closer while it reasons.

Each command is a function here, with its flags as keywords: see `help(rivcot.predict)`. `load_model` gives a model that
can `reason`. `CropCollator`, `RivCotTrainer` and `RivCotGRPOTrainer` serve a TRL script of your own. A mistake raises
`InputError`.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

# Unless it finds this when it is imported, ONNX Runtime reports its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
# Each public name with its module, which is imported on demand: several of them import torch.
_MODULES = {
    "CropCollator": "training.collator",
    "RivCotGRPOTrainer": "training.grpo.trainer",
    "RivCotTrainer": "training.trainer",
    "Translator": "coct.translator",
    "app": "workflows.answers",
    "ask": "workflows.answers",
    "baseline": "workflows.scores",
    "build": "workflows.builds",
    "check": "workflows.checks",
    "compare": "workflows.scores",
    "experiment": "workflows.experiments",
    "export": "workflows.exports",
    "inspect": "workflows.inspections",
    "label": "workflows.labels",
    "load_model": "inference.loading",
    "predict": "workflows.predictions",
    "push": "workflows.uploads",
    "refine": "workflows.labels",
    "report": "workflows.exports",
    "score": "workflows.scores",
    "serve": "workflows.servers",
    "train": "training.run",
    "translator": "workflows.translators",
}
__all__ = [
    "CropCollator",
    "InputError",
    "RivCotGRPOTrainer",
    "RivCotTrainer",
    "Translator",
    "app",
    "ask",
    "baseline",
    "build",
    "check",
    "compare",
    "experiment",
    "export",
    "inspect",
    "label",
    "load_model",
    "predict",
    "push",
    "refine",
    "report",
    "score",
    "serve",
    "train",
    "translator",
]

if TYPE_CHECKING:
    from .coct.translator import Translator
    from .inference.loading import load_model
    from .training.collator import CropCollator
    from .training.grpo.trainer import RivCotGRPOTrainer
    from .training.run import train
    from .training.trainer import RivCotTrainer
    from .workflows.answers import app, ask
    from .workflows.builds import build
    from .workflows.checks import check
    from .workflows.experiments import experiment
    from .workflows.exports import export, report
    from .workflows.inspections import inspect
    from .workflows.labels import label, refine
    from .workflows.predictions import predict
    from .workflows.scores import baseline, compare, score
    from .workflows.servers import serve
    from .workflows.translators import translator
    from .workflows.uploads import push
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'rivcot' has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
