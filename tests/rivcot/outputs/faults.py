"""Failures of the file system, injected through Python's audit events."""

import os
import sys
from contextlib import contextmanager

_EVENTS = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate")
_active = []


class Faults:
    """Counts the changes to files under `root`, and fails the one numbered `at`.

    A failure that is `lasting` also stops every later change, cleaning up included, as a kill does.
    """

    def __init__(self, root, at=None, lasting=False):
        self.root, self.at, self.lasting, self.count, self._copying_code = str(root), at, lasting, 0, False

    def see(self, event, args):
        writes = event in _EVENTS or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
        if not writes or not isinstance(args[0], str | os.PathLike):
            return
        path = os.path.abspath(args[0])  # noqa: PTH100 (resolving would read the disk)
        if not path.startswith(self.root):
            return
        # A checkpoint's dozens of source files are handled in one loop, which counts once.
        repeated, self._copying_code = self._copying_code and path.endswith(".py"), path.endswith(".py")
        self.count += not repeated
        if self.at is None or self.count < self.at:
            return
        if self.lasting:
            raise KeyboardInterrupt
        if self.count == self.at and not repeated:
            raise OSError(28, "No space left on device", path)


def _hook(event, args):
    if _active:
        _active[0].see(event, args)


sys.addaudithook(_hook)  # which cannot be removed again


@contextmanager
def injected(*args, **keywords):
    _active.append(Faults(*args, **keywords))
    try:
        yield _active[0]
    finally:
        _active.clear()
