"""Does the model look? Its score with other crops, and its answers with the options in another order."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dataset_scripts.reader import Split
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.limits import InputError

from ...inference.engine import Engine
from ...inference.predictions import predict, run_settings
from ...locators import kind_of
from ...outputs.grid import Grid
from ..baselines import chance
from ..comparison import compare
from ..grades import Grade, Graded, answer_key, grade
from ..prediction_files import awaits_retry, read_predictions
from ..results import Comparison, Interval
from ..statistics import Counts, interval
from ..tables import Table, number, p_value, render, sample_note, span

logger = logging.getLogger(__name__)
_OUTCOMES = {
    "follows": "follows its options",
    "same_letters": "keeps its letters",
    "changes": "is another one",
    "unparsed": "is unparsed in either run",
}


@dataclass(frozen=True)
class CropCheck(Comparison):
    """Each run with other crops against the run `predicted`."""

    chance: float
    share_of_score: float | None  # that is lost with blank crops
    share_above_chance: float | None

    def written(self, style: str) -> str:
        return render([_runs_table(self)], style, [_conclusion(self), sample_note(self.n, self.pictures)])


@dataclass(frozen=True)
class Share:
    share: float | None
    interval: Interval


@dataclass(frozen=True)
class OptionCheck(Comparison):
    """The run `shuffled` against the run `predicted`."""

    answers: dict[str, Share]  # by outcome: follows, same_letters, changes and unparsed
    left_out: int  # questions whose options, or whose chosen ones, had to keep their places

    def written(self, style: str) -> str:
        runs, note = _runs_table(self), sample_note(self.n, self.pictures)
        rows = [[_OUTCOMES[name], number(own.share), span(own.interval)] for name, own in self.answers.items()]
        shares = Table(
            ["with the options moved, the answer", "share", "95% interval"], rows if any(row[1] for row in rows) else []
        )
        kept = (
            f"Left out of the shares: {self.left_out} questions whose options, or whose chosen ones, kept their places "
            'for the sake of an option such as "both of the above".'
        )
        return render([shares, runs], style, [note, kept] if self.left_out else [note])


class Checker:
    """Keeps each run's predictions in `folder`, and does not make them twice."""

    def __init__(self, split: Split, grid: Grid, engine: Engine, decoding: Decoding) -> None:
        self.split, self.folder, self.engine, self.decoding = split, grid.folder, engine, decoding
        self.key = answer_key(split.records())
        self._settings = run_settings(split, engine, decoding)
        self._guard = grid.guard()
        if any(self.folder.glob("*.jsonl")):
            self._guard.refuse_other_settings(self._settings)

    def _graded(self, name: str, decoding: Decoding, *, shuffle: bool = False) -> Graded:
        path = self.folder / f"{name}.jsonl"
        if not path.exists() or awaits_retry(path):
            self._guard.record(self._settings)
            logger.info(predict(self.split, path, self.engine, decoding, shuffle=shuffle))
        return grade(read_predictions(path), self.key, name)

    def crops(self, shifts: Sequence[float]) -> CropCheck:
        recipe, locator = self.engine.recipe, self.engine.locating(self.decoding)["locator"]
        if not recipe.layout.crops and not kind_of(locator).gives_crops:
            raise InputError(f"the format {recipe.format} is handed no crops, so there is nothing to check")
        if self.decoding.max_crops == 0 and not recipe.layout.given:
            raise InputError("with --max-crops 0 the model is handed no crops, so there is nothing to check")
        if not all(0 < shift <= 10 for shift in shifts):
            raise InputError("each shift must be above 0 and at most 10")
        modes = ["predicted", "oracle", "blank", "other"]
        if recipe.layout.given or locator or not any(record.solution.entities for record in self.key):
            logger.info("The oracle run is left out: it needs a model that places its own boxes, and gold ones.")
            modes.remove("oracle")
        if len({record.image for record in self.key}) < 2:
            logger.info("The run with another picture's crops is left out: the split has one picture.")
            modes.remove("other")
        located = replace(self.decoding, locator=self.decoding.locator_for(recipe))  # the same in every run
        runs = {mode: replace(located, crops=mode) for mode in modes}
        runs.update({f"shift-{shift:g}": replace(located, shift=shift) for shift in sorted(shifts)})
        result = compare({name: [self._graded(name, decoding)] for name, decoding in runs.items()})
        scores = {system.name: system.scores["exam_score"].mean or 0.0 for system in result.systems}
        lost, floor = scores["predicted"] - scores["blank"], chance(self.key)["one_letter"]
        margin = scores["predicted"] - floor
        return CropCheck(
            **vars(result),
            chance=floor,
            share_of_score=lost / scores["predicted"] if scores["predicted"] else None,
            share_above_chance=lost / margin if margin > 0 else None,
        )

    def options(self) -> OptionCheck:
        if not any(len(group) > 1 for record in self.key for group in record.question.letter_groups):
            raise InputError("this split has no options to shuffle")
        plain = self._graded("predicted", self.decoding)
        moved = self._graded("shuffled", self.decoding, shuffle=True)
        asked = [pair for pair in zip(plain.grades, moved.grades, strict=True) if pair[0].record.question.options]
        pairs = [pair for pair in asked if _could_follow(*pair)]
        outcomes, pictures = [_outcome(*pair) for pair in pairs], [before.record.image for before, _ in pairs]
        answers = {}
        for name in _OUTCOMES:
            counts = Counts.of([(outcome == name, 1) for outcome in outcomes], pictures)
            answers[name] = Share(counts.mean, interval(counts))
        result = compare({"predicted": [plain], "shuffled": [moved]})
        return OptionCheck(**vars(result), answers=answers, left_out=len(asked) - len(pairs))


def _could_follow(before: Grade, after: Grade) -> bool:
    """Where the chosen options have not moved, following them cannot be told from keeping their letters."""
    letters = before.record.question.letters
    moved = {old for old, new in zip(after.row["options_order"], letters, strict=True) if old != new}
    return bool(moved & set(before.given or letters))


def _outcome(before: Grade, after: Grade) -> str:
    if not before.given or not after.given:
        return "unparsed"
    question, order = before.record.question, after.row["options_order"]
    texts = question.lettered
    if sorted(texts[x] for x in before.given) == sorted(texts[x] for x in after.given) and (
        len(question.parts) == 1 or before.given == after.given  # two parts can both have "Yes"
    ):
        return "follows"
    written = sorted(question.letters[order.index(letter)] for letter in after.given)
    return "same_letters" if written == before.given else "changes"


def _runs_table(result: Comparison) -> Table:
    differences = {pair.system: pair for pair in result.comparisons}
    rows = []
    for system in result.systems:
        score, pair = system.scores["exam_score"], differences.get(system.name)
        change = [number(pair.difference, "+"), span(pair.interval, "+"), p_value(pair.p_corrected)] if pair else []
        rows.append([system.name, number(score.mean), span(score.interval), *(change or [""] * 3)])
    return Table(["run", "exam score", "95% interval", "difference", "95% interval", "corrected p"], rows)


def _conclusion(result: CropCheck) -> str:
    blank = next(pair for pair in result.comparisons if pair.system == "blank")
    if blank.p_corrected >= 0.05:
        return (
            "After correcting for the number of runs, which the intervals do not, blank crops change the score by no "
            f"more than chance could on {result.pictures} pictures: this does not show that it rests on them."
        )
    if blank.difference > 0:
        return "The score is higher with blank crops: the model's own crops mislead it."
    above = result.share_above_chance
    return f"{result.share_of_score:.0%} of the score rests on the crops: that much is lost with blank ones." + (
        f" It is {above:.0%} of what lies above chance ({number(result.chance)})." if above else ""
    )
