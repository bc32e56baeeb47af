"""`score`, `compare` and `baseline`: how good predictions are."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from dataset_scripts.box_conventions import CONVENTIONS
from dataset_scripts.reader import Split, open_split
from modeling_rivcot.limits import InputError

from ..client.settings import KEY_HELP
from ..commands import command
from ..outputs.settings import WritesFile
from ..outputs.writing import write_lines
from ..settings import DATASET_HELP, Settings, setting
from ..wording import Wording
from .grades import Graded
from .metrics import COMPARABLE
from .prediction_files import PredictionRow, named_files, read_predictions
from .results import Comparison, Scores
from .tables import Table, number, render, score_tables, write_comparison

if TYPE_CHECKING:
    from ..client.judge_calls import JudgeOptions

_JUDGE = "a language model that judges the reasoning, and reads unparsed replies"


@dataclass(frozen=True)
class SplitSettings(Settings):
    """For the commands that read prediction files."""

    dataset: str = setting(help=DATASET_HELP)
    split: str = setting(help="the split that was answered")

    def opened(self) -> "Split":
        return open_split(self.dataset, self.split)


@dataclass(frozen=True)
class JudgeSettings(Settings):
    judge: str | None = setting(
        None, "the judge's name on its server, such as gpt-5.4-mini", metavar="MODEL", group=_JUDGE
    )
    judge_url: str | None = setting(
        None, "such as http://127.0.0.1:8000/v1 (default: OpenAI's)", metavar="URL", group=_JUDGE
    )
    judge_api_key_env: str | None = setting(None, KEY_HELP, metavar="NAME", group=_JUDGE)
    judge_concurrency: int | None = setting(None, "calls at a time (default: 8)", group=_JUDGE)
    judge_timeout: float | None = setting(None, "seconds for each call (default: 60)", metavar="SECONDS", group=_JUDGE)
    wording: Path | None = setting(None, "with the judge's prompt", metavar="FILE.yaml", group=_JUDGE)

    def judge_options(self) -> "JudgeOptions":
        """The keywords of the metric `reasoning_judge`; none if nothing is to be judged."""
        server = {"base_url": self.judge_url, "api_key_env": self.judge_api_key_env, "timeout": self.judge_timeout}
        given = {**server, "concurrency": self.judge_concurrency, "prompt": Wording.read(self.wording).judge}
        options = {name: value for name, value in {**given, "model": self.judge}.items() if value is not None}
        if options and not self.judge:
            raise InputError("name the judge's model with --judge")
        return cast("JudgeOptions", options)


@dataclass(frozen=True)
class GradingSettings(JudgeSettings, SplitSettings):
    boxes: str | None = setting(
        None, "how the replies write boxes, if not from 0 to 1", choices=tuple(CONVENTIONS), metavar="CONVENTION"
    )
    column: list[str] | dict[str, str] = setting(
        [],
        "the field with the id, text or boxes, such as text=out.reply",
        action="append",
        metavar="NAME=FIELD",
    )
    sheet: str | None = setting(None, "a workbook's sheet, or the key of a JSON file's rows (default: the split)")

    def rows_of(self, path: Path) -> Iterable[PredictionRow]:
        from dataset_scripts.sources.table.columns import headers_of

        return read_predictions(path, headers_of(self.column), self.sheet, self.split)

    def graded(self, files: Mapping[str, Sequence[Path]]) -> "dict[str, list[Graded]]":
        from .systems import graded_systems

        judge = self.judge_options()
        return graded_systems(files, self.opened(), judge, self.boxes, self.rows_of)


@dataclass(frozen=True)
class ScoreSettings(GradingSettings):
    file: Path = setting(
        help="JSON lines, JSON or a table, with each id and text", positional=True, metavar="FILE.jsonl"
    )


@command(ScoreSettings, lambda scores, *_: [render(score_tables(scores))], "json")
def score(settings: ScoreSettings) -> Scores:
    """Score a prediction file, with intervals and breakdowns."""
    from . import scores

    return scores.score(settings.graded({"": [settings.file]})[""][0])


@dataclass(frozen=True)
class CompareSettings(GradingSettings):
    files: list[str] = setting(
        help="the first is the baseline; files of one NAME are its seeds, and FILE may be a quoted pattern with *",
        positional=True,
        metavar="[NAME=]FILE.jsonl",
    )
    metric: str = setting("exam_score", "the score whose differences are tested", choices=COMPARABLE)
    all_pairs: bool = setting(False, "set every system against every other")


@command(CompareSettings, lambda result, _, style: [write_comparison(result, style)], "markdown", "latex", "json")
def compare(settings: CompareSettings) -> Comparison:
    """Give the paired differences between prediction files."""
    from . import comparison

    files = named_files(settings.files)
    if sum(map(len, files.values())) < 2:
        raise InputError("give two or more files; `rivcot score` scores one")
    if settings.metric == "reasoning" and not settings.judge:
        raise InputError("--metric reasoning needs --judge")
    return comparison.compare(settings.graded(files), settings.metric, all_pairs=settings.all_pairs)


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


def _show_baselines(scores: Baselines, settings: BaselineSettings, _: str) -> list[str]:
    rows = [
        ["chance, one letter for each part", number(scores.chance)],
        ["chance, any set of letters for each part", number(scores.chance_any_set)],
        [f"the commonest answer in {settings.counted_on}", number(scores.commonest)],
    ]
    return [render([Table(["baseline", "exam score"], rows)])]


@command(BaselineSettings, _show_baselines, "json")
def baseline(settings: BaselineSettings) -> Baselines:
    """Give the scores of chance and of the commonest answer."""
    from .baselines import chance, commonest_rows
    from .grades import answer_key, counts_of, grade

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
