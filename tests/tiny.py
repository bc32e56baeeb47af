"""Tiny random models of the real architectures, with a real tokenizer and the stock processor."""

import json
import shutil
from importlib.resources import files
from string import printable

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from modeling_rivcot.configuration_rivcot import Recipe

FAMILIES = ("idefics3", "smolvlm", "llava", "llava_onevision", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "gemma4", "lfm2_vl")
SIZE = 32
CONTROL = [
    *("<|im_start|>", "<|im_end|>", "<end_of_utterance>", "<image>", "<video>", "<fake_token_around_image>"),
    *("<global-img>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"),
]
_GEMMA = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
_GEMMA.update(audio_token="<|audio|>", boa_token="<|audio>", eoa_token="<audio|>")
_BOX_TAGS = ["<|box_start|>", "<|box_end|>"]
_OWN_CONTROL = {
    **dict.fromkeys(("qwen2_5_vl", "qwen3_vl", "qwen3_5"), _BOX_TAGS),
    "gemma4": ["<bos>", "<|turn>", "<turn|>", "<|video|>", *_GEMMA.values()],
    "lfm2_vl": ["<|startoftext|>", "<|image_start|>", "<|image_end|>"],
}
_ENDS = {"idefics3": "<end_of_utterance>", "smolvlm": "<end_of_utterance>", "gemma4": "<turn|>"}
_TEMPLATES = {"qwen3_vl": "qwen3_vl", "qwen3_5": "qwen3_5_nothink"}  # TRL has copies of the models' own
_TEXT = """Reasoning: The sign [0.1, 0.2]. It shows stripes that lie flat, or stand up], and the mark ["x"] is plain.
Answer(s): A, B, C, D. Explain what decides it, giving a box after each thing that you look at. Finish with the letter
of every right option. Which way do they run? (A) Flat (B) Up. user assistant Answer(s):
"""


def tokenizer(end, texts=(_TEXT,), family=None):
    """Splits like Qwen2's: digits alone, and runs of punctuation together, so that `].` is one token.

    LFM2's takes up to three digits together.
    """
    digits = r"\p{N}{1,3}" if family == "lfm2_vl" else r"\p{N}"
    texts = [*texts, "100 250 00"] if family == "lfm2_vl" else texts
    backend = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+|" + digits + r"| ?[^\s\p{L}\p{N}]+\n*|\s*\n+|\s+"), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(texts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    backend.add_special_tokens(CONTROL + _OWN_CONTROL.get(family, []))
    backend.add_tokens(["<tool_call>"])  # added, but not marked as special
    named = {"extra_special_tokens": _GEMMA} if family == "gemma4" else {}
    if family in _TEMPLATES:
        backend.add_tokens(["<think>", "</think>", "</tool_call>", "<tool_response>", "</tool_response>"])
        named["chat_template"] = (files("trl") / "chat_templates" / f"{_TEMPLATES[family]}.jinja").read_text()
    return hf.TokenizersBackend(tokenizer_object=backend, eos_token=end, pad_token=end, padding_side="right", **named)


def llama_tokenizer():
    """SentencePiece's ways: a space before each text, and a line break only as a byte."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Digits(True)])
    own = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    learning = trainers.BpeTrainer(special_tokens=own, initial_alphabet=list(printable[:94]), show_progress=False)
    backend.train_from_iterator(_TEXT.splitlines(), learning)
    learnt = json.loads(backend.to_str())["model"]
    words = hf.LlamaTokenizer(vocab=learnt["vocab"], merges=[tuple(pair) for pair in learnt["merges"]], legacy=False)
    words.add_special_tokens({"extra_special_tokens": ["<image>"], "pad_token": "<pad>"})
    return words


# The pixels of a patch, the patches a side that make a token, and the side of the tower's tile, in the Hub's models.
_HUB_TILES = {"idefics3": (16, 4, 512), "smolvlm": (16, 4, 512), "llava_onevision": (14, 1, 384)}
_HUB_TILES["llava"] = (14, 1, 336)
_HUB_TILES.update(qwen2_5_vl=(14, 2, 0), qwen3_vl=(16, 2, 0), qwen3_5=(16, 2, 0), gemma4=(16, 3, 0), lfm2_vl=(16, 2, 0))


def _parts(family, words, tied, hub_tiles):
    patch, merge, side = _HUB_TILES[family] if hub_tiles else (8, 2, SIZE)
    token = words.convert_tokens_to_ids
    text = {
        "vocab_size": len(words) + 5,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192 if hub_tiles else 2048,
        "initializer_range": 0.08,
        "tie_word_embeddings": tied,
        "bos_token_id": None,
        "eos_token_id": words.eos_token_id,
        "pad_token_id": None,
    }
    vision = {"hidden_size": 32, "intermediate_size": 64, "patch_size": patch}
    siglip = {**vision, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": side}
    smol = {"text_config": {**text, "model_type": "llama"}, "vision_config": siglip, "scale_factor": merge}
    smol.update(image_token_id=token("<image>"), pad_token_id=None)
    if family == "idefics3":
        return hf.Idefics3Config(**smol), hf.Idefics3Processor(hf.Idefics3ImageProcessor(), words)
    if family == "smolvlm":
        processor = hf.SmolVLMProcessor(hf.SmolVLMImageProcessor(), words, hf.SmolVLMVideoProcessor())
        return hf.SmolVLMConfig(**smol), processor
    if family == "gemma4":
        # As in the released models: a window, layers that share keys, inputs for each layer, and capped logits.
        text.update(num_hidden_layers=4, layer_types=["sliding_attention", "full_attention"] * 2, sliding_window=24)
        text.update(head_dim=16, global_head_dim=32, num_kv_shared_layers=2, final_logit_softcapping=3.0)
        text.update(vocab_size_per_layer_input=text["vocab_size"], hidden_size_per_layer_input=8, pad_token_id=0)
        vision.update(num_hidden_layers=2, num_attention_heads=2, num_key_value_heads=2, head_dim=16)
        config = hf.Gemma4Config(
            text_config={**text, "use_bidirectional_attention": "vision"},
            vision_config={**vision, "pooling_kernel_size": merge, "position_embedding_size": 256},
            image_token_id=token("<|image|>"),
        )
        images = hf.Gemma4ImageProcessor(patch_size=patch, pooling_kernel_size=merge)
        return config, hf.Gemma4Processor(hf.Gemma4AudioFeatureExtractor(), images, words, hf.Gemma4VideoProcessor())
    if family == "lfm2_vl":
        config = hf.Lfm2VlConfig(
            text_config={**text, "layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
            vision_config={**vision, "num_hidden_layers": 2, "num_attention_heads": 2, "vision_use_head": False},
            image_token_id=token("<image>"),
            projector_hidden_size=64,
        )
        return config, hf.Lfm2VlProcessor(hf.Lfm2VlImageProcessor(encoder_patch_size=patch), words)
    if family == "llava":
        clip = {**siglip, "model_type": "clip_vision_model"}
        config = hf.LlavaConfig(text_config=smol["text_config"], vision_config=clip, image_token_index=token("<image>"))
        images = hf.CLIPImageProcessor(size={"shortest_edge": side}, crop_size={"height": side, "width": side})
        return config, hf.LlavaProcessor(images, words, patch, "default", num_additional_image_tokens=1)
    if family == "llava_onevision":
        grid = [[side, 2 * side], [2 * side, 2 * side]]
        config = hf.LlavaOnevisionConfig(
            text_config={**text, "model_type": "qwen2"},
            vision_config={**siglip, "model_type": "siglip_vision_model", "vision_use_head": False},
            image_token_index=token("<image>"),
            video_token_index=token("<video>"),
            image_grid_pinpoints=grid,
        )
        images = hf.LlavaOnevisionImageProcessor(
            size={"height": side, "width": side}, image_grid_pinpoints=grid, image_mean=[0.5] * 3, image_std=[0.5] * 3
        )
        return config, hf.LlavaOnevisionProcessor(
            images, words, hf.LlavaOnevisionVideoProcessor(), (side // patch) ** 2
        )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision = {**vision, "depth": 2, "num_heads": 2, "out_hidden_size": 64}
    ids = {
        "image_token_id": token("<|image_pad|>"),
        "video_token_id": token("<|video_pad|>"),
        "vision_start_token_id": token("<|vision_start|>"),
        "vision_end_token_id": token("<|vision_end|>"),
    }
    if family == "qwen2_5_vl":
        vision.update(window_size=2 * patch, fullatt_block_indexes=[1])
        config = hf.Qwen2_5_VLConfig(text_config={**text, "rope_parameters": rope}, vision_config=vision, **ids)
        return config, hf.Qwen2_5_VLProcessor(
            hf.Qwen2VLImageProcessor(patch_size=patch), words, hf.Qwen2VLVideoProcessor()
        )
    images = hf.Qwen2VLImageProcessor(patch_size=patch, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    text.update(rope_parameters=rope, head_dim=16)
    vision.update(num_position_embeddings=16)
    if family == "qwen3_5":
        text.update(
            layer_types=["linear_attention", "full_attention"], linear_key_head_dim=16, linear_value_head_dim=16
        )
        text.update(linear_num_key_heads=2, linear_num_value_heads=4)
        rope.update(partial_rotary_factor=0.5, mrope_section=[2, 1, 1])
        config = hf.Qwen3_5Config(text_config=text, vision_config=vision, **ids)
    else:
        config = hf.Qwen3VLConfig(text_config=text, vision_config={**vision, "deepstack_visual_indexes": [0]}, **ids)
    return config, hf.Qwen3VLProcessor(images, words, hf.Qwen3VLVideoProcessor())


def _as_on_the_hub(folder, family):
    """The Hub's files were written by earlier releases of transformers, with other names and a file for each part."""
    if family in ("llava", "llava_onevision", "lfm2_vl"):
        weights = load_file(folder / "model.safetensors")
        named = {key.replace("vision_tower.", "vision_tower.vision_model."): own for key, own in weights.items()}
        save_file(named, folder / "model.safetensors", {"format": "pt"})
    processor = json.loads((folder / "processor_config.json").read_text())
    for part, name in (("image_processor", "preprocessor_config"), ("video_processor", "video_preprocessor_config")):
        if part in processor and family != "gemma4":
            own = {**processor.pop(part), "processor_class": processor["processor_class"]}
            (folder / f"{name}.json").write_text(json.dumps(own))
    (folder / "processor_config.json").write_text(json.dumps(processor))


def save_stock_model(folder, family, tied=False, hub_tiles=False):
    """A checkpoint as the Hub holds one. It has the Hub's tiles, or else quick ones with a recipe that fits them."""
    words = llama_tokenizer() if family == "llava" else tokenizer(_ENDS.get(family, "<|im_end|>"), family=family)
    config, processor = _parts(family, words, tied, hub_tiles)
    config.tie_word_embeddings = tied
    if not hub_tiles:
        config.rivcot = Recipe(scene_size=SIZE).to_dict()
    torch.manual_seed(0)
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    _as_on_the_hub(folder, family)
    return folder


def without_recipe(model, folder):
    """A copy of a saved model that we have not trained, and whose stock processor splits pictures into its tiles."""
    shutil.copytree(model, folder)
    config = json.loads((folder / "config.json").read_text())
    del config["rivcot"]
    (folder / "config.json").write_text(json.dumps(config))
    if config["model_type"] in ("idefics3", "smolvlm"):
        sizes = {"size": {"longest_edge": 2 * SIZE}, "max_image_size": {"longest_edge": SIZE}}
        for name, changes in (("preprocessor_config.json", sizes), ("processor_config.json", {"image_seq_len": 4})):
            (folder / name).write_text(json.dumps({**json.loads((folder / name).read_text()), **changes}))
    return folder
