"""Keeping a new adapter out of the folders that hold its base, since it could not be loaded without them."""

import os
from functools import partial
from pathlib import Path

from peft import PeftModel

from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel


def refuse_own_base(model: RivCotModel, folder: str | os.PathLike[str]) -> None:
    """Refuse a folder from which the weights under the adapter of `model` came."""
    if Path(folder).resolve() in model.source_folders:
        raise InputError(f"{folder} holds the model on which this adapter is trained: save it in another folder")


def _save(adapted: PeftModel, save_directory: str, *args: object, **kwargs: object) -> None:
    refuse_own_base(adapted.get_base_model(), save_directory)
    type(adapted).save_pretrained(adapted, save_directory, *args, **kwargs)


def guard_base(adapted: PeftModel) -> None:
    adapted.save_pretrained = partial(_save, adapted)
