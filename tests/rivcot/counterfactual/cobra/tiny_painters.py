"""Tiny random models of the real diffusion, depth and image-text classes."""

from string import ascii_lowercase

import diffusers
import torch
import transformers as hf

_LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_WORDS = ["<|startoftext|>", "<|endoftext|>", *ascii_lowercase, *(letter + "</w>" for letter in ascii_lowercase)]
_TEXT = {**_LAYERS, "vocab_size": len(_WORDS), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}


def _tokenizer():
    return hf.CLIPTokenizer({word: i for i, word in enumerate(_WORDS)}, [], model_max_length=77)


def save_diffusion(folder):
    """Gives the flags that name the three models."""
    torch.manual_seed(0)
    blocks = {"block_out_channels": (8, 8), "norm_num_groups": 2, "layers_per_block": 1}
    down = {
        **blocks,
        "cross_attention_dim": 16,
        "attention_head_dim": 2,
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
    }
    diffusers.StableDiffusionInpaintPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 2, up_block_types=("UpDecoderBlock2D",) * 2, **blocks
        ),
        text_encoder=hf.CLIPTextModel(hf.CLIPTextConfig(**_TEXT)),
        tokenizer=_tokenizer(),
        unet=diffusers.UNet2DConditionModel(16, 9, up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"), **down),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder / "inpainter")
    diffusers.ControlNetModel(conditioning_embedding_out_channels=(4, 4), **down).save_pretrained(folder / "controlnet")
    backbone = hf.Dinov2Config(**_LAYERS, image_size=28, patch_size=14, out_indices=[0, 1], reshape_hidden_states=False)
    sizes = {
        "reassemble_hidden_size": 16,
        "neck_hidden_sizes": [8, 8],
        "reassemble_factors": [2, 1],
        "fusion_hidden_size": 8,
    }
    hf.DepthAnythingForDepthEstimation(hf.DepthAnythingConfig(backbone_config=backbone, **sizes)).save_pretrained(
        folder / "depth"
    )
    hf.DPTImageProcessor(size={"height": 28, "width": 28}).save_pretrained(folder / "depth")
    return [part for name in ("inpainter", "controlnet", "depth") for part in (f"--{name}", folder / name)]


def save_checker(folder):
    torch.manual_seed(0)
    config = hf.CLIPConfig(text_config=_TEXT, vision_config={**_LAYERS, "image_size": 16, "patch_size": 8})
    hf.CLIPModel(config).save_pretrained(folder)
    images = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16})
    hf.CLIPProcessor(images, _tokenizer()).save_pretrained(folder)
    return folder
