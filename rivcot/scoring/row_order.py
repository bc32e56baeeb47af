"""Matching rows without ids to a split by their order, where the rows themselves bear that order out."""

from collections.abc import Collection, Mapping, Sequence

from dataset_scripts.record import Record
from dataset_scripts.word_forms import normalise
from modeling_rivcot.limits import InputError

from .replies import parse_answer

_GOLD_KEYS = ("label", "labels", "answer", "gt", "gt_answer", "ground_truth", "reference", "target")


def _agrees(row: Mapping[str, object], record: Record) -> bool | None:
    """Whether the gold answer or the question that a row repeats is the record's. None if it repeats neither."""
    gold = next((str(row[key]) for key in _GOLD_KEYS if row.get(key) is not None), "")
    if record.solution.answers and (read := parse_answer(gold, record.question)):
        if isinstance(read, list):
            return read == sorted(record.solution.answers)
        return any(normalise(own) in normalise(gold) for own in record.solution.answers)
    texts = [" ".join(own.split()) for name, own in row.items() if isinstance(own, str) and name != "text"]
    return any(" ".join(record.question.parts[0].split()) in text for text in texts) or None


def check_order(rows: Sequence[Mapping[str, object]], key: Sequence[Record], lead: str) -> None:
    advice = "it needs an id in each row; --column id=FIELD names one"
    if len(rows) != len(key):
        raise InputError(f"{lead}the file has {len(rows)} rows without ids for {len(key)} questions, so {advice}")
    verdicts = list(map(_agrees, rows, key))
    if False in verdicts:
        raise InputError(f"{lead}row {verdicts.index(False) + 1} has another question's gold answer, so {advice}")
    if 2 * verdicts.count(True) <= len(key):
        raise InputError(f"{lead}nothing shows that the rows are in the split's order, so {advice}")


def refuse_other_count(given: Collection[str], known: Collection[str], lead: str) -> None:
    """Row numbers from 0 against ids from 1, or the reverse, would match every reply to its neighbour's question."""
    from_0, from_1 = ({str(number + first) for number in range(len(known))} for first in (0, 1))
    if (set(given), set(known)) in ((from_0, from_1), (from_1, from_0)):
        theirs, ours = (0, 1) if "0" in given else (1, 0)
        raise InputError(f"{lead}the file counts its rows from {theirs}, and the split's ids count from {ours}")
