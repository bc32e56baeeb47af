"""The client for OpenAI-compatible servers, with its complaints in the words of our flags.

The client itself lies in the judge's folder, which has to work without this package.
"""

from modeling_rivcot.limits import InputError

from ..storage.metric_modules import chat_calls

Reply = chat_calls.Reply
CallError = chat_calls.CallError
ALL_THINKING, EMPTY = chat_calls.ALL_THINKING, chat_calls.EMPTY


class ChatClient(chat_calls.ChatClient):
    def __init__(
        self,
        base_url: str | None,
        timeout: float,
        retries: int,
        api_key: str | None = None,
        api_key_env: str | None = None,
    ) -> None:
        if base_url is not None and not chat_calls.is_address(base_url):
            raise InputError("--base-url must be an address such as http://127.0.0.1:8000/v1")
        if timeout <= 0 or retries < 0:
            raise InputError("--timeout must be above 0, and --retries at least 0")
        try:
            super().__init__(base_url, timeout, retries, api_key, api_key_env)
        except ValueError as error:
            raise InputError(str(error)) from None
        self._hints[404] = "; check the model's name, and that --base-url ends in /v1"
