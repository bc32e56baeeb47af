"""One call to an OpenAI-compatible server, whose failures are named without giving the key away."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import openai

from modeling_rivcot.limits import InputError

_HINTS = {401: "; check OPENAI_API_KEY", 404: "; check the model's name, and that --base-url ends in /v1"}


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int | None
    completion_tokens: int | None
    cut_short: bool


class CallError(Exception):
    """`cause` is the same few words for each kind of failure. `detail` is what the server said, and any hint."""

    def __init__(self, cause: str, detail: str = "", status: int | None = None) -> None:
        super().__init__(cause + detail)
        self.cause, self.status = cause, status

    @property
    def refused(self) -> bool:
        """Whether the server turned down this request as it was, so that another try is of no use."""
        return self.status in (400, 413, 422)


def _is_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        return bool(address.scheme in ("http", "https") and address.hostname and address.port != 0)
    except ValueError:
        return False


def _masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text.encode(errors="replace").decode()


class ChatClient:
    """Safe to call from many threads. Without a `base_url`, it calls OpenAI's server."""

    def __init__(self, base_url: str | None, timeout: float, retries: int) -> None:
        if base_url is not None and not _is_address(base_url):
            raise InputError("--base-url must be an address such as http://127.0.0.1:8000/v1")
        if timeout <= 0 or retries < 0:
            raise InputError("--timeout must be above 0, and --retries at least 0")
        key = os.environ.get("OPENAI_API_KEY")
        self._client = openai.OpenAI(base_url=base_url, api_key=key or "no-key", timeout=timeout, max_retries=retries)
        address = urlsplit(str(self._client.base_url))
        self.host = address.netloc.rpartition("@")[2]
        self._secrets = [secret for secret in (key, address.password) if secret]
        # A stand-in key, such as "anything" or "123", can be an ordinary word of a reply.
        self._rare_secrets = [secret for secret in self._secrets if len(secret) > 7 and not secret.isalpha()]

    def close(self) -> None:
        self._client.close()

    def complete(self, **request: Any) -> Reply:
        """Raises `CallError` once the retries are used up."""
        tries = f"in {self._client.max_retries + 1} tries"
        try:
            completion = self._client.chat.completions.create(**request)
            choice = completion.choices[0]
            return Reply(
                _masked(choice.message.content or "", self._rare_secrets),
                getattr(completion.usage, "prompt_tokens", None),
                getattr(completion.usage, "completion_tokens", None),
                choice.finish_reason == "length",
            )
        except openai.APITimeoutError:
            raise CallError(f"did not answer within {self._client.timeout} s {tries}") from None
        except openai.APIConnectionError:
            raise CallError(f"could not be reached {tries}") from None
        except openai.APIStatusError as error:
            said, status = " ".join(_masked(error.response.text, self._secrets).split())[:300], error.status_code
            raise CallError(f"answered {status}", f": {said}{_HINTS.get(status, '')}", status) from None
        except (openai.OpenAIError, AttributeError, IndexError, TypeError, ValueError):
            raise CallError("sent something that is not a chat completion") from None
