"""Running a detector over records: in batches, with each result cached as it comes."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import astuple

from pydantic import TypeAdapter

from modeling_rivcot.boxes import Box
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture, shrunk

from ..client.cache import Cache
from ..locators.detectors import Detection, Detector

_LONGEST_SIDE = 2048  # above any detector's own input
_STORED = TypeAdapter(list[tuple[str, Box, float]])


class CachedDetector:
    def __init__(self, detector: Detector, cache: Cache, batch_size: int) -> None:
        self.detector, self.cache, self.batch_size = detector, cache, batch_size
        self.pictures, self.seconds = 0, 0.0

    def candidates(self, asked: Sequence[tuple[bytes, list[str]]]) -> list[list[Detection] | None]:
        """For each picture and its labels, all that was found at any confidence; None if it cannot be read."""
        keys = [[self.detector.identity, hashlib.sha256(image).hexdigest(), labels] for image, labels in asked]
        found = [self._cached(key) if labels else [] for key, (_, labels) in zip(keys, asked, strict=True)]
        waiting: dict[bytes, list[int]] = {}
        for index, (image, _) in enumerate(asked):
            if found[index] is None:
                waiting.setdefault(image, []).append(index)
        images = list(waiting)
        for start in range(0, len(images), self.batch_size):
            _ = self.detector.model  # loaded before the clock starts
            began, batch = time.perf_counter(), {}
            for image in images[start : start + self.batch_size]:
                try:
                    batch.update(dict.fromkeys(waiting[image], shrunk(load_picture(image), _LONGEST_SIDE)))
                    self.pictures += 1
                except InputError:
                    continue
            results = self.detector.detect(list(batch.values()), [asked[index][1] for index in batch])
            for index, detections in zip(batch, results, strict=True):
                found[index] = detections
                self.cache.put(keys[index], list(map(astuple, detections)))
            self.seconds += time.perf_counter() - began
        return found

    def _cached(self, key: object) -> list[Detection] | None:
        stored = self.cache.get(key)
        return None if stored is None else [Detection(*fields) for fields in _STORED.validate_python(stored)]
