"""Would looking closer help? A stock model on the scene, with the gold crops, with `auto`, and fully tiled."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random

import torch
from PIL import Image
from tqdm import tqdm

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, Size
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Attempt, Region
from modeling_rivcot.pictures import crop_size
from modeling_rivcot.question import Question
from modeling_rivcot.renderer import Renderer

from ...inference.engine import Engine
from ...inference.predictions import run_settings
from ...locators.tiles import StockProcessor
from ...outputs.grid import Grid
from ...outputs.journal import Journal
from ..comparison import compare
from ..grades import Graded, answer_key, grade
from ..prediction_files import prediction_row, read_predictions
from ..reply_boxes import size_of
from .lenient_answers import lenient, without_options
from .zoom_sizes import suggest_sizes
from .zoom_verdict import ZoomCheck, need_of_training, verdict_of

logger = logging.getLogger(__name__)
_BARE_PROMPT, _REPLY_TOKENS = "{context}\n{question}", 32
_MEASURED = 200  # the boxes of this many questions give the sizes, however few are asked


@dataclass(frozen=True)
class _Asked:
    """A question of the sample."""

    record: Record  # as `answer_key` gives it
    question: Question  # as it is put
    size: Size
    boxes: tuple[Box, ...]


def sample(key: list[Record], limit: int, seed: int) -> set[str]:
    """Ids at random, with no picture twice until each has been taken once. A higher limit keeps those of a lower."""
    taken, ranked = Counter[bytes](), []
    for place, record in enumerate(Random(seed).sample(key, len(key))):
        ranked.append((taken[record.image], place, record.id))
        taken[record.image] += 1
    return {id_ for _, _, id_ in sorted(ranked)[:limit]}


class ZoomChecker:
    """Keeps each run's predictions in `folder`, and answers no question twice."""

    def __init__(self, split: Split, grid: Grid, engine: Engine, batch_size: int, *, letters: bool) -> None:
        self.split, self.folder, self.letters = split, grid.folder, letters
        key = answer_key(split.records())
        answered = [record for record in key if record.solution.answers]
        boxed = [record for record in answered if record.solution.entities]
        self.has_boxes = 2 * len(boxed) > len(answered)
        self.eligible = boxed if self.has_boxes else answered
        self.left_out = len(key) - len(self.eligible)
        if len({record.id for record in key}) < len(key):
            raise InputError("the split has rows that share an id, so their predictions could not be told apart")
        if letters and not any(record.question.options for record in self.eligible):
            raise InputError("--letters would do nothing: the questions of this split have no options")
        if engine.is_trained:
            raise InputError(
                "this check needs a stock model, and this one was trained by rivcot: name its base with --model, "
                "or use `rivcot check crops`"
            )
        # Only letters need our instruction and constraints. A small model answers best in a sentence of its own.
        lettered = any(self._as_put(record.question).options for record in self.eligible)
        self.decoding = Decoding(max_new_tokens=_REPLY_TOKENS, constrained=lettered, batch_size=batch_size)
        # Left to itself, a Qwen model would see the scene at its own resolution, as in the full tiling.
        self.engine = replace(
            engine,
            scene_size=_renderer(engine).scene_size,
            prompt=None if lettered else _BARE_PROMPT,
            written_answer=True,
        )
        self.renderer, self.as_in_ask = _renderer(self.engine), engine
        self.tiling = StockProcessor(str(engine.model), self.renderer)
        self._settings = run_settings(split, self.engine, self.decoding)
        self._settings.update(crop_size=self.renderer.crop_size, letters=letters)
        self._guard = grid.guard()
        if any(self.folder.glob("*.jsonl*")):
            self._guard.refuse_other_settings(self._settings)

    def check(self, limit: int, seed: int, *, tiling: bool) -> ZoomCheck:
        measured, wanted = (
            self._read(sample(self.eligible, max(limit, _MEASURED), seed)),
            sample(self.eligible, limit, seed),
        )
        asked = {id_: own for id_, own in measured.items() if id_ in wanted}
        runs = ["scene", *["crops"] * self.has_boxes, "auto", *["tiling"] * tiling]
        tokens = {run: {id_: self._tokens(run, own) for id_, own in asked.items()} for run in runs}
        todo = {run: asked.keys() - self._finished(run).keys() for run in runs}
        if any(todo.values()):
            self._announce({run: [tokens[run][id_] for id_ in ids] for run, ids in todo.items() if ids})
        result = compare({run: [self._graded(run, asked, todo[run])] for run in runs}, all_pairs=True)
        verdict = verdict_of(result)
        boxes = [(box, own.size) for own in measured.values() for box in own.boxes if self.has_boxes]
        return ZoomCheck(
            **vars(result),
            verdict=verdict,
            training=need_of_training(result),
            picture_tokens={run: sum(own.values()) / len(own) for run, own in tokens.items() if run != "auto"},
            sizes=suggest_sizes(boxes, self.renderer, crops_help=verdict == "helps") if boxes else None,
            options_hidden=any(own.question != own.record.question for own in asked.values()),
            eligible=len(self.eligible),
            left_out=self.left_out,
        )

    def _as_put(self, question: Question) -> Question:
        return question if self.letters else without_options(question)

    def _read(self, ids: set[str]) -> dict[str, _Asked]:
        key, asked = {record.id: record for record in self.eligible}, {}
        for record in self._records(ids):
            boxes = tuple(entity.box for entity in record.solution.entities)
            question = self._as_put(record.question)
            asked[record.id] = _Asked(key[record.id], question, size_of(record), boxes[: self.decoding.max_crops])
        return asked

    def _records(self, ids: set[str]) -> Iterator[Record]:
        return (record for record in self.split.records() if record.id in ids)

    def _tokens(self, run: str, asked: _Asked) -> int:
        if run == "tiling":
            return self.tiling.tokens(asked.size)
        renderer = self.renderer
        if run == "auto":  # a typical question's, since it decides for itself
            return renderer.scene_shape(asked.size).tokens + renderer.largest_crop.tokens
        regions = [renderer.recipe.region(box) for box in asked.boxes] if run == "crops" else []
        shapes = [
            renderer.scene_shape(asked.size),
            *(renderer.crop_shape(crop_size(asked.size, own)) for own in regions),
        ]
        return sum(shape.tokens for shape in shapes)

    def _announce(self, tokens: Mapping[str, list[int]]) -> None:
        """`tokens` holds, for each run, the picture tokens of each question that is still to be answered."""
        costs = [f"{len(own)} with {sum(own):,} picture tokens in the run {run}" for run, own in tokens.items()]
        advice = "--limit asks fewer" + (", and --no-tiling leaves out the last run" if "tiling" in tokens else "")
        logger.info("Questions to answer: %s. %s.", "; ".join(costs), advice)
        model, encode = self.engine.loaded
        if model.device.type == "cpu":
            side = self.renderer.family.default_size
            tile = self.renderer.tile(Image.new("RGB", (1, 1)), self.renderer.family.tile_shape((1, 1), side))
            started = time.perf_counter()
            with torch.inference_mode():
                encode([tile])
            seconds = (time.perf_counter() - started) / tile.shape.tokens * sum(map(sum, tokens.values()))
            logger.info("By the time of one tile, this CPU will need about %.0f min.", max(seconds / 60, 1))

    def _journal(self, run: str) -> Journal:
        return Journal(self.folder / f"{run}.jsonl", self._settings)

    def _finished(self, run: str) -> dict[str, Mapping[str, object]]:
        """The rows of an earlier check, which may have had a lower limit or been cut short."""
        journal = self._journal(run)
        whole = {row["id"]: row for row in read_predictions(journal.out)} if journal.out.exists() else {}
        return {**whole, **{id_: json.loads(line) for id_, line in journal.rows().items()}}

    def _graded(self, run: str, asked: Mapping[str, _Asked], todo: set[str]) -> Graded:
        journal = self._journal(run)
        if todo or journal.folder.exists():
            self._guard.record(self._settings)
            journal.extend(0, self._finished(run).values())
            journal.extend(0, self._answers(run, asked, todo) if todo else ())
            done = journal.rows()
            errors, _ = journal.finish([record.id for record in self.eligible if record.id in done], {})
            for id_, error in errors.items():
                logger.warning("Row %s was not answered in the run %s: %s", id_, run, error)
        rows = [
            lenient(row, own.record, own.record.question if run == "auto" else own.question)
            for row in read_predictions(journal.out)
            if (own := asked.get(row["id"]))
        ]
        return grade(rows, [own.record for own in asked.values()], run)

    def _answers(self, run: str, asked: Mapping[str, _Asked], todo: set[str]) -> Iterator[Mapping[str, object]]:
        ids = [id_ for id_ in asked if id_ in todo]
        gold = {id_: Attempt(tuple(Region(box, "gold") for box in asked[id_].boxes)) for id_ in ids if run == "crops"}
        if run == "auto":  # it chooses among options by their likelihood, so it is given them
            jobs = (Job(own.image, own.question) for own in self._records(todo))
            traces = self.as_in_ask.run(jobs, replace(self.decoding, locator="auto"))
        else:
            jobs = (Job(own.image, asked[own.id].question, attempt=gold.get(own.id)) for own in self._records(todo))
            traces = self.engine.run(jobs, replace(self.decoding, locator="tiles" if run == "tiling" else None))
        for index, trace in tqdm(traces, run, len(ids), unit=" rows", disable=None):
            yield {**prediction_row(ids[index], trace), "untrained": True}


def _renderer(engine: Engine) -> Renderer:
    if not engine.renderer:
        raise InputError("this check needs the model in this process")
    return engine.renderer
