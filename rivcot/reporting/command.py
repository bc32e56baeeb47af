"""`report`: scores and traces as one page."""

from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..commands import command
from ..outputs.settings import Output, WritesFile, show_output
from ..resources import public_name
from ..scoring.command import GradingSettings
from ..scoring.prediction_files import named_files
from ..settings import setting


@dataclass(frozen=True)
class ReportSettings(GradingSettings, WritesFile):
    files: list[str] = setting(
        help="one run, or two to show side by side", positional=True, min_length=1, metavar="[NAME=]FILE.jsonl"
    )
    out: Path = setting(help="the page", metavar="FILE.html")

    def inputs(self) -> list[Path]:
        return [*super().inputs(), *(path for paths in named_files(self.files).values() for path in paths)]


@command(ReportSettings, show_output)
def report(settings: ReportSettings) -> Output:
    """Write one HTML file with the scores, and each question's boxes and crops."""
    from .page import write_report

    files = named_files(settings.files)
    if len(files) > 2 or any(len(paths) > 1 for paths in files.values()):
        raise InputError("a report shows one or two runs, of one file each; `rivcot compare` takes more")
    if settings.out.suffix.lower() not in (".html", ".htm"):
        raise InputError("--out needs a name that ends in .html")
    runs = {name: seeds[0] for name, seeds in settings.graded(files).items()}
    write_report(settings.out, f"{public_name(settings.dataset)}, {settings.split}", settings.opened(), runs)
    return Output([settings.out])
