"""The stages in their order, over a stream of records."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any, TypeVar

from dataset_scripts.interleave import unmentioned, weave
from dataset_scripts.record import Notice, Record
from dataset_scripts.word_forms import singular
from modeling_rivcot.limits import MAX_CROPS, InputError
from modeling_rivcot.question import Entity

from ...client.cache import Cache
from ...client.chat import BadReplyError, Chat
from ...locators.box_selection import choose, clean, keep_best, keeping
from ...locators.phrases import names_by_rule, texts_to_name
from ...resources import find_config, public_name
from ...scoring import metric_modules
from ...wording import Wording
from ..looking_first import looking_first
from ..settings import StageSettings
from . import language
from .counts import miscounted
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from ..cached_detector import CachedDetector

logger = logging.getLogger(__name__)
T = TypeVar("T")
_CHUNK = 64  # rows in memory, unless more calls are to be in flight
_MOST_NAMES = 16


@dataclass
class _Draft:
    """A record on its way, with what each stage has to say about it."""

    record: Record
    withheld: tuple[Entity, ...] = ()
    dropped: str | None = None
    notes: list[str] = field(default_factory=list)
    tallies: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


class Pipeline:
    def __init__(self, settings: StageSettings) -> None:
        self.tallies = {stage: Counter[str]() for stage in settings.chosen_stages}
        if not settings.llm and (needing := [stage for stage in ("filter", "translate") if stage in self.tallies]):
            raise InputError(f"the stage {needing[0]} needs a language model: name one with --llm")
        if settings.wording and not settings.llm:
            raise InputError("--wording needs --llm, which is given those prompts")
        self.settings, self._cache, self._wording = settings, Cache(settings.cache), Wording.read(settings.wording)
        listed = settings.vocabulary and find_config(str(settings.vocabulary), "vocabularies")
        self._vocabulary = Vocabulary.read(listed) if listed else Vocabulary()
        self.chat = Chat(settings, self._cache, settings.dry_run) if settings.llm else None
        self._boxes = Counter[str]()  # new against withheld

    @cached_property
    def locator(self) -> "CachedDetector":
        from ...locators.detectors import Detector
        from ..cached_detector import CachedDetector

        return CachedDetector(
            Detector(self.settings.detector, self.settings.device), self._cache, self.settings.batch_size
        )

    def run(self, records: Iterable[Record]) -> Iterator[Record | Notice]:
        workers = self.settings.concurrency if self.chat else 1
        rows = map(self._start, records)
        with ThreadPool(workers) as pool:  # unlike an executor, it does not wait for a hung call after Ctrl-C
            while chunk := list(islice(rows, max(_CHUNK, 2 * workers))):
                for stage in self.tallies:
                    if stage == "locate":
                        self._locate([row for row in chunk if not row.dropped])
                    else:
                        list(pool.imap_unordered(getattr(self, f"_{stage}"), [row for row in chunk if not row.dropped]))
                    if self.chat:
                        self.chat.check()
                for row in chunk:
                    yield from self._finish(row)
        if self.chat:
            self.chat.finish()

    def _start(self, record: Record) -> _Draft:
        """With `relabel`, what the chosen stages make is first taken away."""
        stages, solution = set(self.tallies) if self.settings.relabel else set(), record.solution
        if not stages & {"name", "locate", "weave"}:
            return _Draft(record)
        withheld = solution.entities if stages & {"name", "locate"} else ()
        if withheld:
            names = record.details.get("names") or [entity.label for entity in withheld]
            record = record.noting(names=names, confidences=None, refined_in=None)
        solution = replace(solution, entities=() if withheld else solution.entities, steps=())
        record = replace(record, solution=solution)
        return _Draft(record.noting(names=None) if "name" in stages else record, withheld)

    def _finish(self, row: _Draft) -> Iterator[Record | Notice]:
        for stage, tally in row.tallies.items():
            self.tallies[stage].update(tally)
        if row.withheld and not row.dropped and "locate" in self.tallies:
            found, gold = ([entity.box for entity in own] for own in (row.record.solution.entities, row.withheld))
            matches, _ = metric_modules.box_matching.box_counts(found, gold)["accuracy"]
            self._boxes.update(matches=int(matches), found=len(found), withheld=len(gold))
        yield from (Notice(row.record.id, note, skipped=False) for note in row.notes)
        yield Notice(row.record.id, row.dropped) if row.dropped else row.record

    def _asked(self, row: _Draft, stage: str, otherwise: str, ask: Callable[[Chat], T]) -> T | None:
        """The language model's result; None if there is no model, or after a note of why it gave none."""
        try:
            return ask(self.chat) if self.chat else None
        except BadReplyError as error:
            row.tallies[stage][f"rows {otherwise} ({error})"] += 1
            row.notes.append(f"{stage}: {otherwise} ({error})")
            return None

    @property
    def _model(self) -> str:
        return public_name(self.settings.llm or "rule")

    def _filter(self, row: _Draft) -> None:
        row.tallies["filter"]["rows"] += 1
        needed = self._asked(row, "filter", "kept unchecked", lambda chat: language.needs_picture(chat, row.record))
        if needed:
            row.record = row.record.made_by(filter=self._model)
        elif needed is not None:
            row.dropped = f"it needs no picture, according to {self._model}"
            row.tallies["filter"]["rows dropped, which need no picture"] += 1

    def _translate(self, row: _Draft) -> None:
        row.tallies["translate"]["rows"] += 1
        into = self.settings.language
        new = self._asked(row, "translate", "left as they were", lambda c: language.translated(c, row.record, into))
        if new:
            row.record = new.made_by(translate=self._model, **({"weave": "rule"} if new.solution.entities else {}))
            if "weave" in self.tallies:
                row.record = replace(row.record, solution=replace(new.solution, steps=()))
            _look_first(row, "translate")

    def _name(self, row: _Draft) -> None:
        record, vocabulary, tally = row.record, self._vocabulary, row.tallies["name"]
        if record.solution.entities or record.details.get("names") or "refined_in" in record.details:
            tally["rows passed over, which have entities"] += 1
            return
        names = self._asked(
            row,
            "name",
            "named by rule",
            lambda chat: language.names_by_model(chat, record, vocabulary, self._wording.namer),
        )
        maker = "rule" if names is None else self._model
        if names is None:
            names, (explanation, others) = names_by_rule(record), texts_to_name(record)
            for found in vocabulary.merged(vocabulary.found_in("\n".join([explanation, *others]))):
                if vocabulary.label_of(found) not in map(vocabulary.label_of, vocabulary.merged(names)):
                    names.append(found)
        merged = vocabulary.merged(names)
        tally.update({"rows": 1, "names": len(merged[:_MOST_NAMES]), "rows with no name": int(not merged)})
        tally["names outside the vocabulary"] += len(names) - len(merged)
        tally[f"names beyond the first {_MOST_NAMES}"] += len(merged[_MOST_NAMES:])
        row.record = record.noting(names=merged[:_MOST_NAMES]).made_by(name=maker)

    def _wanted(self, record: Record) -> dict[str, int | None]:
        """How many boxes each label is to get; None for a plural."""
        wanted: dict[str, int | None] = {}
        for name in map(str.lower, record.details["names"]):
            label = self._vocabulary.label_of(name)
            count = wanted.get(label, 0)
            wanted[label] = None if count is None or singular(name) != name else count + 1
        return wanted

    def _locate(self, rows: list[_Draft]) -> None:
        rows = [row for row in rows if row.record.details.get("names") and not row.record.solution.entities]
        rows = [row for row in rows if "refined_in" not in row.record.details]  # its boxes were removed on purpose
        wanted = [self._wanted(row.record) for row in rows]
        if self.settings.dry_run:  # a box for each name, so that weaving can be estimated
            for row, own in zip(rows, wanted, strict=True):
                _give(row, [Entity(label, (0.0, 0.0, 0.5, 0.5)) for label in own], [1.0] * len(own))
        if not rows or self.settings.dry_run:
            return
        from ...locators.detectors import THRESHOLDS

        threshold = (
            THRESHOLDS[self.locator.detector.kind] if self.settings.threshold is None else self.settings.threshold
        )
        asked = [(row.record.image, list(own)) for row, own in zip(rows, wanted, strict=True)]
        for row, own, candidates in zip(rows, wanted, self.locator.candidates(asked), strict=True):
            tally = row.tallies["locate"]
            if candidates is None:
                tally["rows whose picture cannot be read"] += 1
                row.notes.append("locate: its picture cannot be read")
            chosen = choose(candidates or [], own, threshold, tally)[:MAX_CROPS]
            tally.update({"rows": 1, "boxes": len(chosen), "rows with no box": int(not chosen)})
            _give(row, [Entity(found.label, found.box) for found in chosen], [found.score for found in chosen])
            row.record = row.record.made_by(locate=public_name(self.settings.detector))

    def _select(self, row: _Draft) -> None:
        row.tallies["select"]["rows"] += bool(row.record.details.get("confidences"))
        row.record = keep_best(row.record, self.settings.keep, row.tallies["select"])

    def _weave(self, row: _Draft) -> None:
        solution, vocabulary = row.record.solution, self._vocabulary
        if waiting := unmentioned(solution):
            row.tallies["weave"].update(rows=1, boxes=len(waiting))
            woven = None
            if solution.explanation and len(waiting) == len(solution.entities):
                ask = partial(language.woven_by_model, solution=solution, vocabulary=vocabulary)
                if wording := self._wording.interleaver:
                    ask = partial(language.woven_in_other_words, record=row.record, wording=wording)
                woven = self._asked(row, "weave", "woven by rule", ask)
            record = replace(row.record, solution=woven or weave(solution, vocabulary.synonyms))
            row.record = record.made_by(weave=self._model if woven else "rule")
        _look_first(row, "weave")

    def _clean(self, row: _Draft) -> None:
        tally = row.tallies["clean"]
        tally["rows"] += 1
        row.record = clean(row.record, tally)
        entities = row.record.solution.entities
        if wrong := miscounted(row.record, self._vocabulary):
            tally["boxes whose count contradicts the answer"] += len(wrong)
            labels = ", ".join(dict.fromkeys(entities[index].label for index in wrong))
            row.notes.append(f"clean: dropped the boxes of {labels}, whose count, {len(wrong)}, contradicts the answer")
            row.record = keeping(row.record, [index for index in range(len(entities)) if index not in wrong])
        _look_first(row, "clean")  # another box may now be the first

    def summary(self) -> dict[str, Any]:
        result: dict[str, Any] = {"stages": {stage: dict(+tally) for stage, tally in self.tallies.items()}}
        if self.chat:
            result["language_model"] = dict(self.chat.usage)
        if "locator" in vars(self) and self.locator.pictures:
            speed = self.locator.pictures / self.locator.seconds
            result["detector"] = {"pictures": self.locator.pictures, "pictures_a_second": round(speed, 2)}
        boxes = self._boxes
        if boxes:
            recall, precision = (round(boxes["matches"] / max(boxes[of], 1), 3) for of in ("withheld", "found"))
            result["against_former_boxes"] = {"recall": recall, "precision": precision, **boxes}
        return result


def _look_first(row: _Draft, stage: str) -> None:
    """Boxes that the source itself has placed stay where they are."""
    if "weave" in row.record.details.get("made_by", {}) and row.record.solution.steps:
        before, row.record = row.record, looking_first(row.record)
        row.tallies[stage]["rows rewritten to look before they answer"] += row.record != before


def _give(row: _Draft, entities: list[Entity], scores: list[float]) -> None:
    solution = replace(row.record.solution, entities=tuple(entities))
    row.record = replace(row.record, solution=solution).noting(confidences=scores)
