"""The pointer's steps of its own, once the language model has been trained.

A step of the head costs a hundredth of a step of the language model, and the head needs many more. So the states
at which the trained model opens its boxes are computed once, and the head practises on those. All is seeded: a run
that is killed here starts the practice again from its last checkpoint, and ends on the same weights.
"""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache as memoised
from random import Random

import torch
from accelerate import Accelerator
from datasets import Dataset
from torch import Tensor, nn
from tqdm import tqdm
from transformers import get_cosine_schedule_with_warmup

from modeling_rivcot.boxes import Box, at_least
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.pointer import View, closer_view
from modeling_rivcot.tiles import input_device

from ..inference.speed.kernels import fast_linears
from .calibration import UNCALIBRATED, calibration, outcomes
from .collator import collate
from .corpus import Corpus, Item
from .features import FeatureCache, tile_key
from .looks import Looks, Patches, Target, patches_of
from .loss import through_cache
from .pointer_loss import pointing_loss, stranger_loss
from .samples import Sample, scene_of
from .sharding import is_sharded

logger = logging.getLogger(__name__)
MOST_SAMPLES = 4000
_GUESSES = 2  # second looks at each box
BATCH = 8
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05
_HELD_OUT = 10  # one picture in so many is kept for the calibration
_FEWEST_HELD, _MOST_HELD = 8, 200  # pictures


@dataclass(frozen=True)
class _Exercise:
    patches: Patches
    state: Tensor
    target: Target
    picture: bytes  # its digest
    guess: Box | None = None


def default_steps(model_steps: int) -> int:
    return min(5 * model_steps, 4000)


def exercises_of(
    model: RivCotModel, corpus: Corpus, rows: Dataset, cache: FeatureCache, steps: int, accelerator: Accelerator
) -> list[_Exercise]:
    """Every process reads the same rows, so sharded layers are gathered by all together."""
    rng, quiet = Random(corpus.seed), None if accelerator.is_main_process else True
    chosen = [row for row in rows if not row["copy"] and row["pictures"] > 1]
    chosen = rng.sample(chosen, min(len(chosen), steps * BATCH, MOST_SAMPLES))
    if accelerator.is_main_process and not chosen:
        logger.warning("No row has a box and its crop, so this model will never point.")
    elif accelerator.is_main_process:  # a log file gets no progress bars
        logger.info("The pointer now takes %d steps of its own, on %d questions.", steps, len(chosen))
    exercises: list[_Exercise] = []
    model.eval()
    with torch.no_grad(), accelerator.autocast():
        for row in tqdm(chosen, "Reading the states at each box", disable=quiet):
            exercises += _exercises(model, *corpus[row], cache)
    return exercises


def _exercises(model: RivCotModel, record: Item, sample: Sample, cache: FeatureCache) -> Iterator[_Exercise]:
    if len(sample.turns) < 2:
        return
    *earlier, last, _ = sample.turns  # nothing after the last opener bears on a box
    batch = collate(
        [(record, replace(sample, turns=[*earlier, replace(last, regions=(), note="")]))], model.renderer, cache
    )
    (looks,), ids = batch["looks"], batch["input_ids"].to(input_device(model))
    with nullcontext() if is_sharded(model) else fast_linears(model.model):
        output = model.model(input_ids=ids, tiles=through_cache(model, cache, batch["tiles"]), use_cache=False)
    states = output.last_hidden_state[0, list(looks.places)].float()
    digest = hashlib.sha256(record.image).digest()
    first = [_Exercise(looks.patches, *own, digest) for own in zip(states, looks.targets, strict=True)]
    for exercise in [*first, *_second_looks(model, record, sample, looks, first, cache)]:
        exercise.patches.grid(model, cache)  # from here on it is read from the disk
        yield replace(exercise, patches=replace(exercise.patches, pixels=None))


def _second_looks(
    model: RivCotModel, record: Item, sample: Sample, looks: Looks, first: Sequence[_Exercise], cache: FeatureCache
) -> Iterator[_Exercise]:
    family, size = model.renderer.family, model.recipe.second_look
    scene = memoised(lambda: scene_of(load_picture(record.image), sample.window))
    for exercise in first if size else ():
        rng = Random(exercise.picture + repr(exercise.target.box).encode())  # questions about one thing share its views
        for _ in range(_GUESSES):
            guess = _rough(exercise.target.box, looks.patches.view, family.vision.patch_size, rng)
            view = closer_view(family, sample.size, looks.patches.view, guess, size)
            key = "closer-" + tile_key(exercise.picture, sample.window, view.window, view.shape)
            yield replace(exercise, patches=patches_of(key, view, scene, family, cache), guess=guess)


def _rough(box: Box, first: View, patch: int, rng: Random) -> Box:
    """The box as a first look at a new picture might give it. On its training pictures, the pointer is never off."""
    scale = math.exp(rng.gauss(0, 0.2))

    def span(low: float, high: float, pixels: int) -> tuple[float, float]:
        middle = (low + high) / 2 + rng.gauss(0, 0.1 * (high - low) + 0.3 * patch / pixels)
        middle = min(max(middle, 0.0), 1.0)
        return at_least(middle, middle, (high - low) * scale * math.exp(rng.gauss(0, 0.1)))

    (x1, x2), (y1, y2) = span(*box[0::2], first.shape.width), span(*box[1::2], first.shape.height)
    return x1, y1, x2, y2


def practise(
    pointer: nn.Module,
    exercises: Sequence[_Exercise],
    model: RivCotModel,
    cache: FeatureCache,
    count: int,
    seed: int,
    accelerator: Accelerator,
) -> dict[str, float]:
    """Train the head, and give the recipe's keys for its confidence."""
    quiet, rng = None if accelerator.is_main_process else True, Random(seed)
    pictures = sorted({own.picture for own in exercises})
    held = set(
        pictures[: min(len(pictures) // _HELD_OUT, _MOST_HELD)] if len(pictures) >= _HELD_OUT * _FEWEST_HELD else ()
    )
    unseen = [own for own in exercises if own.picture in held and not (own.guess or own.target.seen)]
    exercises = [own for own in exercises if own.picture not in held]
    firsts = [own for own in exercises if not own.guess]
    steps = tqdm(range(count if exercises else 0), "Training the pointer", disable=quiet)
    learning = [parameter for parameter in pointer.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(learning, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = get_cosine_schedule_with_warmup(optimizer, len(steps) // 10, len(steps))
    weights = [1 / _GUESSES if exercise.guess else 1 for exercise in exercises]
    pointer.train()
    torch.manual_seed(rng.getrandbits(32))  # for dropout
    for _ in steps:
        for own in rng.choices(exercises, weights, k=BATCH):
            with accelerator.autocast():
                loss = pointing_loss(
                    pointer, own.patches.grid(model, cache), own.state, own.patches.view, own.target, own.guess
                )
            (loss / BATCH).backward()
        own = rng.choice(firsts)
        with accelerator.autocast():
            loss = stranger_loss(pointer, own.patches.grid(model, cache), own.state, own.patches.view)
        (loss / BATCH).backward()
        nn.utils.clip_grad_norm_(learning, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    pointer.eval()
    found = []
    for own in unseen:
        grid, view = own.patches.grid(model, cache), own.patches.view
        with torch.no_grad():
            found += outcomes(pointer(grid, own.state, view, ()), grid, view, own.target, model.recipe)
    return calibration(found) if found else UNCALIBRATED
