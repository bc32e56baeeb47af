"""The exam score of a model in training: it writes its own reasoning, and is graded as `rivcot score` grades."""

from collections.abc import Iterable, Iterator, Sequence

from accelerate import Accelerator
from accelerate.utils import gather_object
from datasets import Dataset

from dataset_scripts.record import Record
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.modeling_rivcot import RivCotModel

from ..inference.decoder import Decoder
from ..scoring.grades import answer_key, counts_of, grade
from ..scoring.prediction_files import prediction_row
from .rows import record_of


def _records(tables: Iterable[Dataset]) -> Iterator[Record]:
    """Numbered anew, since two datasets may use one id."""
    rows = (row for table in tables for row in table)
    for number, row in enumerate(rows):
        yield record_of({**row, "id": str(number)})


def exam_score(model: RivCotModel, tables: Sequence[Dataset], accelerator: Accelerator) -> float:
    """Each process answers its share of the questions, and all get the score."""
    key = answer_key(_records(tables))
    mine = range(accelerator.process_index, len(key), accelerator.num_processes)
    records = (record for record in _records(tables) if int(record.id) in mine)
    jobs = (Job(record.image, record.question, record.solution.entities) for record in records)
    rows = [prediction_row(str(mine[index]), trace) for index, trace in Decoder(model, Decoding()).run(jobs)]
    graded = grade(gather_object(rows), key)
    return counts_of(graded.grades, "exam_score").mean or 0.0
