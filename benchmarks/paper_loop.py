"""The baseline: one question at a time through stock `generate`, with everything encoded again after each box.

It takes its token ids and tiles from our renderer, which is cheaper than the stock processor, and it keeps the
key-value cache within a turn. So the ratio measures the loop and nothing else.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from transformers import GenerationMixin

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import held_pictures, load_picture
from modeling_rivcot.retrieval import Retrieval, Stretch
from modeling_rivcot.tiles import Tile


@dataclass(frozen=True)
class Reply:
    tokens: tuple[int, ...]
    margins: dict[int, float]  # by place in `tokens`: how far the chosen token led the next best


def _picture_inputs(model: RivCotModel, tiles: list[Tile]) -> dict[str, torch.Tensor]:
    pixels = torch.stack([tile.pixels for tile in tiles]).to(model.device, model.dtype)
    if model.config.model_type == "idefics3":
        return {"pixel_values": pixels[None]}
    if model.config.model_type != "llava_onevision":
        raise SystemExit("the baseline runs SmolVLM and LLaVA-OneVision")
    # Told that there are several pictures, the stock model takes each as one tile, as the paper does.
    sizes = torch.tensor([pixels.shape[-2:]] * len(tiles))
    return {"pixel_values": pixels, "image_sizes": sizes, "batch_num_images": torch.tensor([max(len(tiles), 2)])}


def _following(script: list[int], start: int) -> Callable[[int, torch.Tensor], list[int]]:
    return lambda _, ids: [script[len(ids) - start]]


def paper_loop(model: RivCotModel, job: Job, decoding: Decoding, script: list[list[int]] | None = None) -> Reply:
    renderer, picture = model.renderer, load_picture(job.picture)
    retrieval = Retrieval(job, held_pictures([picture]), renderer.recipe, decoding, renderer.notation(picture.size))
    ids, tiles = renderer.first_turn(retrieval, lambda _: renderer.scene_tile(picture))
    loop = retrieval.loop()
    next(loop)
    margins: dict[int, float] = {}
    while True:
        output = GenerationMixin.generate(
            model,
            input_ids=torch.tensor([ids], device=model.device),
            attention_mask=torch.ones(1, len(ids), dtype=torch.long, device=model.device),
            **_picture_inputs(model, tiles),
            do_sample=False,
            use_cache=True,
            max_new_tokens=decoding.max_new_tokens,
            eos_token_id=renderer.end_id,
            pad_token_id=renderer.end_id,
            prefix_allowed_tokens_fn=_following(script[len(tiles) - 1], len(ids)) if script else None,
            output_logits=True,
            return_dict_in_generate=True,
        )
        best = torch.cat(output.logits).topk(2).values
        margins.update(enumerate((best[:, 0] - best[:, 1]).tolist(), len(ids)))
        written = output.sequences[0, len(ids) : -1].tolist()
        ids += written
        text = renderer.decode(written)
        if not (box := retrieval.notation.find(text)) or retrieval.out_of_crops:
            return Reply((*ids, renderer.end_id), margins)
        crops = [renderer.crop_tile(crop()) for crop in loop.send(Stretch(text, box.corners)).crops]
        tiles += crops
        ids += renderer.crop_turn([tile.shape for tile in crops])
