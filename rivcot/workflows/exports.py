"""`report` and `export`: files for other people and other programs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..scoring.metrics import METRICS
from ..storage.outputs import new_folder
from ..storage.prediction_files import named_files
from ..storage.resources import public_name, resource
from .interface import setting, workflow, workflow_of_kinds
from .output_settings import WritesFile, WritesFolder
from .scores import GradingSettings, graded_systems
from .shared_settings import DTYPES, MODEL_HELP, SplitSettings


@dataclass(frozen=True)
class Output:
    paths: list[Path]  # the files or folders that were written


@dataclass(frozen=True)
class ReportSettings(GradingSettings, WritesFile):
    files: list[str] = setting(
        help="one run, or two to show side by side", positional=True, min_length=1, metavar="[NAME=]FILE.jsonl"
    )
    out: Path = setting(help="the page", metavar="FILE.html")


@workflow(ReportSettings)
def report(settings: ReportSettings) -> Output:
    """Write one HTML file with the scores, and each question's boxes and crops."""
    from dataset_scripts.reader import open_split

    from ..reporting.page import write_report

    judge, files = settings.judge_options(), named_files(settings.files)
    if len(files) > 2 or any(len(paths) > 1 for paths in files.values()):
        raise InputError("a report shows one or two runs, of one file each; `rivcot compare` takes more")
    if settings.out.suffix.lower() not in (".html", ".htm"):
        raise InputError("--out needs a name that ends in .html")
    split = open_split(settings.dataset, settings.split)
    runs = {
        name: seeds[0] for name, seeds in graded_systems(files, split, judge, settings.boxes, settings.rows_of).items()
    }
    write_report(settings.out, f"{public_name(settings.dataset)}, {settings.split}", split, runs)
    return Output([settings.out])


@dataclass(frozen=True)
class ModelExportSettings(WritesFolder):
    """Merged weights with their remote code."""

    model: str = setting("starter", MODEL_HELP)
    out: Path = setting(help="the exported model's folder", metavar="DIR")
    dtype: str | None = setting(None, "by default float32 for an adapter, else the weights' own", choices=DTYPES)


@dataclass(frozen=True)
class SpaceExportSettings(WritesFolder):
    """The app with its model, as a Hugging Face Space."""

    model: str = setting("starter", MODEL_HELP)
    out: Path = setting(help="the Space's folder", metavar="DIR")


@dataclass(frozen=True)
class MetricsExportSettings(WritesFolder):
    """One folder for each evaluate module."""

    out: Path = setting(Path(), "where the folders go", metavar="DIR")

    def outputs(self) -> list[Path]:
        return [self.out / name for name in METRICS]


@dataclass(frozen=True)
class LeaderboardExportSettings(SplitSettings, WritesFile):
    """Predictions as the file that A-OKVQA's leaderboard takes."""

    multiple_choice: Path | None = setting(None, "predictions with the choices", metavar="FILE.jsonl")
    direct_answer: Path | None = setting(None, "predictions on a dataset built with --direct", metavar="FILE.jsonl")
    out: Path = setting(help="the leaderboard's file", metavar="FILE.json")


ExportSettings = ModelExportSettings | SpaceExportSettings | MetricsExportSettings | LeaderboardExportSettings
EXPORTS: dict[str, type[ExportSettings]] = {
    "model": ModelExportSettings,
    "space": SpaceExportSettings,
    "metrics": MetricsExportSettings,
    "leaderboard": LeaderboardExportSettings,
}


@workflow_of_kinds(EXPORTS)
def export(settings: ExportSettings) -> Output:
    """Write a model, its app, the metrics or a leaderboard file."""
    match settings:
        case ModelExportSettings():
            from ..hub.exports import export_model

            export_model(settings.model, settings.out, settings.dtype)
        case SpaceExportSettings():
            from ..hub.exports import export_space
            from ..reporting.examples import examples

            export_space(settings.model, settings.out, examples(any_picture=False))
        case MetricsExportSettings():
            return Output([_export_metric(out) for out in settings.outputs()])
        case LeaderboardExportSettings():
            from dataset_scripts.reader import open_split

            from ..scoring.leaderboard import write_leaderboard

            split = open_split(settings.dataset, settings.split)
            write_leaderboard(settings.out, split, settings.multiple_choice, settings.direct_answer)
    return Output([settings.out])


def _export_metric(out: Path) -> Path:
    with new_folder(out) as folder:
        for path in (resource("evaluate_metrics") / out.name).iterdir():
            if path.suffix in (".py", ".md", ".txt"):
                shutil.copyfile(path, folder / path.name)
    return out
