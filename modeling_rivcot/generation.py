"""transformers' `generate`, answered by the retrieval decoder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    EosTokenCriteria,
    GenerationConfig,
    PreTrainedModel,
    StoppingCriteriaList,
    StopStringCriteria,
)
from transformers.generation import BaseStreamer, GenerateDecoderOnlyOutput

from .configuration_rivcot import Decoding
from .generation_state import narrowing
from .jobs import Job, recall
from .limits import InputError
from .processing_rivcot import padding_id
from .renderer import Renderer
from .trace import Step, Trace

_OWN = ("crops", "max_crops", "constrained", "batch_size", "seed", "shift", "blind", "locator")  # of `Decoding`
_HONOURED = (
    *("max_new_tokens", "max_length", "do_sample", "temperature", "top_k", "top_p", "num_return_sequences"),
    *("stop_strings", "eos_token_id", "pad_token_id", "return_dict_in_generate"),
)
# These leave the text as it is.
_WITHOUT_EFFECT = ("use_cache", "cache_implementation", "bos_token_id", "transformers_version")
_NEUTRAL = {"num_beams": 1, "repetition_penalty": 1.0, "length_penalty": 1.0, "typical_p": 1.0}


@dataclass
class GenerateOutput(GenerateDecoderOnlyOutput):
    traces: list[Trace | None] | None = None  # None for a row that was cut short


class _AllCutError(Exception):
    """No row may write any more."""


class _Reply:
    """Turns a row's text into tokens as it is written. Crops and the turns around them stay out of it."""

    def __init__(self, renderer: Renderer, prompt: Tensor, limit: int | None, stop: StoppingCriteriaList) -> None:
        self.renderer, self.prompt, self.limit, self.stop = renderer, prompt, limit, stop
        self.restart()

    def restart(self) -> None:
        self.ids: list[int] = []
        self.cut = False
        self._space = ""  # held back, because a trace's text has none at either end

    def extend(self, piece: str) -> list[int]:
        """Gives the tokens that were added."""
        text = self._space + piece if self.ids else piece.lstrip()
        self._space = text[len(text.rstrip()) :]
        return self.add(self.renderer.encode(text.rstrip()))

    def add(self, tokens: Sequence[int]) -> list[int]:
        before = len(self.ids)
        for token in tokens:
            if not self.cut:
                self.ids.append(token)
                self.cut = len(self.ids) == self.limit or bool(self.stop and self.stop(self.sequence[None], None))
        return self.ids[before:]

    @property
    def sequence(self) -> Tensor:
        return torch.cat([self.prompt, self.prompt.new_tensor(self.ids)])


def _settings(arguments: dict[str, Any], defaults: GenerationConfig) -> GenerationConfig:
    """What the caller has set. A setting that would be ignored is refused."""
    config = arguments.pop("generation_config", None)
    given = {**(config.to_diff_dict() if config else {}), **arguments}
    known = GenerationConfig().to_dict()
    for name, value in given.items():
        if name in known and name not in (*_HONOURED, *_WITHOUT_EFFECT) and not name.startswith("_"):
            # The model's own defaults were chosen for its stock `generate`, and callers pass them on unread.
            if value and value not in (_NEUTRAL.get(name), getattr(defaults, name, None)):
                raise InputError(
                    f"`generate` cannot take crops with {name}={value!r}; it honours {', '.join(_HONOURED)}"
                )
        elif name not in known and not isinstance(value, Tensor) and value and name != "tokenizer":
            raise InputError(f"`generate` cannot take crops with the argument {name}")
    settings = GenerationConfig(max_new_tokens=None if given.get("max_length") else defaults.max_new_tokens)
    vars(settings).update({name: given[name] for name in _HONOURED if given.get(name) is not None})
    return settings


def _decoding(settings: GenerationConfig, limit: int | None, own: dict[str, Any]) -> Decoding:
    if limit is not None:
        own["max_new_tokens"] = min(limit, 2**15)
    if settings.do_sample:
        own["temperature"] = 1.0 if settings.temperature is None else settings.temperature
        own.setdefault("seed", int(torch.randint(2**31, ())))  # so that `set_seed` decides, as it does for stock models
    decoding = Decoding(**own)
    if decoding.crops not in ("predicted", "blank"):
        raise InputError(f"crops={decoding.crops!r} needs a dataset: use `reason` or `rivcot predict`")
    return decoding


def _check_prompts(renderer: Renderer, input_ids: Tensor, questions: int) -> None:
    """The model reads the questions and not `input_ids`, so a change to those would be lost."""
    if len(input_ids) != questions:
        raise InputError(f"there are {len(input_ids)} rows of input_ids for {questions} questions")
    padding = renderer.decode([padding_id(renderer)])
    for row in input_ids.tolist():
        _, templated, reply = renderer.decode(row).rpartition(renderer.family.user_end + renderer.family.assistant)
        if templated and reply.replace(padding, ""):
            raise InputError("`generate` takes no crops in a reply that has been started; pass input_ids on unchanged")


def generate(
    model: PreTrainedModel,
    jobs: Sequence[Job],
    input_ids: Tensor,
    streamer: BaseStreamer | None = None,
    stopping_criteria: StoppingCriteriaList | None = None,
    **arguments: Any,
) -> Tensor | GenerateOutput:
    """Each prompt, then the tokens of the text that `reason` gives and the end token, padded on the right."""
    renderer, own = model.renderer, {name: arguments.pop(name) for name in _OWN if name in arguments}
    settings = _settings(arguments, model.generation_config)
    limit = settings.max_new_tokens
    if limit is None and settings.max_length is not None:
        limit = settings.max_length - input_ids.shape[1]
    decoding, copies = _decoding(settings, limit, own), settings.num_return_sequences or 1
    _check_prompts(renderer, input_ids, len(jobs))
    if copies > 1 and not settings.do_sample:
        raise InputError("num_return_sequences above 1 needs do_sample=True")
    if streamer and len(jobs) * copies > 1:
        raise InputError("only one sample of one question can be streamed")
    stop = StoppingCriteriaList(stopping_criteria or ())
    if settings.eos_token_id is not None:
        stop.append(EosTokenCriteria(settings.eos_token_id))
    if settings.stop_strings:
        stop.append(StopStringCriteria(renderer.tokenizer, settings.stop_strings))
    replies = [_Reply(renderer, prompt, limit, stop) for prompt in input_ids.repeat_interleave(copies, dim=0)]

    def stream(tokens: Sequence[int]) -> None:
        if streamer:
            for token in tokens:
                streamer.put(torch.tensor([token]))

    def listen(reply: _Reply, event: str | Step | None) -> None:
        if event is None:
            reply.restart()
        elif isinstance(event, str):
            stream(reply.extend(event))
        if reply.cut and all(other.cut for other in replies):
            raise _AllCutError

    rows = [replace(jobs[i // copies], listener=partial(listen, reply), draw=i) for i, reply in enumerate(replies)]
    traces: list[Trace | None] = [None] * len(rows)
    if streamer:
        streamer.put(input_ids.cpu())
    warper = narrowing(settings.top_k, settings.top_p) if settings.do_sample else None
    with suppress(_AllCutError):
        for index, trace in model.decoder_class(model, decoding, warper=warper).run(rows):
            if trace.error:
                raise InputError(trace.error)
            traces[index] = None if replies[index].cut else trace.about(recall(jobs[index // copies]))
            stream(replies[index].add([renderer.end_id]))
    padding = padding_id(renderer) if settings.pad_token_id is None else settings.pad_token_id
    sequences = pad_sequence([reply.sequence for reply in replies], batch_first=True, padding_value=padding)
    return GenerateOutput(sequences=sequences, traces=traces) if settings.return_dict_in_generate else sequences
