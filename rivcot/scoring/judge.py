"""Having a language model judge the reasoning of a graded file."""

import logging
from dataclasses import fields, replace
from typing import Any, Unpack

from modeling_rivcot.conversation import write_question
from modeling_rivcot.limits import InputError

from ..client.judge_calls import DEFAULT_MODEL, JudgeOptions, JudgeResult, reasoning_judge
from ..client.settings import LanguageModelSettings
from .grades import Grade, Graded, as_asked
from .judge_readings import with_readings
from .replies import reasoning_of
from .replies.markup import without_thinking
from .results import JudgeCounts
from .written_boxes import without_boxes

logger = logging.getLogger(__name__)


def _ask(reasonings: list[str], explanations: list[str], questions: list[str], judge: "JudgeOptions") -> "JudgeResult":
    try:
        return reasoning_judge(reasonings, explanations, questions, **judge)
    except (TypeError, ValueError) as error:
        raise InputError(f"the judge cannot be used: {error}") from None


def check_judge(**judge: "Unpack[JudgeOptions]") -> None:
    """Refuse unusable settings before any long work. An empty reasoning needs no call."""
    _ask([""], ["a reference"], [""], judge)


def _to_judge(grade: Grade) -> str:
    if grade.is_open:  # no other score looks at the answer, so it stays
        return without_boxes(without_thinking(grade.text)).strip()
    return reasoning_of(grade.text, as_asked(grade.record, grade.row))


def judged(graded: Graded, **judge: "Unpack[JudgeOptions]") -> Graded:
    """`judge` holds the arguments of `reasoning_judge`. The judge also reads the replies that are unparsed."""
    check_judge(**judge)
    if graded.tallies["unparsed"]:
        named: dict[str, Any] = {
            own.name: judge.get(own.name) for own in fields(LanguageModelSettings) if own.name in judge
        }
        graded = with_readings(graded, LanguageModelSettings(llm=judge.get("model", DEFAULT_MODEL), **named))
    asked = [grade for grade in graded.grades if grade.record.solution.explanation.strip()]
    if not asked:
        logger.warning("This split has no gold explanations, so the judge only reads unparsed replies.")
        return graded
    reasonings = [_to_judge(grade) for grade in asked]
    if not any(reasonings):
        logger.warning("A file holds answers only, so it has no reasoning to judge.")
        return graded
    explanations = [grade.record.solution.explanation for grade in asked]
    questions = [write_question(as_asked(grade.record, grade.row)) for grade in asked]
    result = _ask(reasonings, explanations, questions, judge)
    if not result["judged"]:
        raise InputError(f"the judge gave no verdict: {next(iter(result['causes']))}")
    for cause, count in result["causes"].items():
        logger.warning("Unjudged (%d): %s", count, cause)
    verdicts = {grade.record.id: verdict for grade, verdict in zip(asked, result["verdicts"], strict=True)}
    grades = [replace(grade, verdict=verdicts.get(grade.record.id)) for grade in graded.grades]
    counts = JudgeCounts(
        judged=result["judged"],
        unjudged=result["unjudged"],
        cached=result["cached"],
        prompt_tokens=result["prompt_tokens"],
        completion_tokens=result["completion_tokens"],
        without_explanation=len(grades) - len(asked),
    )
    return Graded(grades, graded.tallies, counts)
