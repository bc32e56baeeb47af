"""One call to an OpenAI-compatible server, whose failures are named without giving the key away."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import openai


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int | None
    completion_tokens: int | None
    cut_short: bool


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


def is_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        return bool(address.scheme in ("http", "https") and address.hostname and address.port != 0)
    except ValueError:
        return False


def _masked(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text.encode(errors="replace").decode()


def _count(usage: object, name: str) -> int | None:
    count = getattr(usage, name, None)
    return int(count) if isinstance(count, int | float) else None


class ChatClient:
    """Safe to call from many threads. Without a `base_url`, it calls OpenAI's server."""

    def __init__(self, base_url: str | None, timeout: float, retries: int, api_key: str | None = None) -> None:
        key = api_key or os.environ.get("OPENAI_API_KEY")
        self._client = openai.OpenAI(base_url=base_url, api_key=key or "no-key", timeout=timeout, max_retries=retries)
        self.base_url = str(self._client.base_url)
        address = urlsplit(self.base_url)
        self.host = address.netloc.rpartition("@")[2]
        self._secrets = [secret for secret in (key, address.password) if secret]
        # A stand-in key, such as "anything" or "123", can be an ordinary word of a reply.
        self._rare_secrets = [secret for secret in self._secrets if len(secret) > 7 and not secret.isalpha()]

    def close(self) -> None:
        self._client.close()

    def masked(self, text: str) -> str:
        return _masked(text, self._secrets)

    def hint(self, status: int) -> str:
        """What to add to the message of a refusal."""
        return ""

    def complete(self, **request: Any) -> Reply:
        """Raises `CallError` once the retries are used up."""
        tries = f"in {self._client.max_retries + 1} tries"
        try:
            completion = self._client.chat.completions.create(**request)
            choice = completion.choices[0]
            return Reply(
                _masked(choice.message.content or "", self._rare_secrets),
                _count(completion.usage, "prompt_tokens"),
                _count(completion.usage, "completion_tokens"),
                choice.finish_reason == "length",
            )
        except openai.APITimeoutError:
            raise CallError(
                f"did not answer within {self._client.timeout} s {tries}", brief="did not answer in time"
            ) from None
        except openai.APIConnectionError:
            raise CallError(f"could not be reached {tries}", brief="could not be reached") from None
        except openai.APIStatusError as error:
            said = " ".join(self.masked(error.response.text).split())[:300]
            status = error.status_code
            raise CallError(f"answered {status}", f": {said}{self.hint(status)}", status) from None
        except (openai.OpenAIError, AttributeError, IndexError, TypeError, ValueError):
            raise CallError("sent something that is not a chat completion") from None
