"""Boxes from answers alone: which rows are searched, what that costs, and what a row is taught afterwards."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random
from statistics import fmean

from dataset_scripts.geometry import area, holds_centre
from dataset_scripts.record import Notice, Record
from modeling_rivcot.boxes import Box, round_box
from modeling_rivcot.limits import InputError

from ...resources import public_name
from ..settings import SearchSettings
from .answer_likelihood import NotFiniteError
from .lessons import taught
from .searcher import LEAST_CROPS, MOST_CROPS, Found, Place, Searcher

logger = logging.getLogger(__name__)
_RECOGNISER = "RapidOCR"
_SAMPLED = 6  # questions, for the estimate
_WITH_BOX, _WITHOUT_BOX = "rows with a box", "rows with no box, which no crop helps"
_PRINTED, _DETECTED = "boxes around a printed answer", "boxes from the detector"
_HAD_BOXES = "rows passed over, which have boxes (see --relabel)"
_REPORT_SECONDS = 60


class FromAnswers:
    def __init__(self, searcher: Searcher, settings: SearchSettings) -> None:
        self.searcher, self.margin, self.relabel = searcher, settings.margin, settings.relabel
        self.maker, self.detector = public_name(settings.model), public_name(settings.detector)
        self.tally = Counter[str]()
        self._questions, self._reported = 0, 0.0
        self._kept: list[tuple[Box, float | None, list[Box]]] = []  # each with its gain and the row's former boxes

    def _passed_over(self, record: Record) -> str | None:
        if not record.solution.answers or not record.solution.answers[0].strip():
            return "rows passed over, which have no answer"
        # A refined row may have had its boxes removed on purpose.
        if (record.solution.entities or "refined_in" in record.details) and not self.relabel:
            return _HAD_BOXES
        return None

    def cost(self, records: Iterable[Record]) -> tuple[int, int, int, int, float, float]:
        """The questions to search and those cached, the least and most crops, a crop's seconds, and recognition's.

        A few pictures are read, to learn how long that takes and how many answers are printed.
        """
        cached, questions, sample, pictures, rng = 0, 0, list[Record](), set[int](), Random(0)
        for record in (own for own in records if not self._passed_over(own)):
            if self.searcher.cached(record):
                cached += 1
                continue
            questions += 1
            pictures.add(hash(record.image))
            if (place := questions - 1 if questions <= _SAMPLED else rng.randrange(questions)) < _SAMPLED:
                sample[place : place + 1] = [record]
        if not cached + questions:
            raise InputError("no row has an answer and lacks boxes; --relabel replaces the boxes that rows have")
        self._questions, began, printed = questions, time.perf_counter(), 0
        for record in sample:
            with suppress(InputError):  # the run names that row
                printed += bool(self.searcher.printed(record))
        reading = (time.perf_counter() - began) / max(len({own.image for own in sample}), 1) * len(pictures)
        left = round(questions * (1 - printed / max(len(sample), 1)))
        seconds = round(self.searcher.seconds_a_crop(), 3) if left else 0.0
        return (questions, cached, left * LEAST_CROPS, left * MOST_CROPS, seconds, round(reading, 1))

    def run(self, records: Iterable[Record]) -> Iterator[Record | Notice]:
        for record in records:
            if why := self._passed_over(record):
                self.tally[why] += 1
                yield record
                continue
            try:
                found = self.searcher.search(record)
            except NotFiniteError:
                raise
            except InputError as error:
                self.tally["rows left as they were, which cannot be searched"] += 1
                yield from (Notice(record.id, f"search: {error}", skipped=False), record)
            else:
                self._report_progress()
                yield self._labelled(record, found)

    def _report_progress(self) -> None:
        """In lines, which a log file gets too."""
        done, seconds = self.searcher.searched, self.searcher.seconds
        if seconds >= self._reported + _REPORT_SECONDS:
            self._reported, minutes = seconds, math.ceil((self._questions - done) * seconds / done / 60)
            logger.info("Searched and cached %d of %d; about %d minutes are left.", done, self._questions, minutes)

    def _chosen(self, found: Found) -> tuple[Place | None, str]:
        """A window has to earn its place. A detected thing need not, since a stock model may not know the task."""
        detected, window = found.detected, found.window
        if window and window.gain >= self.margin and not (detected and detected.gain >= self.margin):
            return window, self.maker
        return None if found.is_plain else detected, self.detector

    def _labelled(self, record: Record, found: Found) -> Record:
        former = [entity.box for entity in record.solution.entities]
        record = record.noting(gain=None, names=None, confidences=None, refined_in=None, printed_at=None)
        if found.printed:
            box, *others = places = [round_box(own, 4) for own in found.printed]
            gain, confidence = None, 1 / len(places)
            record = record.noting(printed_at=[list(own) for own in places] if others else None)
            record = record.made_by(locate=_RECOGNISER)
            self.tally[_PRINTED] += 1
        else:
            place, locator = self._chosen(found)
            measured = place or found.window or found.detected
            gain = round(measured.gain, 3) if measured else None
            record = record.noting(gain=gain).made_by(search=self.maker)
            if place is None:
                self.tally[_WITHOUT_BOX] += 1
                return taught(record, None)
            box, confidence, record = round_box(place.box, 4), place.confidence, record.made_by(locate=locator)
            self.tally[_DETECTED] += place is found.detected
        self.tally[_WITH_BOX] += 1
        self._kept.append((box, gain, former))
        return taught(record, box).noting(confidences=[round(confidence, 6)]).made_by(name="rule", weave="rule")

    def warn_of_few_boxes(self) -> None:
        if self.tally[_WITH_BOX] + self.tally[_HAD_BOXES] < self.tally[_WITHOUT_BOX]:
            logger.warning(
                "Most rows got no box, so a model that is trained on them will seldom look closer. If they do need "
                "a closer look, try a stronger --model, or a lower --margin, which is answered from the cache."
            )

    def measures(self) -> dict[str, dict[str, float]]:
        measures: dict[str, dict[str, float]] = {}
        if kept := self._kept:
            areas, gains = [area(box) for box, _, _ in kept], [gain for _, gain, _ in kept if gain is not None]
            measures["boxes"] = {
                "mean_area": round(fmean(areas), 3),
                **({"mean_gain": round(fmean(gains), 1)} if gains else {}),
            }
        if searched := self.searcher.searched:
            measures["speed"] = {
                "questions": searched,
                "seconds_a_question": round(self.searcher.seconds / searched, 2),
                "crops_a_question": round(self.searcher.crops / searched, 1),
            }
        if hits := [any(holds_centre(box, own) for own in former) for box, _, former in self._kept if former]:
            measures["against_former_boxes"] = {"hold_a_centre": round(fmean(hits), 3), "found": len(hits)}
        return measures
