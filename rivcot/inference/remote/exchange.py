"""The requests that one question takes, and the tokens that they cost."""

import math
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from huggingface_hub import constants
from PIL import Image

from modeling_rivcot.boxes import Size
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import GREY

from ...client.cache import Cache
from ...client.chat_calls import CallError, ChatClient
from ...client.chat_replies import ALL_THINKING, Reply
from .parts import LONGEST_SIDE, Message, message, whole

_STEP = 128  # pixels; pictures whose sides round alike share one measurement
_CHARS_A_TOKEN = 4
_measuring = threading.Lock()


class ServerError(InputError):
    """The server cannot be used; a run stops and can be resumed."""

    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class RefusedError(ServerError):
    """The server turned down one request as it was, so another try is of no use."""


class NoReplyError(ServerError):
    """The server took a request, and sent nothing that can be used."""


class CallsToolError(Exception):
    """The model calls a tool of the proxy's client, whose turn it is now."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


@dataclass
class Exchange:
    client: ChatClient
    model: str
    history: Sequence[Message] = ()  # a client's messages before the question
    settings: Mapping[str, Any] = field(default_factory=dict)  # a client's, which stand over ours
    stopping: threading.Event = field(default_factory=threading.Event)
    usage: Counter[str] = field(default_factory=Counter)

    def complete(
        self, messages: Sequence[Message], max_tokens: int | None, temperature: float | None, *tools: object
    ) -> Reply:
        if self.stopping.is_set():
            raise ServerError("the run was interrupted")
        body = dict(self.settings)
        theirs = body.pop("tools", None) or []
        try:
            reply = self.client.complete(
                model=self.model,
                messages=[*self.history, *messages],
                max_tokens=body.pop("max_tokens", max_tokens),
                temperature=body.pop("temperature", temperature),
                tools=[*theirs, *tools] or None,
                extra_body=body or None,
            )
        except CallError as error:
            kind = RefusedError if error.refused else ServerError
            raise kind(f"the server at {self.client.host} {error}", error.status) from None
        self.usage.update(requests=1, prompt_tokens=reply.prompt_tokens, completion_tokens=reply.completion_tokens)
        if reply.fault:
            advice = "; raise --max-new-tokens" if reply.fault == ALL_THINKING else ""
            raise NoReplyError(f"no reply: {reply.fault}{advice}")
        names = [tool.get("function", {}).get("name") for tool in theirs]
        if any(call["function"].get("name") in names for call in reply.calls):
            raise CallsToolError(reply)
        return reply

    def count_whole(self, sizes: Sequence[Size], text: str) -> None:
        """Add to `usage` what one request with this text and the whole pictures would have taken.

        Only the server knows what a picture costs, so once a day it is sent a blank one of that size.
        """
        size = sorted(sizes, key=math.prod)[len(sizes) // 2]
        width, height = (max(round(side * min(LONGEST_SIDE / max(size), 1) / _STEP), 1) * _STEP for side in size)
        cache, key = (
            Cache(Path(constants.HF_ASSETS_CACHE) / "rivcot" / "tokens"),
            [self.client.base_url, self.model, width, height, str(date.today())],
        )
        with _measuring:
            if not isinstance(tokens := cache.get(key), int):
                asked, tokens = [message("user", whole(Image.new("RGB", (width, height), GREY)), "?")], 0
                with suppress(CallError):
                    tokens = self.client.complete(
                        model=self.model, messages=asked, max_tokens=1, thinks=False
                    ).prompt_tokens
                self.usage.update(measuring_tokens=tokens)
                with suppress(OSError):
                    cache.put(key, tokens)  # a failure too, or each question would pay for another try
        earlier = [part.get("text", "") for own in self.history for part in _parts(own)]
        if tokens:
            self.usage.update(whole_prompt_tokens=tokens * len(sizes) + len(text + "".join(earlier)) // _CHARS_A_TOKEN)


def _parts(own: Message) -> list[dict[str, Any]]:
    content = own.get("content") or ""
    return [{"text": content}] if isinstance(content, str) else content
