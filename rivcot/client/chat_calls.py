"""One call to an OpenAI-compatible server, whose failures are named without giving the key away."""

import json
import logging
import os
import re
import threading
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import openai

from .chat_replies import FILTERED, Reply, read_reply

logger = logging.getLogger(__name__)
_OPENAI = "https://api.openai.com"
_NO_KEY = "no key was sent: name its variable in api_key_env (--api-key-env, --judge-api-key-env)"
# Thinking counts against a request's limit. These many tokens are added to it in turn, until the text gets its share.
_THINKING_ROOMS = (0, 2048, 8192, 25_000)
_PROMPT_FILTERED = re.compile(r"content[_ ](?:filter|policy|management)|invalid_prompt|data_inspection", re.IGNORECASE)
_TOO_MANY = re.compile(r"too (?:large|long|high|many)|exceed|context|at most|less than")
_UNSUPPORTED = re.compile(r"unsupported|not supported")


class CallError(Exception):
    """`cause` is the same few words for each kind of failure, and `brief` is that without the number of tries.

    `detail` is what the server said, and any hint.
    """

    def __init__(self, cause: str, detail: str = "", status: int | None = None, brief: str = "") -> None:
        super().__init__(cause + detail)
        self.cause, self.detail, self.status, self.brief = cause, detail, status, brief or cause

    @property
    def refused(self) -> bool:
        """Whether the server turned down this request as it was, so that another try is of no use."""
        return self.status in (400, 413, 422)

    @property
    def fatal(self) -> bool:
        """Whether the fault lies with the key, the account or the model's name, so that the job must stop."""
        return self.status in (401, 402, 403, 404)


def _is_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        return bool(address.scheme in ("http", "https") and address.hostname and address.port != 0)
    except ValueError:
        return False


def _origin(url: str) -> tuple[str, str]:
    address = urlsplit(url.lower())
    return address.scheme, address.netloc.rpartition("@")[2]


def _masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text.encode(errors="replace").decode()


def _setting_refused(error: openai.APIStatusError, settings: dict[str, object]) -> str | None:
    """Which of the settings that reasoning models lack the server complains of. Few servers fill in `param`."""
    if error.status_code not in (400, 422):
        return None
    said = error.response.text.lower()
    named = [name for name in ("max_tokens", "temperature") if name in settings and name in said]
    if "max_tokens" in named and _TOO_MANY.search(said) and not _UNSUPPORTED.search(said):
        named.remove("max_tokens")  # the number is at fault, not the name
    return error.param if error.param in named else next(iter(named), None)


class ChatClient:
    """Safe to call from many threads. Without a `base_url`, it calls OpenAI's server."""

    def __init__(
        self,
        base_url: str | None,
        timeout: float,
        retries: int,
        api_key: str | None = None,
        api_key_env: str | None = None,
    ) -> None:
        """`api_key_env` names the variable that holds this server's key. OpenAI's own goes to no other server."""
        if base_url is not None and not _is_address(base_url):
            raise ValueError("the base URL must be an address such as http://127.0.0.1:8000/v1")
        if timeout <= 0 or retries < 0:
            raise ValueError("the timeout must be above 0, and the retries at least 0")
        own = base_url is None or _origin(base_url) in map(_origin, (_OPENAI, os.environ.get("OPENAI_BASE_URL", "")))
        source = "api_key" if api_key else api_key_env or ("OPENAI_API_KEY" if own else "")
        key = (api_key or os.environ.get(source, "")).strip()
        if api_key_env and not key:
            raise ValueError("the variable that is to hold the key is not set; give its name, and not the key itself")
        if not (key.isascii() and key.isprintable()):  # the HTTP library would refuse it, and quote it
            raise ValueError(f"the key in {source} has a character that no key has")
        self._hints = {
            401: f"; check {source}" if source else f"; {_NO_KEY}",
            404: "; check the model's name, and that the base URL ends in /v1",
        }
        self._client = openai.OpenAI(base_url=base_url, api_key=key or "no-key", timeout=timeout, max_retries=retries)
        if not own:  # the client has read them from the environment
            self._client.organization = self._client.project = None
        self.base_url = str(self._client.base_url)
        address = urlsplit(self.base_url)
        self.host = address.netloc.rpartition("@")[2]
        self._secrets = [secret for secret in (key, key.strip("\"'"), address.password) if secret]
        # A stand-in key, such as "anything" or "123", can be an ordinary word of a reply.
        self._rare_secrets = [secret for secret in self._secrets if len(secret) > 7 and not secret.isalpha()]
        self._lacks: set[str] = set()  # the settings that the server has refused, and then answered without
        self._room = 0
        self._noted: set[str] = set()
        self._lock = threading.Lock()

    def close(self) -> None:
        self._client.close()

    def masked(self, text: str) -> str:
        return _masked(text, self._secrets)

    def models(self) -> list[str]:
        """The names that the server lists."""
        try:
            return [str(model.id) for model in self._client.models.list()]
        except openai.APIStatusError as error:
            raise self._failure(error.status_code, error.response.text) from None
        except openai.APIConnectionError:
            raise CallError("could not be reached") from None
        except (AttributeError, TypeError, ValueError):
            raise CallError("sent something that is not a list of models") from None

    def complete(self, *, max_tokens: int | None, thinks: bool = True, **request: Any) -> Reply:
        """`max_tokens` is for the text, apart from what it `thinks`. Raises `CallError` after the last retry."""
        if max_tokens is None or not thinks:
            return self._adapted(request, max_tokens)
        room = self._room
        try:
            return self._with_room(request, max_tokens, room)
        except CallError as error:
            if not (error.refused and room):
                raise
        return self._with_room(request, max_tokens, 0)  # a long prompt leaves less room than the earlier ones did

    def _with_room(self, request: dict[str, Any], max_tokens: int, room: int) -> Reply:
        reply = self._adapted(request, max_tokens + room)
        for larger in (own for own in _THINKING_ROOMS if own > room):
            if not (reply.cut_short and reply.thought and reply.text_tokens < max_tokens):
                break
            self._note(
                f"The model thinks before it answers, so it gets up to {_THINKING_ROOMS[-1]} more tokens a reply."
            )
            try:
                again = self._adapted(request, max_tokens + larger)
            except CallError as error:
                if not error.refused:
                    raise
                break
            prompt, billed = (
                reply.prompt_tokens + again.prompt_tokens,
                reply.completion_tokens + again.completion_tokens,
            )
            reply = replace(again, prompt_tokens=prompt, completion_tokens=billed)
            if not reply.cut_short:
                self._room = max(self._room, larger)
        if reply.from_thinking:
            self._note("The server put a whole reply in its reasoning field, so that is read as the reply.")
        return reply

    def _adapted(self, request: dict[str, Any], limit: int | None) -> Reply:
        """Ask again without each setting that is refused."""
        lacks = set(self._lacks)
        while True:
            settings = {name: value for name, value in {**request, "max_tokens": limit}.items() if value is not None}
            if "max_tokens" in lacks and limit:
                settings["max_completion_tokens"] = settings.pop("max_tokens")
            if "temperature" in lacks:
                settings.pop("temperature", None)
            try:
                reply = self._ask(settings)
                break
            except openai.APIStatusError as error:
                if error.status_code == 400 and _PROMPT_FILTERED.search(error.response.text):
                    return Reply("", fault=FILTERED)
                if not (setting := _setting_refused(error, settings)):
                    raise self._failure(error.status_code, error.response.text) from None
                lacks.add(setting)
        with self._lock:
            self._lacks = self._lacks | lacks
        if "temperature" in lacks:
            self._note("The model takes no temperature, so decoding is not greedy, and another run can differ.")
        return reply

    def _ask(self, settings: dict[str, Any]) -> Reply:
        tries = f"in {self._client.max_retries + 1} tries"
        try:
            body = self._client.chat.completions.with_raw_response.create(**settings).text
        except openai.APITimeoutError:
            raise CallError(
                f"did not answer within {self._client.timeout} s {tries}", brief="did not answer in time"
            ) from None
        except openai.APIConnectionError:
            raise CallError(f"could not be reached {tries}", brief="could not be reached") from None
        except UnicodeError:
            raise CallError("was not asked", ": a text of the request is not valid Unicode", 400) from None
        try:
            reply = read_reply(json.loads(body))
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise CallError("sent something that is not a chat completion", f": {self._excerpt(body)}") from None
        return replace(reply, text=_masked(reply.text, self._rare_secrets))

    def _failure(self, status: int, body: str) -> CallError:
        return CallError(f"answered {status}", f": {self._excerpt(body)}{self._hints.get(status, '')}", status)

    def _excerpt(self, body: str) -> str:
        return " ".join(self.masked(body).split())[:300]

    def _note(self, note: str) -> None:
        with self._lock:
            if note not in self._noted:
                self._noted.add(note)
                logger.warning(note)
