"""The settings that `fit_to_data` takes from a dataset's boxes and the model's family."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import median

from dataset_scripts.reader import Split
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.families import FAMILIES, Family
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import crop_size, picture_size

from ..devices import cpu_has_bfloat16
from ..inference.loading import load_config
from ..resources import model_source
from ..scoring.checks.zoom_sizes import Boxes, crop_side, pointer_side
from .arguments import Settings
from .pointer_practice import default_steps
from .sources import OpenedSplit

logger = logging.getLogger(__name__)
_SAMPLED = 1000  # rows of a dataset
_WIDEST = 2.5  # a crop's width over its height: a line comes with its neighbours, in case the pointer is one line off
_LONG = 6  # patches of the pointer's view; a longer box needs no second look
_LINE_GROWTH = 0.5  # a line's ends are vague to the pointer, and its value stands at one of them
_READING_DEPTH = 0.75  # of the tower; halfway up, it does not yet tell one printed word from another
_LINE_JITTER = 0.3  # so that the model learns to choose among the lines of a crop
_PRACTICE = 600  # steps, which the pointer needs however few the model takes


def _fitted(boxes: Boxes, family: Family, recipe: Recipe) -> dict[str, float]:
    crops = [(crop_size(picture, recipe.region(box)), picture) for box, picture in boxes]
    fitted: dict[str, float] = {}
    if median(width / height for (width, height), _ in crops) > _WIDEST:
        fitted["min_crop"] = round(min(median(width / _WIDEST / picture[1] for (width, _), picture in crops), 1), 2)
        fitted.update(crop_growth=_LINE_GROWTH, pointer_depth=_READING_DEPTH)
    fitted["crop_size"] = crop_side(boxes, family, recipe.changed(fitted))
    fitted["pointer_size"] = view = pointer_side(boxes, family)
    lengths = (max(crop_size(picture, box)) * min(view / math.sqrt(math.prod(picture)), 1) for box, picture in boxes)
    if median(lengths) > _LONG * family.vision.patch_size:
        fitted["second_look"] = 0
    return fitted


def fit_to_data(settings: Settings, splits: Sequence[OpenedSplit]) -> None:
    """Set each that the user has not."""
    boxes, rows = [], []
    for split in splits:
        if not isinstance(split.rows, Split):  # conversations bring their own crops
            return
        rows.append(sum(1 for _ in split.rows.records(pictures=False)))
        for record in islice(split.rows.records(), _SAMPLED):
            with suppress(InputError):  # the run names that row
                boxes += [(entity.box, picture_size(record.image)) for entity in record.solution.entities]
    config = load_config(model_source(settings.model.model_name_or_path), settings.model.model_revision)
    recipe = settings.recipe.over(Recipe())
    if not boxes or not recipe.heads or getattr(config, "rivcot", None):  # a trained model has learnt its sizes
        return

    def is_free(name: str) -> bool:
        return name not in settings.typed | settings.configured or settings.is_built_in(name)

    fitted = _fitted(boxes, FAMILIES[config.model_type](config), recipe)
    vars(settings.recipe).update(chosen := {name: value for name, value in fitted.items() if is_free(name)})
    if "pointer_depth" in fitted and is_free("crop_jitter"):
        vars(settings.data)["crop_jitter"] = chosen["crop_jitter"] = _LINE_JITTER
    if settings.training.use_cpu and cpu_has_bfloat16() and all(map(is_free, ("bf16", "fp16", "dtype"))):
        settings.training.bf16, settings.training.mixed_precision = True, "bf16"
        chosen["bf16"] = True
    if settings.training.pointer_steps is None and settings.training.max_steps < 0:
        samples = (
            sum(count * own.copies for count, own in zip(rows, splits, strict=True))
            * settings.training.num_train_epochs
        )
        if default_steps(math.ceil(samples / (settings.training.global_batch_size or 1))) < _PRACTICE:
            settings.training.pointer_steps = chosen["pointer_steps"] = _PRACTICE
    if chosen and settings.training.should_log:
        logger.info("Fitted to the dataset: %s.", ", ".join(f"{name} {value}" for name, value in chosen.items()))
