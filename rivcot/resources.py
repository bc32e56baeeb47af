"""Where the cards, configs, metrics and the starter model lie."""

import hashlib
import os
from pathlib import Path

from modeling_rivcot.checkpoints import files_digest, weights_digest
from modeling_rivcot.limits import InputError

from .outputs.bases import bases_of

_PACKAGE = Path(__file__).parent
STARTER = _PACKAGE / "starter"
DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"


def resource(name: str) -> Path:
    """A data folder: inside the package when installed from a wheel, beside it in a checkout."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def model_source(model: str | os.PathLike[str] | None) -> str:
    """The folder or Hub name of a model. A folder goes before the name `starter`."""
    if model is None:
        return DEFAULT_MODEL
    return str(STARTER) if model == "starter" and not Path(model).exists() else os.fspath(model)


def model_identity(source: str) -> str:
    """What tells this model from another one, and from the same folder trained again. A Hub model has its name."""
    if not (folder := Path(source)).is_dir():
        return source
    parts = [files_digest(folder.glob("config.json")), *map(weights_digest, [folder, *bases_of(folder)])]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:32]


def find_config(name: str, kind: str = "") -> Path:
    """A config file, or the built-in one of that name in the folder `configs/kind`."""
    shipped = {path.stem: path for path in sorted((resource("configs") / kind).glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name not in shipped:
        raise InputError(f"there is no config file {name!r}; the built-in configs are {', '.join(shipped)}")
    return shipped[name]


def public_name(source: str) -> str:
    """A model or dataset as a card may name it: a folder without the path that leads to it."""
    return Path(source).resolve().name if Path(source).is_absolute() or Path(source).exists() else source
