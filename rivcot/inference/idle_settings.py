"""The settings of `predict` and `ask` that would do nothing, given the model and the other settings.

One that asks for another experiment than would be run is refused. One that leaves the result as it was asked for gets a
warning, because scripts give the same limits, seeds and devices to every model.
"""

import logging
from collections.abc import Iterator

from modeling_rivcot.configuration_rivcot import Decoding, Format
from modeling_rivcot.limits import InputError

from ..locators import kind_of
from .engine import Engine

logger = logging.getLogger(__name__)


def check_idle_settings(engine: Engine, decoding: Decoding, *, examples: bool = False) -> None:
    layout, locator = engine.recipe.layout, engine.locating(decoding)["locator"]
    if locator and (decoding.blind or decoding.crops == "oracle"):
        flag = "--blind" if decoding.blind else "--crops oracle"
        raise InputError(f"--locator {locator} decides what is shown beside the scene, so it takes no {flag}")
    uncropped = (
        None
        if layout.crops or kind_of(locator).gives_crops
        else f"the format {engine.recipe.format} is handed no crops"
    )
    for flag, why in _misleading(engine, decoding, uncropped, examples):
        raise InputError(f"{flag} would do nothing: {why}")
    for flag, why in (*_harmless_to_decoding(layout, decoding, uncropped, examples), *_harmless(engine, bool(locator))):
        logger.warning("%s does nothing: %s.", flag, why)


def _misleading(engine: Engine, decoding: Decoding, uncropped: str | None, examples: bool) -> Iterator[tuple[str, str]]:
    recipe = engine.recipe
    absent = uncropped or ("--max-crops is 0" if decoding.max_crops == 0 and not recipe.layout.given else None)
    blind = "--blind makes every crop blank" if decoding.blind else None
    if decoding.crops != "predicted" and (why := absent or (blind if decoding.crops != "blank" else None)):
        yield f"--crops {decoding.crops}", why
    replaced = (
        f"--crops {decoding.crops} shows no part of the picture" if decoding.crops in ("blank", "other") else None
    )
    if decoding.shift and (why := absent or blind or replaced):
        yield "--shift", why

    # A trained model takes these only with the values that it has, which are then true.
    if engine.notation and not (recipe.layout.boxes or recipe.layout.crops) and not engine.is_trained:
        yield "--notation", f"the format {recipe.format} has no boxes"
    if engine.crop_size and uncropped and not examples and not engine.is_trained:
        yield "--crop-size", uncropped
    if engine.scene_size and decoding.blind and uncropped and not engine.is_trained:
        yield "--scene-size", "--blind leaves the scene out"


def _harmless_to_decoding(
    layout: Format, decoding: Decoding, uncropped: str | None, examples: bool
) -> Iterator[tuple[str, str]]:
    given = "this format is handed all the gold crops" if layout.given and layout.crops else None
    if decoding.crops == "oracle" and given:
        yield "--crops oracle", given
    if decoding.max_crops != Decoding.max_crops and (why := uncropped or given):
        yield "--max-crops", why
    if decoding.seed != Decoding.seed and not (decoding.sampling_temperature or decoding.shift or examples):
        yield "--seed", "decoding is greedy without --temperature or --samples"


def _harmless(engine: Engine, locator: bool) -> Iterator[tuple[str, str]]:
    if engine.base_url:
        unused = {} if locator else {"--dtype": engine.dtype, "--fast": engine.fast, "--device": engine.device}
    else:
        unused = {"--timeout": engine.timeout != Engine.timeout, "--retries": engine.retries != Engine.retries}
    why = "the server runs the model" if engine.base_url else "it is for a server, and there is no --base-url"
    return ((flag, why) for flag, given in unused.items() if given)
