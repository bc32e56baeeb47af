"""What a question costs a run, in picture tokens and in seconds. Each is stored, since it needs the run's model."""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import torch
from PIL import ImageOps

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Size
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import blank, crop_size, load_picture
from modeling_rivcot.renderer import Renderer

from ..devices import pick_device
from ..inference.controls import with_strangers
from ..inference.engine import Engine
from ..inference.loading import load_config
from ..locators import kind_of
from ..outputs.writing import write_lines
from ..scoring.prediction_files import PredictionRow, read_predictions
from .schedule import Run

logger = logging.getLogger(__name__)
_TOKENS, _TIMING = "picture_tokens.json", "timing.json"
_VERSION = 1


@dataclass(frozen=True)
class Timing:
    seconds: float  # of one question
    questions: int
    wanted: int  # more than `questions`, if the split has too few pictures
    device: str


def _write(path: Path, values: Mapping[str, object]) -> None:
    write_lines(path, [json.dumps({"format_version": _VERSION, **values}, indent=2)])


def stored_picture_tokens(run: Run) -> float | None:
    try:
        return float(json.loads((run.folder / _TOKENS).read_bytes())["picture_tokens"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None


def stored_timing(run: Run, questions: int) -> Timing | None:
    """None also if the run was timed on another number of questions, which would not compare."""
    try:
        stored = json.loads((run.folder / _TIMING).read_bytes())
        timing = Timing(float(stored["seconds"]), stored["questions"], stored["wanted"], stored["device"])
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return None
    return timing if timing.wanted == questions else None


def forget_costs(run: Run) -> None:
    for name in (_TOKENS, _TIMING):
        (run.folder / name).unlink(missing_ok=True)


@contextmanager
def _blank_on_failure(run: Run, what: str) -> Iterator[None]:
    """The scores of a finished run stand even if its model does not load on this machine."""
    try:
        yield
    except InputError as error:
        logger.warning("The %s of %s, seed %d, are left blank: %s", what, run.name, run.seed, error)


def picture_tokens(renderer: Renderer, picture: Size, row: PredictionRow, blind: bool) -> int:
    """Those that the language model read for this row. A crop of no known region counts as a square."""
    tokens = 0 if blind else renderer.scene_shape(picture).tokens
    for crop in row.get("crops", ()):
        size = blank().size
        if region := crop.get("region"):
            x1, y1, x2, y2 = region
            size = crop_size(picture, (x1, y1, x2, y2))
        tokens += renderer.crop_shape(size).tokens
    return tokens


def store_picture_tokens(run: Run, split: Split) -> None:
    """Store the mean over the questions that could be asked, if that is still to do and the model is there."""
    is_countable = run.has_model and kind_of(run.decoding.locator).shows_plain_tiles
    if not is_countable or stored_picture_tokens(run) is not None:
        return
    with _blank_on_failure(run, "picture tokens"):
        renderer = Renderer.from_pretrained(str(run.model), load_config(str(run.model)))
        rows = {row["id"]: row for row in read_predictions(run.predictions) if "error" not in row}
        counts = [
            picture_tokens(renderer, load_picture(record.image).size, rows[record.id], run.decoding.blind)
            for record in split.records()
            if record.id in rows
        ]
        if counts:
            _write(run.folder / _TOKENS, {"picture_tokens": fmean(counts)})


def _job(record: Record, stranger: Record | None = None) -> Job:
    return Job(record.image, record.question, record.solution.entities, other=_job(stranger) if stranger else None)


def timed_jobs(split: Split, questions: int, strangers: bool = False) -> list[Job]:
    """Questions spread evenly over the split. No two share a picture, or the second would find it encoded."""
    size, jobs = len(split), dict[bytes, Job]()
    pairs = with_strangers(split) if strangers else ((record, None) for record in split.records())
    for place, (record, stranger) in enumerate(pairs):
        if place * questions >= len(jobs) * size and record.image not in jobs:
            jobs[record.image] = _job(record, stranger)
    return list(jobs.values())


def _device(run: Run) -> str:
    device = pick_device(None if run.device == "auto" else run.device)
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return f"{threads} CPU thread{'s' * (threads > 1)}"
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def store_timing(run: Run, split: Split, questions: int) -> None:
    with _blank_on_failure(run, "seconds"):
        jobs = timed_jobs(split, questions, run.decoding.crops == "other")
        engine, decoding = (
            Engine(str(run.model), device=run.device, dtype=run.dtype),
            replace(run.decoding, batch_size=1),
        )
        # This loads the weights and warms the kernels. A negative shares no tile with its picture, so no cache helps.
        negative = ImageOps.invert(load_picture(jobs[0].picture))
        list(engine.run([replace(jobs[0], picture=negative, other=None)], decoding))
        started = time.perf_counter()
        list(engine.run(jobs, decoding))
        seconds = (time.perf_counter() - started) / len(jobs)
        _write(run.folder / _TIMING, asdict(Timing(seconds, len(jobs), questions, _device(run))))
