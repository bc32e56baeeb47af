"""Finding the files of a checkpoint, and copying this code into one."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files
from transformers.utils import cached_file

ENTRY_MODULE = "modeling_rivcot"  # what every `auto_map` entry names, so that all classes come from one copy
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "token", "revision", "subfolder")
Hub = Mapping[str, object]


def find_file(source: str, name: str, **hub: object) -> Path | None:
    """A file of a local or Hub checkpoint, or None if it has none of that name."""
    found = cached_file(source, name, _raise_exceptions_for_missing_entries=False, **hub)
    return Path(found) if found else None


def copy_code(folder: Path) -> None:
    entry = str(Path(__file__).with_name(f"{ENTRY_MODULE}.py"))
    for file in {entry, *get_relative_import_files(entry)}:
        shutil.copyfile(file, folder / Path(file).name)
