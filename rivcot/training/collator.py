"""The multi-turn crop collator."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache as memoised
from itertools import pairwise
from typing import NotRequired, TypedDict

import torch
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from modeling_rivcot.boxes import WHOLE
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import cut, load_picture, picture_size
from modeling_rivcot.pointer import whole_view
from modeling_rivcot.renderer import IGNORED, Renderer
from modeling_rivcot.tiles import BatchTile

from .conversation_samples import conversation_sample
from .conversations import Conversation, in_format, narrowed
from .corpus import Corpus, CorpusRow, Item
from .features import FeatureCache, tile_key
from .guidance import mark_digits
from .looks import Looks, patches_of, targets_of
from .pending_tiles import PendingTiles
from .recipes import formats_open_to, with_recipe
from .rows import Row, check_columns, is_conversation, record_of
from .samples import Augmentation, Sample, make_sample, scene_of


class Batch(TypedDict):
    input_ids: Tensor
    attention_mask: Tensor
    labels: Tensor
    tiles: list[BatchTile]  # each picture, in the order of its tokens
    marks: NotRequired[Tensor]  # for box guidance
    looks: NotRequired[list[Looks]]  # for the pointer


class _GuardedBatch(Batch):
    mm_encoder_outputs: dict[str, PendingTiles]


def _tiles_and_looks(
    row: int, record: Item, sample: Sample, labels: list[int], renderer: Renderer, cache: FeatureCache | None
) -> tuple[list[BatchTile], list[Looks]]:
    """The picture is decoded only for what the cache lacks."""
    scene = memoised(lambda: scene_of(load_picture(record.image), sample.window))
    digest, tiles = hashlib.sha256(record.image).digest(), []
    for crop, shape in zip([None, *sample.crops], sample.shapes(renderer), strict=True):
        if isinstance(crop, bytes):
            key = tile_key(hashlib.sha256(crop).digest(), WHOLE, None, shape)
        else:
            key = tile_key(digest, sample.window, crop, shape)
        if cache and (features := cache.get(key)) is not None:
            tiles.append(BatchTile(key=key, shape=shape, features=features))
        else:
            picture = load_picture(crop) if isinstance(crop, bytes) else cut(scene(), crop) if crop else scene()
            tiles.append(BatchTile(key=key, shape=shape, pixels=renderer.tile(picture, shape).pixels))
    if not (targets := targets_of(sample.turns, sample.elsewhere)):
        return tiles, []
    view = whole_view(renderer.family, sample.size, renderer.recipe.pointer_size)
    key = tile_key(digest, sample.window, view.window, view.shape)
    openers = [place for place, (own, following) in enumerate(pairwise(labels)) if own != IGNORED == following]
    return tiles, [Looks(row, patches_of(key, view, scene, renderer.family, cache), openers, targets)]


def collate(
    samples: Sequence[tuple[Item, Sample]],
    renderer: Renderer,
    cache: FeatureCache | None = None,
    guided: bool = False,
) -> Batch:
    """A batch that the model, and its backbone alone, can be called with. It is padded on the right."""
    ids, labels = [], []
    tiles: list[BatchTile] = []
    marks: list[tuple[int, ...]] = []
    looks: list[Looks] = []
    for index, (record, sample) in enumerate(samples):
        row_ids, row_labels = sample.tokens(renderer)
        ids.append(torch.tensor(row_ids))
        labels.append(torch.tensor(row_labels))
        if guided:
            found = mark_digits(renderer, sample.tile, row_ids, row_labels)
            marks += [(index, int(sample.is_drill), *mark) for mark in found]
        own_tiles, own_looks = _tiles_and_looks(index, record, sample, row_labels, renderer, cache)
        tiles += own_tiles
        looks += own_looks
    batch = Batch(
        input_ids=pad_sequence(ids, batch_first=True, padding_value=renderer.end_id),
        attention_mask=pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        labels=pad_sequence(labels, batch_first=True, padding_value=IGNORED),
        tiles=tiles,
    )
    if marks:
        batch["marks"] = torch.tensor(marks)
    if renderer.recipe.heads:
        batch["looks"] = looks
    return batch


class CropCollator:
    """Makes batches with crops for TRL's `SFTTrainer` or your own loop, from conversations or from a dataset's records.

    A conversation is a row with `messages` and `images`. Loss falls on the model's own turns alone, and nothing is
    truncated. `model(**batch)` takes the batch as it is. For records, a trainer needs `remove_unused_columns=False`.

    Args:
        model: A supported model, loaded in any way, with or without a PEFT adapter. It is changed in place to carry
            the recipe, so that what you save from it reasons as it was trained.
        **recipe: Keys of the recipe, such as `min_crop=0.33`. The others are the model's own, or else the paper's.
            Unless you name a format, that of the conversations is taken.
    """

    def __init__(self, model: PreTrainedModel | PeftModel, **recipe: object) -> None:
        self.formats = formats_open_to(model, recipe)
        self._renderer = with_recipe(model, recipe).renderer

    def __call__(self, rows: Sequence[Row]) -> Batch:
        recipe, left = self._renderer.recipe, self.formats
        if recipe.heads:
            raise InputError('SFTTrainer lacks the pointer\'s loss: use RivCotTrainer, or set locator="written"')
        for columns in {frozenset(row) for row in rows if not is_conversation(row)}:
            check_columns(columns)
        samples: list[tuple[Item, Sample]] = []
        for row in rows:
            try:
                if is_conversation(row):
                    conversation = Conversation.from_row(row)
                    left = narrowed(left, conversation.formats(recipe))
                    own, size = in_format(recipe, left), picture_size(conversation.image)
                    recipe = replace(own, own_wording=own.own_wording or conversation.has_own_wording(own))
                    samples.append((conversation, conversation_sample(conversation, size, self._renderer, own)))
                else:
                    record = record_of(row)
                    size = load_picture(record.image).size
                    samples.append((record, make_sample(record, size, self._renderer, Augmentation(), "")))
            except InputError as error:
                raise InputError(
                    f"{_name(row)} cannot be trained on: {error}. "
                    "Filter it out, or use RivCotTrainer, which leaves such rows out before it starts"
                ) from None
        batch = collate(samples, self._renderer)
        context = self._renderer.family.config.get_text_config().max_position_embeddings
        for row, length in zip(rows, batch["attention_mask"].sum(1).tolist(), strict=True):
            if length > context:
                raise InputError(f"{_name(row)} needs {length} tokens, and the model's context is {context}")
        pending = PendingTiles(recipe, left if any(map(is_conversation, rows)) else None)
        return _GuardedBatch(**batch, mm_encoder_outputs={"image": pending})


def _name(row: Row) -> str:
    return f"row {row['id']}" if "id" in row else f"the row with the messages {row.get('messages')!r:.200}"


@dataclass
class CorpusCollator:
    """The same for the rows of a `Corpus`, which were checked beforehand and may be augmented."""

    corpus: Corpus
    cache: FeatureCache | None
    guided: bool = False

    def __call__(self, rows: Sequence[CorpusRow]) -> Batch:
        return collate([self.corpus[row] for row in rows], self.corpus.renderer, self.cache, self.guided)
