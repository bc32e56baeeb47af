"""Average normalised Levenshtein similarity (ANLS) as an `evaluate` module."""

from collections.abc import Iterable
from typing import Any

import datasets
import evaluate

from .anls_math import THRESHOLD, anls, text_rows

_INPUTS = """
Args:
    predictions: for each question, the answer as a text; None if there is none.
    references: for each question, the right text, or a list of accepted texts.
    threshold: the share of edited characters past which an answer scores 0; 0.5 by default.
Returns:
    anls: the mean similarity of each answer to its nearest reference.
Examples:
    >>> evaluate.load("anls").compute(predictions=["9.80", "exit"], references=["9.00", ["stop"]])
    {'anls': 0.375}
"""


class Anls(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        texts = datasets.List(datasets.Value("string"))
        return evaluate.MetricInfo(
            description="Average normalised Levenshtein similarity, which gives a misread answer part of the credit.",
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features(predictions=texts, references=texts),
        )

    def add_batch(self, *, predictions: Iterable[object], references: Iterable[object]) -> None:
        """Add the answers to some questions."""
        super().add_batch(
            predictions=text_rows("predictions", predictions), references=text_rows("references", references)
        )

    def add(
        self, *, prediction: Any = None, reference: Any = None, predictions: Any = None, references: Any = None
    ) -> None:
        """Add the answer to one question. `evaluate.combine` gives the two names in the plural."""
        self.add_batch(
            predictions=[predictions if prediction is None else prediction],
            references=[references if reference is None else reference],
        )

    def _compute(
        self,
        predictions: Iterable[object],
        references: Iterable[object],
        threshold: float = THRESHOLD,
        **others: object,
    ) -> dict[str, float]:
        """`others` are the keywords of the metrics that this one is combined with."""
        return anls(predictions, references, threshold)
