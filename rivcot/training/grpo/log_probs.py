"""The log-probabilities of the actions of rollouts, from one pass of the model over their whole conversations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from trl.trainer.utils import pad

from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.renderer import Renderer
from modeling_rivcot.tiles import input_device

from .rollouts import Action, Rollout

_NEVER = -1e9  # and not infinity, with which the entropy would be NaN


def _as_sampled(logits: Tensor, actions: Sequence[Action], renderer: Renderer) -> Tensor:
    """Each action's logits, without the tokens that the decoder could not have chosen there."""
    barred = torch.zeros_like(logits, dtype=torch.bool)
    for row, action in zip(barred, actions, strict=True):
        if action.allowed:
            row.fill_(True)
            row[list(action.allowed)] = False
        if not action.may_end:
            row[renderer.end_id] = True
    barred[:, renderer.banned(logits.shape[1], logits.device)] = True
    return logits.masked_fill(barred, _NEVER)


def _measures(logits: Tensor, choices: Sequence[int]) -> Tensor:
    """Each choice's log-probability, and the entropy of what it was chosen from: [choices, 2]."""
    log_probs = logits.log_softmax(-1)
    chosen = log_probs[range(len(choices)), list(choices)]
    return torch.stack([chosen, -(log_probs.exp() * log_probs).sum(-1)], dim=-1)


def action_log_probs(
    model: RivCotModel,
    rollouts: Sequence[Rollout],
    temperature: float,
    wrapped: nn.Module | None = None,
    pad_to_multiple_of: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The log-probabilities and the entropies, each [rollouts, actions] and padded with 0.

    `wrapped` is the model inside PEFT or DDP, which need the call to pass through them.
    """
    renderer, hidden = model.renderer, []
    actions = [(row, action) for row, rollout in enumerate(rollouts) for action in rollout.actions]
    written = [(row, action) for row, action in actions if action.look is None]

    def keep_written(_: nn.Module, args: tuple[Tensor]) -> Tensor:
        hidden.append(args[0])
        return args[0][[row for row, _ in written], [action.place for _, action in written]]

    rows = [torch.tensor(rollout.ids) for rollout in rollouts]
    ids = pad(rows, renderer.end_id, pad_to_multiple_of=pad_to_multiple_of).to(input_device(model))
    tiles = [tile for rollout in rollouts for tile in rollout.tiles]
    with model.lm_head.register_forward_pre_hook(keep_written):
        # Padding on the right needs no mask under causal attention.
        output = (wrapped or model)(input_ids=ids, attention_mask=torch.ones_like(ids), tiles=tiles, use_cache=False)
    tokens = [action for _, action in written]
    logits = _as_sampled(output.logits.float() / temperature, tokens, renderer)
    of_tokens = _measures(logits, [action.choice for action in tokens])

    remaining, measures = iter(of_tokens), []
    heads = [model.get_submodule(name).eval() for name in renderer.recipe.heads]  # no dropout, as in the rollout
    for row, action in actions:
        if action.look is None:
            measures.append(next(remaining))
        else:
            patches = action.look.maps(model.pointer, hidden[0][row, action.place]).choice / temperature
            measures.append(_measures(patches[None], [action.choice])[0].to(of_tokens.device))
    flat = torch.stack(measures) if measures else of_tokens
    padded = pad_sequence(list(flat.split([len(rollout.actions) for rollout in rollouts])), batch_first=True)
    # DDP waits for a gradient of every weight, also from a batch without a box.
    padded = padded + 0 * sum(weights.sum() for head in heads for weights in head.parameters())
    return padded[..., 0], padded[..., 1]
