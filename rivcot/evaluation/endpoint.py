"""The retrieval loop against an OpenAI-compatible server, many questions at a time."""

import base64
import io
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import openai
from PIL import Image

from modeling_rivcot.conversation import ANSWER_MARK, write_prompt
from modeling_rivcot.limits import InputError
from modeling_rivcot.parsing import BOX, parse_answer
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.processing_rivcot import Renderer
from modeling_rivcot.retrieval import Decoding, Job, Retrieval
from modeling_rivcot.trace import Trace, failed
from modeling_rivcot.writing import ANSWER_TOKENS

# This many questions refused in a row, and the fault lies with the server or the model's name, not with a question.
_REFUSALS = 3


class ServerError(InputError):
    """The server cannot be used; the run stops and can be resumed."""


class _RefusedError(Exception):
    """The server turned down one request as it was, so another try is of no use."""


class Endpoint:
    def __init__(
        self, base_url: str, name: str, renderer: Renderer, decoding: Decoding, timeout: float, retries: int
    ) -> None:
        try:
            address = urlsplit(base_url)
            valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("--base-url must be an address such as http://127.0.0.1:8000/v1")
        if decoding.heat:
            raise InputError("--base-url decodes greedily; sampling needs the model in this process")
        if timeout <= 0 or retries < 0:
            raise InputError("--timeout must be above 0, and --retries at least 0")
        self.name, self.renderer, self.recipe, self.decoding = name, renderer, renderer.recipe, decoding
        self.control_tokens = [str(token) for token in renderer.tokenizer.added_tokens_decoder.values()]
        self.where = f"the server at {address.netloc.rpartition('@')[2]}"
        self.key = os.environ.get("OPENAI_API_KEY") or "no-key"
        self.client = openai.OpenAI(base_url=base_url, api_key=self.key, timeout=timeout, max_retries=retries)
        self._stopping = threading.Event()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[int, Trace]]:
        """Yield traces as they finish. After a failure, those in flight are still yielded before it is raised."""
        queue, running = enumerate(jobs), dict[Future[Trace], int]()
        refused: list[tuple[int, Trace]] = []  # held back until a later success shows that the server works
        failure: ServerError | None = None
        with self.client, ThreadPoolExecutor(self.decoding.batch_size) as pool:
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
            raise ServerError(f"{failure}. Finished rows are kept: run the command again to go on")
        yield from refused

    def _picture(self, picture: Image.Image, size: int) -> dict[str, Any]:
        encoded = io.BytesIO()
        self.renderer.family.tile(picture, size).save(encoded, "PNG", compress_level=1)
        url = "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()
        return {"type": "image_url", "image_url": {"url": url}}

    def _answer(self, job: Job) -> Trace:
        prompt = write_prompt(job.question, self.recipe)
        try:
            # A server tokenises the prompt with its control tokens, so there they would not stay text.
            if token := next((token for token in self.control_tokens if token in prompt), None):
                raise InputError(f"the question contains {token}, which a server would read as a control token")
            retrieval = Retrieval(job, load_picture(job.picture), self.recipe, self.decoding)
        except InputError as error:
            return failed(error)
        messages = [_message("user", self._picture(retrieval.picture, self.renderer.scene_size), _text(prompt))]
        budget = self.decoding.max_new_tokens
        while True:
            text, used, cut_short = self._complete(messages, budget)
            budget -= used
            if retrieval.steps and text[:1].isalnum():  # some servers strip the space with which a turn resumes
                text = " " + text
            box = BOX.search(text) if self.recipe.traits.crops else None
            if box and retrieval.out_of_crops:
                return self._conclude(retrieval, messages, text[: box.start()].rstrip(" "), "max_crops")
            if box and budget > 0:
                crop = retrieval.take_box(text[: box.end()], box)
                messages.append(_message("assistant", _text(text[: box.end()])))
                messages.append(_message("user", self._picture(crop, self.renderer.crop_size)))
            elif box or cut_short:
                return self._conclude(retrieval, messages, text, "max_new_tokens")
            else:
                return retrieval.trace(text, "end")

    def _conclude(self, retrieval: Retrieval, messages: list[Any], text: str, reason: str) -> Trace:
        """A chat server cannot be made to continue a turn, so at a limit the answer is asked for in a new one."""
        if ANSWER_MARK not in text or parse_answer(text, retrieval.job.question) is None:
            request = _message("user", _text(f'Give only your answer, after "{ANSWER_MARK}".'))
            text += "\n" + self._complete([*messages, _message("assistant", _text(text)), request], ANSWER_TOKENS)[0]
        return retrieval.trace(text, reason)

    def _complete(self, messages: list[Any], max_tokens: int) -> tuple[str, int, bool]:
        """One turn: its text, its number of tokens, and whether the limit cut it."""
        if self._stopping.is_set():
            raise ServerError("the run was interrupted")
        tries = f"in {self.client.max_retries + 1} tries"
        try:
            reply = self.client.chat.completions.create(
                model=self.name, messages=messages, max_tokens=max_tokens, temperature=0
            )
            choice = reply.choices[0]
            text = choice.message.content or ""
            used = reply.usage.completion_tokens if reply.usage else len(text) // 3
            return text, max(used, 1), choice.finish_reason == "length"
        except openai.APITimeoutError:
            raise ServerError(f"{self.where} did not answer within {self.client.timeout} s {tries}") from None
        except openai.APIConnectionError:
            raise ServerError(f"{self.where} could not be reached {tries}") from None
        except openai.APIStatusError as error:
            cause = f"{self.where} answered {error.status_code}: {error.response.text.replace(self.key, '***')[:300]}"
            raise (_RefusedError if error.status_code in (400, 413, 422) else ServerError)(cause) from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise ServerError(f"{self.where} sent something that is not a chat completion") from None


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _message(role: str, *content: dict[str, Any]) -> dict[str, Any]:
    return {"role": role, "content": list(content)}
