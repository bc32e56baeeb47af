"""`build` and `inspect`: a dataset from one of the sources, and what a dataset is made of."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataset_scripts.reader import open_splits
from modeling_rivcot.limits import InputError
from modeling_rivcot.parts import Parts

from ..commands import command
from ..outputs.settings import WritesFile
from ..resources import public_name
from ..scoring.tables import Table, render
from ..settings import DATASET_HELP, Settings, setting
from .results import BuiltDataset, show_dataset

if TYPE_CHECKING:
    from .inspection import Inspection


# A source is a dataclass of settings whose `build` writes the dataset.
SOURCES = Parts[type[Settings]](
    {
        "table": "data.sources.TableSettings",
        "drivingvqa": "data.sources.DrivingVqaSettings",
        "scenes": "data.sources.SceneSettings",
        "aokvqa": "data.sources.AokvqaSettings",
        "visual-cot": "data.sources.VisualCotSettings",
        "vstar": "data.sources.VstarSettings",
        "vcr": "data.sources.VcrSettings",
        "cvqa": "data.sources.CvqaSettings",
        "bingo": "data.sources.BingoSettings",
        "gqa": "data.sources.GqaSettings",
        "cobra": "counterfactual.cobra.command.CobraSettings",
    },
    "rivcot",
)


@command(SOURCES, lambda dataset, *_: show_dataset(dataset, before_labels=True))
def build(settings: Any) -> BuiltDataset:
    """Build a dataset."""
    return settings.build()


@dataclass(frozen=True)
class InspectSettings(WritesFile):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    out: Path | None = setting(None, "also write a page, with the gallery", metavar="FILE.html")
    limit: int = setting(1000, "rows in the gallery")

    def __post_init__(self) -> None:
        if (self.out and self.out.suffix.lower() not in (".html", ".htm")) or self.limit < 0:
            raise InputError("--out needs a name that ends in .html, and --limit must not be negative")


def _show(result: "Inspection", settings: InspectSettings, _: str) -> list[str]:
    totals: dict[str, float] = {f"questions in {name}": count for name, count in result.questions.items()}
    totals |= {name.replace("_", " "): value for name, value in vars(result).items() if isinstance(value, int | float)}
    sections: dict[str, Mapping[str, float]] = {"totals": totals, **result.distributions}
    tables = [
        Table([name.replace("_", " "), "n"], [[label, str(count)] for label, count in counts.items()])
        for name, counts in sections.items()
    ]
    notes = [f"Warning: {warning.message}" for warning in result.warnings] or ["No warnings."]
    return [render(tables, notes=notes + [f"Wrote {settings.out}."] * bool(settings.out))]


@command(InspectSettings, _show, "json")
def inspect(settings: InspectSettings) -> "Inspection":
    """Give a dataset's statistics, warnings and gallery."""
    from ..reporting.gallery import write_gallery
    from .inspection import inspect_splits

    splits = open_splits(settings.dataset)
    result = inspect_splits(splits)
    if settings.out:
        write_gallery(settings.out, public_name(settings.dataset), splits, result, settings.limit)
    return result
