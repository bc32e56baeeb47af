"""Guessing a row's next tokens from what followed the same tokens earlier in the run.

A pass checks the guesses, so a wrong one costs a little time and changes nothing.
"""

from collections.abc import Sequence

from modeling_rivcot.notation import DIGITS
from modeling_rivcot.renderer import Renderer

_CONTEXT = 3
_MOST_KEPT = 2**16
_DIGIT = -1


class Drafter:
    def __init__(self, renderer: Renderer, length: int) -> None:
        self.length = length
        self._control = {renderer.end_id, renderer.image_id}
        self._digits = {renderer.encode(digit)[0] for digit in DIGITS}
        # For each context, the token that last followed it, and whether it did so the time before as well, if any.
        self._following: dict[tuple[int, ...], tuple[int, bool]] = {}

    def _context(self, ids: Sequence[int]) -> tuple[int, ...]:
        # Digits count as alike, so that the punctuation of one box foretells that of the next.
        return tuple(_DIGIT if token in self._digits else token for token in ids[-_CONTEXT:])

    def learn(self, ids: Sequence[int], start: int) -> None:
        """Take in the tokens from `start` on."""
        if len(self._following) > _MOST_KEPT:
            self._following.clear()
        for place in range(max(start, _CONTEXT), len(ids)):
            context, token = self._context(ids[place - _CONTEXT : place]), ids[place]
            before = self._following.get(context)
            self._following[context] = token, before[0] == token if before else token not in self._digits

    def draft(self, ids: Sequence[int]) -> list[int]:
        guessed = list(ids[-_CONTEXT:])
        for _ in range(self.length):
            token, steady = self._following.get(self._context(guessed), (0, False))
            if not steady or token in self._control:
                break
            guessed.append(token)
        return guessed[_CONTEXT:]
