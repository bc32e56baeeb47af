"""`push`: a folder as a repository on the Hub."""

from dataclasses import dataclass, field
from pathlib import Path

from modeling_rivcot.limits import InputError

from .interface import setting, workflow

_RESULTS = "a model's results, for its card and its model-index"


@dataclass(frozen=True)
class PushSettings:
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


@workflow(PushSettings)
def push(settings: PushSettings) -> Push:
    """Upload a dataset, a model, a metric or a Space to the Hub."""
    from ..hub import uploads

    upload = uploads.prepare(settings.folder, settings.repo_id, settings.scored())
    sizes = {name: path.stat().st_size for name, path in upload.files.items()}
    url, public = (None, settings.public) if settings.dry_run else uploads.push(upload, settings.public)
    return Push(upload.repo_id, upload.kind, public, url, sizes, upload.card, upload.left_behind)
