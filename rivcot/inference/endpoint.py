"""The retrieval loop against an OpenAI-compatible server, many questions at a time."""

import base64
import io
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from typing import TYPE_CHECKING

from PIL import Image

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import ANSWER_MARK, in_order
from modeling_rivcot.limits import ANSWER_TOKENS, InputError
from modeling_rivcot.locator import Asked, Locator
from modeling_rivcot.pictures import HeldPicture, load_picture, shrunk
from modeling_rivcot.retrieval import Decoding, Examples, Job, Retrieval, Stretch
from modeling_rivcot.tiles import TileShape
from modeling_rivcot.trace import Trace, failed, majority

from ..client.chat_client import ALL_THINKING, CallError, ChatClient, Reply
from ..scoring.replies import as_prose

if TYPE_CHECKING:
    from modeling_rivcot.renderer import Renderer

# This many questions refused in a row, and the fault lies with the server or the model's name, not with a question.
_REFUSALS = 3
_SILENCES = 50  # the same for empty or filtered replies, if no question has had another
_DECODED = 2  # pictures at a time, however many questions are in flight
_LONGEST_SIDE = 2048  # of a picture for a model whose tiles we do not know
_ANY_CONTROL_TOKEN = r"<\|[^|\s]{1,40}\|>|<image>"
_ANSWER_NOW = f'Give only your answer, after "{ANSWER_MARK}".'
Part = dict[str, object]
Message = dict[str, object]


class ServerError(InputError):
    """The server cannot be used; the run stops and can be resumed."""


class _RefusedError(Exception):
    """The server turned down one request as it was, so another try is of no use."""


class _NoReplyError(Exception):
    """The server took a request, and sent nothing that can be used."""


class Endpoint:
    def __init__(
        self,
        client: ChatClient,
        name: str,
        recipe: Recipe,
        renderer: "Renderer | None",
        decoding: Decoding,
        locator: Locator,
    ) -> None:
        """Without a `renderer`, pictures are sent whole, for the server to tile."""
        if recipe.heads:
            raise InputError(
                "this model places its boxes with the pointer, which reads states that a server does not give out: "
                "drop --base-url, or train with --locator written"
            )
        if recipe.layout.plain:
            raise InputError("the format plain scores options by likelihood, which a server does not give out")
        self.client = client
        sizes = renderer and (renderer.scene_size, renderer.crop_size, recipe.keep_aspect)
        if renderer and sizes and recipe.trained and not renderer.family.is_served_alike(*sizes):
            raise InputError(
                "a stock server would cut other tiles than this model was trained on"
                f"{' with keep_aspect' * recipe.keep_aspect}: drop --base-url, or use `rivcot serve`"
            )
        self.name, self.renderer, self.recipe, self.decoding = name, renderer, recipe, decoding
        added = renderer.tokenizer.added_tokens_decoder.values() if renderer else ()
        self.control_token = re.compile("|".join(re.escape(str(token)) for token in added) or _ANY_CONTROL_TOKEN)
        self._locator, self._locating = locator, threading.Lock()  # its models serve one thread at a time
        self._decoding, self._latest = threading.Semaphore(_DECODED), dict[object, Image.Image]()
        self._stopping, self._draining = threading.Event(), False

    def run(self, jobs: Iterable[Job], *, retrying: bool = False) -> Iterator[tuple[int, Trace]]:
        """Yield traces as they finish. After a failure, those in flight are still yielded before it is raised.

        If the run is `retrying` questions that have failed before, it says nothing of the server that they fail again.
        """
        batch_size, failure = self.decoding.batch_size, None
        refusals, silences, answered = 0, 0, False
        for index, outcome in self._outcomes(jobs):
            if isinstance(outcome, Trace):
                refusals, answered = 0, True
                yield index, outcome
            elif isinstance(outcome, _RefusedError | _NoReplyError):
                refusals += isinstance(outcome, _RefusedError)
                silences += isinstance(outcome, _NoReplyError)
                hopeless = refusals >= max(_REFUSALS, batch_size + 1) or (silences >= _SILENCES and not answered)
                if hopeless and not retrying:
                    failure = failure or str(outcome)
                yield index, failed(outcome)
            elif isinstance(outcome, ServerError):
                failure = failure or str(outcome)
            else:
                raise outcome
            if failure:
                self._draining = True
        if failure:
            raise ServerError(f"{failure}. Any finished rows are kept for the next run")

    def _outcomes(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace | BaseException]]:
        """Each job's trace or error, with `batch_size` of them in flight until the run is draining."""
        waiting, finished, running = enumerate(jobs), SimpleQueue[tuple[int, Trace | BaseException]](), 0

        def start(index: int, job: Job) -> None:
            def report(outcome: Trace | BaseException) -> None:
                finished.put((index, outcome))

            pool.apply_async(self._answer, (job,), callback=report, error_callback=report)

        # Unlike an executor, this pool does not wait for calls in flight, so an interrupt ends it at once.
        with closing(self.client), ThreadPool(self.decoding.batch_size) as pool:
            try:
                while True:
                    for index, job in islice(waiting, 0 if self._draining else self.decoding.batch_size - running):
                        start(index, job)
                        running += 1
                    if not running:
                        return
                    yield finished.get()
                    running -= 1
            finally:
                self._stopping.set()

    def refusal(self, job: Job) -> str | None:
        """What the server says if it turns this job down."""
        with closing(self.client), suppress(_NoReplyError):
            try:
                self._answer(job)
            except _RefusedError as error:
                return str(error)
        return None

    def _part(self, picture: Image.Image, shape: TileShape | None, longest: int | None = None) -> Part:
        encoded, kind = io.BytesIO(), "png" if shape else "jpeg"
        if shape and self.renderer:
            shape.draw(picture, self.renderer.family.resampling).save(encoded, kind, compress_level=1)
        else:
            shrunk(picture, longest or _LONGEST_SIDE).save(encoded, kind, quality=95)
        url = f"data:image/{kind};base64," + base64.b64encode(encoded.getvalue()).decode()
        return {"type": "image_url", "image_url": {"url": url}}

    def _scene(self, picture: Image.Image) -> Part:
        return self._part(picture, self.renderer.scene_shape(picture.size) if self.renderer else None)

    def _crop(self, crop: Image.Image) -> Part:
        return self._part(crop, self.renderer.crop_shape(crop.size) if self.renderer else None)

    def _example(self, part: str | bytes, examples: Examples) -> Part:
        if isinstance(part, str):
            return _text(part)
        picture = load_picture(part)
        shape = self.renderer.example_shape(examples, picture.size) if self.renderer else None
        return self._part(picture, shape, examples.size)

    def _answer(self, job: Job) -> Trace:
        try:
            with self._decoding:
                picture = HeldPicture(job.picture, load_picture(job.picture), self._latest)
            search = self._locator.search(Asked(picture, job.question, self.decoding, len(job.more_pictures)))
            trace = None
            while True:
                with self._locating:
                    attempt = search.send(trace) if trace else next(search)
                asked = replace(job, attempt=attempt)
                trace = majority([self._attempt(asked, picture) for _ in range(self.decoding.samples)])
        except StopIteration as finished:
            final: Trace = finished.value
            return final
        except ServerError:
            raise
        except InputError as error:
            return failed(error)

    def _attempt(self, job: Job, picture: HeldPicture) -> Trace:
        examples = job.examples or Examples(())
        notation = self.renderer.notation(picture.size) if self.renderer else self.recipe.box_notation
        retrieval = Retrieval(job, picture, self.recipe, self.decoding, notation)
        self._check_text([retrieval.prompt, *(part for part in examples.parts if isinstance(part, str))])
        content = [self._example(part, examples) for part in examples.parts]
        with self._decoding:
            scenes = [picture(), *map(load_picture, job.more_pictures)] if retrieval.shows_scene else []
            shown = [*map(self._scene, scenes), *map(self._crop, retrieval.first_crops())]
            del scenes
        return self._converse(retrieval, [_message("user", *content, *in_order(retrieval.prompt, shown))])

    def _check_text(self, texts: list[str]) -> None:
        """A server tokenises the prompt with its control tokens, so there they would not stay text."""
        for token in self.control_token.findall("".join(texts)):
            if token not in self.recipe.box_notation.tags:  # the instruction shows them, and they part no turns
                raise InputError(f"the question contains {token}, which a server would read as a control token")

    def _converse(self, retrieval: Retrieval, messages: list[Message]) -> Trace:
        """Write for the retrieval loop. A server writes a whole turn at once, which the loop gets box by box."""
        loop, budget = retrieval.loop(), self.decoding.max_new_tokens
        order, said, unread, reply = next(loop), "", None, Reply("")
        try:
            while True:
                if order.answer:  # a chat server cannot be made to continue a turn, so it is asked in a new one
                    messages += [_message("assistant", _text(said)), _message("user", _text(_ANSWER_NOW))]
                    reply = self._complete(messages, ANSWER_TOKENS)
                    order = loop.send(Stretch("\n" + reply.text))
                    continue
                if order.crops:
                    with self._decoding:
                        crops = [self._crop(crop()) for crop in order.crops]
                    messages += [_message("assistant", _text(said)), _message("user", *in_order(order.note, crops))]
                if order.crops or unread is None:
                    reply = self._complete(messages, budget)
                    said, unread = "", _restored(reply.text, retrieval)
                    budget -= _kept_tokens(unread, reply.text_tokens, retrieval)
                stretch = _next_stretch(retrieval, unread or "", reply.cut_short, budget > 0)
                said, unread = said + stretch.text, (unread or "")[len(stretch.text) :]
                order = loop.send(stretch)
        except StopIteration as finished:
            trace: Trace = finished.value
        trace = as_prose(trace, retrieval.job.question, self.recipe)
        # Any one line passes for a free answer, which a line of thinking must not.
        stated = trace.answer and (retrieval.job.question.options or "answer" in reply.text.lower())
        if reply.from_thinking and not stated and not retrieval.job.prompt:
            raise _NoReplyError("no reply: the server put all in its reasoning field, and that states no answer")
        return trace

    def _complete(self, messages: list[Message], max_tokens: int) -> Reply:
        if self._stopping.is_set():
            raise ServerError("the run was interrupted")
        try:
            reply = self.client.complete(
                model=self.name,
                messages=messages,
                max_tokens=max_tokens,
                temperature=self.decoding.sampling_temperature or 0,
            )
        except CallError as error:
            kind = _RefusedError if error.refused else ServerError
            raise kind(f"the server at {self.client.host} {error}") from None
        if reply.fault:
            advice = "; raise --max-new-tokens" if reply.fault == ALL_THINKING else ""
            raise _NoReplyError(f"no reply: {reply.fault}{advice}")
        return reply


def _kept_tokens(turn: str, tokens: int, retrieval: Retrieval) -> int:
    """A turn's tokens, less the share of its text that follows a box and is thrown away for the box's crop."""
    box = retrieval.notation.find(turn) if retrieval.recipe.layout.crop_after_each_box else None
    return max(tokens * box.end // len(turn) if box else tokens, 1)


def _restored(reply: str, retrieval: Retrieval) -> str:
    """Servers leave out tags, and some strip the space with which a turn resumes."""
    resumes = retrieval.recipe.layout.crop_after_each_box and retrieval.steps and reply[:1].isalnum()
    return retrieval.notation.retag(" " + reply if resumes else reply)


def _next_stretch(retrieval: Retrieval, unread: str, cut_short: bool, has_tokens: bool) -> Stretch:
    box = retrieval.notation.find(unread) if retrieval.takes_boxes else None
    if box and retrieval.out_of_crops:
        return Stretch(unread[: box.start].rstrip(" "), None, "max_crops", has_tokens)
    if box:
        starved = retrieval.recipe.layout.crop_after_each_box and not has_tokens
        return Stretch(unread[: box.end], box.corners, "max_new_tokens" if starved else None, has_tokens)
    starved = bool(retrieval.waiting) and not has_tokens and ANSWER_MARK not in retrieval.turn_text + unread
    return Stretch(unread, None, "max_new_tokens" if cut_short or starved else None, has_tokens)


def _text(text: str) -> Part:
    return {"type": "text", "text": text}


def _message(role: str, *content: Part | str) -> Message:
    return {"role": role, "content": [_text(part) if isinstance(part, str) else part for part in content]}
