"""The body of a chat completion request, checked and read as one question about pictures."""

import io
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from secrets import randbits
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import ANSWER_MARK
from modeling_rivcot.jobs import Examples, Job, read_chat
from modeling_rivcot.limits import MAX_PICTURES, MAX_QUESTION_CHARS, InputError
from modeling_rivcot.pictures import PictureSource, blank, load_picture, shrunk
from modeling_rivcot.question import Question

from ...inference.schemas import Field as SchemaField
from ...inference.schemas import read_schema
from .errors import ApiError

_COLDEST = 0.01  # below it sampling is greedy in effect, and dividing by it could overflow
# What cannot be honoured, each with the value that asks for nothing: by a proxy, and by the decoder.
_UNFORWARDED = {**dict.fromkeys(("images", "logprobs", "top_logprobs", "audio", "functions")), "n": 1}
_UNSUPPORTED = {
    **dict.fromkeys(("images", "logprobs", "top_logprobs", "logit_bias", "audio")),
    **{"presence_penalty": 0, "frequency_penalty": 0, "n": 1, "response_format": {"type": "text"}},
}
_MOST_VALUES = 100_000  # in a body, counted by its commas before it is parsed
_EXAMPLE_SIDE = 1024  # an example is shown at a crop's size, so no more of it is kept
_DESCRIBE = "Describe the picture."
_Stop = Annotated[str, Field(max_length=256)]


class _Address(BaseModel):
    url: str


class _File(BaseModel):
    file_data: str


class _Part(BaseModel):
    type: Literal["text", "image_url", "file"]
    text: str = ""
    image_url: _Address | str = ""
    file: _File | None = None

    @property
    def address(self) -> str:
        return self.image_url if isinstance(self.image_url, str) else self.image_url.url


def _inline(data: str) -> _Part:
    return _Part(type="image_url", image_url=data if data.startswith("data:") else f"data:;base64,{data}")


class _Message(BaseModel):
    model_config = ConfigDict(extra="allow")  # such as `tool_calls`, which a proxy passes on

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[list[_Part], Field(fail_fast=True)] | str | None = None
    images: Annotated[list[str], Field(fail_fast=True)] | None = None  # as Ollama's clients send them, in base64

    @property
    def parts(self) -> list[_Part]:
        given = self.content if isinstance(self.content, list) else [_Part(type="text", text=self.content or "")]
        given = [_inline(own.file.file_data if own.file else "") if own.type == "file" else own for own in given]
        return [*map(_inline, self.images or ()), *given]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.type == "text").strip()

    @property
    def pictures(self) -> list[_Part]:
        return [part for part in self.parts if part.type == "image_url"]


def _turns(messages: list[_Message], *, tools_first: bool) -> list[_Message]:
    """The user's messages in a row are one turn. Tools' results that end the chat may go before its last question."""
    turns: list[_Message] = []
    for role, run in groupby(messages, lambda message: message.role):
        alike = list(run)
        joins = role == "user" and len(alike) > 1
        turns += [_Message(role=role, content=[part for own in alike for part in own.parts])] if joins else alike
    asked = [place for place, turn in enumerate(turns) if turn.role == "user"]
    if tools_first and asked and turns[-1].role in ("tool", "function"):
        turns.append(turns.pop(asked[-1]))
    return turns


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: str
    messages: list[_Message] = Field(min_length=1, fail_fast=True)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: Annotated[list[_Stop], Field(max_length=4)] | _Stop | None = None
    max_crops: int | None = Field(None, ge=0)  # our own
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None

    @classmethod
    def read(cls, body: bytes, *, proxy: bool = False) -> "ChatRequest":
        if body.count(b",") > _MOST_VALUES:
            raise ApiError(400, f"the body is past the limit of {_MOST_VALUES:,} values")
        try:
            request = cls.model_validate_json(body)
        except ValidationError as error:
            fault = max(error.errors(include_input=False), key=lambda own: len(own["loc"]))  # a union's is the deepest
            param = ".".join(str(part) for part in fault["loc"] if str(part).replace("_", "").isalnum())
            raise ApiError(400, f"{param or 'the body'}: {fault['msg']}", param=param or None) from None
        for name, neutral in (_UNFORWARDED if proxy else _UNSUPPORTED).items():
            if (value := getattr(request, name, None)) and value != neutral and not request._is_schema(value):
                message = f"this server does not support {name}" + " above 1" * (name == "n")
                raise ApiError(400, message, "unsupported_parameter", name)
        for name in () if proxy else ("tool_choice", "function_call"):  # a tool that is only offered may go unused
            if getattr(request, name, None) not in (None, "auto", "none"):
                raise ApiError(400, "this server answers in text, and calls no tool", "unsupported_parameter", name)
        request.messages = _turns(request.messages, tools_first=not proxy)
        return request

    def _is_schema(self, value: object) -> bool:
        return value is self.response_format and (self.response_format or {}).get("type") == "json_schema"

    def schema_fields(self) -> list[SchemaField]:
        try:
            return read_schema(self.response_format) if self._is_schema(self.response_format) else []
        except InputError as error:
            raise ApiError(400, str(error), "unsupported_parameter", "response_format") from None

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or []))

    def decoding(self, served: Decoding) -> Decoding:
        """A client can lower the server's limit on crops, and cannot raise it."""
        temperature = self.temperature if (self.temperature or 0) >= _COLDEST else None
        max_crops = served.max_crops if self.max_crops is None else min(self.max_crops, served.max_crops)
        seed = randbits(63) if self.seed is None else self.seed
        return replace(served, temperature=temperature, seed=seed, max_crops=max_crops)

    def examples(self) -> list[str | None]:
        """The last message up to the picture that follows its last worked example. None stands for a picture."""
        parts = [part.text if part.type == "text" else None for part in self.messages[-1].parts]
        gaps = pairwise(at for at, part in enumerate(parts) if part is None)
        ends = [end for start, end in gaps if any(ANSWER_MARK in (text or "") for text in parts[start:end])]
        return parts[: max(ends, default=0)]

    @property
    def pictured(self) -> _Message | None:
        """The latest message that has pictures."""
        return next((message for message in reversed(self.messages) if message.pictures), None)

    def question(self) -> tuple[list[str], str]:
        """The addresses of the latest pictures, and the last message's text after any examples."""
        whole = self.messages[-1]
        last = _Message(role=whole.role, content=whole.parts[len(self.examples()) :])
        if last.role != "user" or not (last.text or last.pictures):
            raise InputError("the last message must be the user's, and hold a question or a picture")
        pictures = self.pictured.pictures if self.pictured else []
        if len(pictures) > MAX_PICTURES:
            raise InputError(f"a message may hold {MAX_PICTURES} pictures, and this one has {len(pictures)}")
        # `read_chat` marks where pictures stood between words.
        parts = [{**vars(part), "image_url": ""} for part in last.parts]
        read = read_chat([{"role": "user", "content": parts}])
        return [part.address for part in pictures], read[1] if read else last.text or _DESCRIBE

    def earlier(self) -> str:
        """What came before the last message, as one text."""
        if sum(len(message.text) for message in self.messages) > MAX_QUESTION_CHARS:
            raise InputError(f"the messages are past the limit of {MAX_QUESTION_CHARS} characters")
        said = (own for own in self.messages[:-1] if own.text)
        return "\n".join(f"{own.role.title()}: " * (own.role not in ("system", "developer")) + own.text for own in said)

    def job(self, files: Sequence[bytes], text: str) -> Job:
        """From the files of the addresses that `question` gave."""
        pictures = iter(files)
        shown = tuple(_example_file(next(pictures)) if part is None else part for part in self.examples())
        first, *more = list[PictureSource](pictures) or [blank()]
        return Job(first, Question((text,)), examples=Examples(shown) if shown else None, more_pictures=tuple(more))


def _example_file(picture: bytes) -> bytes:
    shrunk(load_picture(picture), _EXAMPLE_SIDE).save(file := io.BytesIO(), "png", compress_level=1)
    return file.getvalue()
