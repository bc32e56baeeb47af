"""The one renderer: conversations to token ids and pictures to tiles, for training and decoding alike."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase

from .boxes import Size
from .checkpoints import ADAPTER_CONFIG, ENTRY_MODULE, copy_code, find_file, holder_of
from .configuration_rivcot import LOCATORS, UNTRAINED, Decoding, Recipe
from .conversation import PICTURE
from .families import FAMILIES, Family
from .jobs import Examples, Job
from .limits import ANSWER_TOKENS, InputError
from .notation import NOTATIONS, Notation
from .parts import has_part, part
from .pictures import held_pictures
from .retrieval import Retrieval
from .tiles import Tile, TileShape

IGNORED = -100
PROCESSOR_FILE = "processor_config.json"
# Carried from checkpoint to checkpoint as plain JSON, because the stock processors need torchvision and we do not.
_STOCK_FILES = (PROCESSOR_FILE, "preprocessor_config.json", "video_preprocessor_config.json")
_THINKING_TAGS = ("<think>", "</think>")
_SQUARE = (1, 1)
Settings = Mapping[str, object]


def stock_recipe(config: PreTrainedConfig, recipe: Recipe) -> Recipe:
    """`recipe`, with the kind of tile that the model was pretrained on."""
    return recipe.changed({"keep_aspect": FAMILIES[config.model_type].pretrained_on_any_shape})


def recipe_of(config: PreTrainedConfig, stock: Recipe = UNTRAINED) -> Recipe:
    """The recipe in a model's config. A stock model has none, and gets `stock`."""
    stored = getattr(config, "rivcot", None)
    return Recipe.from_dict(stored) if stored else stock_recipe(config, stock)


class Renderer:
    """Builds a conversation piece by piece, so the decoder's tokens are the trained tokens."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, family: Family, recipe: Recipe, stock_files: Mapping[str, Settings]
    ) -> None:
        self.tokenizer, self.family, self.recipe, self.stock_files = tokenizer, family, recipe, stock_files
        self.scene_size = family.default_size if recipe.scene_size is None else recipe.scene_size
        notation = recipe.box_notation
        self.first_user = notation.first_user(family, tokenizer)
        unset = notation.crop_tokens * family.token_side or self.scene_size
        self.crop_size = unset if recipe.crop_size is None else recipe.crop_size
        self.image_id, self.end_id = self._single(family.image_token), self._single(family.end)
        self.scene_shape(_SQUARE)  # a size that the family cannot read is refused now
        self.largest_crop = self.crop_shape(_SQUARE)

        # The same vocabulary without its added tokens: no text that a person types can become a control token.
        backend = tokenizer.backend_tokenizer
        self._plain = Tokenizer(backend.model)
        self._plain.normalizer, self._plain.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
        # SentencePiece puts a space before a text and takes it off again. Behind a line break, it does neither.
        line_break = self._plain.encode("\n", add_special_tokens=False).ids
        self._guard, self._guard_ids = ("\n", line_break) if len(line_break) > 1 else ("", [])

        added = tokenizer.get_added_vocab()
        if notation.opener in notation.tags and notation.opener not in added:
            raise InputError(f"the notation {recipe.notation} needs a model with the token {notation.opener}")
        self._tags = {tag: added[tag] for tag in (*notation.tags, *_THINKING_TAGS) if tag in added}
        self._banned: dict[tuple[int, torch.device], Tensor] = {}
        self._markup_ids: dict[str, list[int]] = {}

    @classmethod
    def from_pretrained(cls, source: str, config: PreTrainedConfig, **hub: object) -> "Renderer":
        """Read the tokenizer of a checkpoint or, if it is an adapter without one, of its base."""
        source, own_hub = holder_of("tokenizer_config.json", source, hub)
        paths = {name: find_file(source, name, **own_hub) for name in _STOCK_FILES}
        files = {name: json.loads(path.read_text(encoding="utf-8")) for name, path in paths.items() if path}
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **own_hub)
        recipe = recipe_of(config)
        return cls(tokenizer, FAMILIES[config.model_type](config, recipe.former_markup), recipe, files)

    @property
    def chat_template(self) -> str:
        """A model that calls the tool keeps its own, so that a stock server offers the tool and reads its calls."""
        if self.recipe.box_notation.is_call or not has_part("chat_template"):  # a checkpoint's tokenizer has ours
            return str(self.tokenizer.chat_template)
        return part("chat_template.chat_template", "a chat template")(self.family)

    def save_pretrained(self, folder: Path) -> None:
        """Write the tokenizer, our processor's name, and settings with which the stock one cuts the same tiles."""
        self.tokenizer.chat_template = self.chat_template
        self.tokenizer.save_pretrained(folder)
        settings = self.family.processor_settings(self.scene_size, self.crop_size)
        files = {name: _updated(stored, settings) for name, stored in self.stock_files.items()}
        files.setdefault(PROCESSOR_FILE, {})["auto_map"] = {"AutoProcessor": f"{ENTRY_MODULE}.RivCotProcessor"}
        for name, values in files.items():
            (folder / name).write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")

    def save_code(self, folder: Path, *more: str) -> None:
        """An adapter's base may have another recipe, so an adapter gets every notation and locator."""
        model_type, recipe = self.family.config.model_type, self.recipe
        own = NOTATIONS.places[recipe.notation], LOCATORS.places[recipe.locator]
        every = *NOTATIONS.places.values(), *LOCATORS.places.values()
        places = every if (folder / ADAPTER_CONFIG).exists() else own
        copy_code(folder, model_type, [FAMILIES.places[model_type], *places, *more])

    @property
    def room(self) -> int:
        """The model's context, less what is kept free for closing a box and answering."""
        return int(self.family.config.get_text_config().max_position_embeddings) - 2 * ANSWER_TOKENS

    def scene_shape(self, picture: Size) -> TileShape:
        if self.recipe.keep_aspect and self.recipe.scene_size is None:
            return self.family.native_shape(picture)
        return self.family.tile_shape(picture, self.scene_size, self.recipe.keep_aspect)

    def crop_shape(self, crop: Size) -> TileShape:
        return self.family.tile_shape(crop, self.crop_size, self.recipe.keep_aspect)

    def tile(self, picture: Image.Image, shape: TileShape) -> Tile:
        return Tile(shape, self.family.pixels(picture, shape))

    def scene_tile(self, picture: Image.Image) -> Tile:
        return self.tile(picture, self.scene_shape(picture.size))

    def crop_tile(self, crop: Image.Image) -> Tile:
        return self.tile(crop, self.crop_shape(crop.size))

    def notation(self, picture: Size) -> Notation:
        """How boxes are written on a picture of this size."""
        return NOTATIONS[self.recipe.notation].of(self.recipe.box_digits, self.family, self.scene_shape(picture))

    def _single(self, token: str) -> int:
        ids = self.tokenizer.encode(token, add_special_tokens=False)
        if len(ids) != 1:
            raise InputError(f"the model's tokenizer has no token {token}, which its family needs")
        return int(ids[0])

    def markup(self, text: str) -> list[int]:
        if text not in self._markup_ids:
            ids = self.tokenizer.encode(self._guard + text, add_special_tokens=False)
            self._markup_ids[text] = ids[len(self._guard_ids) :]
        return self._markup_ids[text]

    def pictures(self, header: str, shapes: Sequence[TileShape]) -> list[int]:
        ids, between = list[int](), self.family.after_scene
        for index, shape in enumerate(shapes):
            if shape.ids:
                ids += [*self.markup(between if index else header), *shape.ids]
                continue
            ids += self.markup((between if index else header) + self.family.before_picture)
            ids += [self.image_id] * shape.tokens + self.markup(self.family.after_picture)
        return ids

    def encode(self, text: str) -> list[int]:
        """Tokenise text that is only text."""
        return list(self._plain.encode(self._guard + text, add_special_tokens=False).ids[len(self._guard_ids) :])

    def encode_reply(self, text: str) -> list[int]:
        """Tokenise the model's own text, in which its tags are tokens."""
        pieces = re.split(f"({'|'.join(map(re.escape, self._tags))})", text) if self._tags else [text]
        ids: list[int] = []
        for piece in pieces:
            ids += [self._tags[piece]] if piece in self._tags else self.encode(piece)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text = self.tokenizer.backend_tokenizer.decode([*self._guard_ids, *ids], skip_special_tokens=False)
        return str(text)[len(self._guard) :]

    def banned(self, width: int, device: torch.device) -> Tensor:
        """Of `width` logits, those that are never chosen: unused rows, and control tokens but tags and the end."""
        if (width, device) not in self._banned:
            unused = range(self.tokenizer.backend_tokenizer.get_vocab_size(with_added_tokens=False), width)
            added = self.tokenizer.added_tokens_decoder.items()
            # Some vocabularies list ordinary text, such as a run of line breaks, among their added tokens.
            control = [id_ for id_, token in added if token.special or self.encode(token.content) != [id_]]
            ids = {*unused, *control} - {self.end_id, *self._tags.values()}
            self._banned[width, device] = torch.tensor(sorted(i for i in ids if i < width), device=device)
        return self._banned[width, device]

    @cached_property
    def digits_in_a_token(self) -> int:
        """Most tokenizers take digits one by one, and some up to three together."""
        return max(len(self.decode([token]).strip()) for token in self.encode("100 250 000"))

    @cached_property
    def box_closers(self) -> dict[str, list[int]]:
        """The tokens that close a box in the middle of a turn, where the closer and a comma are often one token."""
        notation, vocabulary = self.recipe.box_notation, self._plain.get_vocab().items()
        tokens = [id_ for name, id_ in vocabulary if name.startswith(notation.closers) and notation.opener not in name]
        return {self.decode([token]): [token] for token in sorted(tokens)}

    def _user_turn(self, header: str, text: str, shapes: Sequence[TileShape], tail: str = "") -> list[int]:
        """Its parts as `in_order` has them, and the start of the model's turn."""
        family, (first, *later) = self.family, text.split(PICTURE)
        if leading := len(shapes) - len(later):
            ids = self.pictures(header and header + family.picture_lead, shapes[:leading])
            ids += self.encode(family.after_scene + first)
        else:
            ids = self.markup(header) + self.encode(family.reply_lead + first)
        for shape, piece in zip(shapes[leading:], later, strict=True):
            ids += self.pictures("", [shape]) + self.encode(piece)
        return ids + self.markup(tail + family.user_end + family.assistant)

    def opening(self, prompt: str, shapes: Sequence[TileShape], examples: Examples | None = None) -> list[int]:
        """Any examples, the scene with any tiles beside it, the prompt, and the start of the model's first turn."""
        if examples and shapes:
            return part("prompting.preamble", "examples")(self, examples) + self._user_turn("", prompt, shapes)
        return self._user_turn(self.first_user, prompt, shapes)

    def first_turn(self, retrieval: Retrieval, scene_of: Callable[[int], Tile]) -> tuple[list[int], list[Tile]]:
        """The tokens with which a job starts, and their tiles apart from those of its examples."""
        attempt = retrieval.attempt
        shown = [(index == attempt.picture and attempt.tiled) or scene_of(index) for index in retrieval.scenes]
        tiles = [*shown, *map(self.crop_tile, retrieval.first_crops())]
        return self.opening(retrieval.prompt, [tile.shape for tile in tiles], retrieval.job.examples), tiles

    def first_turn_of(self, job: Job) -> tuple[list[int], list[Tile]]:
        """The same for a job whose pictures are still to be loaded."""
        pictures = held_pictures(job.sources)
        retrieval = Retrieval(job, pictures, self.recipe, Decoding(), self.notation(pictures[0].size))
        return self.first_turn(retrieval, lambda index: self.scene_tile(pictures[index]()))

    def crop_turn(self, shapes: Sequence[TileShape], note: str = "") -> list[int]:
        """From the end of one turn of the model to the start of its next."""
        before, after = self.recipe.box_notation.response if shapes else ("", "")
        return [self.end_id, *self._user_turn(self.family.next_user + before, note, shapes, after)]


def _updated(stored: Settings, settings: Settings) -> dict[str, object]:
    values = {key: settings.get(key, value) for key, value in stored.items() if key != "chat_template"}
    if isinstance(nested := values.get("image_processor"), dict):
        values["image_processor"] = _updated(nested, settings)
    return values
