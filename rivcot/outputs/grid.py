"""A folder of runs, each of which is made once: an experiment's of either kind, or a check's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .bases import bases_of
from .claims import Claim, held
from .resuming import ResumeGuard, WorkFolder

T = TypeVar("T")


@dataclass(frozen=True)
class Grid:
    folder: Path
    command: str
    job: str  # what the folder holds, such as "an experiment"

    def guard(self, run: Path | None = None) -> ResumeGuard:
        """Of a run's own folder, or else of the whole."""
        if run:
            return ResumeGuard(run, self.command.split()[0], "a run")
        return ResumeGuard(self.folder, self.command, self.job)

    @contextmanager
    def opened(
        self,
        check: Callable[[], T],
        inputs: Iterable[Path],
        overwrite: bool,
        results: Iterable[Path] = (),
        *,
        shared: bool = False,
    ) -> Iterator[T]:
        """Yields what `check` gives, with the `results` claimed. Its runs have locks of their own if it is `shared`."""
        folder = WorkFolder(self.folder, [own for path in inputs for own in (path, *bases_of(path))], overwrite)

        def checked() -> T:
            self.guard().refuse_foreign_files()
            return check()

        with ExitStack() as lock, ExitStack() as claims:
            lock.enter_context(folder.held(wait=shared and not overwrite))
            found = folder.opened(checked)
            for path in results:
                self.guard().record({})
                claims.enter_context(held(Claim(path, "experiment", folder=False, overwrite=overwrite)))
            if shared:
                lock.close()
            yield found
