"""Predicting on a split: resumable, and sharded under torchrun."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dataset_scripts.reader import Split
from modeling_rivcot.limits import InputError
from modeling_rivcot.retrieval import Job
from modeling_rivcot.trace import Trace

from .journal import Journal
from .prediction_files import PREDICTION_VERSION

logger = logging.getLogger(__name__)
Engine = Callable[[Iterable[Job]], Iterable[tuple[int, Trace]]]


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


def predict(split: Split, out: Path, settings: dict[str, Any], engine: Engine) -> None:
    """Write one row a question to `out`. `settings` are all that the rows depend on, apart from the split."""
    if out.resolve() in {path.resolve() for path in split.files}:
        raise InputError(f"{out} is a file of the dataset")
    ids = [record.id for record in split.records(pictures=False)]
    if len(set(ids)) < len(ids):
        raise InputError("the split has rows that share an id, so their predictions could not be told apart")
    with _processes() as (rank, world, barrier):
        journal = Journal(out, {**settings, "dataset": split.digest()})
        finished = journal.rows().keys()
        if finished and rank == 0:
            logger.info("Resuming: %d of %d rows are done.", len(finished), len(ids))
        barrier()
        # Neighbouring rows stay together, because they tend to share pictures.
        todo = [id_ for id_ in ids if id_ not in finished]
        mine = todo[len(todo) * rank // world : len(todo) * (rank + 1) // world]
        wanted = set(mine)
        jobs = (
            Job(record.image, record.question, tuple(entity.box for entity in record.solution.entities))
            for record in split.records()
            if record.id in wanted
        )
        traces = tqdm(
            engine(jobs) if mine else (), "Predicting", len(mine), unit=" rows", disable=True if rank else None
        )
        rows = ({"id": mine[i], **trace.to_dict(), "format_version": PREDICTION_VERSION} for i, trace in traces)
        journal.extend(rank, rows)
        barrier()
        if rank == 0:
            errors = journal.finish(ids)
            for row in errors:
                logger.warning("Row %s was not answered: %s", row["id"], row["error"])
            print(f"Wrote {len(ids)} predictions to {out}; {len(errors)} could not be answered.")
