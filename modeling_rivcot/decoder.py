"""The batched retrieval decoder.

Each pass feeds every row its new tokens, be they a prompt, a crop or one chosen token, and chooses the next.
A few guessed tokens ride along, and each that proves right gives one more choice in the same pass.
A finished row's place in the cache goes to the next question at once.
"""

import logging
import threading
import time
from bisect import bisect_right
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import accumulate, islice
from typing import TYPE_CHECKING

import torch
from PIL import Image
from torch import Tensor

from .backends import Backend, Feed, backend_for
from .drafting import Drafter
from .generation_state import GenerationState
from .kernels import attention_for_any_length
from .likelihood import log_likelihoods
from .limits import NOT_FINITE, InputError
from .locator import Asked, Attempt, Region, Search, as_given
from .packed_attention import Span
from .pages import HeldPicture, held_pictures
from .pictures import blank, load_picture
from .pointer import Maps
from .pointing import Look
from .renderer import Tile
from .retrieval import Decoding, Examples, Job, Retrieval
from .sampling import Choice, Warper, choose, seeded_generator
from .tile_encoder import TileEncoder
from .trace import Trace, failed, majority

if TYPE_CHECKING:
    from .modeling_rivcot import RivCotModel

logger = logging.getLogger(__name__)
_LOAD_AHEAD, _LOADERS = 8, 4
_KEPT_EXAMPLES = 4  # only neighbouring questions tend to have the same examples


@dataclass(frozen=True)
class _Prefix:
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
    prompt: _Prefix | None = None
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


class _RowError(Exception):
    """One question cannot go on, and the others can."""

    def __init__(self, row: Row, cause: object) -> None:
        super().__init__(cause)
        self.row = row


@contextmanager
def _only(row: Row) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _RowError(row, error) from None


class Decoder:
    """Runs one stream of jobs. `counts` and `seconds` say where the work went."""

    draft_length = 3

    def __init__(
        self, model: "RivCotModel", decoding: Decoding, tiles: TileEncoder | None = None, warper: Warper | None = None
    ) -> None:
        """`tiles` is the encoder of an earlier run, which need not encode the same scenes again."""
        self.model, self.renderer, self.decoding, self._warper = model, model.renderer, decoding, warper
        self.least_confidence = model.recipe.least_confidence
        self.counts: Counter[str] = Counter()
        self.seconds: dict[str, float] = dict.fromkeys(("locator", "vision", "prefill", "decode"), 0.0)
        self._encode = tiles or TileEncoder(model, self.counts)
        self._locator = model.locator_for(decoding, self._encode)
        self._drafter = Drafter(self.renderer, self.draft_length)
        self._rows: list[Row] = []
        self._waiting: deque[tuple[Task, int]] = deque()
        self._answered: deque[Task] = deque()  # their locator has yet to see the answer
        self._backend: Backend = backend_for(model, decoding.batch_size)
        self._examples: OrderedDict[Hashable, _Prefix] = OrderedDict()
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
                if state.wants_options:
                    self._score_options(row, task.prompt.logits)
                else:
                    self._choose([row], task.prompt.logits[None].clone())
            else:
                task.leader = row if self.decoding.samples > 1 else None
                if task.job.examples and not task.decoding.blind:
                    self._start_from(row, self._read_examples(task.job.examples, slot))

    def _consult(self, task: Task, done: list[Task]) -> None:
        """Tell the locator how the attempt in hand went, if there is one. It gives the next, or the final trace."""
        started = time.perf_counter()
        try:
            traces = [task.traces[sample] for sample in sorted(task.traces)]
            task.take_up(task.search.send(majority(traces)) if task.attempt else next(task.search))
        except StopIteration as finished:
            self._end(task, finished.value, done)
        except InputError as error:
            self._end(task, failed(error), done)
        else:
            self._waiting.extendleft((task, sample) for sample in reversed(range(len(traces))))
        self.seconds["locator"] += time.perf_counter() - started

    def _end(self, task: Task, trace: Trace, done: list[Task]) -> None:
        if task.job.listener and task.attempt and not task.attempt.last:
            task.job.listener(trace.text)
        task.trace = trace
        self.drop(task)
        done.append(task)

    def _start_from(self, row: Row, prefix: _Prefix) -> None:
        self._backend.restore(row.slot, prefix.cache)
        row.fed, row.position = prefix.length, prefix.position

    def _read_examples(self, examples: Examples, slot: int) -> _Prefix:
        """The cache of a prompt's examples, which are read once for neighbouring questions that share them."""
        key, renderer = (examples.parts, examples.size), self.renderer
        if key not in self._examples:
            pictures = (load_picture(part) for part in examples.parts if isinstance(part, bytes))
            tiles = [renderer.tile(picture, renderer.example_shape(examples, picture.size)) for picture in pictures]
            ids = renderer.preamble(examples)
            positions, after = renderer.family.positions(ids, (tile.shape for tile in tiles), 0)
            logits, _ = self._backend.run([Feed(Span(slot, 0, len(ids)), ids, positions, self._encode(tiles))])
            self._examples[key] = _Prefix(self._backend.save(slot, len(ids)), len(ids), after, logits[0])
            self.counts.update(passes=1, tokens=len(ids))
            if len(self._examples) > _KEPT_EXAMPLES:
                self._examples.popitem(last=False)
        return self._examples[key]

    def _advance(self, row: Row, draft: list[int], pictures: list[Tensor]) -> Feed:
        """Count the row's new tokens as fed. The draft goes into the cache after them, but does not count."""
        state = row.state
        self._drafter.learn(state.ids, row.fed)
        ids = state.ids[row.fed :] + draft
        positions, after = self.renderer.family.positions(ids, (tile.shape for tile in state.tiles), row.position)
        feed = Feed(Span(row.slot, row.fed, len(ids)), ids, positions, pictures, len(draft))
        row.fed, row.position = len(state.ids), after - len(draft)
        state.tiles.clear()
        return feed

    def _step(self) -> None:
        if not (rows := list(self._rows)):
            return
        started, device = time.perf_counter(), self._backend.device
        pictures = self._encode([tile for row in rows for tile in row.state.tiles])
        if pictures and device.type != "cpu":
            torch.accelerator.synchronize(device)
        encoded = time.perf_counter()

        drafting = len(rows) <= self._backend.draft_rows
        drafts = [
            self._drafter.draft(row.state.ids) if drafting and not row.state.wants_options else [] for row in rows
        ]
        remaining = iter(pictures)
        feeds = [
            self._advance(row, draft, list(islice(remaining, len(row.state.tiles))))
            for row, draft in zip(rows, drafts, strict=True)
        ]
        places = list(accumulate((len(draft) + 1 for draft in drafts[:-1]), initial=0))
        with self._backend.running():
            logits, states = self._backend.run(feeds)
            if not (finite := logits.amax(1).isfinite()).all():
                raise _RowError(rows[bisect_right(places, int(finite.int().argmin())) - 1], NOT_FINITE)
            for row, place in zip(rows, places, strict=True):
                if row.task.leader is row:
                    saved = self._backend.save(row.slot, row.fed)
                    row.task.prompt = _Prefix(saved, row.fed, row.position, logits[place].clone())
                    row.task.leader = None
            writing = [entry for entry in zip(rows, drafts, places, strict=True) if not entry[0].state.wants_options]
            opened = self._follow_drafts(writing, logits)
            for row, place in zip(rows, places, strict=True):
                if row.state.wants_options:
                    with _only(row):
                        self._score_options(row, logits[place])
        chosen = time.perf_counter()
        for row, place in opened:
            with _only(row):
                self._place_box(row, states[place])
        self._count(feeds, encoded - started + time.perf_counter() - chosen, chosen - encoded)

    def _score_options(self, row: Row, logits: Tensor) -> None:
        """An option's score is the log-probability of its text as the reply."""
        question, endings = row.task.job.question, row.state.option_endings()
        fed = [named + own for named, own in endings]
        found = log_likelihoods(self._backend, row.slot, row.fed, row.position, logits, fed)
        scores = torch.stack([whole[len(named) :].sum() for whole, (named, _) in zip(found, endings, strict=True)])
        chances = torch.cat([part.double().softmax(0) for part in scores.split(question.option_counts)])
        row.state.choose_options(dict(zip(question.letters, chances.tolist(), strict=True)))
        self._retire([row])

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

    def _count(self, feeds: Sequence[Feed], vision: float, language: float) -> None:
        # A pass serves prompts, crops and single tokens at once; its time is shared out by tokens.
        tokens, drafted = sum(len(feed.ids) for feed in feeds), sum(feed.drafted for feed in feeds)
        read = sum(len(feed.ids) for feed in feeds if feed.pictures or not feed.span.start)
        self.seconds["vision"] += vision
        self.seconds["prefill"] += language * read / tokens
        self.seconds["decode"] += language * (1 - read / tokens)
        self.counts.update(passes=1, tokens=tokens - drafted, drafted=drafted)

    def _follow_drafts(self, pending: list[tuple[Row, list[int], int]], logits: Tensor) -> list[tuple[Row, int]]:
        """Choose for each row at its place in `logits`, and go on for as long as what it writes is its draft.

        Returns the rows that wait for the locator, each with the place at which it has read its box's opener.
        """
        opened = []
        while True:
            opened += [(row, place) for row, _, place in pending if row.state.wants_box]
            if not (pending := [entry for entry in pending if not entry[0].state.wants_box]):
                return opened
            self._choose([row for row, _, _ in pending], logits[[place for _, _, place in pending]])
            self.counts["choices"] += len(pending)
            going_on = []
            for row, draft, place in pending:
                new = row.state.ids[row.fed :]
                if new and not row.state.trace and new == draft[: len(new)]:
                    self._advance(row, [], [])
                    self.counts.update(tokens=len(new), accepted=len(new))
                    going_on.append((row, draft[len(new) :], place + len(new)))
            pending = going_on

    def _choose(self, rows: list[Row], logits: Tensor) -> None:
        for row, (token, chances) in zip(rows, self.pick(rows, logits), strict=True):
            row.state.accept(token, chances)
        self._retire(rows)

    def pick(self, rows: list[Row], logits: Tensor) -> list[Choice]:
        states, generators = [row.state for row in rows], [row.generator for row in rows]
        return choose(self.renderer, states, generators, logits, [row.task.warper for row in rows])

    def pick_patch(self, row: Row, look: Look, maps: Maps) -> int:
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
        self._examples.clear()


def _is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception class for it.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "not enough memory")
    )
