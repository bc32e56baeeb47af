"""What a dataset is made of, and what in it would mislead a model or its score."""

import hashlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, combinations
from statistics import fmean

import imagehash
import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest
from tqdm import tqdm

from dataset_scripts.geometry import area
from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, Size
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture, shrunk
from modeling_rivcot.question import Entity

NEAR_BITS = 60  # of a 256-bit perceptual hash; unrelated pictures differ in about 128
SMALL_PIXELS = 10
_WHOLE = 0.9  # of the picture's area
_LOPSIDED = 0.1  # a letter's share, away from an even one
_WORDS: dict[float, str] = {0: "none", 1: "1 to 19", 20: "20 to 39", 40: "40 to 59", 60: "60 to 79", 80: "80 or more"}
_COVER = {0: "under 0.1%", 0.001: "0.1% to 1%", 0.01: "1% to 5%", 0.05: "5% to 20%", 0.2: "20% or more"}


@dataclass(frozen=True)
class Finding:
    kind: str  # same_picture, similar_picture, answer_letters, small_boxes, whole_boxes or unreadable
    message: str
    rows: list[tuple[str, str]] = field(default_factory=list, repr=False)  # split and id


@dataclass(frozen=True)
class Inspection:
    questions: dict[str, int]  # by split
    pictures: int
    entities: int
    labels: int
    mean_entities: float
    mean_explanation_words: float
    distributions: dict[str, dict[str, int]] = field(repr=False)
    warnings: list[Finding]

    def to_dict(self) -> dict[str, object]:
        return asdict(self)


@dataclass
class _Picture:
    bits: NDArray[np.uint64]  # four 64-bit words
    size: tuple[int, int]
    ids: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by split


def _binned(values: Sequence[float], bins: Mapping[float, str]) -> dict[str, int]:
    counts = Counter(bisect_right(list(bins), value) - 1 for value in values)
    return {name: counts[place] for place, name in enumerate(bins.values())}


def _counted(values: Sequence[int] | Sequence[str]) -> dict[str, int]:
    return {str(value): count for value, count in sorted(Counter(values).items())}


def _distributions(
    records: Sequence[Record], words: Sequence[int], entities: Sequence[Entity]
) -> dict[str, dict[str, int]]:
    lettered = [record for record in records if record.question.options]
    return {
        "options": _counted([len(record.question.options) for record in records]),
        "right_options": _counted([len(record.solution.answers) for record in lettered]),
        "right_letters": _counted(list(chain.from_iterable(record.solution.answers for record in lettered))),
        "explanation_words": _binned(words, _WORDS),
        "entities_of_a_question": _counted([len(record.solution.entities) for record in records]),
        "picture_covered_by_a_box": _binned([area(entity.box) for entity in entities], _COVER) if entities else {},
        "commonest_labels": dict(Counter(entity.label for entity in entities).most_common(10)),
    }


def _lopsided(split: str, records: Sequence[Record]) -> Iterator[Finding]:
    """Letters are compared among the options of one part, in questions of one shape."""
    right, asked = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for record in records:
        for group in record.question.letter_groups if record.solution.answers else ():
            right[group].update(set(group) & set(record.solution.answers))
            asked[group] += 1
    for group, counts in sorted(right.items()):
        if len(group) > 1 and (total := counts.total()):
            even = 1 / len(group)
            letter = max(group, key=lambda x: (round(abs(counts[x] / total - even), 9), counts[x]))
            share, p = counts[letter] / total, binomtest(counts[letter], total, even).pvalue
            if abs(share - even) >= _LOPSIDED and p * len(group) < 0.01:
                commonest = counts.most_common(1)[0][0]
                alike = [record for record in records if group in record.question.letter_groups]
                yield Finding(
                    "answer_letters",
                    f"In {split}, {letter} is {share:.0%} of the right answers to the {asked[group]} questions with "
                    f"options {group[0]} to {group[-1]}; an even share is {even:.0%}.",
                    [(split, record.id) for record in alike if commonest in record.solution.answers],
                )


def _shared(pictures: Sequence[_Picture], first: str, second: str) -> Iterator[Finding]:
    ours, same, near = [picture for picture in pictures if first in picture.ids], [], []
    bits = np.array([picture.bits for picture in ours])
    for picture in (picture for picture in pictures if second in picture.ids and ours):
        distances = np.bitwise_count(bits ^ picture.bits).sum(1)
        if first in picture.ids:
            same.append((picture, picture))
        elif distances.min() <= NEAR_BITS:
            near.append((picture, ours[distances.argmin()]))
    for kind, words, pairs in (("same_picture", "the same", same), ("similar_picture", "nearly the same", near)):
        if pairs:
            examples = ", ".join(
                f"{own.ids[second][0]} (in {first}: {other.ids[first][0]})" for own, other in pairs[:3]
            )
            rows = [(second, id_) for picture, _ in pairs for id_ in picture.ids[second]]
            text = (
                f"Rows of {second} with {words} picture as a row of {first}: {len(rows)}, with ids such as {examples}."
            )
            yield Finding(kind, text, rows)


def box_fault(box: Box, size: Size) -> str | None:
    """The kind of finding that this box gives, if any."""
    if round(min((box[2] - box[0]) * size[0], (box[3] - box[1]) * size[1]), 3) < SMALL_PIXELS:
        return "small_boxes"
    return "whole_boxes" if area(box) >= _WHOLE else None


def inspect_splits(splits: Mapping[str, Split]) -> Inspection:
    pictures: dict[bytes, _Picture] = {}
    rows_with = defaultdict[str, list[tuple[str, str]]](list)
    for name, split in splits.items():
        for record in tqdm(split.records(), name, len(split), leave=False, disable=None):
            if (digest := hashlib.sha256(record.image).digest()) not in pictures:
                try:
                    picture = load_picture(record.image)
                except InputError:
                    rows_with["unreadable"].append((name, record.id))
                    continue
                bits = np.packbits(imagehash.phash(shrunk(picture, 256), 16).hash).view(np.uint64)
                pictures[digest] = _Picture(bits, picture.size)
            pictures[digest].ids[name].append(record.id)
            faults = {box_fault(entity.box, pictures[digest].size) for entity in record.solution.entities}
            for kind in filter(None, faults):
                rows_with[kind].append((name, record.id))

    records = {name: list(split.records(pictures=False)) for name, split in splits.items()}
    findings = [finding for pair in combinations(splits, 2) for finding in _shared(list(pictures.values()), *pair)]
    findings += [finding for name, own in records.items() for finding in _lopsided(name, own)]
    for kind, words in (
        ("small_boxes", f"with a box under {SMALL_PIXELS} px on a side, too small to read"),
        ("whole_boxes", "with a box over the whole picture, whose crop shows nothing new"),
        ("unreadable", "whose picture cannot be read"),
    ):
        if rows := rows_with[kind]:
            findings.append(
                Finding(kind, f"Rows {words}: {len(rows)}, such as {', '.join(i for _, i in rows[:3])}.", rows)
            )
    everything = list(chain.from_iterable(records.values()))
    lengths = [len(record.solution.explanation.split()) for record in everything]
    entities = list(chain.from_iterable(record.solution.entities for record in everything))
    return Inspection(
        questions={name: len(own) for name, own in records.items()},
        pictures=len(pictures),
        entities=len(entities),
        labels=len({entity.label for entity in entities}),
        mean_entities=round(len(entities) / len(everything), 2),
        mean_explanation_words=round(fmean(lengths), 1),
        distributions=_distributions(everything, lengths, entities),
        warnings=findings,
    )
