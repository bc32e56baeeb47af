"""What a chat completion says, with a reasoning model's thinking set apart from its text."""

import re
from dataclasses import dataclass
from typing import Any

EMPTY = "it is empty"
FILTERED = "the server filtered it"
ALL_THINKING = "the model spent its whole budget on thinking"
_CHARS_A_TOKEN = 3
_CUT = re.compile(r"length|max_\w*tokens", re.IGNORECASE)
_FILTER = re.compile(r"filter|safety|sensitive|prohibited|recitation|block|guardrail|refus", re.IGNORECASE)
_BROKEN = re.compile(r"error|abort|cancel|insufficient", re.IGNORECASE)
_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")
# A chat template can open the block in the prompt, so the reply may hold only its end.
_THINKING_END = re.compile(r"</(?:think|thinking|thought)>\s*|\[/THINK\]\s*")
_THINKING_START = re.compile(r"\s*(?:<(?:think|thinking|thought)>|\[THINK\])")


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int = 0
    completion_tokens: int = 0  # as billed, so with any thinking
    text_tokens: int = 0  # an estimate, if the server's count is missing or includes thinking
    cut_short: bool = False
    thought: bool = False
    from_thinking: bool = False  # the model ended with no text, so its thinking stands in
    fault: str | None = None  # why there is no text, in the same few words for each kind
    calls: tuple[dict[str, Any], ...] = ()  # of tools


def read_reply(completion: Any) -> Reply:
    """Raises `AttributeError`, `LookupError` or `TypeError` for JSON that is no chat completion."""
    usage = completion.get("usage") or {}
    prompt, billed = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    if not completion["choices"]:
        return Reply("", prompt, billed, fault="it holds no message")
    choice = completion["choices"][0]
    finish = str(choice.get("finish_reason"))
    if _FILTER.search(finish):
        return Reply("", prompt, billed, fault=FILTERED)
    if _BROKEN.search(finish):
        return Reply("", prompt, billed, fault="the server broke it off")

    message = choice["message"] or {}
    text, thinking, declined = _sections(message)
    cut_short = bool(_CUT.search(finish))
    # Some servers show no thinking and only bill it. A token is at least a byte, so no text accounts for so many.
    unexplained = billed > 4 * len(text) + 64 or (cut_short and not text)
    thought = bool(
        thinking.strip() or _count(usage.get("completion_tokens_details"), "reasoning_tokens") or unexplained
    )
    if calls := tuple(call for call in message.get("tool_calls") or () if isinstance(call.get("function"), dict)):
        return Reply(text, prompt, billed, _estimate(text + str(calls[0]["function"])), cut_short, thought, calls=calls)
    if not text.strip():
        if declined:
            return Reply("", prompt, billed, fault="the model declined to answer")
        if cut_short and thought:
            return Reply("", prompt, billed, cut_short=True, thought=True, fault=ALL_THINKING)
        if thinking.strip():
            return Reply(thinking, prompt, billed, _estimate(thinking), thought=True, from_thinking=True)
        if not cut_short:
            return Reply("", prompt, billed, fault=EMPTY)
    return Reply(text, prompt, billed, billed if billed and not thought else _estimate(text), cut_short, thought)


def _count(counts: object, name: str) -> int:
    count = counts.get(name) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) else 0


def _estimate(text: str) -> int:
    return len(text) // _CHARS_A_TOKEN


def _sections(message: Any) -> tuple[str, str, bool]:
    """A message's text, its thinking, and whether the model declined."""
    content = message.get("content") or ""
    parts = [_as_part(part) for part in (content if isinstance(content, list) else [content])]
    texts = [part for part in parts if part.get("type", "text") in ("text", "output_text") and not part.get("thought")]
    text = "".join(part["text"] or "" for part in texts)
    apart = next(filter(None, map(message.get, _THINKING_FIELDS)), None)
    thinking = _words(apart) + _words([part for part in parts if part not in texts])
    declined = bool(message.get("refusal")) or any(part.get("type") == "refusal" for part in parts)

    start, end = _THINKING_START.match(text), _THINKING_END.search(text)
    if start or end:
        thinking += text[start.end() if start else 0 : end.start() if end else None]
        text = text[end.end() :] if end else ""
    return text, thinking, declined


def _as_part(part: Any) -> Any:
    return {"text": part} if isinstance(part, str) else part


def _words(thinking: object) -> str:
    """Thinking comes as a string, or as parts that can hold further parts."""
    if isinstance(thinking, list):
        return "".join(map(_words, thinking))
    if isinstance(thinking, dict):
        return _words([thinking.get(name) for name in ("text", *_THINKING_FIELDS)])
    return thinking if isinstance(thinking, str) else ""
