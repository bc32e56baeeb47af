"""Tiny random detectors of the real architectures, with their stock processors."""

from string import ascii_lowercase, digits

import torch
import transformers as hf

DETECTORS = ("owlvit", "owlv2", "grounding-dino")
_LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def _owl(name):
    letters = [*ascii_lowercase, *digits, ".", "-"]
    words = ["!", *letters, *(letter + "</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = hf.CLIPTokenizer({word: i for i, word in enumerate(words)}, [], pad_token="!")
    text = {**_LAYERS, "vocab_size": len(words), "max_position_embeddings": 32, "bos_token_id": 1, "eos_token_id": 2}
    vision = {**_LAYERS, "image_size": 64, "patch_size": 16}
    config = getattr(hf, f"{name}Config")(text_config=text, vision_config=vision, projection_dim=32)
    images = getattr(hf, f"{name}ImageProcessor")(size={"height": 64, "width": 64})
    return config, getattr(hf, f"{name}Processor")(images, tokenizer)


def _dino():
    words = [f"[unused{i}]" for i in range(1030)]  # the model knows BERT's ids for these marks
    words[0], words[100:104], words[1012], words[1029] = "[PAD]", ["[UNK]", "[CLS]", "[SEP]", "[MASK]"], ".", "?"
    words += [*ascii_lowercase, *digits, *("##" + letter for letter in ascii_lowercase), "traffic", "light", "sign"]
    backbone = hf.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2, out_indices=[1, 2])
    config = hf.GroundingDinoConfig(
        backbone_config=backbone,
        text_config={**_LAYERS, "vocab_size": len(words), "model_type": "bert"},
        **dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 32),
        **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads", "decoder_layers"), 2),
        encoder_layers=1,
        num_feature_levels=2,
        num_queries=12,
    )
    images = hf.GroundingDinoImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})
    return config, hf.GroundingDinoProcessor(images, hf.BertTokenizer({word: i for i, word in enumerate(words)}))


def save_detector(folder, kind):
    config, processor = _dino() if kind == "grounding-dino" else _owl({"owlvit": "OwlViT", "owlv2": "Owlv2"}[kind])
    torch.manual_seed(0)
    model = hf.AutoModelForZeroShotObjectDetection.from_config(config)
    for name, parameter in model.named_parameters():
        if name.startswith(("box_head", "class_head")):  # their stock start saturates every box and score
            torch.nn.init.normal_(parameter, std=0.05)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
