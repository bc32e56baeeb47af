"""What may come next inside an answer, and the probabilities of its letters."""

from .question import Question


def answer_continuations(written: str, question: Question) -> list[str]:
    """Continue what follows `Answer(s):` towards letters in order, at least one for each part, and a full stop.

    >>> answer_continuations(" A,", Question(("One?", "Two?"), ("Yes", "No", "Yes", "No")))
    [' B', ' C', ' D']
    """
    groups = question.letter_groups
    if not written:
        return [f" {letter}" for letter in groups[0]]
    if written.endswith("."):
        return []
    last = written.rstrip(",")[-1]
    part = next(i for i, group in enumerate(groups) if last in group)
    later = groups[part].partition(last)[2] + "".join(groups[part + 1 : part + 2])
    if written.endswith(","):
        return [f" {letter}" for letter in later]
    return [","] * bool(later) + ["."] * (part == len(groups) - 1)


class OptionProbabilities:
    """For each letter, the probability that the model writes it first for its part, or after the letters it did write.

    Where a question has one answer this is the softmax over its letters.
    """

    def __init__(self, question: Question) -> None:
        self.values = dict.fromkeys(question.letters, 0.0)
        self._groups = question.letter_groups
        self._part: int | None = None
        self._reach = 1.0

    def observe(self, chances: dict[str, float], chosen: str) -> None:
        """Take in one decision between letters, or between the comma and the full stop."""
        if chosen in self.values and (part := self._part_of(chosen)) != self._part:
            self._add(chances)
            total = sum(p for letter, p in chances.items() if self._part_of(letter) == part)
            chances = {letter: p / total for letter, p in chances.items() if self._part_of(letter) == part}
            self._part, self._reach = part, 1.0
        self._add(chances)
        self._reach *= chances[chosen]

    def _part_of(self, letter: str) -> int | None:
        return next((i for i, group in enumerate(self._groups) if letter in group), None)

    def _add(self, chances: dict[str, float]) -> None:
        for letter, chance in chances.items():
            if letter in self.values and self._part_of(letter) == self._part:
                self.values[letter] += self._reach * chance
