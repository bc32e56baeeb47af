"""`score`, `compare` and `baseline`: how good predictions are."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dataset_scripts.box_conventions import CONVENTIONS
from modeling_rivcot.limits import InputError

from ..scoring.metrics import COMPARABLE
from ..scoring.results import Comparison, Scores
from ..storage.outputs import write_lines
from ..storage.prediction_files import PredictionRow, named_files, read_predictions, refuse_other_questions
from .interface import setting, workflow
from .output_settings import WritesFile
from .shared_settings import DATASET_HELP, JudgeSettings, SplitSettings

if TYPE_CHECKING:
    from dataset_scripts.reader import Split
    from evaluate_metrics.reasoning_judge.judge_calls import JudgeOptions

    from ..scoring.grades import Graded


@dataclass(frozen=True)
class GradingSettings(JudgeSettings, SplitSettings):
    boxes: str | None = setting(
        None, "how the replies write boxes, if not from 0 to 1", choices=tuple(CONVENTIONS), metavar="CONVENTION"
    )
    column: list[str] | dict[str, str] = setting(
        [],
        "the field with the id, text or boxes, such as text=out.reply",
        action="append",
        type=str,
        metavar="NAME=FIELD",
    )
    sheet: str | None = setting(None, "a workbook's sheet, or the key of a JSON file's rows (default: the split)")

    def rows_of(self, path: Path) -> Iterable[PredictionRow]:
        from dataset_scripts.sources.table.columns import headers_of

        return read_predictions(path, headers_of(self.column), self.sheet, self.split)


@dataclass(frozen=True)
class ScoreSettings(GradingSettings):
    file: Path = setting(
        help="JSON lines, JSON or a table, with each id and text", positional=True, metavar="FILE.jsonl"
    )


@workflow(ScoreSettings)
def score(settings: ScoreSettings) -> Scores:
    """Score a prediction file, with intervals and breakdowns."""
    from dataset_scripts.reader import open_split

    from ..scoring import scores

    judge, split = settings.judge_options(), open_split(settings.dataset, settings.split)
    [graded] = graded_systems({"": [settings.file]}, split, judge, settings.boxes, settings.rows_of)[""]
    return scores.score(graded)


@dataclass(frozen=True)
class CompareSettings(GradingSettings):
    files: list[str] = setting(
        help="the first is the baseline; files of one NAME are its seeds, and FILE may be a quoted pattern with *",
        positional=True,
        metavar="[NAME=]FILE.jsonl",
    )
    metric: str = setting("exam_score", "the score whose differences are tested", choices=COMPARABLE)
    all_pairs: bool = setting(False, "set every system against every other")


def graded_systems(
    files: Mapping[str, Sequence[Path]],
    split: "Split",
    judge: "JudgeOptions",
    boxes: str | None = None,
    read: Callable[[Path], Iterable[PredictionRow]] = read_predictions,
) -> dict[str, list["Graded"]]:
    """Every file is read before the judge is paid for any."""
    from ..scoring.grades import answer_key, grade
    from ..scoring.judge import judged
    from ..scoring.reply_boxes import has_open_boxes, refuse_other_scale

    key = answer_key(split.records(), boxes)
    if boxes and not any(record.solution.entities for record in key):
        raise InputError("--boxes would do nothing: the split has no gold boxes")
    systems = {}
    for name, paths in files.items():
        for path in paths:
            refuse_other_questions(path, split)
        systems[name] = [grade(read(path), key, name and str(path), boxes) for path in paths]
        for path, graded in zip(paths, systems[name], strict=True):
            refuse_other_scale([own.row for own in graded.grades if own.record.solution.entities], boxes, path)
    if boxes and not has_open_boxes([own.row for runs in systems.values() for run in runs for own in run.grades]):
        raise InputError("--boxes would do nothing: the replies have no boxes, or only those that `predict` has read")
    if judge:
        for name, runs in systems.items():
            systems[name] = [judged(graded, **judge) for graded in runs]
    return systems


@workflow(CompareSettings)
def compare(settings: CompareSettings) -> Comparison:
    """Give the paired differences between prediction files."""
    from dataset_scripts.reader import open_split

    from ..scoring import comparison

    judge, files = settings.judge_options(), named_files(settings.files)
    if sum(map(len, files.values())) < 2:
        raise InputError("give two or more files; `rivcot score` scores one")
    if settings.metric == "reasoning" and not judge:
        raise InputError("--metric reasoning needs --judge")
    systems = graded_systems(
        files, open_split(settings.dataset, settings.split), judge, settings.boxes, settings.rows_of
    )
    return comparison.compare(systems, settings.metric, all_pairs=settings.all_pairs)


@dataclass(frozen=True)
class BaselineSettings(WritesFile):
    dataset: str = setting(help=DATASET_HELP, positional=True)
    split: str = setting(help="the split to score")
    counted_on: str = setting("train", "where the commonest answer is found", metavar="SPLIT")
    out: Path | None = setting(None, "write the commonest answer as predictions", metavar="FILE.jsonl")


@dataclass(frozen=True)
class Baselines:
    """Exam scores that need no model."""

    chance: float  # of one letter for each part
    chance_any_set: float
    commonest: float | None

    def to_dict(self) -> dict[str, object]:
        return asdict(self)


@workflow(BaselineSettings)
def baseline(settings: BaselineSettings) -> Baselines:
    """Give the scores of chance and of the commonest answer."""
    from dataset_scripts.reader import open_split

    from ..scoring.baselines import chance, commonest_rows
    from ..scoring.grades import answer_key, counts_of, grade

    key = answer_key(open_split(settings.dataset, settings.split).records(pictures=False))
    try:
        seen = list(open_split(settings.dataset, settings.counted_on).records(pictures=False))
        if not any(record.solution.answers for record in seen):
            raise InputError(f"the split {settings.counted_on} has no answers")
    except InputError as error:
        raise InputError(f"{error}; --counted-on names the split in which the commonest answer is found") from None
    if settings.out and settings.out.suffix == ".parquet":
        raise InputError("--out is a file of JSON lines, not of the dataset")
    rows, guessed = commonest_rows(seen, key), chance(key)
    commonest = counts_of(grade(rows, key).grades, "exam_score").mean
    if settings.out:
        write_lines(settings.out, map(json.dumps, rows))
    return Baselines(guessed["one_letter"], guessed["any_set"], commonest)
