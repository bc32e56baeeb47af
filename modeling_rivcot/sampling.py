"""Choosing each row's next token from the model's logits."""

import hashlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessorList, TopKLogitsWarper, TopPLogitsWarper

from .generation_state import GenerationState
from .renderer import Renderer, Tile
from .retrieval import Decoding, Job
from .tile_encoder import digest

Warper = Callable[[Tensor], Tensor]  # narrows one row's scores before sampling, as top-k does
# The token, with the probabilities of those that a constraint allowed, or with its own in the format `plain`.
Choice = tuple[int, dict[int, float]]


def narrowing(top_k: int | None = None, top_p: float | None = None) -> Warper:
    warpers = LogitsProcessorList()
    if top_k:
        warpers.append(TopKLogitsWarper(top_k))
    if top_p is not None:
        warpers.append(TopPLogitsWarper(top_p))
    return lambda scores: warpers(None, scores[None])[0]


def seeded_generator(decoding: Decoding, job: Job, scene: Tile, sample: int) -> torch.Generator | None:
    """Seeded by the question itself, so its place in a batch, a shard or a resumed run does not matter."""
    if not decoding.sampling_temperature:
        return None
    name = digest(scene) + repr((decoding.seed + job.draw, sample, job.question)).encode()
    return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(name).digest()[:7], "big"))


def draw(chances: Tensor, generators: Sequence[torch.Generator | None]) -> list[int]:
    """A column for each row of `chances`, as `torch.multinomial` draws it, but from the row's own generator."""
    noise = torch.stack([torch.empty(chances.shape[1]).exponential_(generator=own) for own in generators])
    return (chances / noise.to(chances.device)).argmax(1).tolist()


def choose(
    renderer: Renderer,
    states: Sequence[GenerationState],
    generators: Sequence[torch.Generator | None],
    logits: Tensor,
    warpers: Sequence[Warper | None],
) -> list[Choice]:
    """A row without a generator is decoded greedily. `logits`, [rows, vocabulary], is changed in place."""
    logits.index_fill_(1, renderer.banned(logits.shape[1], logits.device), -torch.inf)
    if unfinished := [i for i, state in enumerate(states) if not state.may_end]:
        logits[unfinished, renderer.end_id] = -torch.inf
    greedy = logits.argmax(dim=1).tolist()

    # One transfer from the device serves all constrained rows.
    allowed = [state.allowed for state in states]
    rows = [i for i, tokens in enumerate(allowed) for _ in tokens]
    columns = [token for tokens in allowed for token in tokens]
    constrained = (logits[rows, columns].cpu() if rows else torch.empty(0)).split([len(tokens) for tokens in allowed])

    def sampled(scores: Tensor, rows: list[int]) -> list[int]:
        tempered = scores / scores.new_tensor([[states[i].retrieval.decoding.sampling_temperature] for i in rows])
        for own, i in zip(tempered, rows, strict=True):
            if warper := warpers[i]:
                own.copy_(warper(own))
        return draw(tempered.softmax(1), [generators[i] for i in rows])

    choices: list[Choice] = [(token, {}) for token in greedy]
    if free := [i for i, generator in enumerate(generators) if generator and not allowed[i]]:
        for i, token in zip(free, sampled(logits[free], free), strict=True):
            choices[i] = token, {}
    if plain := [i for i, state in enumerate(states) if state.retrieval.plain]:
        chosen = [choices[i][0] for i in plain]
        for i, token, chance in zip(plain, chosen, logits[plain].softmax(1)[range(len(plain)), chosen], strict=True):
            choices[i] = token, {token: float(chance)}
    for i, (tokens, scores) in enumerate(zip(allowed, constrained, strict=True)):
        if tokens:
            place = sampled(scores[None], [i])[0] if generators[i] else int(scores.argmax())
            choices[i] = tokens[place], dict(zip(tokens, scores.double().softmax(0).tolist(), strict=True))
    return choices
