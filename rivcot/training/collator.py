"""The multi-turn crop collator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from dataset_scripts.record import Record
from modeling_rivcot.pictures import cut, load_picture
from modeling_rivcot.processing_rivcot import IGNORED, Renderer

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
    """A batch, padded on the right, where causal attention needs no mask.

    `tiles` lists each picture in the order of its tokens, as a `key` with `pixels` or, if cached, `features`.
    """
    ids, labels, positions, tiles = [], [], [], []
    marks: list[tuple[int, ...]] = []
    for index, (record, sample) in enumerate(samples):
        row_ids, row_labels = renderer.conversation(sample.question, sample.turns, sample.entities)
        ids.append(torch.tensor(row_ids))
        labels.append(torch.tensor(row_labels))
        positions.append(renderer.family.positions(row_ids, 0)[0])
        if guided:
            marks += [(index, int(sample.is_drill), *mark) for mark in mark_digits(renderer, row_ids, row_labels)]
        scene = None
        for region in [None, *sample.regions]:
            key = tile_key(record.image, sample.window, region)
            if cache and (features := cache.get(key)) is not None:
                tiles.append({"key": key, "features": features})
                continue
            scene = scene or scene_of(load_picture(record.image), sample.window)
            picture = scene if region is None else cut(scene, region)
            tiles.append({"key": key, "pixels": renderer.pixels(picture, crop=region is not None)})
    return {
        "input_ids": pad_sequence(ids, batch_first=True, padding_value=renderer.end_id),
        "labels": pad_sequence(labels, batch_first=True, padding_value=IGNORED),
        "positions": pad_sequence(positions, batch_first=True),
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
