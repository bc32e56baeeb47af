"""Adapters and the local models that they were trained on, without which they cannot be loaded."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from modeling_rivcot.limits import InputError


def bases_of(model: Path) -> list[Path]:
    """The local folders under an adapter, the nearest first. Loading it says what is wrong with a broken one."""
    chain = [model]
    with suppress(OSError, KeyError, TypeError, ValueError):
        while True:
            base = Path(json.loads((chain[-1] / "adapter_config.json").read_bytes())["base_model_name_or_path"])
            if base in chain or not base.is_dir():
                break
            chain.append(base)
    return chain[1:]


def _register() -> Path:
    """It lies with the caches, because a base is an input, and nothing is written into an input."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE) / "rivcot" / "adapters"


def register_adapter(folder: Path) -> None:
    """From now on, no command replaces a base of the adapter in `folder`, or of its checkpoints."""
    place = bytes(folder.resolve())
    with suppress(OSError):  # the adapter still knows its base's digest
        _register().mkdir(parents=True, exist_ok=True)
        (_register() / hashlib.sha256(place).hexdigest()[:32]).write_bytes(place)


def refuse_bases(output: Path, spared: Collection[Path] = ()) -> None:
    """Refuse to replace a folder on which an adapter outside it rests, other than on its `spared` parts."""
    target, kept = output.resolve(), {path.resolve() for path in spared}
    for entry in _register().glob("*") if target.is_dir() else ():
        run = Path(entry.read_text(errors="surrogateescape"))
        for adapter in (run, *run.glob("checkpoint-*")) if not run.is_relative_to(target) else ():
            if any(own.is_relative_to(target) and own not in kept for own in map(Path.resolve, bases_of(adapter))):
                raise InputError(
                    f"{output} holds the base of the adapter {adapter}, which could not be loaded without it. "
                    "Choose another output, or merge that adapter with `rivcot export model` and delete it"
                )
