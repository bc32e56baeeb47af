"""What `check zoom` found, and the words in which it is told."""

from dataclasses import dataclass

from ..results import Comparison, SeedScore, SystemDifference
from ..tables import Table, number, p_value, render, sample_note, span
from .zoom_sizes import ZoomSizes

_LEVEL = 0.05
_WORTHWHILE = 0.1  # the least gain for which crops are worth their cost
_HIGH_SCORE = 0.9
_VERDICTS = {
    "helps": "Looking closer helps: {crops} raise the score by {gain}.",
    "not_needed": "Looking closer is not needed: the scene alone scores {scene}.",
    "tiling_only": "Detail helps, but {crops} did not show it: only the full tiling clearly beats the scene. "
    "See whether the crops hold all that the answers rest on, or try a larger --crop-size.",
    "no_gain": "Looking closer does not help this model: {crops} change the score by {gain}. "
    "A stock model may simply not know the task, so try a larger one before you give up on crops.",
    "unclear": "These questions do not settle whether looking closer helps: {crops} change the score by {gain}. {more}",
}
_TRAINING = {
    "not_needed": "You may not need to train: with no training, `auto` scores {auto}.",
    "worthwhile": "Training has room to help: `auto` scores {auto}. It also teaches the form of your answers.",
    "unclear": "With no training, `auto` scores {auto}. Train if that is not enough for you.",
}


@dataclass(frozen=True)
class ZoomCheck(Comparison):
    """The runs `scene`, `crops` (if there are boxes), `auto` and `tiling`, each against those before it."""

    verdict: str  # helps, not_needed, tiling_only, no_gain or unclear
    training: str  # not_needed, worthwhile or unclear
    picture_tokens: dict[str, float]  # the mean of a question, for each run but `auto`
    sizes: ZoomSizes | None  # None without boxes
    options_hidden: bool  # whether questions that have options were asked without them
    eligible: int  # the questions of the split that can be asked, of which `n` were asked
    left_out: int  # its other questions

    def written(self, style: str) -> str:
        runs, pairs = [], []
        for system in self.systems:
            score, tokens = system.scores["exam_score"], self.picture_tokens.get(system.name)
            unparsed = str(system.unparsed or "")
            runs.append(
                [system.name, number(score.mean), span(score.interval), f"{tokens:.0f}" if tokens else "", unparsed]
            )
        for pair in self.comparisons:
            change = [number(pair.difference, "+"), span(pair.interval, "+"), p_value(pair.p_corrected)]
            pairs.append([pair.system, pair.against, *change])
        tables = [
            Table(["run", "score", "95% interval", "picture tokens", "unparsed"], runs),
            Table(["run", "against", "difference", "95% interval", "corrected p"], pairs),
        ]
        return render(tables, style, _notes(self))


def _pair(result: Comparison, system: str, against: str) -> SystemDifference | None:
    return next((pair for pair in result.comparisons if (pair.system, pair.against) == (system, against)), None)


def _lead(pair: SystemDifference | None) -> float:
    """The difference, or 0 if chance could explain it."""
    return pair.difference if pair and pair.p_corrected < _LEVEL else 0


def _auto(result: Comparison) -> SeedScore:
    return next(system for system in result.systems if system.name == "auto").scores["exam_score"]


def need_of_training(result: Comparison) -> str:
    auto = _auto(result)
    if auto.interval and (auto.mean or 0) >= _HIGH_SCORE and auto.interval[0] >= _HIGH_SCORE - _WORTHWHILE:
        return "not_needed"
    return "worthwhile" if auto.interval and auto.interval[1] < _HIGH_SCORE else "unclear"


def verdict_of(result: Comparison) -> str:
    """By the gold crops, or without boxes by those of `auto`."""
    gain, scene = result.comparisons[0], result.systems[0].scores["exam_score"]
    if _lead(gain) > 0:
        return "helps"
    if scene.interval and scene.interval[0] >= _HIGH_SCORE:
        return "not_needed"
    if _lead(_pair(result, "tiling", "scene")) > 0:
        return "tiling_only"
    return "no_gain" if gain.interval and gain.interval[1] < _WORTHWHILE else "unclear"


def _notes(result: ZoomCheck) -> list[str]:
    gain, tokens, sizes = result.comparisons[0], result.picture_tokens, result.sizes
    verdict = _VERDICTS[result.verdict].format(
        crops="the gold crops" if sizes else "the crops of `auto`",
        gain=number(gain.difference, "+") + (f" ({span(gain.interval, '+')})" if gain.interval else ""),
        scene=number(result.systems[0].scores["exam_score"].mean),
        more="Raise --limit." if result.n < result.eligible else "It takes more questions.",
    )
    auto = _auto(result)
    score = number(auto.mean) + (f" ({span(auto.interval)})" if auto.interval else "")
    notes = [verdict, _TRAINING[result.training].format(auto=score)]
    if result.verdict == "helps" and (rival := _pair(result, "tiling", "crops")):
        lead, share = _lead(rival), tokens["crops"] / tokens["tiling"]
        how = "lower than" if lead > 0 else "higher than" if lead < 0 else "not clearly different from"
        notes.append(f"The crops' score is {how} the full tiling's, with {share:.0%} of its picture tokens.")
    if sizes:
        notes += [
            f"A typical box is {sizes.box_side:.0f} px thick, and {sizes.box_side_in_scene:.0f} px in the scene.",
            f"To train with crops, start from --scene_size {sizes.scene_size} --crop_size {sizes.crop_size} "
            f"--pointer_size {sizes.pointer_size}.",
        ]
    notes.append(sample_note(result.n, result.pictures))
    if result.options_hidden:
        notes.append(
            "Except from `auto` the options were hidden, and a reply that names none is unparsed. If the questions "
            "need their options, give --letters, with a model that can read them."
        )
    if result.n < result.eligible or result.left_out:
        needed = "a box and an answer" if sizes else "an answer"
        notes.append(f"The split has {result.eligible} questions with {needed}, and {result.left_out} without.")
    return notes
