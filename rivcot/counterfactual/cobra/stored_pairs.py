"""Pairs as a built dataset holds them."""

from collections.abc import Iterable
from dataclasses import dataclass

from dataset_scripts.record import Record
from modeling_rivcot.limits import InputError

from .programs import Program, ProgramStep


@dataclass(frozen=True)
class StoredPair:
    records: tuple[Record, ...]  # the original, and its counterfactual unless the split has only originals

    @property
    def question(self) -> str:
        return self.records[0].question.parts[0]

    @property
    def program(self) -> Program:
        return tuple(ProgramStep(*step) for step in self.records[0].details["program"])

    @property
    def rule(self) -> str | None:
        return self.records[0].details.get("edit", {}).get("rule") or None

    def knowledge(self, record: Record) -> list[str]:
        """The facts of one of its records. Those that the edit changed come first."""
        return sorted(
            record.details["knowledge"], key=lambda fact: all(fact in own.details["knowledge"] for own in self.records)
        )


def stored_pairs(records: Iterable[Record], dataset: str, *, unpaired: bool = False) -> list[StoredPair]:
    """With `unpaired`, a question that has a program and no edit, as GQA's have, is a pair of one."""
    pairs: dict[str, list[Record]] = {}
    for record in records:
        if "pair" not in record.details and not (unpaired and "program" in record.details):
            if unpaired:
                raise InputError(f"{dataset} does not hold pairs, nor questions from `rivcot build gqa`")
            hint = ", and --prompting gqa takes these questions as they are" * ("program" in record.details)
            raise InputError(f"{dataset} does not hold pairs; `rivcot build cobra` writes them{hint}")
        if "program" not in record.details:
            raise InputError(f"the pairs of {dataset} have no programs; `rivcot build cobra` writes pairs that do")
        pairs.setdefault(record.details.get("pair", record.id), []).append(record)
    return [StoredPair(tuple(own)) for own in pairs.values()]
