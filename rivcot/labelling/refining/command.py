"""`refine`: a dataset's boxes out to an annotation tool, and its edits back."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from dataset_scripts.reader import open_splits

from ...commands import command
from ...data.builds import derive
from ...data.results import BuiltDataset, show_dataset
from ...outputs.settings import WritesFolder
from ...settings import DATASET_HELP, setting


@dataclass(frozen=True)
class RefineExportSettings(WritesFolder):
    """Write the rows for a tool, the least confident first."""

    dataset: str = setting(help=DATASET_HELP, positional=True)
    format: str = setting(help="the tool's format", choices=("coco", "label-studio"))
    out: Path = setting(help="the folder for the tool", metavar="DIR")
    split: list[str] | None = setting(None, "only these (default: all)", min_length=1)
    limit: int | None = setting(None, "only this many of the least confident rows")


@dataclass(frozen=True)
class RefineImportSettings(WritesFolder):
    """Write the dataset again with the tool's edits."""

    file: Path = setting(help="COCO JSON, or Label Studio's JSON export", positional=True, metavar="FILE.json")
    dataset: str = setting(help="the one that was exported")
    out: Path = setting(help="the refined dataset's folder", metavar="DIR")


@dataclass(frozen=True)
class ExportedRows:
    out: Path
    rows: int


RefineSettings = RefineExportSettings | RefineImportSettings
WAYS: dict[str, type[RefineSettings]] = {"export": RefineExportSettings, "import": RefineImportSettings}


def _show(result: ExportedRows | BuiltDataset, *_: object) -> Iterable[str]:
    return [f"Wrote {result.rows} rows to {result.out}."] if isinstance(result, ExportedRows) else show_dataset(result)


@command(WAYS, _show)
def refine(settings: RefineSettings) -> ExportedRows | BuiltDataset:
    """Correct boxes and labels in Label Studio or any tool for COCO files."""
    from .corrections import export_rows, refined_splits

    if isinstance(settings, RefineExportSettings):
        opened = open_splits(settings.dataset, settings.split)
        return ExportedRows(settings.out, export_rows(opened, settings.format, settings.out, settings.limit))
    tally = Counter[str]()
    tool, splits = refined_splits(open_splits(settings.dataset), settings.file, tally)
    built = derive(settings.dataset, settings.out, splits, "refined.md", tool=tool)
    return replace(built, counts=dict(+tally))
