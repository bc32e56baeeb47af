"""Our own rows of the comparison."""

from dataclasses import dataclass, replace
from functools import cache

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.locator import Asked, Locator, Search
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.tiles import TileEncoder
from rivcot.inference.decoder import Decoder
from rivcot.inference.engine import Engine
from rivcot.locators.supply import Supply

from .questions import Case, Reply
from .rivals import NEW_TOKENS


class _WithoutText(Locator):
    """Another locator's crops, without the recognised text that it would put before the question."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator

    def search(self, asked: Asked) -> Search:
        search = self._locator.search(asked)
        try:
            attempt = next(search)
            while True:
                attempt = search.send((yield replace(attempt, note="")))
        except StopIteration as finished:
            return finished.value


@cache
def _loaded(model: str, device: str, fast: bool) -> tuple[RivCotModel, Supply]:
    loaded, _ = Engine(model, device=device, dtype=None if fast else "float32", fast=fast).loaded
    return loaded, Supply(device=device)


@dataclass(frozen=True)
class Rivcot:
    model: str
    device: str
    locator: str
    with_text: bool = True
    fast: bool = False

    def __call__(self, case: Case) -> Reply:
        model, supply = _loaded(self.model, self.device, self.fast)

        def locator(name: str, model: RivCotModel, tiles: TileEncoder) -> Locator:
            return supply(name, model, tiles) if self.with_text else _WithoutText(supply(name, model, tiles))

        model.more_locators = locator
        decoder = Decoder(model, Decoding(max_new_tokens=NEW_TOKENS, locator=self.locator))
        ((_, trace),) = decoder.run([Job(case.picture, case.question)])
        if trace.error:
            raise SystemExit(f"{case.id}: {trace.error}")
        answer = "".join(trace.answer or "") if case.question.options else trace.text
        return {"answer": answer, "crops": [crop.region for crop in trace.crops if crop.region], "tiled": trace.tiled}
