"""The batched retrieval decoder.

Each pass feeds every row its new tokens, be they a prompt, a crop or one chosen token, and chooses the next.
A finished row's place in the cache goes to the next question at once.
"""

import logging
import threading
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import accumulate, islice
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import PreTrainedModel

from .backends import Backend, Feed, Span, attention_for_any_length, backend_for
from .configuration_rivcot import Decoding
from .generation_state import Choice, GenerationState, Warper, choose, seeded_generator
from .jobs import Job
from .limits import NOT_FINITE, InputError
from .locator import Asked, Attempt, Region, Search, as_given
from .pictures import HeldPicture, blank, held_pictures
from .retrieval import Retrieval
from .tiles import Tile, TileEncoder
from .trace import Trace, failed, majority

logger = logging.getLogger(__name__)
_LOAD_AHEAD, _LOADERS = 8, 4


@dataclass(frozen=True)
class Start:
    """A saved cache from which other rows start."""

    cache: object
    length: int
    position: int
    logits: Tensor  # after its last token


@dataclass(eq=False)
class Task:
    """One question with its loaded picture, and what its samples share."""

    index: int
    job: Job
    pictures: list[HeldPicture]
    scene_of: Callable[[int], Tile]
    decoding: Decoding  # the decoder's, unless a server's client has asked for its own sampling or limits
    warper: Warper | None
    traces: dict[int, Trace] = field(default_factory=dict)
    leader: "Row | None" = None  # the sample that reads the prompt for all
    prompt: Start | None = None
    attempt: Attempt | None = None  # the one that its samples are on
    search: Search = field(init=False)
    trace: Trace = field(init=False)  # once it is done

    def take_up(self, attempt: Attempt | None) -> None:
        self.traces.clear()
        self.attempt, self.leader, self.prompt = attempt, None, None


@dataclass(eq=False)
class Row:
    task: Task
    sample: int
    slot: int
    state: GenerationState
    generator: torch.Generator | None
    fed: int = 0  # tokens in the cache
    position: int = 0


Pending = tuple[Row, list[int], int]  # a row after a pass, with its draft and its place among the logits


class _RowError(Exception):
    """One question cannot go on, and the others can."""

    def __init__(self, row: Row, cause: object) -> None:
        super().__init__(cause)
        self.row = row


@contextmanager
def failing_only(row: Row) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _RowError(row, error) from None


class Decoder:
    """Runs one stream of jobs. `counts` says how much work that took."""

    def __init__(
        self, model: PreTrainedModel, decoding: Decoding, tiles: TileEncoder | None = None, warper: Warper | None = None
    ) -> None:
        """`tiles` is the encoder of an earlier run, which need not encode the same scenes again."""
        self.model, self.renderer, self.decoding, self._warper = model, model.renderer, decoding, warper
        self.least_confidence = model.recipe.least_confidence
        self.counts: Counter[str] = Counter()
        self._encode = tiles or TileEncoder(model, self.counts)
        self._locator = model.locator_for(decoding, self._encode)
        self._rows: list[Row] = []
        self._waiting: deque[tuple[Task, int]] = deque()
        self._answered: deque[Task] = deque()  # their locator has yet to see the answer
        self._backend: Backend = backend_for(model, decoding.batch_size)
        self._open_picture, self._latest = threading.Lock(), dict[object, Image.Image]()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace]]:
        """Yield each job's index and trace as it finishes. A job that cannot be run gives an error trace."""
        training = self.model.training
        self.model.eval()
        try:
            with ThreadPoolExecutor(_LOADERS) as pool:
                yield from self._run(self._loaded(jobs, pool))
        finally:
            torch.nn.Module.train(self.model, training)  # and not its own, which may change its dtype

    def _loaded(self, jobs: Iterable[Job], pool: ThreadPoolExecutor) -> Iterator[tuple[int, Future[Task]]]:
        futures = ((index, pool.submit(self.load, job, index)) for index, job in enumerate(jobs))
        ahead = deque(islice(futures, _LOAD_AHEAD))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft()

    def load(self, job: Job, index: int = 0) -> Task:
        """Any thread may call this while the decoder runs."""
        # Several jobs can hold one PIL image whose file has not been read yet.
        with self._open_picture if any(isinstance(own, Image.Image) for own in job.sources) else nullcontext():
            pictures, renderer = held_pictures(job.sources, self._latest), self.renderer
        scene_of = cache(lambda index: renderer.scene_tile(pictures[index]()))
        scene_of(0)
        return Task(index, job, pictures, scene_of, self.decoding, self._warper)

    def _run(self, tasks: Iterator[tuple[int, Future[Task]]]) -> Iterator[tuple[int, Trace]]:
        yield from self._fill(tasks)
        if 0 < len(self._waiting) < self._backend.slots:  # few questions need few slots
            self._backend = backend_for(self.model, len(self._waiting))
        while self._rows or self._waiting:
            for task in self.advance():
                yield task.index, task.trace
            yield from self._fill(tasks)

    def add(self, task: Task) -> None:
        """Queue a question for the next free slots."""
        self._begin(task)
        self._waiting.extend((task, sample) for sample in range(self.decoding.samples))

    def _begin(self, task: Task) -> None:
        job = task.job
        asked = Asked(task.pictures, job.question, task.decoding)
        given = job.attempt or task.decoding.blind or job.examples or job.prompt
        task.search = as_given(job.attempt) if given else self._locator.search(asked)
        task.take_up(None)

    def drop(self, task: Task) -> None:
        """Give a question up, and free its slots."""
        self._rows = [row for row in self._rows if row.task is not task]
        self._waiting = deque(entry for entry in self._waiting if entry[0] is not task)

    def advance(self) -> list[Task]:
        """Run one pass, and return the questions that it has finished."""
        done: list[Task] = []
        short_of_memory = False
        try:
            with torch.inference_mode(), attention_for_any_length(self._backend.device):
                self._admit(done)
                self._step()
                while self._answered:
                    self._consult(self._answered[0], done)
                    self._answered.popleft()
        except _RowError as error:
            # The others start again, since what is not finite in one slot of the cache can spread to the rest.
            self._end(error.row.task, failed(error), done)
            self._start_again(self._backend.slots)
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error) or self._backend.slots == 1:
                raise
            short_of_memory = True
        if short_of_memory:  # outside the handler, whose traceback holds the pass's tensors
            self._start_again(self._backend.slots // 2)
            logger.warning("Out of memory: going on with a batch size of %d.", self._backend.slots)
        return done

    def _fill(self, tasks: Iterator[tuple[int, Future[Task]]]) -> Iterator[tuple[int, Trace]]:
        """Queue a sample for each free slot, and yield the jobs whose pictures cannot be read."""
        while len(self._rows) + len(self._waiting) < self._backend.slots and (found := next(tasks, None)):
            index, loading = found
            try:
                task = loading.result()
            except InputError as error:
                yield index, failed(error)
            else:
                self.add(task)

    def _admit(self, done: list[Task]) -> None:
        for task, sample in list(self._waiting):
            if len(self._rows) == self._backend.slots:
                break
            if not task.attempt and task not in done:
                self._consult(task, done)
            if task.leader or not task.attempt:
                continue
            self._waiting.remove((task, sample))
            slot = min(set(range(self._backend.slots)) - {row.slot for row in self._rows})
            notation = self.renderer.notation(task.pictures[task.attempt.picture].size)
            try:
                job = replace(task.job, attempt=task.attempt)
                retrieval = Retrieval(
                    job, task.pictures, self.renderer.recipe, task.decoding, notation, self._locator.read
                )
                state = GenerationState(self.renderer, retrieval, task.scene_of, self._locator.places_boxes)
            except InputError as error:
                self._record(task, sample, failed(error))
                continue
            row = Row(task, sample, slot, state, seeded_generator(task.decoding, task.job, task.scene_of(0), sample))
            self._rows.append(row)
            if state.trace:
                self._retire([row])
            elif task.prompt:
                self._start_from(row, task.prompt)
                state.tiles.clear()
                self._write([(row, [], 0)], task.prompt.logits[None].clone())
            else:
                task.leader = row if self.decoding.samples > 1 else None
                self._start_afresh(row)

    def _consult(self, task: Task, done: list[Task]) -> None:
        """Tell the locator how the attempt in hand went, if there is one. It gives the next, or the final trace."""
        try:
            traces = [task.traces[sample] for sample in sorted(task.traces)]
            task.take_up(task.search.send(majority(traces)) if task.attempt else next(task.search))
        except StopIteration as finished:
            self._end(task, finished.value, done)
        except InputError as error:
            self._end(task, failed(error), done)
        else:
            self._waiting.extendleft((task, sample) for sample in reversed(range(len(traces))))

    def _end(self, task: Task, trace: Trace, done: list[Task]) -> None:
        if task.job.listener and task.attempt and not task.attempt.last:
            task.job.listener(trace.text)
        task.trace = trace
        self.drop(task)
        done.append(task)

    def _start_from(self, row: Row, prefix: Start) -> None:
        self._backend.restore(row.slot, prefix.cache)
        row.fed, row.position = prefix.length, prefix.position

    def _start_afresh(self, row: Row) -> None:
        """Called for a row that is about to read its prompt."""

    def _draft(self, row: Row) -> list[int]:
        """Guessed tokens, which ride along with the row's new ones."""
        return []

    def _advance(self, row: Row, draft: list[int], pictures: list[Tensor]) -> Feed:
        """Count the row's new tokens as fed. The draft goes into the cache after them, but does not count."""
        state = row.state
        ids = state.ids[row.fed :] + draft
        positions, after = self.renderer.family.positions(ids, (tile.shape for tile in state.tiles), row.position)
        feed = Feed(Span(row.slot, row.fed, len(ids)), ids, positions, pictures, len(draft))
        row.fed, row.position = len(state.ids), after - len(draft)
        state.tiles.clear()
        return feed

    def _step(self) -> None:
        if not (rows := list(self._rows)):
            return
        pictures = iter(self._encode([tile for row in rows for tile in row.state.tiles]))
        drafts = [self._draft(row) for row in rows]
        feeds = [
            self._advance(row, draft, list(islice(pictures, len(row.state.tiles))))
            for row, draft in zip(rows, drafts, strict=True)
        ]
        self.counts.update(passes=1, tokens=sum(len(feed.ids) - feed.drafted for feed in feeds))
        places = list(accumulate((len(draft) + 1 for draft in drafts[:-1]), initial=0))
        with self._backend.running():
            logits, states = self._backend.run(feeds)
            if not (finite := logits.amax(1).isfinite()).all():
                raise _RowError(rows[bisect_right(places, int(finite.int().argmin())) - 1], NOT_FINITE)
            for row, place in zip(rows, places, strict=True):
                if row.task.leader is row:
                    saved = self._backend.save(row.slot, row.fed)
                    row.task.prompt = Start(saved, row.fed, row.position, logits[place].clone())
                    row.task.leader = None
            opened = self._write(list(zip(rows, drafts, places, strict=True)), logits)
        for row, _, place in opened:
            with failing_only(row):
                self._place_box(row, states[place])

    def _place_box(self, row: Row, state: Tensor) -> None:
        retrieval, decoding = row.state.retrieval, row.task.decoding
        is_first = not retrieval.steps
        if is_first and retrieval.attempt.placed:
            row.state.place(retrieval.attempt.placed)
        else:
            best = self._surest_region(row, state)
            may_give_up = is_first and not decoding.blind and decoding.crops != "oracle"
            if may_give_up and (best.confidence or 0) < self.least_confidence:
                row.state.give_up()
            else:
                row.state.place(best)
        self._retire([row])

    def _surest_region(self, row: Row, state: Tensor) -> Region:
        """Where the locator is surest, among the pictures that the model has been shown."""
        retrieval, found = row.state.retrieval, []
        for index in retrieval.scenes or [0]:
            seen = [step.box for step in retrieval.steps if step.box and (step.page or 1) == index + 1]
            picture = blank() if row.task.decoding.blind else row.task.pictures[index]()
            region = self._locator.at_box(picture, state, seen, partial(self.pick_patch, row))
            found.append(replace(region, picture=index))
        return max(found, key=lambda region: region.confidence or 0)

    def _write(self, pending: list[Pending], logits: Tensor) -> list[Pending]:
        """Choose each row's next token. Returns the rows that have read a box's opener, and wait for the locator."""
        opened = [entry for entry in pending if entry[0].state.wants_box]
        if writing := {row: place for row, _, place in pending if not row.state.wants_box}:
            rows = list(writing)
            for row, (token, chances) in zip(rows, self.pick(rows, logits[list(writing.values())]), strict=True):
                row.state.accept(token, chances)
            self.counts["choices"] += len(rows)
            self._retire(rows)
        return opened

    def pick(self, rows: list[Row], logits: Tensor) -> list[Choice]:
        states, generators = [row.state for row in rows], [row.generator for row in rows]
        return choose(self.renderer, states, generators, logits, [row.task.warper for row in rows])

    def pick_patch(self, row: Row, look: Any, maps: Any) -> int:
        return int(maps.choice.argmax())

    def finish(self, row: Row, trace: Trace) -> None:
        """Called with each sample as it ends, before the samples of a question vote."""

    def _retire(self, rows: list[Row]) -> None:
        for row in rows:
            if row.state.trace:
                self._rows.remove(row)
                self.finish(row, row.state.trace)
                self._record(row.task, row.sample, row.state.trace)

    def _record(self, task: Task, sample: int, trace: Trace) -> None:
        task.traces[sample] = trace
        if len(task.traces) == self.decoding.samples:
            self._answered.append(task)

    def _start_again(self, slots: int) -> None:
        """Start the rows in progress again, in a new cache."""
        self._waiting.extendleft((row.task, row.sample) for row in reversed(self._rows))
        for row in self._rows:
            row.state.retrieval.tell(None)
        for task in {task for task, _ in self._waiting}:
            task.leader = task.prompt = None
            if not task.attempt:  # it may be its locator that ran out of memory
                self._begin(task)
        while self._answered:
            self.add(self._answered.popleft())
        self._rows, self._backend = [], backend_for(self.model, slots)
        self._encode.forget()


def _is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception class for it.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "not enough memory")
    )
