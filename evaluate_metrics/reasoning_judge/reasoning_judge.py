"""A language model's judgement of reasoning, as an `evaluate` module."""

from collections.abc import Iterable
from typing import Unpack

import datasets
import evaluate

# `evaluate` copies only the files that this one imports, so the helper's own helper is named too.
from .chat_calls import ChatClient as ChatClient
from .judge_calls import JudgeOptions, JudgeResult, reasoning_judge, texts

_INPUTS = """
Args:
    predictions: for each question, the model's reasoning, without boxes or answer.
    references: for each question, the gold explanation.
    questions: optionally, each question's text with its options.
    model, base_url, api_key, concurrency, timeout, retries, max_tokens, cache: see the card.
Returns:
    reasoning_correctness: the share of passes among the judged rows; None if no row was judged.
    judged, unjudged, causes: how many rows have a verdict, how many have none, and why.
    cached, prompt_tokens, completion_tokens: the calls that the cache saved, and what the others used.
    verdicts: True, False or None for each row.
Examples:
    >>> judge = evaluate.load("reasoning_judge")
    >>> judge.compute(predictions=[""], references=["It shows 50."], base_url="http://127.0.0.1:8000/v1")["verdicts"]
    [False]
"""


class JudgeInputs(JudgeOptions, total=False):
    questions: Iterable[object] | None


class ReasoningJudge(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="The share of reasonings that a language model finds to agree with a gold explanation.",
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features(predictions=text, references=text),
        )

    def add_batch(self, *, predictions: Iterable[object], references: Iterable[object]) -> None:
        """Add some reasonings with their gold explanations."""
        super().add_batch(predictions=texts("predictions", predictions), references=texts("references", references))

    def add(self, *, prediction: object = None, reference: object) -> None:
        """Add one reasoning with its gold explanation."""
        self.add_batch(predictions=[prediction], references=[reference])

    def _compute(
        self, predictions: Iterable[object], references: Iterable[object], **options: Unpack[JudgeInputs]
    ) -> JudgeResult:
        return reasoning_judge(predictions, references, **options)
