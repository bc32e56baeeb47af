"""How well a question fits a picture: how likely the model is to ask it, having seen the picture."""

import torch
from PIL import Image

from modeling_rivcot.backends import Feed, Span, backend_for
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.tiles import TileEncoder

_PROMPT = "Ask a question about this picture."
_TOKENS = 64


@torch.inference_mode()
def question_likelihood(model: RivCotModel, encode: TileEncoder, picture: Image.Image, question: str) -> float:
    renderer, backend = model.renderer, backend_for(model, 1)
    scene, asked = renderer.scene_tile(picture), renderer.encode(renderer.family.reply_lead + question)[:_TOKENS]
    ids = renderer.opening(_PROMPT, [scene.shape]) + asked[:-1]
    positions, _ = renderer.family.positions(ids, iter([scene.shape]), 0)
    feed = Feed(Span(0, 0, len(ids)), ids, positions, encode([scene]), drafted=len(asked) - 1)
    with backend.running():
        logits, _ = backend.run([feed])
    return float(logits.log_softmax(1)[range(len(asked)), asked].sum())
