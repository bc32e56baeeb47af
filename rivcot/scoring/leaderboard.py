"""The file that A-OKVQA's leaderboard takes: from each question's id to the text of its answers."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from ..outputs.writing import write_lines
from .grades import Grade
from .prediction_files import PredictionRow, read_predictions

logger = logging.getLogger(__name__)


def _choice(record: Record, row: PredictionRow) -> str | None:
    if not record.question.options:
        raise InputError("--multiple-choice needs the dataset that was built without --direct")
    texts = record.details.get("choices", record.question.options)
    chosen = {texts[record.question.letters.index(letter)] for letter in Grade(record, row).given}
    return chosen.pop() if len(chosen) == 1 else None


def _direct(record: Record, row: PredictionRow) -> str | None:
    return "".join(Grade(replace(record, question=Question(record.question.parts)), row).given) or None


def write_leaderboard(out: Path, split: Split, multiple_choice: Path | None, direct_answer: Path | None) -> None:
    """A question with no answer, or with several choices, gets no entry for that task: none is guessed."""
    tasks = {"multiple_choice": (multiple_choice, _choice), "direct_answer": (direct_answer, _direct)}
    if not multiple_choice and not direct_answer:
        raise InputError("give --multiple-choice, --direct-answer or both")
    records = list(split.records(pictures=False))
    board: dict[str, dict[str, str]] = {record.id: {} for record in records}
    for task, (path, answer_of) in tasks.items():
        if path is None:
            continue
        rows = {row["id"]: row for row in reversed(list(read_predictions(path)))}
        if not rows.keys() & board.keys():
            raise InputError(f"no id of {path} is in this split")
        for record in records:
            answer = answer_of(record, rows[record.id]) if record.id in rows else None
            if answer is not None:
                board[record.id][task] = answer
        if lacking := [id_ for id_, answers in board.items() if task not in answers]:
            logger.warning("Questions left without a %s (%d): %s", task, len(lacking), ", ".join(lacking[:5]))
    write_lines(out, [json.dumps(board, indent=1)])
