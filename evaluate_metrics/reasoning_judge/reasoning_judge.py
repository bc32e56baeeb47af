"""A language model's judgement of reasoning, as an `evaluate` module."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import datasets
import evaluate

# `rivcot export metrics` copies these in from `rivcot/client/`. `evaluate` takes along only the files that this one
# imports, so the helper's own helpers are named too.
from .cache import Cache as Cache
from .chat_calls import ChatClient as ChatClient
from .chat_replies import Reply as Reply
from .judge_calls import JudgeOptions, JudgeResult, reasoning_judge, texts
from .patience import Patience as Patience

_INPUTS = """
Args:
    predictions: for each question, the model's reasoning, without boxes or answer.
    references: for each question, the gold explanation.
    questions: optionally, each question's text with its options.
    model, base_url, api_key, api_key_env, concurrency, timeout, retries, max_tokens, prompt, cache: see the card.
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
_OPTIONS = ("questions", *JudgeOptions.__annotations__)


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

    def add(
        self,
        *,
        prediction: object = None,
        reference: object = None,
        predictions: object = None,
        references: object = None,
    ) -> None:
        """Add one reasoning with its gold explanation. `evaluate.combine` names them in the plural."""
        reasoning = predictions if prediction is None else prediction
        self.add_batch(predictions=[reasoning], references=[references if reference is None else reference])

    def _compute(self, predictions: Iterable[object], references: Iterable[object], **keywords: Any) -> JudgeResult:
        # `evaluate.combine` hands every metric the keywords of all. A misspelt `base_url` must not pass for one of
        # those, or the texts would go to another server.
        for name in keywords.keys() - _OPTIONS:
            if meant := get_close_matches(name, _OPTIONS, 1, 0.8):
                raise TypeError(f"reasoning_judge has no input {name}; did you mean {meant[0]}?")
        return reasoning_judge(predictions, references, **{name: keywords[name] for name in keywords.keys() & _OPTIONS})
