"""The shapes in which `reason` takes its questions."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from PIL import Image

from .boxes import clean_box
from .limits import MAX_PICTURES, InputError
from .question import Entity, Question
from .retrieval import Job


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def job_of(row: object, oracle: bool = False) -> Job:
    """A row's `image`, or its `images`, is one picture or a list of them."""
    if not isinstance(row, Mapping) or not {"image", "images"} & row.keys():
        raise InputError("give a picture and a question, or rows with `image` and `question`")
    given = row["image"] if "image" in row else row["images"]
    pictures = given if _is_list(given) else [given]
    if not 1 <= len(pictures) <= MAX_PICTURES:
        raise InputError(f"a question has from 1 to {MAX_PICTURES} pictures, not {len(pictures)}")
    if oracle and "entities" not in row:
        raise InputError("oracle crops and formats need dataset rows, whose `entities` hold the gold boxes")
    entities = row["entities"] if oracle else ()
    gold = tuple(Entity(entity.get("label") or "", clean_box(entity["box"])) for entity in entities)
    return Job(pictures[0], Question.from_row(row), gold, more_pictures=tuple(pictures[1:]))


def _jobs(rows: Iterable[object], oracle: bool) -> Iterable[Job]:
    for index, row in enumerate(rows):
        try:
            yield job_of(row, oracle)
        except InputError as error:
            raise InputError(f"question {index}: {error}") from None


def read_jobs(image: Any, question: Any, options: Any, *, oracle: bool) -> Job | Iterable[Job]:
    """One job for one question, else the jobs of a list. Lists are checked whole before any work starts."""
    if isinstance(image, Mapping):
        if image and all(hasattr(split, "cast_column") for split in image.values()):
            raise InputError(f"choose one split of the dataset: {', '.join(image)}")
        if "image" in image and question is not None:
            raise InputError('a row holds its own question; to ask another, pass row["image"]')
        if _is_list(image.get("image")):  # a slice of a dataset, column by column
            image = [dict(zip(image, values, strict=True)) for values in zip(*image.values(), strict=True)]
    if question is None:
        if options is not None:
            raise InputError("there are options but no question")
        if hasattr(image, "cast_column") and "image" in image.features:  # a dataset: the decoder reads its pictures
            return _jobs(image.cast_column("image", type(image.features["image"])(decode=False)), oracle)
        return list(_jobs(image, oracle)) if _is_list(image) else job_of(image, oracle)

    nested = _is_list(options) and any(entry is None or _is_list(entry) for entry in options)
    lists: dict[str, Any] = {
        name: value
        for name, value in (("image", image), ("question", question), ("options", options if nested else None))
        if _is_list(value)
    }
    shared = {"image": image, "question": question, "options": options}
    if not lists:
        return job_of(shared, oracle)
    if len({len(values) for values in lists.values()}) > 1:
        raise InputError(
            "the lists differ in length: " + ", ".join(f"{len(v)} for {name}" for name, v in lists.items())
        )
    rows = ({**shared, **dict(zip(lists, values, strict=True))} for values in zip(*lists.values(), strict=True))
    return list(_jobs(rows, oracle))


def recall(job: Job) -> Callable[[], Job]:
    """A way back to a job's picture and question, by which traces that are kept do not keep decoded pictures alive."""
    if not any(isinstance(source, Image.Image) for source in job.sources):
        return lambda: job
    kept = [weakref.ref(own) if isinstance(own, Image.Image) else own for own in job.sources]
    question = job.question

    def recalled() -> Job:
        first, *more = (own() or b"" if isinstance(own, weakref.ref) else own for own in kept)
        return Job(first, question, more_pictures=tuple(more))

    return recalled


def recall_at(rows: Any, jobs: Iterable[Job], index: int) -> Callable[[], Job | None]:
    """The same for one of the `jobs` that `rows` gave. A dataset's row is read again; a stream's is gone."""
    if isinstance(jobs, list):
        return recall(jobs[index])
    return lambda: job_of(rows[index], oracle=False) if hasattr(rows, "__len__") else None
