"""What `check zoom` found, and the words in which it is told."""

import json
from dataclasses import dataclass

from .results import Comparison, SystemDifference
from .tables import Table, number, p_value, render, sample_note, span
from .zoom_sizes import ZoomSizes

_LEVEL = 0.05
_WORTHWHILE = 0.1  # the least gain for which crops are worth their cost
_HIGH_SCORE = 0.9
_VERDICTS = {
    "helps": "Looking closer helps: the gold crops raise the score by {gain}.",
    "not_needed": "Looking closer is not needed: the scene alone scores {scene}.",
    "tiling_only": "Detail helps, but the gold crops did not show it: only the full tiling clearly beats the scene. "
    "See whether the boxes hold all that the answers rest on, or try a larger --crop-size.",
    "no_gain": "Looking closer does not help this model: the gold crops change the score by {gain}. "
    "A stock model may simply not know the task, so try a larger one before you give up on crops.",
    "unclear": "These questions do not settle whether looking closer helps: the gold crops change the score by {gain}. "
    "{more}",
}


@dataclass(frozen=True)
class ZoomCheck(Comparison):
    """The runs `scene`, `crops` and `tiling`, each against those before it."""

    verdict: str  # helps, not_needed, tiling_only, no_gain or unclear
    picture_tokens: dict[str, float]  # by run, the mean of a question
    sizes: ZoomSizes
    options_hidden: bool  # whether questions that have options were asked without them
    eligible: int  # the questions of the split that have a box and an answer, of which `n` were asked
    left_out: int  # its other questions


def _pair(result: Comparison, system: str, against: str) -> SystemDifference | None:
    return next((pair for pair in result.comparisons if (pair.system, pair.against) == (system, against)), None)


def _lead(pair: SystemDifference | None) -> float:
    """The difference, or 0 if chance could explain it."""
    return pair.difference if pair and pair.p_corrected < _LEVEL else 0


def verdict_of(result: Comparison) -> str:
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
        gain=number(gain.difference, "+") + (f" ({span(gain.interval, '+')})" if gain.interval else ""),
        scene=number(result.systems[0].scores["exam_score"].mean),
        more="Raise --limit." if result.n < result.eligible else "It takes more questions with boxes.",
    )
    notes = [verdict]
    if result.verdict == "helps" and (rival := _pair(result, "tiling", "crops")):
        lead, share = _lead(rival), tokens["crops"] / tokens["tiling"]
        how = "lower than" if lead > 0 else "higher than" if lead < 0 else "not clearly different from"
        notes.append(f"The crops' score is {how} the full tiling's, with {share:.0%} of its picture tokens.")
    notes += [
        f"A typical box's short side is {sizes.box_side:.0f} px, and {sizes.box_side_in_scene:.0f} px in the scene.",
        f"To train with crops, start from --scene_size {sizes.scene_size} --crop_size {sizes.crop_size} "
        f"--pointer_size {sizes.pointer_size}.",
        sample_note(result.n, result.pictures),
    ]
    if result.options_hidden:
        notes.append(
            "The options were hidden, and a reply that names none of them is unparsed. If the questions need their "
            "options, give --letters, with a model that can read them."
        )
    if result.n < result.eligible or result.left_out:
        notes.append(
            f"The split has {result.eligible} questions with a box and an answer, and {result.left_out} without."
        )
    return notes


def write_zoom_check(result: ZoomCheck, style: str) -> str:
    if style == "json":
        return json.dumps(result.to_dict())
    runs, pairs = [], []
    for system in result.systems:
        score, tokens = system.scores["exam_score"], result.picture_tokens[system.name]
        unparsed = str(system.unparsed or "")
        runs.append([system.name, number(score.mean), span(score.interval), f"{tokens:.0f}", unparsed])
    for pair in result.comparisons:
        change = [number(pair.difference, "+"), span(pair.interval, "+"), p_value(pair.p_corrected)]
        pairs.append([pair.system, pair.against, *change])
    tables = [
        Table(["run", "score", "95% interval", "picture tokens", "unparsed"], runs),
        Table(["run", "against", "difference", "95% interval", "corrected p"], pairs),
    ]
    return render(tables, style, _notes(result))
