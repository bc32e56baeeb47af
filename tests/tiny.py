"""Tiny random models of the real architectures, with a real tokenizer and the stock processor."""

import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from modeling_rivcot.configuration_rivcot import Recipe

FAMILIES = ("idefics3", "llava_onevision", "qwen2_5_vl", "qwen3_vl")
SIZE = 32
CONTROL = [
    *("<|im_start|>", "<|im_end|>", "<end_of_utterance>", "<image>", "<video>", "<fake_token_around_image>"),
    *("<global-img>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"),
]
_TEXT = """Reasoning: The sign [0.1, 0.2]. It shows stripes that lie flat, or stand up], and the mark ["x"] is plain.
Answer(s): A, B, C, D. Explain what decides it, giving a box after each thing that you look at. Finish with the letter
of every right option. Which way do they run? (A) Flat (B) Up. user assistant Answer(s):
"""


def tokenizer(end, texts=(_TEXT,)):
    """Splits like Qwen2's: digits alone, and runs of punctuation together, so that `].` is one token."""
    backend = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+\n*|\s*\n+|\s+"), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(texts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    backend.add_special_tokens(CONTROL)
    backend.add_tokens(["<tool_call>"])  # added, but not marked as special
    return hf.TokenizersBackend(tokenizer_object=backend, eos_token=end, pad_token=end, padding_side="right")


def _parts(family, words, tied):
    token = words.convert_tokens_to_ids
    text = {
        "vocab_size": len(words) + 5,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "initializer_range": 0.08,
        "tie_word_embeddings": tied,
        "bos_token_id": None,
        "eos_token_id": words.eos_token_id,
        "pad_token_id": None,
    }
    vision = {"hidden_size": 32, "intermediate_size": 64, "patch_size": 8}
    siglip = {**vision, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": SIZE}
    if family == "idefics3":
        config = hf.Idefics3Config(
            text_config={**text, "model_type": "llama"},
            vision_config=siglip,
            scale_factor=2,
            image_token_id=token("<image>"),
            pad_token_id=None,
        )
        return config, hf.Idefics3Processor(hf.Idefics3ImageProcessor(), words)
    if family == "llava_onevision":
        grid = [[SIZE, 2 * SIZE], [2 * SIZE, 2 * SIZE]]
        config = hf.LlavaOnevisionConfig(
            text_config={**text, "model_type": "qwen2"},
            vision_config={**siglip, "model_type": "siglip_vision_model", "vision_use_head": False},
            image_token_index=token("<image>"),
            video_token_index=token("<video>"),
            image_grid_pinpoints=grid,
        )
        images = hf.LlavaOnevisionImageProcessor(
            size={"height": SIZE, "width": SIZE}, image_grid_pinpoints=grid, image_mean=[0.5] * 3, image_std=[0.5] * 3
        )
        return config, hf.LlavaOnevisionProcessor(images, words, hf.LlavaOnevisionVideoProcessor(), 16)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision = {**vision, "depth": 2, "num_heads": 2, "out_hidden_size": 64}
    ids = {
        "image_token_id": token("<|image_pad|>"),
        "video_token_id": token("<|video_pad|>"),
        "vision_start_token_id": token("<|vision_start|>"),
        "vision_end_token_id": token("<|vision_end|>"),
    }
    if family == "qwen2_5_vl":
        vision.update(window_size=16, fullatt_block_indexes=[1])
        config = hf.Qwen2_5_VLConfig(text_config={**text, "rope_parameters": rope}, vision_config=vision, **ids)
        return config, hf.Qwen2_5_VLProcessor(hf.Qwen2VLImageProcessor(patch_size=8), words, hf.Qwen2VLVideoProcessor())
    vision.update(deepstack_visual_indexes=[0], num_position_embeddings=16)
    config = hf.Qwen3VLConfig(
        text_config={**text, "rope_parameters": rope, "head_dim": 16}, vision_config=vision, **ids
    )
    images = hf.Qwen2VLImageProcessor(patch_size=8, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    return config, hf.Qwen3VLProcessor(images, words, hf.Qwen3VLVideoProcessor())


def save_stock_model(folder, family, tied=False):
    """A checkpoint as the Hub holds one, written by the stock classes, with a recipe that fits its size."""
    words = tokenizer("<end_of_utterance>" if family == "idefics3" else "<|im_end|>")
    config, processor = _parts(family, words, tied)
    config.tie_word_embeddings = tied
    config.rivcot = Recipe(scene_size=SIZE).to_dict()
    torch.manual_seed(0)
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
