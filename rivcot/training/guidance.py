"""Extra supervision that teaches a small model where things are.

From cross-entropy alone, a model that was never trained on boxes is slow to get past writing the average box.
It has to find out at once which token to attend to and how to read a place from it. Guidance supervises each.
"""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.notation import DIGITS, WrittenBox, find_boxes
from modeling_rivcot.renderer import IGNORED, Renderer
from modeling_rivcot.tiles import TileShape

# Beside a weight of 1 for the cross-entropy of any other token.
DIGIT_ENTROPY, DISTANCE, ATTENTION = 0.3, 3.0, 1.0
_IN_CONVERSATION = 0.25  # drills take the full weights; beside an answer they would drown its few tokens
_NEXT_DECIMAL = 0.2  # each further decimal's distance counts this much less


def mark_digits(renderer: Renderer, scene: TileShape, ids: list[int], labels: list[int]) -> list[tuple[int, int, int]]:
    """For each decimal of a box: its place in `ids`, which decimal it is, and the scene token at the box's centre."""
    first = ids.index(renderer.image_id)
    owners, text = [], ""  # the token that each character of the supervised text came from
    for place, label in enumerate(labels):
        if label != IGNORED:
            piece = renderer.decode([label])
            owners += [place] * len(piece)
            text += piece
    marks = []
    for box in find_boxes(text):
        x1, y1, x2, y2 = box.corners
        column = min(max(int((x1 + x2) / 2 * scene.columns), 0), scene.columns - 1)
        row = min(max(int((y1 + y2) / 2 * scene.rows), 0), scene.rows - 1)
        for decimals in _decimals(text, box):
            marks += [
                (owners[at], decimal, first + row * scene.columns + column) for decimal, at in enumerate(decimals)
            ]
    return marks


def guidance_loss(
    model: RivCotModel, marks: Tensor, logits: Tensor, targets: Tensor, entropy: Tensor, attentions: Sequence[Tensor]
) -> Tensor:
    """What guidance adds to the summed loss. A row of `marks` is (sample, is a drill, place, decimal, scene token)."""
    samples, drills, places, decimals, cells = marks.T
    weights = torch.where(drills.bool(), 1.0, _IN_CONVERSATION)
    digits = torch.tensor([model.renderer.encode(digit)[0] for digit in DIGITS], device=logits.device)
    # The squared gap between the cumulative distributions: a near miss costs less than a far one.
    gap = logits[:, digits].softmax(-1).cumsum(-1) - (targets[:, None] == digits).cumsum(-1)
    distance = (gap.square().sum(-1) * _NEXT_DECIMAL**decimals * weights).sum()

    # One group of heads, in every third layer of the middle, attends to the thing while its coordinates are chosen.
    config, layers, leading = model.config.get_text_config(), len(attentions), decimals == 0
    heads = config.num_attention_heads // config.num_key_value_heads
    guided = attentions[layers * 3 // 10 : layers * 8 // 10 + 1 : 3]
    on_target = torch.cat(
        [layer[samples[leading], :heads, places[leading] - 1, cells[leading]] for layer in guided], dim=1
    )
    attention = -((on_target.float() + 1e-8).log().mean(1) * weights[leading]).sum()
    return DISTANCE * distance + ATTENTION * attention - (1 - DIGIT_ENTROPY) * entropy.sum()


def _decimals(text: str, box: WrittenBox) -> list[range]:
    """Where in the text each coordinate's decimals stand."""
    return [range(*match.span()) for match in re.compile(r"(?<=\.)\d+").finditer(text, box.start, box.end)]
