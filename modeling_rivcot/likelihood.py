"""How likely a model finds each of several continuations of a prompt that is in its cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .backends import Backend, Feed
from .limits import NOT_FINITE, InputError
from .packed_attention import Span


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
