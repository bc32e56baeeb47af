"""`export` and `push`: folders that work without this package, and their way to the Hub."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..commands import command
from ..outputs.settings import Output, WritesFile, WritesFolder, show_output
from ..scoring.command import SplitSettings
from ..scoring.metrics import METRICS
from ..settings import DTYPES, MODEL_HELP, Settings, setting
from .metric_folders import export_metric

_RESULTS = "a model's results, for its card and its model-index"


@dataclass(frozen=True)
class ModelExportSettings(WritesFolder):
    """Merged weights with their remote code."""

    model: str = setting("starter", MODEL_HELP)
    out: Path = setting(help="the exported model's folder", metavar="DIR")
    dtype: str | None = setting(None, "by default float32 for an adapter, else the weights' own", choices=DTYPES)

    def write(self) -> None:
        from .exports import export_model

        export_model(self.model, self.out, self.dtype)


@dataclass(frozen=True)
class SpaceExportSettings(WritesFolder):
    """The app with its model, as a Hugging Face Space."""

    model: str = setting("starter", MODEL_HELP)
    out: Path = setting(help="the Space's folder", metavar="DIR")

    def write(self) -> None:
        from ..integrations.app.examples import examples
        from .exports import export_space

        export_space(self.model, self.out, examples(any_picture=False))


@dataclass(frozen=True)
class MetricsExportSettings(WritesFolder):
    """One folder for each evaluate module."""

    out: Path = setting(Path(), "where the folders go", metavar="DIR")

    def outputs(self) -> list[Path]:
        return [self.out / name for name in METRICS]

    def write(self) -> None:
        for out in self.outputs():
            export_metric(out)


@dataclass(frozen=True)
class LeaderboardExportSettings(SplitSettings, WritesFile):
    """Predictions as the file that A-OKVQA's leaderboard takes."""

    multiple_choice: Path | None = setting(None, "predictions with the choices", metavar="FILE.jsonl")
    direct_answer: Path | None = setting(None, "predictions on a dataset built with --direct", metavar="FILE.jsonl")
    out: Path = setting(help="the leaderboard's file", metavar="FILE.json")

    def write(self) -> None:
        from ..scoring.leaderboard import write_leaderboard

        write_leaderboard(self.out, self.opened(), self.multiple_choice, self.direct_answer)


ExportSettings = ModelExportSettings | SpaceExportSettings | MetricsExportSettings | LeaderboardExportSettings
EXPORTS: dict[str, type[ExportSettings]] = {
    "model": ModelExportSettings,
    "space": SpaceExportSettings,
    "metrics": MetricsExportSettings,
    "leaderboard": LeaderboardExportSettings,
}


@command(EXPORTS, show_output)
def export(settings: ExportSettings) -> Output:
    """Write a model, its app, the metrics or a leaderboard file."""
    settings.write()
    return Output(settings.outputs())


@dataclass(frozen=True)
class PushSettings(Settings):
    folder: Path = setting(help="a dataset, a model, a metric or a Space", positional=True, metavar="DIR")
    repo_id: str = setting(help="USER/NAME", positional=True, metavar="REPO_ID")
    public: bool = setting(False, "make a new repository public, or allow a push to one that is")
    dry_run: bool = setting(False, "show the files and the card, and send nothing")
    predictions: Path | None = setting(None, "the model's prediction file", metavar="FILE.jsonl", group=_RESULTS)
    dataset: str | None = setting(None, "the dataset that it answers", group=_RESULTS)
    split: str | None = setting(None, "the split that it answers", group=_RESULTS)

    def scored(self) -> tuple[Path, str, str] | None:
        if self.predictions and self.dataset and self.split:
            return self.predictions, self.dataset, self.split
        if self.predictions or self.dataset or self.split:
            raise InputError("--predictions, --dataset and --split go together")
        return None


@dataclass(frozen=True)
class Push:
    repo_id: str
    kind: str  # dataset, model or space
    public: bool
    url: str | None  # None after a dry run
    files: dict[str, int] = field(repr=False)  # the bytes of each, apart from the card
    card: str = field(repr=False)
    left_behind: list[str] = field(repr=False)  # what the folder holds, and its record does not list


def _show_push(pushed: Push, *_: object) -> Iterator[str]:
    visibility = "public" if pushed.public else "private"
    if pushed.left_behind:
        yield f"Left behind, since its record does not list them: {', '.join(pushed.left_behind)}."
    if pushed.url:
        yield f"Pushed {len(pushed.files) + 1} files to {pushed.url} ({visibility})."
        return
    yield f"Would push the {visibility} {pushed.kind} {pushed.repo_id}:"
    yield from (f"{size:>15,}  {name}" for name, size in pushed.files.items())
    yield f"\nwith this README.md:\n\n{pushed.card}"


@command(PushSettings, _show_push)
def push(settings: PushSettings) -> Push:
    """Upload a dataset, a model, a metric or a Space to the Hub."""
    from . import uploads

    upload = uploads.prepare(settings.folder, settings.repo_id, settings.scored())
    sizes = {name: path.stat().st_size for name, path in upload.files.items()}
    url, public = (None, settings.public) if settings.dry_run else uploads.push(upload, settings.public)
    return Push(upload.repo_id, upload.kind, public, url, sizes, upload.card, upload.left_behind)
