"""Adapters that have been merged into their bases, kept on disk so that the next start need not merge them."""

import errno
import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import transformers
from huggingface_hub import constants

from modeling_rivcot.checkpoints import ADAPTER_CONFIG, Hub, find_file, lineage
from modeling_rivcot.modeling_rivcot import RivCotModel

from ..outputs.writing import writing_weights

logger = logging.getLogger(__name__)
_KEPT = 2
_MOST_BYTES = 4 * 2**30  # of one copy
_LIST = "files.txt"  # in a copy: the names and sizes that its files had when it was made


def _state(name: str, hub: Hub) -> object:
    """What changes when a checkpoint does: its folder's files, or its commit on the Hub. None if it is not here."""
    if (folder := Path(name)).is_dir():
        files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors"), *folder.glob("*.bin")])
        return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return find_file(name, ADAPTER_CONFIG, **hub) or find_file(name, "config.json", **hub)


def _place(source: str) -> Path | None:
    """Where the copy belongs. None for a model that is no adapter, or has not been downloaded yet."""
    try:
        states = [_state(*own) for own in lineage(source, {"local_files_only": True})]
    except (OSError, ValueError):  # loading it will say what is wrong
        return None
    if len(states) == 1 or None in states:
        return None
    name = hashlib.sha256(repr((transformers.__version__, states)).encode()).hexdigest()[:32]
    return Path(constants.HF_ASSETS_CACHE) / "rivcot" / "merged" / name


def _files(folder: Path) -> str:
    return "\n".join(f"{path.name} {path.stat().st_size}" for path in sorted(folder.iterdir()) if path.name != _LIST)


def _keep(model: RivCotModel, place: Path) -> None:
    scratch = place.with_suffix(f".{os.getpid()}")
    try:
        scratch.mkdir(parents=True)
        for old in sorted(place.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        with writing_weights(scratch):
            model.save_pretrained(scratch)
        (scratch / _LIST).write_text(_files(scratch))
        scratch.rename(place)
        gigabytes = model.get_memory_footprint() / 1e9
        logger.info("Kept the merged model (%.1f GB) in %s, for a quicker start.", gigabytes, place.parent)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:  # that means that another process was quicker
            logger.warning("The merged model could not be kept for the next start: %s", error)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def load_merged(source: str, load: Callable[[str], RivCotModel]) -> RivCotModel:
    """`load` gives the model of a folder or Hub name. It is called on the merged copy, if there is one."""
    if place := _place(source):
        with suppress(OSError, ValueError):  # there is none, or it is damaged
            if (place / _LIST).read_text() == _files(place):
                model = load(str(place))
                os.utime(place)
                return model
        shutil.rmtree(place, ignore_errors=True)
    model = load(source)
    # An adapter that was written again while it loaded has another place by now.
    if (now := _place(source)) and place in (None, now) and model.get_memory_footprint() <= _MOST_BYTES:
        _keep(model, now)
    return model
