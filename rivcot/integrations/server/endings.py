"""How a request ends, whoever answers it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ...inference.fields import Filled
from .requests import ChatRequest


@dataclass(frozen=True)
class Ending:
    text: str
    details: Mapping[str, object]  # the reply's `rivcot`
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    tool_calls: Sequence[Mapping[str, object]] = ()

    @classmethod
    def of_fields(cls, filled: Filled, prompt_tokens: int, completion_tokens: int) -> "Ending":
        return cls(
            json.dumps(filled.values, ensure_ascii=False), filled.to_dict(), "stop", prompt_tokens, completion_tokens
        )

    @property
    def usage(self) -> dict[str, int]:
        counts = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens}
        return {**counts, "total_tokens": sum(counts.values())}


class Answerer(Protocol):
    is_proxy: bool

    async def answer(self, request: ChatRequest, send: Callable[[str], object]) -> Ending:
        """`send` gets each new piece of the text. Cancelling this gives the question up."""

    def refuse_all(self) -> None: ...
    def close(self) -> None: ...
