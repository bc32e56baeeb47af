"""The order of the samples: shuffled, with similar lengths in one batch."""

from collections.abc import Iterator

import torch
from torch.utils.data import Sampler
from transformers.trainer_pt_utils import get_length_grouped_indices


class GroupedOrder(Sampler[int]):
    """Depends only on the seed, the epoch and the batch size over all processes.

    The stock sampler draws from the global generator and groups by one device's batch, so its order changes with the
    number of processes.
    """

    def __init__(self, lengths: list[int], global_batch: int, seed: int) -> None:
        self.lengths, self.global_batch, self.seed, self.epoch = lengths, global_batch, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(self.seed * 1_000_003 + self.epoch)
        return iter(get_length_grouped_indices(self.lengths, self.global_batch, generator=generator))
