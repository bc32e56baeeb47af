"""The arithmetic of A-OKVQA's two scores, free of `evaluate` so that `rivcot score` starts quickly."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

TASKS = ("multiple_choice", "direct_answer")


class GoldRow(TypedDict):
    choices: list[str]
    correct_choice_idx: int
    direct_answers: list[str]  # the Hub's copy has this list written out as one string
    difficult_direct_answer: bool


def answer_rows(rows: Iterable[object]) -> list[dict[str, str]]:
    """Check every row, since `evaluate` checks only the first."""
    checked = []
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping) or any(k not in TASKS or not isinstance(v, str | None) for k, v in row.items()):
            raise ValueError(f"predictions[{index}] must map {' or '.join(TASKS)} to a text, not be {row!r:.80}")
        checked.append({task: row.get(task) or "" for task in TASKS})
    return checked


def gold_rows(rows: Iterable[GoldRow]) -> list[GoldRow]:
    """The four fields that are scored against, from official rows or those of the Hub's copy."""
    checked = []
    for index, row in enumerate(rows):
        try:
            choices, right, given = list(row["choices"]), row["correct_choice_idx"], row["direct_answers"]
            given = list(ast.literal_eval(given) if isinstance(given, str) else given)
            if right not in range(len(choices)) or not all(isinstance(text, str) for text in (*choices, *given)):
                raise ValueError
            difficult = bool(row["difficult_direct_answer"])
        except (KeyError, TypeError, ValueError, SyntaxError):
            fields = "choices, correct_choice_idx, direct_answers and difficult_direct_answer"
            raise ValueError(f"references[{index}] needs valid {fields}; test rows have no answers") from None
        checked.append(
            GoldRow(choices=choices, correct_choice_idx=right, direct_answers=given, difficult_direct_answer=difficult)
        )
    return checked


def direct_score(answer: str | None, given: Sequence[str]) -> float:
    return min(1.0, sum(text == answer for text in given) / 3) if answer else 0.0


def aokvqa(predictions: Iterable[object], references: Iterable[GoldRow]) -> dict[str, float]:
    answers, golds = answer_rows(predictions), gold_rows(references)
    if len(answers) != len(golds) or not golds:
        raise ValueError(f"there are {len(answers)} predictions for {len(golds)} references")
    pairs = list(zip(answers, golds, strict=True))
    scores: dict[str, list[float]] = {
        "multiple_choice": [a["multiple_choice"] == g["choices"][g["correct_choice_idx"]] for a, g in pairs],
        "direct_answer": [
            direct_score(a["direct_answer"], g["direct_answers"]) for a, g in pairs if not g["difficult_direct_answer"]
        ],
    }
    result: dict[str, float] = {}
    for task, own in scores.items():
        if own and any(answer[task] for answer in answers):
            result.update({task: sum(own) / len(own), f"{task}_n": len(own)})
    return result
