"""One question to a server's model: each of the locator's attempts is a conversation."""

import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from PIL import Image

from dataset_scripts.turns import in_order
from modeling_rivcot.configuration_rivcot import UNTRAINED, Decoding, Recipe
from modeling_rivcot.jobs import Examples, Job, read_jobs, watch
from modeling_rivcot.limits import InputError
from modeling_rivcot.locator import Asked, Locator, as_given
from modeling_rivcot.pictures import HeldPicture, first_page, held_pictures
from modeling_rivcot.retrieval import Cutting, Retrieval
from modeling_rivcot.trace import Step, Trace, majority
from modeling_rivcot.typed_options import typed_question

from ...client.chat_calls import ChatClient
from .exchange import Exchange
from .parts import Part, PictureParts, message
from .turns import Turns

if TYPE_CHECKING:
    from modeling_rivcot.renderer import Renderer

_DECODED = 2  # pictures at a time, however many questions are in flight
_ANY_CONTROL_TOKEN = r"<\|[^|\s]{1,40}\|>|<image>|</?tool_(?:call|response)>"


def check_servable(recipe: Recipe, renderer: "Renderer | None") -> None:
    if recipe.heads:
        raise InputError(
            "this model places its boxes with the pointer, which reads states that a server does not give out: "
            "drop --base-url, or train with --locator written"
        )
    if recipe.crop_text:
        raise InputError("this model reads each crop's recognised text: drop --base-url, or use `rivcot serve`")
    sizes = renderer and (renderer.scene_size, renderer.crop_size, recipe.keep_aspect)
    if renderer and sizes and recipe.trained and not renderer.family.is_served_alike(*sizes):
        raise InputError(
            "a stock server would cut other tiles than this model was trained on"
            f"{' with keep_aspect' * recipe.keep_aspect}: drop --base-url, or use `rivcot serve`"
        )


class RemoteModel:
    """Safe to ask from many threads."""

    def __init__(
        self,
        client: ChatClient,
        name: str | None,
        recipe: Recipe,
        renderer: "Renderer | None",
        decoding: Decoding,
        locator: Locator,
    ) -> None:
        """Only a proxy goes without a `name`, since each of its clients gives one."""
        self.client, self.name, self.recipe, self.renderer = client, name, recipe, renderer
        self.decoding, self.parts = replace(decoding, constrained=False), PictureParts(recipe, renderer)
        added = renderer.tokenizer.added_tokens_decoder.values() if renderer else ()
        self._control_token = re.compile("|".join(re.escape(str(token)) for token in added) or _ANY_CONTROL_TOKEN)
        self._locator, self._locating = locator, threading.Lock()  # its models serve one thread at a time
        self.decoded, self._latest = threading.Semaphore(_DECODED), dict[object, Image.Image]()

    def answer(self, job: Job, exchange: Exchange | None = None, decoding: Decoding | None = None) -> Trace:
        exchange, decoding = exchange or Exchange(self.client, str(self.name)), decoding or self.decoding
        with self.decoded:
            pictures = held_pictures(job.sources, self._latest)
        given = job.attempt or decoding.blind or job.examples or job.prompt
        search = as_given(job.attempt) if given else self._locator.search(Asked(pictures, job.question, decoding))
        trace, looked = None, decoding.locator_for(self.recipe) not in ("none", "written")
        try:
            while True:
                with self._locating:
                    attempt = search.send(trace) if trace else next(search)
                asked = replace(job, attempt=attempt)
                trace = majority([self._attempt(asked, pictures, exchange, decoding) for _ in range(decoding.samples)])
        except StopIteration as finished:
            final: Trace = finished.value
        if job.listener and not attempt.last:
            job.listener(final.text)
        if exchange.usage["prompt_tokens"] and not given and (looked or self.recipe.box_notation.is_call):
            exchange.count_whole([own.size for own in pictures], " ".join([*job.question.parts, *job.question.options]))
        return replace(final, usage=dict(+exchange.usage))

    def _attempt(self, job: Job, pictures: list[HeldPicture], exchange: Exchange, decoding: Decoding) -> Trace:
        recipe, examples, attempt = self.recipe, job.examples or Examples(()), job.attempt
        assert attempt
        if recipe.layout.plain and job.question.options:  # a server does not say how likely an option is
            recipe = replace(recipe, format=UNTRAINED.format)
        notation = self.renderer.notation(pictures[attempt.picture].size) if self.renderer else recipe.box_notation
        # A call of a client's tool, or its JSON, gets no second look, so it must not rest on a crop alone.
        scene = attempt.scene or bool(exchange.settings.keys() & {"tools", "response_format"})
        job = replace(job, attempt=replace(attempt, scene=scene, note=self._control_token.sub(" ", attempt.note)))
        retrieval = Retrieval(job, pictures, recipe, decoding, notation)
        self._check_text([retrieval.prompt, *(part for part in examples.parts if isinstance(part, str))])
        content = [own if isinstance(own, str) else self.parts.example(own, examples) for own in examples.parts]
        with self.decoded:
            scenes = [self.parts.scene(pictures[index]()) for index in retrieval.scenes]
            shown = [*scenes, *map(self.parts.crop, retrieval.first_crops())]
        turns = Turns(retrieval, exchange, self._crop, knows_template=bool(self.renderer))
        return turns.write(message("user", *content, *in_order(retrieval.prompt, shown)))

    def _crop(self, crop: Cutting) -> Part:
        with self.decoded:
            return self.parts.crop(crop())

    def _check_text(self, texts: list[str]) -> None:
        """A server tokenises the prompt with its control tokens, so there they would not stay text."""
        notation = self.recipe.box_notation
        for token in self._control_token.findall("".join(texts)):
            if notation.is_call or token not in notation.tags:  # the instruction shows those, and they part no turns
                raise InputError(f"the question contains {token}, which a server would read as a control token")

    # What the app asks of a model.
    typed_question, load_picture = staticmethod(typed_question), staticmethod(first_page)

    def reason(self, row: object, *_: None, stream: Callable[[str | Step], object]) -> Trace:
        """As a model in this process does it for `watch`."""
        job = read_jobs(row, None, None, oracle=False)
        assert isinstance(job, Job)
        return self.answer(replace(job, listener=lambda event: event is None or stream(event))).about(lambda: job)

    def watch(self, row: object) -> Iterator[Trace]:
        return watch(self.reason, row, None, None)
