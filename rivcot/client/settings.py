"""The settings of a command that asks a language model."""

from dataclasses import dataclass

from modeling_rivcot.limits import InputError

from ..settings import Settings, setting

KEY_HELP = "the variable that holds the server's key (default: OPENAI_API_KEY, for OpenAI or OPENAI_BASE_URL alone)"
_LLM = "a language model in place of the rules"


@dataclass(frozen=True)
class LanguageModelSettings(Settings):
    llm: str | None = setting(None, "its name on the server, such as gpt-5.4-mini", metavar="MODEL", group=_LLM)
    base_url: str | None = setting(
        None, "such as http://127.0.0.1:8000/v1 (default: OpenAI's)", metavar="URL", group=_LLM
    )
    api_key_env: str | None = setting(None, KEY_HELP, metavar="NAME", group=_LLM)
    text_only: bool = setting(False, "send it no pictures", group=_LLM)
    concurrency: int = setting(8, "calls at a time", group=_LLM)
    timeout: float = setting(60, "seconds for each call", metavar="SECONDS", group=_LLM)
    retries: int = setting(4, "for each call", group=_LLM)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base_url and not self.llm:
            raise InputError("--base-url needs --llm, the model's name on that server")
        if not 1 <= self.concurrency <= 256:
            raise InputError("--concurrency must be from 1 to 256")
