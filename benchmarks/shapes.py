"""LLaVA-OneVision at its real sizes, with random weights and scripted turns. Nothing is downloaded."""

from collections.abc import Sequence
from typing import Self

import torch
from transformers import LlavaOnevisionConfig

from dataset_scripts.record import Record
from dataset_scripts.turns import write_turns
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import write_prompt
from modeling_rivcot.decoder import Row
from modeling_rivcot.family_llava import LlavaOnevision
from modeling_rivcot.generation_state import Choice
from modeling_rivcot.modeling_rivcot import RivCotModel, model_class
from modeling_rivcot.renderer import Renderer
from rivcot.inference.decoder import Decoder
from tests.tiny import tokenizer

_KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
SHAPES = {"0.5b": (896, 4864, 24, 14, 2), "7b": (3584, 18944, 28, 28, 4), "tiny": (64, 128, 2, 4, 2)}
_SIGLIP = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 26, "num_attention_heads": 16}
_TINY_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def random_model(shape: str, records: Sequence[Record], device: torch.device, dtype: torch.dtype) -> RivCotModel:
    """Its tokenizer is trained on the records' text, so that a word is one token, as it is in the real one."""
    recipe = Recipe()
    texts = [write_prompt(record.question, recipe) for record in records]
    texts += [turn.text for record in records for turn in write_turns(record.question, record.solution, recipe)]
    words = tokenizer("<|im_end|>", texts)
    config = LlavaOnevisionConfig(
        text_config={"model_type": "qwen2", "vocab_size": 152_000, **dict(zip(_KEYS, SHAPES[shape], strict=True))},
        vision_config={
            "model_type": "siglip_vision_model",
            "image_size": 384,
            "patch_size": 14,
            "vision_use_head": False,
            **(_TINY_TOWER if shape == "tiny" else _SIGLIP),
        },
        image_token_index=words.convert_tokens_to_ids("<image>"),
        video_token_index=words.convert_tokens_to_ids("<video>"),
    )
    with device:
        model = model_class("llava_onevision")._from_config(config, dtype=dtype).eval()
    model.config.rivcot = recipe.to_dict()
    model.renderer = Renderer(words, LlavaOnevision(config), recipe, {})
    return model


def script(model: RivCotModel, record: Record) -> list[list[int]]:
    """The tokens of each gold turn."""
    turns = write_turns(record.question, record.solution, model.recipe)
    return [[*model.renderer.encode(turn.text), model.renderer.end_id] for turn in turns]


class ScriptedDecoder(Decoder):
    """Does all the work of choosing a token, and then takes the script's."""

    def following(self, scripts: list[list[list[int]]]) -> Self:
        """One script for each job."""
        self.scripts = scripts
        return self

    def pick(self, rows: list[Row], logits: torch.Tensor) -> list[Choice]:
        choices = []
        for row, (_, chances) in zip(rows, super().pick(rows, logits), strict=True):
            turn = self.scripts[row.task.index][row.state.retrieval.turn]
            choices.append((turn[len(self.renderer.encode(row.state.text))], chances))
        return choices
