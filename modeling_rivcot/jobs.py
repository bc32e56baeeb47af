"""A job is one question with its pictures. Here are the shapes in which callers give one, and watching its answer."""

import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, cast

from PIL import Image

from .boxes import clean_box
from .limits import MAX_PICTURES, InputError
from .locator import Attempt
from .pictures import PictureSource, held_pictures
from .question import Entity, Question
from .trace import Crop, Step, Trace

# Gets each new piece of text and each step. None says that the text starts again, which happens only in a batch.
Listener = Callable[[str | Step | None], object]
Message = Mapping[str, object]
_PICTURE_KEYS = ("image", "url", "path", "base64", "image_url")
_BASE64 = re.compile(r"(?:/9j/|iVBOR|R0lGO|UklGR)[\w+/=\s]{40,}")  # of a JPEG, PNG, GIF or WebP file


@dataclass(frozen=True)
class Examples:
    """Worked examples ahead of the scene in the first turn, and the words around the question's own prompt."""

    parts: tuple[str | bytes, ...]  # texts, and pictures as files
    lead: str = ""
    tail: str = ""
    size: int | None = None  # of their tiles; None: a crop's


@dataclass(frozen=True)
class Job:
    picture: PictureSource
    question: Question
    gold: tuple[Entity, ...] = ()  # for oracle crops and the oracle formats
    listener: Listener | None = None
    other: "Job | None" = None  # whose picture the crops come from, if they are to be another's
    examples: Examples | None = None
    more_pictures: tuple[PictureSource, ...] = ()
    attempt: Attempt | None = None  # what is to be shown, in place of what the locator would choose
    draw: int = 0  # jobs that are otherwise the same sample differently if this differs
    prompt: str | None = None  # asked in place of the recipe's prompt, for a text that need not end on an answer

    @property
    def sources(self) -> tuple[PictureSource, ...]:
        return self.picture, *self.more_pictures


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


class _LeftError(Exception):
    """Nobody is watching any more."""


def watch(
    reason: Callable[..., Any], image: object, question: object, options: object, **decoding: Any
) -> Iterator[Trace]:
    """One question's trace, again and again as it grows."""
    if not isinstance(job := read_jobs(image, question, options, oracle=False), Job):
        raise InputError("only one question can be watched")
    first = held_pictures(job.sources)[0]
    shown = job if first.page or job.more_pictures else Job(first(), job.question)
    events: SimpleQueue[str | Step | Trace | Exception] = SimpleQueue()
    left = threading.Event()

    def listen(event: str | Step) -> None:
        if left.is_set():
            raise _LeftError
        events.put(event)

    def work() -> None:
        try:
            events.put(reason(image, question, options, stream=listen, **decoding))
        except Exception as error:  # raised again in the watcher's thread
            events.put(error)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    text, steps, crops = "", list[Step](), list[Crop]()
    try:
        while isinstance(event := events.get(), str | Step):
            if isinstance(event, str):
                text = (text + event).lstrip()
            else:
                steps.append(event)
                crops += event.crops(len(text))
            if events.empty():  # a slow watcher skips ahead
                yield Trace(text, None, tuple(steps), "writing", crops=tuple(crops)).about(lambda: shown)
        if isinstance(event, Exception):
            raise event
        yield event
    finally:
        left.set()
        worker.join()


def _picture(part: Mapping[str, object]) -> PictureSource | None:
    value = next((part[key] for key in _PICTURE_KEYS if part.get(key) is not None), None)
    if isinstance(value, Mapping) and "url" in value:
        value = value["url"]
    if isinstance(value, str) and _BASE64.fullmatch(value):
        return f"data:;base64,{value}"
    return cast(PictureSource | None, value)  # what is no picture is refused when it is loaded


def joined_text(pieces: Sequence[str | None]) -> str:
    """The texts of a message, in which None stands for a picture.

    The pictures are shown before the text, so where words stand between two of them, their places are marked.
    """
    pieces = [piece and piece.strip() for piece in pieces if piece is None or piece.strip()]
    places = [index for index, piece in enumerate(pieces) if piece is None]
    if places and any(pieces[places[0] : places[-1]]):
        return " ".join(piece or f"(picture {places.index(index) + 1})" for index, piece in enumerate(pieces))
    return "\n".join(filter(None, pieces))


def read_chat(chat: Sequence[Message]) -> tuple[list[PictureSource], str] | None:
    """The pictures and the text of a chat that is one question about pictures. None for any other chat."""
    if [message.get("role") for message in chat] not in (["user"], ["system", "user"]):
        return None
    pictures, texts = [], []
    for message in chat:
        content = message.get("content")
        pieces: list[str | None] = []
        for part in content if isinstance(content, list | tuple) else [{"type": "text", "text": content}]:
            if part.get("type") == "text":
                pieces.append(str(part.get("text") or ""))
            elif part.get("type") in ("image", "image_url") and (picture := _picture(part)) is not None:
                pictures.append(picture)
                pieces.append(None)
            else:
                return None
        texts.append(joined_text(pieces))
    return (pictures, joined_text(texts)) if pictures and texts[-1] else None
