"""Where the cards, configs, metrics and the starter model lie."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
STARTER = _PACKAGE / "starter"


def resource(name: str) -> Path:
    """A data folder: inside the package when installed from a wheel, beside it in a checkout."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def model_source(model: str | os.PathLike[str] | None) -> str:
    """The folder or Hub name of a model. Nothing, or `starter` where no folder has that name, is the starter model."""
    if model is None or (model == "starter" and not Path(model).exists()):
        return str(STARTER)
    return os.fspath(model)
