"""A checkpoint's files and its code. Adapters are loaded strictly, since PEFT only warns when weights do not fit."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Protocol

from safetensors import SafetensorError, safe_open

from .limits import InputError

if TYPE_CHECKING:  # commands take the digests from here before they load anything heavy
    from torch import nn

ENTRY_MODULE = "modeling_rivcot"  # what every `auto_map` entry names, so that all classes come from one copy
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "token", "revision", "subfolder")
_OWN_PARTS = "\n\n# This checkpoint's own parts and class. transformers fetches only the files that an import names.\n"
Hub = Mapping[str, object]
_BLOCK, _BLOCKS = 2**16, 2**10
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_FULL_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
BASE_DIGEST = "rivcot_base_digest"  # a key of an adapter's config.json
_TRAINERS_FILE = re.compile(r"adapter_model\.|training_args|optimizer|scheduler|scaler|rng_state|pytorch_model_fsdp")


def find_file(source: str, name: str, **hub: object) -> Path | None:
    """A file of a local or Hub checkpoint, or None if it has none of that name."""
    from transformers.utils import cached_file

    found = cached_file(source, name, _raise_exceptions_for_missing_entries=False, **hub)
    return Path(found) if found else None


def copy_code(folder: Path, model_type: str, places: Iterable[str]) -> None:
    """The entry module with all that it imports, and with the parts at `places` where this copy has them."""
    from transformers.dynamic_module_utils import get_relative_import_files

    entry, parts = Path(__file__).with_name(f"{ENTRY_MODULE}.py"), dict[Path, str]()
    for module, _, name in sorted(place.partition(".") for place in places):
        if (path := entry.with_name(f"{module}.py")).is_file():
            parts[path] = f"from .{module} import {name}\n"
    for file in {*parts, *(Path(own) for start in (entry, *parts) for own in get_relative_import_files(start))}:
        shutil.copyfile(file, folder / file.name)
    code, imports = entry.read_text(encoding="utf-8").partition(_OWN_PARTS)[0], "".join(parts.values())
    (folder / entry.name).write_text(f"{code}{_OWN_PARTS}{imports}\nmodel_class({model_type!r})\n", encoding="utf-8")


def files_digest(paths: Iterable[Path]) -> str:
    """Of a file past 64 MiB, blocks that are spread evenly over it are read. Training changes nearly all of them."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for start in range(0, size, max(_BLOCK, size // _BLOCKS)):
                file.seek(start)
                digest.update(file.read(_BLOCK))
    return digest.hexdigest()[:32]


def weights_digest(folder: Path) -> str:
    return files_digest([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])


class _AdapterConfig(Protocol):
    """PEFT's config. Remote code must load without PEFT, so it cannot be imported here."""

    save_pretrained: Callable[..., None]


def _refuse_two_runs(folder: Path) -> None:
    for name in _FULL_WEIGHTS:
        if (folder / name).exists():
            raise InputError(
                f"{folder} holds both an adapter, {ADAPTER_WEIGHTS}, and a full model, {name}. Move the older one "
                f"out: either {ADAPTER_WEIGHTS} and {ADAPTER_CONFIG}, or {name}. The recipe there is the newer one's"
            )


def refuse_loose_adapter(model: "nn.Module") -> None:
    """PEFT changes a model in place. Saved without PEFT's wrapper, its weights have names that nothing loads."""
    if getattr(model, "_hf_peft_config_loaded", False):  # transformers added this adapter, and saves it as one
        return
    if any(".base_layer." in name for name, _ in model.named_parameters()):
        raise InputError(
            "this model still has the LoRA layers of an earlier run, and could not be loaded once saved. Use that "
            "run's `trainer.model` or its `merge_and_unload()`, or load the model again"
        )


def lineage(source: str, hub: Hub) -> list[tuple[str, Hub]]:
    """A checkpoint and, while it is an adapter, the one that it was trained on; each with its Hub arguments."""
    chain = [(source, hub)]
    while found := find_file(source, ADAPTER_CONFIG, **hub):
        if Path(source).is_dir():
            _refuse_two_runs(found.parent)
        config = json.loads(found.read_text(encoding="utf-8"))
        base = config.get("base_model_name_or_path")
        if not base or base in (name for name, _ in chain):
            raise InputError(f"the adapter {source} names no base model other than itself, in its {ADAPTER_CONFIG}")
        if not Path(base).is_dir() and not re.fullmatch(r"[\w-][\w.-]*(?:/[\w.-]+)?", base):
            raise InputError(f"the adapter {source} was trained on the folder {base}, which is no longer there")
        source, hub = base, {**hub, "revision": config.get("revision"), "subfolder": ""}
        chain.append((source, hub))
    return chain


def base_digest(adapter: Path) -> str | None:
    """Of the weights under the adapter in this folder, if they are in a local one. The Hub's have a revision."""
    base = json.loads((adapter / ADAPTER_CONFIG).read_text(encoding="utf-8")).get("base_model_name_or_path")
    return weights_digest(Path(base)) if base and Path(base).is_dir() else None


def _refuse_other_base(adapter: Path) -> None:
    config = adapter / "config.json"
    known = json.loads(config.read_text(encoding="utf-8")).get(BASE_DIGEST) if config.is_file() else None
    if known and base_digest(adapter) not in (None, known):
        raise InputError(
            f"the base of the adapter {adapter} has other weights than it was trained on: it has been trained further "
            f"or replaced. Point base_model_name_or_path in its {ADAPTER_CONFIG} at a copy of the earlier weights"
        )


def _refuse_other_weights(adapter: Path) -> None:
    """Some training scripts save a projector or a tower beside the adapter, each in a way of its own."""
    for path in sorted(adapter.iterdir()):
        if path.suffix in (".bin", ".pt", ".pth", ".safetensors") and not _TRAINERS_FILE.match(path.name):
            raise InputError(
                f"{adapter} holds {path.name} beside its adapter, and those weights would not be loaded. Merge them "
                "with the script that trained them, or move that file out if the model does not need it"
            )


def holder_of(name: str, source: str, hub: Hub) -> tuple[str, Hub]:
    """The checkpoint itself or, if it is an adapter without a file of that name, the nearest base that has one."""
    if find_file(source, name, **hub):
        return source, hub
    chain = lineage(source, hub)
    return next(((own, own_hub) for own, own_hub in chain if find_file(own, name, **own_hub)), chain[-1])


def save_with_adapters(configs: Iterable[_AdapterConfig], save: Callable[[Path], None]) -> None:
    """Call `save` on each folder that an adapter is saved in. Its config is all that PEFT calls on the way."""

    def save_pretrained(config: _AdapterConfig, save_directory: str, **kwargs: object) -> None:
        type(config).save_pretrained(config, save_directory, **kwargs)
        save(Path(save_directory))

    for config in configs:
        config.save_pretrained = MethodType(save_pretrained, config)


def _peft() -> ModuleType:
    try:
        import peft
    except ImportError:
        raise InputError(
            "this checkpoint is a LoRA adapter: install peft, or load the folder that `rivcot export model` writes"
        ) from None
    return peft


def check_adapter(adapted: "nn.Module", folder: Path) -> None:
    """Refuse stored weights that are not exactly those of the PEFT model `adapted`, with or without embeddings."""
    _refuse_other_base(folder)
    _refuse_other_weights(folder)
    needed = _peft().get_peft_model_state_dict(adapted, save_embedding_layers=False)
    allowed = _peft().get_peft_model_state_dict(adapted, save_embedding_layers=True)
    shapes = {key: list(value.shape) for key, value in allowed.items()}
    try:
        with safe_open(folder / ADAPTER_WEIGHTS, "pt") as file:
            stored = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118 (not a dict)
    except (OSError, SafetensorError) as error:
        raise InputError(f"the adapter weights in {folder} cannot be read: {error}") from None
    faults = [f"{key} is missing" for key in needed if key not in stored]
    faults += [f"{key} is unexpected" for key in stored if key not in shapes]
    faults += [f"{key} has another shape" for key in stored if shapes.get(key, stored[key]) != stored[key]]
    if faults:
        raise InputError(
            f"the adapter in {folder} does not fit its model ({len(faults)} faults): {'; '.join(faults[:3])}"
        )


def merge_adapter(model: "nn.Module", source: str, hub: Hub) -> None:
    """Fold an adapter into the weights of `model`."""
    weights = find_file(source, ADAPTER_WEIGHTS, **hub)
    if weights is None:
        raise InputError(f"the adapter weights in {source} cannot be read: there is no {ADAPTER_WEIGHTS}")
    for name in ("non_lora_state_dict.bin", "non_lora_trainables.bin"):  # from the Hub, only what is asked for comes
        find_file(source, name, **hub)
    peft, folder = _peft(), weights.parent
    adapted = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(folder)))
    check_adapter(adapted, folder)
    peft.set_peft_model_state_dict(adapted, peft.load_peft_weights(str(folder), device="cpu"))
    adapted.merge_and_unload()
    vars(model).pop("peft_config", None)
    model.requires_grad_(True).eval()
