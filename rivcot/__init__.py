"""Make a vision-language model look closer.

Each command is a function here, with its flags as keywords: see `help(rivcot.predict)`. `load_model` gives a model that
can `reason`. `CropCollator`, `RivCotTrainer` and `RivCotGRPOTrainer` serve a TRL script of your own. A mistake raises
`InputError`.
"""

import os

from modeling_rivcot.limits import InputError
from modeling_rivcot.parts import Parts

# Unless it finds this when it is imported, ONNX Runtime reports its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.3.0"
# In the order of `rivcot --help`. Each is imported on demand, so editors read them from `__init__.pyi`.
COMMANDS = Parts[object](
    {
        "ask": "inference.command.ask",
        "app": "integrations.app.command.app",
        "serve": "integrations.server.command.serve",
        "build": "data.command.build",
        "label": "labelling.command.label",
        "refine": "labelling.refining.command.refine",
        "inspect": "data.command.inspect",
        "train": "training.command.train",
        "predict": "inference.command.predict",
        "score": "scoring.command.score",
        "compare": "scoring.command.compare",
        "baseline": "scoring.command.baseline",
        "check": "scoring.checks.command.check",
        "translator": "counterfactual.coct.command.translator",
        "experiment": "experiments.command.experiment",
        "report": "reporting.command.report",
        "export": "hub.command.export",
        "push": "hub.command.push",
    },
    __name__,
)
PUBLIC = Parts[object](
    {
        **COMMANDS.places,
        "load_model": "inference.loading.load_model",
        "CropCollator": "training.collator.CropCollator",
        "RivCotTrainer": "training.trainer.RivCotTrainer",
        "RivCotGRPOTrainer": "training.grpo.trainer.RivCotGRPOTrainer",
        "Translator": "counterfactual.coct.translator.Translator",
    },
    __name__,
)
__all__ = ["InputError", *PUBLIC]


def __getattr__(name: str) -> object:
    if name not in PUBLIC:
        raise AttributeError(f"module 'rivcot' has no attribute {name!r}")
    return PUBLIC[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
