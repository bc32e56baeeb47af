"""The one rule for giving a server up."""

import threading

_FAILURES = 10  # beyond the calls that are in flight, which one outage fails together


class Patience:
    """A job ends on a fault that no other call would escape, or on too many failures in a row. Safe in threads.

    A reply that cannot be used is a failure only until the first usable one, since it may be the question's fault.
    """

    def __init__(self, in_flight: int) -> None:
        self.has_succeeded = self.is_spent = False
        self.cause = ""  # of the failure that spent it, or else of the last
        self._limit, self._failures, self._lock = _FAILURES + in_flight, 0, threading.Lock()

    def succeeded(self) -> None:
        with self._lock:
            self.has_succeeded, self._failures = True, 0

    def failed(self, cause: str, *, fatal: bool = False, replied: bool = False) -> None:
        with self._lock:
            self._failures = 0 if replied and self.has_succeeded else self._failures + 1
            if not self.is_spent:
                self.cause, self.is_spent = cause, fatal or self._failures >= self._limit
