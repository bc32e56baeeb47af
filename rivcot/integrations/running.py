"""A page or a server that runs in the background."""

import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Running:
    url: str  # of a server, the client's base URL
    name: str | None  # of its model; None for a proxy that takes any of its server's
    wait: Callable[[], object] = field(repr=False)  # serves until the process is interrupted
    close: Callable[[], None] = field(repr=False)


def serve_until_stopped(running: Running, announcement: str) -> Iterator[str]:
    """For the command line. It clears up however it is asked to stop."""
    for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
        if signal.getsignal(signal.Signals[name]) is signal.SIG_DFL:  # nohup's choice stands
            signal.signal(signal.Signals[name], signal.default_int_handler)
    yield announcement
    try:
        running.wait()
    finally:
        running.close()
