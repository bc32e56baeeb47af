"""Reading a prompt's examples once for neighbouring questions that have the same ones."""

from collections.abc import Hashable

from torch import Tensor

from .packed_forward import SlotCache
from .pictures import load_picture
from .processing_rivcot import Renderer
from .retrieval import Examples


class Preambles:
    """Keeps the cache of the examples that the last pass with any has read, so memory stays bounded by the batch."""

    def __init__(self, renderer: Renderer) -> None:
        self.renderer = renderer
        self._reading: dict[Hashable, tuple[int, int]] = {}  # in the coming pass: the slot, and the number of tokens
        self._kept: dict[Hashable, dict[tuple[int, str], Tensor]] = {}

    def is_being_read(self, examples: Examples | None) -> bool:
        return examples is not None and (examples.parts, examples.size) in self._reading

    def start(self, examples: Examples, cache: SlotCache, slot: int) -> tuple[int, int, list[Tensor]]:
        """How many tokens the slot now holds, the position after them, and the tiles that are still to be read."""
        family, ids, key = self.renderer.family, self.renderer.preamble(examples), (examples.parts, examples.size)
        if key in self._kept:
            cache.copy_in(slot, self._kept[key])
            return len(ids), family.positions(ids, 0)[1], []
        self._reading[key] = slot, len(ids)
        pictures = (load_picture(part) for part in examples.parts if isinstance(part, bytes))
        return 0, 0, [family.pixels(picture, examples.size or self.renderer.crop_size) for picture in pictures]

    def keep(self, cache: SlotCache) -> None:
        """After a pass."""
        if self._reading:
            self._kept = {key: cache.copy_out(*place) for key, place in self._reading.items()}
            self._reading = {}
