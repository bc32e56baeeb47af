"""The record of what made an output. Replacing, resuming, scoring and uploading all read it."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from .privacy import public

MANIFEST = ".rivcot-files.json"
# What git, Jupyter, a file browser, Python and `evaluate.load` leave in a folder. It is neither ours nor in the way.
_BYSTANDER = re.compile(
    r"\.git\w*|\.ipynb_checkpoints|\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory|__pycache__|.*\.py\.lock"
)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_bystander(path: Path) -> bool:
    return bool(_BYSTANDER.fullmatch(path.name))


def walk(folder: Path) -> Iterator[Path]:
    """Its files and links, and each bystander as a whole."""
    for path in sorted(folder.glob("*")):
        yield from walk(path) if path.is_dir() and not path.is_symlink() and not is_bystander(path) else [path]


def files_in(folder: Path) -> list[str]:
    own = (path for path in walk(folder) if not is_bystander(path) and path.name != MANIFEST)
    return [path.relative_to(folder).as_posix() for path in own]


def record_of(path: Path) -> Path:
    """A folder's record lies inside it, and a file's beside it."""
    return path / MANIFEST if path.is_dir() else path.with_name(f".{path.name}.rivcot")


@dataclass(frozen=True)
class Provenance:
    command: str = ""  # such as "build table"
    settings: Mapping[str, object] = field(default_factory=dict)  # as the user gave them
    # What the result depends on: the digests of its model and data, and the settings that would change it.
    identity: Mapping[str, object] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)  # of a finished folder, each with its digest
    digests: list[str] = field(default_factory=list)  # that a single file may have
    questions: Mapping[str, str] = field(default_factory=dict)  # of predictions: each id, and its question's digest

    @classmethod
    def of(cls, path: Path) -> "Provenance | None":
        """None for an output without a record, which is the user's."""
        try:
            stored = json.loads(record_of(path.resolve()).read_bytes())
            # The first release listed a folder's files, and nothing else.
            return cls(files=dict.fromkeys(stored, "")) if isinstance(stored, list) else cls(**stored)
        except (OSError, TypeError, ValueError):
            return None

    def listing(self, folder: Path, names: Iterable[str]) -> "Provenance":
        return replace(self, files={name: digest(folder / name) for name in names})

    def to_json(self) -> str:
        shared = {"settings": public(self.settings), "identity": public(self.identity)}
        return json.dumps({name: value for name, value in {**asdict(self), **shared}.items() if value}, indent=1)

    def changes(self, identity: Mapping[str, object]) -> list[str]:
        """The names under which `identity` differs from the recorded one."""
        now = public(identity)
        return [name for name in {**now, **self.identity} if now.get(name) != self.identity.get(name)]

    def changed_file(self, folder: Path) -> str | None:
        """As `objection`, for a folder whose other files stay where they are."""
        for name, written in self.files.items():
            if (folder / name).is_symlink() or ((folder / name).is_file() and digest(folder / name) != written):
                return f"holds {name}, which was changed after it was written"
        return None


def objection(path: Path, command: str) -> str | None:
    """Why replacing `path` could lose someone's work, as words that follow its name. None if it could not."""
    present = files_in(path) if path.is_dir() else []
    if not (present or (path.is_file() and path.stat().st_size)):
        return None
    made = Provenance.of(path) or Provenance()
    if foreign := set(present).difference(made.files):
        return f"holds files that this command did not write, such as {min(foreign)}"
    if made.command != command:
        return f"was written by `rivcot {made.command}`" if made.command else f"was not written by `rivcot {command}`"
    if path.is_file() and digest(path) not in made.digests:
        return f"was changed after `rivcot {command}` wrote it"
    return made.changed_file(path)
