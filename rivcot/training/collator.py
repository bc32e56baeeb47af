"""The multi-turn crop collator."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as memoised
from itertools import pairwise
from typing import NotRequired, TypedDict

import torch
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from dataset_scripts.record import Record
from modeling_rivcot.embedding import BatchTile, PendingTiles
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import cut, load_picture
from modeling_rivcot.renderer import IGNORED, Renderer
from modeling_rivcot.views import whole_view

from .corpus import Corpus, CorpusRow
from .features import FeatureCache, tile_key
from .guidance import mark_digits
from .looks import Looks, patches_of, targets_of
from .recipes import with_recipe
from .rows import Row, check_columns, record_of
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
    row: int, record: Record, sample: Sample, labels: list[int], renderer: Renderer, cache: FeatureCache | None
) -> tuple[list[BatchTile], list[Looks]]:
    """The picture is decoded only for what the cache lacks."""
    scene = memoised(lambda: scene_of(load_picture(record.image), sample.window))
    digest, tiles = hashlib.sha256(record.image).digest(), []
    shapes = [sample.tile, *renderer.region_shapes(sample.size, sample.regions)]
    for region, shape in zip([None, *sample.regions], shapes, strict=True):
        key = tile_key(digest, sample.window, region, shape)
        if cache and (features := cache.get(key)) is not None:
            tiles.append(BatchTile(key=key, shape=shape, features=features))
        else:
            picture = scene() if region is None else cut(scene(), region)
            tiles.append(BatchTile(key=key, shape=shape, pixels=renderer.tile(picture, shape).pixels))
    if not (targets := targets_of(sample.turns)):
        return tiles, []
    view = whole_view(renderer.family, sample.size, renderer.recipe.pointer_size)
    key = tile_key(digest, sample.window, view.window, view.shape)
    openers = [place for place, (own, following) in enumerate(pairwise(labels)) if own != IGNORED == following]
    return tiles, [Looks(row, patches_of(key, view, scene, renderer.family, cache), openers, targets)]


def collate(
    samples: Sequence[tuple[Record, Sample]],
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
    """Turns the rows of a built dataset into conversations with crops, for TRL's `SFTTrainer` or your own loop.

    Loss falls on the model's own turns alone, and nothing is truncated. `model(**batch)` takes the batch as it is.
    A trainer must have `remove_unused_columns=False`.

    Args:
        model: A supported model, loaded in any way, with or without a PEFT adapter. It is changed in place to carry
            the recipe, so that what you save from it reasons as it was trained.
        **recipe: Keys of the recipe, such as `min_crop=0.33`. The others are the model's own, or else the paper's.
    """

    def __init__(self, model: PreTrainedModel | PeftModel, **recipe: object) -> None:
        self._renderer = with_recipe(model, recipe).renderer

    def __call__(self, rows: Sequence[Row]) -> Batch:
        if self._renderer.recipe.heads:
            raise InputError('SFTTrainer lacks the pointer\'s loss: use RivCotTrainer, or set locator="written"')
        for columns in {frozenset(row) for row in rows}:
            check_columns(columns)
        batch = collate([self._sample(row) for row in rows], self._renderer)
        lengths = batch["attention_mask"].sum(1).tolist()
        context = self._renderer.family.config.get_text_config().max_position_embeddings
        for row, length in zip(rows, lengths, strict=True):
            if length > context:
                raise InputError(f"row {row['id']} needs {length} tokens, and the model's context is {context}")
        return _GuardedBatch(**batch, mm_encoder_outputs={"image": PendingTiles(self._renderer.recipe.to_dict())})

    def _sample(self, row: Row) -> tuple[Record, Sample]:
        try:
            record = record_of(row)
            return record, make_sample(record, load_picture(record.image).size, self._renderer, Augmentation(), "")
        except InputError as error:
            raise InputError(
                f"row {row['id']} cannot be trained on: {error}. "
                "Filter it out, or use RivCotTrainer, which leaves such rows out before it starts"
            ) from None


@dataclass
class CorpusCollator:
    """The same for the rows of a `Corpus`, which were checked beforehand and may be augmented."""

    corpus: Corpus
    cache: FeatureCache | None
    guided: bool = False

    def __call__(self, rows: Sequence[CorpusRow]) -> Batch:
        return collate([self.corpus[row] for row in rows], self.corpus.renderer, self.cache, self.guided)
