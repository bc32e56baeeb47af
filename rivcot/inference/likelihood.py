"""How likely a model finds each of several continuations of a prompt that is in its cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from modeling_rivcot.backends import Backend, Feed, Span
from modeling_rivcot.limits import NOT_FINITE, InputError
from modeling_rivcot.question import Question
from modeling_rivcot.renderer import Renderer


def log_likelihoods(
    backend: Backend[Any], slot: int, length: int, position: int, logits: Tensor, endings: Sequence[Sequence[int]]
) -> list[Tensor]:
    """The log-probability of each token of each ending. The prompt has `length` tokens, and gave these `logits`."""
    prompt, found = backend.save(slot, length), []
    for ending in endings:
        scores, fed = logits[None], list(ending[:-1])
        if fed:
            backend.restore(slot, prompt)
            positions, _ = backend.family.positions(fed, iter(()), position)
            later, _ = backend.run([Feed(Span(slot, length, len(fed)), fed, positions, [], drafted=len(fed) - 1)])
            scores = torch.cat([scores, later])
        found.append(scores.log_softmax(1)[range(len(ending)), list(ending)].cpu())
    if not torch.cat(found).isfinite().all():
        raise InputError(NOT_FINITE)
    return found


def option_reply(option: str) -> str:
    """An option as a model would write it for its whole reply.

    >>> option_reply("keep right"), option_reply("Stop!")
    ('Keep right.', 'Stop!')
    """
    text = option.strip()
    return text[0].upper() + text[1:] + "." * (text[-1] not in ".!?")


def option_endings(renderer: Renderer, question: Question) -> list[tuple[list[int], list[int]]]:
    """For each option: the tokens that say which part it answers, if there are several, and its own."""
    endings = []
    for part, letters in zip(question.parts, question.letter_groups, strict=True):
        named = renderer.encode(renderer.family.reply_lead + part) if len(question.parts) > 1 else []
        lead = " " if named else renderer.family.reply_lead
        endings += [(named, renderer.encode(lead + option_reply(question.lettered[x]))) for x in letters]
    return endings
