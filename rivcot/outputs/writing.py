"""Writing files and folders so that they appear whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError

from .claims import Claim, claim_on, held
from .provenance import MANIFEST, Provenance, digest, files_in, objection, record_of


@contextmanager
def writing_weights(folder: Path) -> Iterator[None]:
    """safetensors has an error of its own for a write that fails."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(f"cannot write the weights to {folder}: {error}") from None


@contextmanager
def _staged(claim: Claim) -> Iterator[Path]:
    try:
        claim.scratch.mkdir()
        yield claim.scratch
    finally:
        claim.clear_scratch()


@contextmanager
def _claimed_file(claim: Claim, made: Provenance) -> Iterator[Path]:
    target = claim.path.resolve()
    with _staged(claim) as scratch:
        yield (new := scratch / f"new{claim.path.suffix}")
        claim.check()  # again, since the work may have taken hours
        # The record goes first, and so has to fit the old file too, should the new one not arrive.
        old = [digest(target)] if target.exists() and not objection(target, claim.command) else []
        (scratch / "record").write_text(replace(made, digests=[digest(new), *old]).to_json(), encoding="utf-8")
        (scratch / "record").replace(record_of(target))
        new.replace(target)


@contextmanager
def _own_file(path: Path, made: Provenance | None) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        if made:
            write_lines(record_of(path), [replace(made, digests=[digest(scratch)]).to_json()])
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def new_file(path: Path, made: Provenance | None = None) -> AbstractContextManager[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds.

    `path` is either claimed, or a file inside a folder that is the command's own. `made` is its record, if that
    says more than a claim knows.
    """
    claim = claim_on(path)
    return _claimed_file(claim, made or claim.provenance) if claim else _own_file(path, made)


def write_lines(path: Path, lines: Iterable[str], made: Provenance | None = None) -> None:
    with new_file(path, made) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(line + "\n" for line in lines)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, which takes the place of `folder` if the block succeeds."""
    target, taken = folder.resolve(), claim_on(folder)
    with nullcontext(taken) if taken else held(Claim(folder, "", folder=True)) as claim, _staged(claim) as scratch:
        (new := scratch / "new").mkdir()
        with writing_weights(folder):
            yield new
        (new / MANIFEST).write_text(claim.provenance.listing(new, files_in(new)).to_json(), encoding="utf-8")
        claim.check()  # again, since the work may have taken hours
        if target.exists():
            target.rename(scratch / "old")
        new.rename(target)
