"""Questions with one thing changed, to see what the answer rests on."""

from collections.abc import Iterator
from itertools import chain, cycle, islice
from random import Random

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.limits import InputError


def moved_order(record: Record, seed: int) -> str:
    """A seeded order of the letters in which every option leaves its place, but not its part of the question."""
    rng, order = Random(f"{seed}/{record.id}"), ""
    for group in record.question.letter_groups:
        ring = rng.sample(group, len(group))
        following = dict(zip(ring, ring[1:] + ring[:1], strict=True))
        order += "".join(following[letter] for letter in group)
    return order


def with_strangers(split: Split) -> Iterator[tuple[Record, Record]]:
    """Each record with one about another picture, from half the split away: neighbours tend to show the same thing."""
    size = len(split)
    passes = chain.from_iterable(again() for again in cycle([split.records]))
    strangers = islice(passes, size // 2, None)
    last = None
    for record in split.records():
        candidates = chain(islice(strangers, 1), [last] if last else [], islice(strangers, size))
        if not (last := next((other for other in candidates if other.image != record.image), None)):
            raise InputError("another picture's crops need a split with more than one picture")
        yield record, last
