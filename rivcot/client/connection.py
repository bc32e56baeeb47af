"""The client of `chat_calls.py`, with its complaints as mistakes of the user."""

from modeling_rivcot.limits import InputError

from .chat_calls import ChatClient


def connect(base_url: str | None, timeout: float, retries: int, api_key_env: str | None) -> ChatClient:
    try:
        return ChatClient(base_url, timeout, retries, api_key_env=api_key_env)
    except ValueError as error:
        raise InputError(str(error)) from None
