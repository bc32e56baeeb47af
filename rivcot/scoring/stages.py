"""The scores of VCR, which asks first for an answer and then for its rationale."""

from collections.abc import Sequence

import numpy as np

from .grades import Grade
from .statistics import Counts


def stage_counts(grades: Sequence[Grade]) -> dict[str, Counts]:
    """Q→A, QA→R and Q→AR, as far as the split has those stages. A missing row is wrong, as in the exam score."""
    staged = [(place, own) for place, own in enumerate(grades) if "stage" in own.record.details]
    answers = {own.record.details["annot_id"]: own for _, own in staged if own.record.details["stage"] == "answer"}
    q_a, qa_r, q_ar = np.zeros((3, len(grades), 2))
    for place, own in staged:
        if own.record.details["stage"] == "answer":
            q_a[place] = own.correct, 1
            continue
        qa_r[place] = own.correct, 1
        if answer := answers.get(own.record.details["annot_id"]):
            q_ar[place] = answer.correct and own.correct, 1
    pictures = [own.record.image for own in grades]
    scores = {"q_a": q_a, "qa_r": qa_r, "q_ar": q_ar}
    return {name: Counts.of(pairs, pictures) for name, pairs in scores.items() if pairs.any()}
