"""The retrieval loop against an OpenAI-compatible server, many questions at a time."""

import base64
import io
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

from PIL import Image

from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import ANSWER_MARK, write_prompt
from modeling_rivcot.limits import ANSWER_TOKENS, InputError
from modeling_rivcot.parsing import BOX, parse_answer
from modeling_rivcot.pictures import load_picture, shrunk
from modeling_rivcot.retrieval import Decoding, Examples, Job, Retrieval
from modeling_rivcot.trace import Trace, failed

from .chat_client import CallError, ChatClient

if TYPE_CHECKING:
    from modeling_rivcot.processing_rivcot import Renderer

# This many questions refused in a row, and the fault lies with the server or the model's name, not with a question.
_REFUSALS = 3
_LONGEST_SIDE = 2048  # of a picture for a model whose tiles we do not know
_ANY_CONTROL_TOKEN = r"<\|[^|\s]{1,40}\|>|<image>"


class ServerError(InputError):
    """The server cannot be used; the run stops and can be resumed."""


class _RefusedError(Exception):
    """The server turned down one request as it was, so another try is of no use."""


class Endpoint:
    def __init__(
        self,
        base_url: str,
        name: str,
        recipe: Recipe,
        renderer: "Renderer | None",
        decoding: Decoding,
        timeout: float,
        retries: int,
    ) -> None:
        """Without a `renderer`, pictures are sent whole, for the server to tile."""
        self.client = ChatClient(base_url, timeout, retries)
        if decoding.heat:
            raise InputError("--base-url decodes greedily; sampling needs the model in this process")
        self.name, self.renderer, self.recipe, self.decoding = name, renderer, recipe, decoding
        added = renderer.tokenizer.added_tokens_decoder.values() if renderer else ()
        self.control_token = re.compile("|".join(re.escape(str(token)) for token in added) or _ANY_CONTROL_TOKEN)
        self._stopping = threading.Event()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace]]:
        """Yield traces as they finish. After a failure, those in flight are still yielded before it is raised."""
        queue, running = enumerate(jobs), dict[Future[Trace], int]()
        refused: list[tuple[int, Trace]] = []  # held back until a later success shows that the server works
        failure: ServerError | None = None
        with closing(self.client), ThreadPoolExecutor(self.decoding.batch_size) as pool:
            try:
                while True:
                    room = 0 if failure else self.decoding.batch_size - len(running)
                    running.update({pool.submit(self._answer, job): index for index, job in islice(queue, room)})
                    if not running:
                        break
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        index = running.pop(future)
                        try:
                            yield index, future.result()
                            if not failure:
                                yield from refused
                                refused.clear()
                        except _RefusedError as error:
                            refused.append((index, failed(error)))
                            if len(refused) >= max(_REFUSALS, self.decoding.batch_size + 1):
                                failure = failure or ServerError(str(error))
                        except ServerError as error:
                            failure = failure or error
            finally:
                self._stopping.set()
        if not failure and len(refused) >= _REFUSALS:
            failure = ServerError(refused[-1][1].error)
        if failure:
            raise ServerError(f"{failure}. Any finished rows are kept for the next run")
        yield from refused

    def refusal(self, job: Job) -> str | None:
        """What the server says if it turns this job down."""
        with closing(self.client):
            try:
                self._answer(job)
            except _RefusedError as error:
                return str(error)
        return None

    def _picture(self, picture: Image.Image, *, crop: bool, size: int | None = None) -> dict[str, Any]:
        encoded, kind = io.BytesIO(), "png" if self.renderer else "jpeg"
        if renderer := self.renderer:
            tile = renderer.family.tile(picture, size or (renderer.crop_size if crop else renderer.scene_size))
            tile.save(encoded, kind, compress_level=1)
        else:
            shrunk(picture, size or _LONGEST_SIDE).save(encoded, kind, quality=95)
        url = f"data:image/{kind};base64," + base64.b64encode(encoded.getvalue()).decode()
        return {"type": "image_url", "image_url": {"url": url}}

    def _answer(self, job: Job) -> Trace:
        examples = job.examples or Examples(())
        prompt = examples.lead + write_prompt(job.question, self.recipe, job.gold) + examples.tail
        try:
            # A server tokenises the prompt with its control tokens, so there they would not stay text.
            if token := self.control_token.search(
                "".join([prompt, *(p for p in examples.parts if isinstance(p, str))])
            ):
                raise InputError(f"the question contains {token[0]}, which a server would read as a control token")
            retrieval = Retrieval(job, load_picture(job.picture), self.recipe, self.decoding)
            beside = [self._picture(picture, crop=True) for picture in retrieval.beside_scene()]
            scene = [] if self.decoding.blind else [self._picture(retrieval.picture, crop=False)]
            before = [
                _text(part)
                if isinstance(part, str)
                else self._picture(load_picture(part), crop=True, size=examples.size)
                for part in examples.parts
            ]
            return self._converse(retrieval, [_message("user", *before, *scene, *beside, _text(prompt))])
        except ServerError:
            raise
        except InputError as error:
            return failed(error)

    def _converse(self, retrieval: Retrieval, messages: list[Any]) -> Trace:
        budget, layout, reason = self.decoding.max_new_tokens, self.recipe.layout, "end"
        while True:
            text, used, cut_short = self._complete(messages, budget)
            budget -= used
            if layout.crop_after_each_box and retrieval.steps and text[:1].isalnum():
                text = " " + text  # some servers strip the space with which a turn resumes
            taken = 0
            for box in BOX.finditer(text) if retrieval.takes_boxes else ():
                if retrieval.out_of_crops:
                    text, reason = text[: box.start()].rstrip(" "), "max_crops"
                    break
                retrieval.take_box(text[taken : box.end()], box)
                taken = box.end()
                if layout.crop_after_each_box:
                    text = text[:taken]
                    break
            answered = layout.crops_after_list and ANSWER_MARK in text
            if retrieval.waiting and budget > 0 and not answered:
                crops = retrieval.hand_over(text[taken:] + "\n" * layout.crops_after_list)
                messages.append(_message("assistant", _text(text)))
                messages.append(_message("user", *(self._picture(crop, crop=True) for crop in crops)))
                continue
            if cut_short or (retrieval.waiting and not answered):
                reason = "max_new_tokens" if reason == "end" else reason
            if reason != "end":
                text += self._last_word(retrieval, messages, text)
            return retrieval.trace(text[taken:], reason)

    def _last_word(self, retrieval: Retrieval, messages: list[Any], text: str) -> str:
        """A chat server cannot be made to continue a turn, so at a limit the answer is asked for in a new one."""
        if ANSWER_MARK in text and parse_answer(text, retrieval.job.question) is not None:
            return ""
        request = _message("user", _text(f'Give only your answer, after "{ANSWER_MARK}".'))
        return "\n" + self._complete([*messages, _message("assistant", _text(text)), request], ANSWER_TOKENS)[0]

    def _complete(self, messages: list[Any], max_tokens: int) -> tuple[str, int, bool]:
        """One turn: its text, its number of tokens, and whether the limit cut it."""
        if self._stopping.is_set():
            raise ServerError("the run was interrupted")
        try:
            reply = self.client.complete(model=self.name, messages=messages, max_tokens=max_tokens, temperature=0)
        except CallError as error:
            kind = _RefusedError if error.refused else ServerError
            raise kind(f"the server at {self.client.host} {error}") from None
        used = len(reply.text) // 3 if reply.completion_tokens is None else reply.completion_tokens
        return reply.text, max(used, 1), reply.cut_short


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _message(role: str, *content: dict[str, Any]) -> dict[str, Any]:
    return {"role": role, "content": list(content)}
