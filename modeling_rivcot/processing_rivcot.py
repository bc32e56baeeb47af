"""The one renderer: conversations to token ids and pictures to pixels, for training and decoding alike."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoTokenizer
from transformers.utils import cached_file

from .adapters import ADAPTER_CONFIG, adapter_base
from .configuration_rivcot import Recipe, recipe_of
from .conversation import Turn, prompt_regions, write_prompt
from .families import FAMILIES, Family
from .limits import InputError
from .question import Entity, Question
from .retrieval import Examples

IGNORED = -100
# Carried from checkpoint to checkpoint as plain JSON, because the stock processors need torchvision and we do not.
_STOCK_FILES = ("processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json")


class Renderer:
    """Builds a conversation piece by piece, so the decoder's tokens are the trained tokens."""

    def __init__(self, tokenizer: Any, family: Family, recipe: Recipe, stock_files: dict[str, Any]) -> None:
        self.tokenizer, self.family, self.recipe, self.stock_files = tokenizer, family, recipe, stock_files
        self.scene_size = family.default_size if recipe.scene_size is None else recipe.scene_size
        self.crop_size = self.scene_size if recipe.crop_size is None else recipe.crop_size
        self.image_id, self.end_id = self._single(family.image_token), self._single(family.end)

        # The same vocabulary without its added tokens: no text that a person types can become a control token.
        backend = tokenizer.backend_tokenizer
        self._plain = Tokenizer(backend.model)
        self._plain.normalizer, self._plain.pre_tokenizer = backend.normalizer, backend.pre_tokenizer

        self._banned: dict[tuple[int, torch.device], Tensor] = {}
        self._to_assistant = [self.end_id, *self._markup(family.assistant)]
        self._scene = self._picture(family.first_user, self.scene_size)
        self._first_crop = self._picture(family.next_user, self.crop_size)

    @classmethod
    def from_pretrained(cls, source: str, config: Any, **hub: Any) -> "Renderer":
        """Read the tokenizer of a checkpoint or, if it is an adapter without one, of its base."""
        adapter = find_file(source, ADAPTER_CONFIG, **hub)
        if adapter and not find_file(source, "tokenizer_config.json", **hub):
            source, hub = adapter_base(adapter.parent, hub)
        paths = {name: find_file(source, name, **hub) for name in _STOCK_FILES}
        files = {name: json.loads(path.read_text(encoding="utf-8")) for name, path in paths.items() if path}
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **hub)
        return cls(tokenizer, FAMILIES[config.model_type](config), recipe_of(config), files)

    def save_pretrained(self, folder: Path) -> None:
        """Write the tokenizer, and settings with which the stock processor renders the same conversation."""
        self.tokenizer.chat_template = self.chat_template
        self.tokenizer.save_pretrained(folder)
        settings = self.family.processor_settings(self.scene_size)
        for name, stored in self.stock_files.items():
            values = _updated(stored, settings)
            if "image_processor" in values:
                values["image_processor"] = _updated(values["image_processor"], settings)
            (folder / name).write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")

    def _markup(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _single(self, token: str) -> int:
        ids = self._markup(token)
        if len(ids) != 1:
            raise InputError(f"the model's tokenizer has no token {token}, which its family needs")
        return ids[0]

    def _picture(self, header: str, size: int) -> list[int]:
        before, after = self._markup(header + self.family.before_picture), self._markup(self.family.after_picture)
        return [*before, *[self.image_id] * self.family.token_count(size), *after]

    def encode(self, text: str) -> list[int]:
        """Tokenise text that is only text."""
        return list(self._plain.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.backend_tokenizer.decode(list(ids), skip_special_tokens=False))

    def banned(self, width: int, device: torch.device) -> Tensor:
        """Of `width` logits, those that are never chosen: control tokens but the end token, and unused rows."""
        if (width, device) not in self._banned:
            unused = range(self.tokenizer.backend_tokenizer.get_vocab_size(with_added_tokens=False), width)
            ids = {*unused, *self.tokenizer.added_tokens_decoder} - {self.end_id}
            self._banned[width, device] = torch.tensor(sorted(i for i in ids if i < width), device=device)
        return self._banned[width, device]

    @cached_property
    def box_closers(self) -> dict[str, list[int]]:
        """The tokens that close a box in the middle of a turn, where `],` is often one token."""
        tokens = [token for name, token in self._plain.get_vocab().items() if name.startswith("]") and "[" not in name]
        return {self.decode([token]): [token] for token in sorted(tokens)}

    def preamble(self, examples: Examples) -> list[int]:
        """The start of a first turn that has examples, up to its scene."""
        ids, picture = self._markup(self.family.first_user), self._picture("", examples.size or self.crop_size)
        return ids + [
            token for part in examples.parts for token in (self.encode(part) if isinstance(part, str) else picture)
        ]

    def opening(
        self,
        question: Question,
        entities: Sequence[Entity] = (),
        *,
        blind: bool = False,
        examples: Examples | None = None,
    ) -> list[int]:
        """Any examples, the scene with any tiles beside it, the prompt, and the start of the model's first turn."""
        family, prompt, scene = self.family, write_prompt(question, self.recipe, entities), self._scene
        if examples:
            prompt = examples.lead + prompt + examples.tail
            scene = self.preamble(examples) + self._picture("", self.scene_size)
        if blind:
            return [*self._markup(family.first_user), *self.encode(family.reply_lead + prompt), *self._to_assistant]
        beside = self._picture(family.after_scene, self.crop_size) * len(prompt_regions(self.recipe, entities))
        return [*scene, *beside, *self.encode(family.after_scene + prompt), *self._to_assistant]

    def crop_turn(self, crops: int = 1) -> list[int]:
        """From the end of one turn of the model to the start of its next."""
        after = self.family.after_crop
        further = self._picture(after, self.crop_size) * (crops - 1) if crops > 1 else []
        return [self.end_id, *self._first_crop, *further, *self.encode(after), *self._to_assistant]

    def conversation(
        self, question: Question, turns: Sequence[Turn], entities: Sequence[Entity] = ()
    ) -> tuple[list[int], list[int]]:
        """Token ids and labels. Only the model's turns and their end tokens are supervised."""
        ids = self.opening(question, entities)
        labels = [IGNORED] * len(ids)
        for index, turn in enumerate(turns):
            written = self.encode(turn.text if index else self.family.reply_lead + turn.text)
            closing = self.crop_turn(len(turn.regions)) if turn.regions else [self.end_id]
            ids += written + closing
            labels += [*written, self.end_id, *[IGNORED] * (len(closing) - 1)]
        return ids, labels

    def pixels(self, picture: Image.Image, *, crop: bool) -> Tensor:
        return self.family.pixels(picture, self.crop_size if crop else self.scene_size)

    @cached_property
    def chat_template(self) -> str:
        """This conversation layout in Jinja, for stock transformers and for servers."""
        family = self.family
        names = (
            "first_user",
            "next_user",
            "assistant",
            "end",
            "after_scene",
            "after_crop",
            "reply_lead",
            "placeholder",
        )
        settings = "".join(f"{{%- set {name} = {json.dumps(getattr(family, name))} -%}}\n" for name in names)
        return settings + _CHAT_TEMPLATE


_CHAT_TEMPLATE = """\
{%- for message in messages -%}
  {%- set parts = [{"type": "text", "text": message.content}] if message.content is string else message.content -%}
  {#- Where a picture stands between two texts, all up to the last text but one is examples, and keeps its order. -#}
  {%- set examples = namespace(end=0) -%}
  {%- for part in parts[:-1] -%}
    {%- if part.type == "text" and parts[-1].type == "text" and parts[-2].type != "text" -%}
      {%- set examples.end = loop.index -%}
    {%- endif -%}
  {%- endfor -%}
  {%- set text = parts[examples.end:] | selectattr("type", "equalto", "text") | map(attribute="text") | join -%}
  {%- if message.role == "assistant" -%}
    {{- assistant + (reply_lead + text.lstrip() if loop.index0 == 1 else text) -}}
  {%- else -%}
    {{- first_user if loop.first else next_user -}}
    {%- for part in parts[:examples.end] -%}
      {{- part.text if part.type == "text" else placeholder -}}
    {%- endfor -%}
    {%- for part in parts[examples.end:] if part.type != "text" -%}
      {{- placeholder + (after_scene if text else after_crop) -}}
    {%- else -%}
      {{- reply_lead -}}
    {%- endfor -%}
    {{- text -}}
  {%- endif -%}
  {{- end -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- assistant -}}{%- endif -%}
"""


def _updated(stored: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings.get(key, value) for key, value in stored.items() if key != "chat_template"}


def find_file(source: str, name: str, **hub: Any) -> Path | None:
    """A file of a local or Hub checkpoint, or None if it has none of that name."""
    found = cached_file(source, name, _raise_exceptions_for_missing_entries=False, **hub)
    return Path(found) if found else None
