"""The batched retrieval decoder.

Each pass feeds every row its new tokens, be they a prompt, a crop or one chosen token, and chooses the next.
A few guessed tokens ride along, and each that proves right gives one more choice in the same pass.
A finished row's place in the cache goes to the next question at once.
"""

import hashlib
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from .drafting import Drafter
from .embedding import embed
from .generation_state import Writer
from .limits import InputError
from .packed_forward import SlotCache, Span, run_pass
from .pictures import load_picture
from .prefix_cache import Preambles
from .retrieval import Decoding, Job, Retrieval
from .tile_encoder import TileEncoder, digest
from .trace import Trace, failed, majority

logger = logging.getLogger(__name__)
_LOAD_AHEAD = 8
_CPU_DRAFT_ROWS = 12  # with more, a CPU's pass is bound by arithmetic, and wrong guesses cost what right ones save


@dataclass(eq=False)
class _Task:
    """One question with its loaded picture, and what its samples share."""

    index: int
    job: Job
    picture: Image.Image
    scene: Tensor
    traces: dict[int, Trace] = field(default_factory=dict)
    leader: "_Row | None" = None  # the sample that reads the prompt for all
    prefix: tuple[dict[tuple[int, str], Tensor], Tensor] | None = None  # the prompt's cache, and the logits after it


@dataclass(eq=False)
class _Row:
    task: _Task
    sample: int
    slot: int
    writer: Writer
    generator: torch.Generator | None
    fed: int = 0  # tokens in the cache
    position: int = 0


class Decoder:
    """Runs one stream of jobs. `counts` and `seconds` say where the work went."""

    draft_length = 3

    def __init__(self, model: Any, decoding: Decoding, tiles: TileEncoder | None = None) -> None:
        """`tiles` is the encoder of an earlier run, which need not encode the same scenes again."""
        self.model, self.renderer, self.decoding = model, model.renderer, decoding
        self.counts: Counter[str] = Counter()
        self.seconds: dict[str, float] = dict.fromkeys(("vision", "prefill", "decode"), 0.0)
        self._context = model.config.get_text_config().max_position_embeddings
        self._encode = tiles or TileEncoder(model, self.counts)
        self._drafter = Drafter(self.renderer, self.draft_length)
        self._rows: list[_Row] = []
        self._waiting: deque[tuple[_Task, int]] = deque()
        self._cache = SlotCache(decoding.batch_size)
        self._preambles = Preambles(self.renderer)
        self._open_picture = threading.Lock()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace]]:
        """Yield each job's index and trace as it finishes. A job that cannot be run gives an error trace."""
        training = self.model.training
        self.model.eval()
        try:
            with ThreadPoolExecutor(4) as pool:
                yield from self._run(self._loaded(jobs, pool))
        finally:
            self.model.train(training)

    def _loaded(self, jobs: Iterable[Job], pool: ThreadPoolExecutor) -> Iterator[tuple[int, Future[_Task]]]:
        futures = ((index, pool.submit(self._load, index, job)) for index, job in enumerate(jobs))
        ahead = deque(islice(futures, _LOAD_AHEAD))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft()

    def _load(self, index: int, job: Job) -> _Task:
        # Several jobs can hold one PIL image whose file has not been read yet.
        with self._open_picture if isinstance(job.picture, Image.Image) else nullcontext():
            picture = load_picture(job.picture)
        return _Task(index, job, picture, self.renderer.pixels(picture, crop=False))

    def _run(self, tasks: Iterator[tuple[int, Future[_Task]]]) -> Iterator[tuple[int, Trace]]:
        while True:
            while len(self._rows) + len(self._waiting) < self._cache.slots and (found := next(tasks, None)):
                try:
                    task = found[1].result()
                except InputError as error:
                    yield found[0], failed(error)
                else:
                    self._waiting.extend((task, sample) for sample in range(self.decoding.samples))
            if not self._rows and not self._waiting:
                return
            if not self._cache.tensors:  # few questions need few slots
                self._cache.slots = min(self._cache.slots, max(len(self._waiting), 1))
            done: list[_Task] = []
            short_of_memory = False
            try:
                with torch.inference_mode():
                    self._admit(done)
                    self._step(done)
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error) or self._cache.slots == 1:
                    raise
                short_of_memory = True
            if short_of_memory:  # outside the handler, whose traceback holds the pass's tensors
                self._halve()
            for task in done:
                yield task.index, majority([task.traces[sample] for sample in sorted(task.traces)])

    def _admit(self, done: list[_Task]) -> None:
        for task, sample in list(self._waiting):
            if len(self._rows) == self._cache.slots:
                break
            if (task.leader and not task.prefix) or self._preambles.is_being_read(task.job.examples):
                continue
            self._waiting.remove((task, sample))
            slot = min(set(range(self._cache.slots)) - {row.slot for row in self._rows})
            try:
                retrieval = Retrieval(task.job, task.picture, self.renderer.recipe, self.decoding)
                writer = Writer(self.renderer, retrieval, task.scene, self._context)
            except InputError as error:
                self._record(task, sample, failed(error), done)
                continue
            row = _Row(task, sample, slot, writer, self._generator(task, sample))
            self._rows.append(row)
            if writer.trace:
                self._retire([row], done)
            elif task.prefix:
                self._cache.copy_in(slot, task.prefix[0])
                self._advance(row, [])
                writer.tiles.clear()
                self._choose([row], task.prefix[1][None].clone(), done)
            else:
                task.leader = row if self.decoding.samples > 1 else None
                if task.job.examples:
                    row.fed, row.position, tiles = self._preambles.start(task.job.examples, self._cache, slot)
                    writer.tiles[:0] = tiles

    def _generator(self, task: _Task, sample: int) -> torch.Generator | None:
        if not self.decoding.heat:
            return None
        # Seeded by the question itself, so its place in a batch, a shard or a resumed run does not matter.
        name = digest(task.scene) + repr((self.decoding.seed, sample, task.job.question)).encode()
        return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(name).digest()[:7], "big"))

    def _advance(self, row: _Row, draft: list[int]) -> tuple[Span, list[int], Tensor]:
        """Count the row's new tokens as fed. The draft goes into the cache after them, but does not count."""
        self._drafter.learn(row.writer.ids, row.fed)
        ids = row.writer.ids[row.fed :] + draft
        span = Span(row.slot, row.fed, len(ids), len(draft))
        positions, after = self.renderer.family.positions(ids, row.position)
        row.fed, row.position = len(row.writer.ids), after - len(draft)
        return span, ids, positions

    def _step(self, done: list[_Task]) -> None:
        if not (rows := list(self._rows)):
            return
        started = time.perf_counter()
        pictures = self._encode([tile for row in rows for tile in row.writer.tiles])
        if pictures and self.model.device.type != "cpu":
            torch.accelerator.synchronize(self.model.device)
        encoded = time.perf_counter()

        drafting = len(rows) <= _CPU_DRAFT_ROWS or self.model.device.type != "cpu"
        drafts = [self._drafter.draft(row.writer.ids) if drafting else [] for row in rows]
        spans, new_ids, positions = zip(*map(self._advance, rows, drafts), strict=True)
        read = sum(span.length for span, row in zip(spans, rows, strict=True) if row.writer.tiles or not span.start)
        ids = torch.tensor([token for row_ids in new_ids for token in row_ids], device=self.model.device)
        logits = run_pass(self.model, self._cache, spans, embed(self.model, ids, pictures), torch.cat(positions))
        self._preambles.keep(self._cache)
        places = list(accumulate((len(draft) + 1 for draft in drafts[:-1]), initial=0))
        for row, place in zip(rows, places, strict=True):
            row.writer.tiles.clear()
            if row.task.leader is row:
                row.task.prefix = self._cache.copy_out(row.slot, row.fed), logits[place].clone()
                row.task.leader = None
        self._follow_drafts(list(zip(rows, drafts, places, strict=True)), logits, done)

        # A pass serves prompts, crops and single tokens at once; its time is shared out by tokens.
        spent = time.perf_counter() - encoded
        self.seconds["vision"] += encoded - started
        self.seconds["prefill"] += spent * read / len(ids)
        self.seconds["decode"] += spent * (1 - read / len(ids))
        drafted = sum(map(len, drafts))
        self.counts.update(passes=1, tokens=len(ids) - drafted, drafted=drafted)

    def _follow_drafts(self, pending: list[tuple[_Row, list[int], int]], logits: Tensor, done: list[_Task]) -> None:
        """Choose for each row at its place in `logits`, and go on for as long as what it writes is its draft."""
        while pending:
            self._choose([row for row, _, _ in pending], logits[[place for _, _, place in pending]], done)
            self.counts["choices"] += len(pending)
            going_on = []
            for row, draft, place in pending:
                new = row.writer.ids[row.fed :]
                if new and not row.writer.trace and new == draft[: len(new)]:
                    self._advance(row, [])
                    self.counts.update(tokens=len(new), accepted=len(new))
                    going_on.append((row, draft[len(new) :], place + len(new)))
            pending = going_on

    def _choose(self, rows: list[_Row], logits: Tensor, done: list[_Task]) -> None:
        for row, token, chances in zip(rows, *self.pick(rows, logits), strict=True):
            row.writer.accept(token, chances)
        self._retire(rows, done)

    def pick(self, rows: list[_Row], logits: Tensor) -> tuple[list[int], list[dict[int, float]]]:
        """Each row's next token, and the probabilities of its allowed tokens where it is constrained."""
        logits.index_fill_(1, self.renderer.banned(logits.shape[1], logits.device), -torch.inf)
        if unfinished := [i for i, row in enumerate(rows) if not row.writer.may_end]:
            logits[unfinished, self.renderer.end_id] = -torch.inf
        best, tokens = (values.tolist() for values in logits.max(dim=1))
        if not all(-torch.inf < value < torch.inf for value in best):
            raise InputError("the model's logits are not finite: its weights are broken, or its dtype is too narrow")
        chances: list[dict[int, float]] = [{} for _ in rows]
        for i, row in enumerate(rows):
            allowed = row.writer.allowed
            if not allowed and not row.generator:
                continue
            scores = (logits[i, allowed] if allowed else logits[i]).cpu()
            if row.generator:
                place = int(torch.multinomial((scores / self.decoding.heat).softmax(0), 1, generator=row.generator))
            else:
                place = int(scores.argmax())
            tokens[i] = allowed[place] if allowed else place
            if allowed:
                chances[i] = dict(zip(allowed, scores.double().softmax(0).tolist(), strict=True))
        return tokens, chances

    def _retire(self, rows: list[_Row], done: list[_Task]) -> None:
        for row in rows:
            if row.writer.trace:
                self._rows.remove(row)
                self._record(row.task, row.sample, row.writer.trace, done)

    def _record(self, task: _Task, sample: int, trace: Trace, done: list[_Task]) -> None:
        task.traces[sample] = trace
        if len(task.traces) == self.decoding.samples:
            done.append(task)

    def _halve(self) -> None:
        """Start the rows in progress again, in a cache of half as many slots."""
        self._waiting.extendleft((row.task, row.sample) for row in reversed(self._rows))
        for task, _ in self._waiting:
            task.leader = task.prefix = None
        self._rows, self._cache = [], SlotCache(self._cache.slots // 2)
        self._encode, self._preambles = TileEncoder(self.model, self.counts), Preambles(self.renderer)
        logger.warning("Out of memory: going on with a batch size of %d.", self._cache.slots)


def _is_out_of_memory(error: Exception) -> bool:
    # Only CUDA has an exception class for it.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "not enough memory")
    )
