"""Predicting on a split: resumable, and sharded under torchrun."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from tqdm import tqdm

from dataset_scripts.reader import Split
from dataset_scripts.solution import reordered
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.trace import Trace

from ..outputs.claims import claim_on
from ..outputs.journal import Journal
from ..scoring.prediction_files import PredictionRow, awaits_retry, made_by, prediction_row, read_predictions
from .controls import moved_order, with_strangers
from .engine import Engine
from .remote.usage import usage_in_words

logger = logging.getLogger(__name__)
Row = Mapping[str, Any]
Run = Callable[[Iterable[Job], Decoding], Iterable[tuple[int, Trace]]]


class Method(Protocol):
    """A way of prompting, such as CoCT. It is given each job with its id, and has `run` answer what it makes of it."""

    @property
    def identity(self) -> Mapping[str, object]: ...
    def prepare(self, jobs: Iterable[tuple[str, Job]]) -> None: ...
    def check_fit(self, split: Split, wanted: Container[str], engine: Engine, decoding: Decoding) -> None: ...
    def answers(self, jobs: Iterable[tuple[str, Job]], run: Run, decoding: Decoding) -> Iterable[tuple[int, Trace]]: ...
    def noted(self, id_: str) -> Mapping[str, object]: ...


@dataclass(frozen=True)
class Predictions:
    """A prediction file that is whole."""

    out: Path
    rows: int
    unanswered: int
    errors: dict[str, str]  # by id, for the unanswered rows that could not be asked
    usage: dict[str, int] = field(default_factory=dict)  # of a server's tokens, in all

    def __str__(self) -> str:
        lacking = f"{self.unanswered} have no answer, {len(self.errors)} after an error"
        return f"Wrote {self.rows} predictions to {self.out}; {lacking}. {usage_in_words(self.usage)}".strip()


@contextmanager
def _processes() -> Iterator[tuple[int, int, Callable[[], object]]]:
    """This process's rank, the number of processes, and a barrier."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield 0, 1, lambda: None
        return
    import torch.distributed as distributed

    distributed.init_process_group("gloo", timeout=timedelta(days=7))
    try:
        yield distributed.get_rank(), distributed.get_world_size(), distributed.barrier
    finally:
        distributed.destroy_process_group()


def _jobs(split: Split, wanted: set[str], decoding: Decoding, orders: dict[str, str]) -> Iterator[Job]:
    pairs = with_strangers(split) if decoding.crops == "other" else ((record, None) for record in split.records())
    for record, stranger in pairs:
        if record.id in wanted:
            order = orders.get(record.id)
            question = reordered(record.question, record.solution, order)[0] if order else record.question
            other = Job(stranger.image, stranger.question, stranger.solution.entities) if stranger else None
            yield Job(record.image, question, record.solution.entities, other=other)


def run_settings(split: Split, engine: Engine, decoding: Decoding, shuffle: bool = False) -> dict[str, object]:
    """All that the rows of a run depend on."""
    settings = {**asdict(decoding), **engine.identity, **engine.locating(decoding)}
    settings.update(dataset=split.digest(), shuffle_options=shuffle)
    del settings["batch_size"]
    return settings


def _rows_to_keep(out: Path, settings: Mapping[str, object]) -> dict[str, PredictionRow]:
    """By id, the good rows of a finished file that this run left with rows to retry. Another run's file is refused."""
    if not out.is_file() or not out.stat().st_size:
        return {}
    made, claim = made_by(out), claim_on(out)
    if made and not made.changes(settings):
        return {row["id"]: row for row in read_predictions(out) if "error" not in row} if awaits_retry(out) else {}
    if claim and not claim.overwrite:
        other = f"other settings ({', '.join(made.changes(settings))})" if made else "settings that are not known"
        raise InputError(f"{out} holds a run with {other}; choose another output, or replace it with --overwrite")
    return {}


def _answered(rows: Iterable[Row], failed: list[Row]) -> Iterator[Row]:
    """Error rows go to `failed` and wait for the end, so that a run that is stopped and resumed asks them again."""
    for row in rows:
        if "error" in row:
            failed.append(row)
        else:
            yield row


def predict(
    split: Split,
    out: Path,
    engine: Engine,
    decoding: Decoding,
    *,
    shuffle: bool = False,
    prompter: Method | None = None,
) -> Predictions | None:
    """Write one row a question to `out`, with the options moved if `shuffle`. The first process gives the result."""
    records = list(split.records(pictures=False))
    ids = [record.id for record in records]
    orders = {record.id: moved_order(record, decoding.seed) for record in records} if shuffle else {}
    if not any(r.solution.entities for r in records) and (decoding.crops == "oracle" or engine.recipe.layout.given):
        raise InputError("oracle crops and formats need gold boxes, and this split has none")
    if len(set(ids)) < len(ids):
        raise InputError("the split has rows that share an id, so their predictions could not be told apart")
    with _processes() as (rank, world, barrier):
        prompting = prompter.identity if prompter else {}
        settings = {**prompting, **run_settings(split, engine, decoding, shuffle)}
        kept, journal = _rows_to_keep(out, settings), Journal(out, settings)
        barrier()  # the first process may have dropped the rows of another run
        stored = journal.rows().keys()
        finished = stored | kept.keys()
        if finished and rank == 0:
            logger.info("Resuming: %d of %d rows are done.", len(finished), len(ids))
        barrier()
        # Neighbouring rows stay together, because they tend to share pictures.
        todo = [id_ for id_ in ids if id_ not in finished]
        mine = todo[len(todo) * rank // world : len(todo) * (rank + 1) // world]
        wanted = set(mine)
        if prompter and mine:
            prompter.prepare((own.id, Job(own.image, own.question)) for own in split.records() if own.id in wanted)
            prompter.check_fit(split, wanted, engine, decoding)
        jobs, run = _jobs(split, wanted, decoding, orders), partial(engine.run, retrying=bool(kept))
        traces: Iterable[tuple[int, Trace]] = ()
        if mine and prompter:
            traces = prompter.answers(zip(mine, jobs, strict=True), run, decoding)
        elif mine:
            traces = run(jobs, decoding)
        progress = tqdm(traces, "Predicting", len(mine), unit=" rows", disable=True if rank else None)
        prose = {} if engine.recipe.trained else {"untrained": True}
        rows = ({**prediction_row(mine[i], trace, orders.get(mine[i])), **prose} for i, trace in progress)
        noted = ({**row, **prompter.noted(row["id"])} if prompter else row for row in rows)
        carried = [] if rank else [row for id_, row in kept.items() if id_ not in stored]
        failed: list[Row] = []
        journal.extend(rank, chain(carried, _answered(noted, failed)))
        barrier()
        if failed and not journal.rows():
            raise InputError(f"every row failed, so {out} is not written. Row {failed[0]['id']}: {failed[0]['error']}")
        mark = {"retry": True} if engine.base_url else {}  # a model in this process would fail as it did
        journal.extend(rank, ({**row, **mark} for row in failed))
        barrier()
        if rank:
            return None
        errors, unanswered = journal.finish(ids, split.question_digests)
    for id_, error in errors.items():
        logger.warning("Row %s was not answered: %s", id_, error)
    if errors and engine.base_url:
        logger.warning("Run the same command again to ask only these rows again.")
    usages = (Counter(row.get("usage")) for row in read_predictions(out)) if engine.base_url else ()
    return Predictions(out, len(ids), unanswered, errors, dict(sum(usages, Counter())))
