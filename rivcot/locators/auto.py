"""The locator `auto`."""

from modeling_rivcot.locator import Asked, Locator, Search

from .attention import AttentionLocator
from .text import Page, TextLocator
from .tiles import TilesLocator


class AutoLocator(Locator):
    def __init__(self, text: TextLocator, attention: AttentionLocator, tiles: TilesLocator) -> None:
        self._text, self._attention, self._tiles = text, attention, tiles

    def search(self, asked: Asked) -> Search:
        return (self._text if Page(asked).lines else self._attention).search(asked)
