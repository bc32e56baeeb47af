"""The multi-turn crop collator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from dataset_scripts.record import Record
from modeling_rivcot.embedding import BatchTile
from modeling_rivcot.pictures import cut, load_picture
from modeling_rivcot.renderer import IGNORED, Renderer

from .corpus import Corpus
from .features import FeatureCache, tile_key
from .guidance import mark_digits
from .samples import Sample, scene_of


def collate(
    samples: Sequence[tuple[Record, Sample]],
    renderer: Renderer,
    cache: FeatureCache | None = None,
    guided: bool = False,
) -> dict[str, Any]:
    """A batch that the model, and its backbone alone, can be called with. It is padded on the right.

    `tiles` lists each picture in the order of its tokens.
    """
    ids, labels = [], []
    tiles: list[BatchTile] = []
    marks: list[tuple[int, ...]] = []
    for index, (record, sample) in enumerate(samples):
        row_ids, row_labels = renderer.conversation(sample.question, sample.turns, sample.entities, sample.size)
        ids.append(torch.tensor(row_ids))
        labels.append(torch.tensor(row_labels))
        shapes = [renderer.scene_shape(sample.size), *renderer.region_shapes(sample.size, sample.regions)]
        if guided:
            found = mark_digits(renderer, shapes[0], row_ids, row_labels)
            marks += [(index, int(sample.is_drill), *mark) for mark in found]
        scene = None
        for region, shape in zip([None, *sample.regions], shapes, strict=True):
            key = tile_key(record.image, sample.window, region, shape)
            if cache and (features := cache.get(key)) is not None:
                tiles.append(BatchTile(key=key, shape=shape, features=features))
                continue
            scene = scene or scene_of(load_picture(record.image), sample.window)
            picture = scene if region is None else cut(scene, region)
            tiles.append(BatchTile(key=key, shape=shape, pixels=renderer.tile(picture, shape).pixels))
    return {
        "input_ids": pad_sequence(ids, batch_first=True, padding_value=renderer.end_id),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=IGNORED),
        "tiles": tiles,
        **({"marks": torch.tensor(marks)} if marks else {}),
    }


@dataclass
class CropCollator:
    corpus: Corpus
    cache: FeatureCache | None
    guided: bool = False

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        batch = collate([self.corpus[row] for row in rows], self.corpus.renderer, self.cache, self.guided)
        return {**batch, "tokens": torch.tensor(sum(row["length"] for row in rows))}
