"""One writer for each output."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from modeling_rivcot.limits import InputError

FOLDER_LOCK = "_rivcot.lock"  # in the folder of a long job


class BusyError(InputError):
    pass


def is_first_process() -> bool:
    """Under torchrun, the first process holds the lock for all."""
    return os.environ.get("WORLD_SIZE", "1") == "1" or os.environ.get("RANK", "0") == "0"


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def locked(lock: Path, output: Path, wait: bool = False) -> Iterator[None]:
    """The system frees the lock of a killed process. The lock's file, and folders made only for it, go at the end."""
    with ExitStack() as stack:
        for parent in reversed(lock.parents):
            if not parent.exists():
                stack.callback(_remove_if_empty, parent)
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(lock, blocking=wait))
        except Timeout:
            raise BusyError(f"another command is writing {output}; wait for it, or choose another output") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps a file that is open
                lock.unlink()


def require_one_process(advice: str) -> None:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(f"this command runs as one process: {advice}")
