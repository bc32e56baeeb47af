"""A file of prompts in somebody else's words, such as a paper's. Each command takes the keys that concern it."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from modeling_rivcot.configuration_rivcot import FORMATS
from modeling_rivcot.limits import InputError

from .settings import read_settings, validated

_PLACES = ("context", "question", "instruction", "scale", "text", "options", "number", "crops")


@dataclass(frozen=True)
class Wording:
    context: str | None = None  # of a DrivingVQA question, with {vehicle}
    task: str | dict[str, str] | None = None  # one for all formats; or one for each, and perhaps a `default`
    question: str | None = None
    entities: str | None = None
    crops: str | None = None
    judge: str | None = None
    namer: str | None = None
    interleaver: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.task, dict) and (unknown := self.task.keys() - {*FORMATS, "default"}):
            raise InputError(f"the task's wording is for default or for {', '.join(FORMATS)}, not {min(unknown)}")
        texts = [*(self.task.values() if isinstance(self.task, dict) else [self.task]), self.question, self.crops]
        for name in sorted({*re.findall(r"\{(\w+)\}", " ".join(filter(None, texts)))} - {*_PLACES}):
            for near in get_close_matches(name.lower(), _PLACES, n=1):
                raise InputError(f"the wording has {{{name}}}, which nothing fills; did you mean {{{near}}}?")

    @classmethod
    def read(cls, path: Path | str | None) -> "Wording":
        return validated(cls, read_settings(Path(path)), str(path)) if path else cls()

    def recipe_keys(self, format_name: str) -> dict[str, str]:
        task = self.task.get(format_name, self.task.get("default")) if isinstance(self.task, dict) else self.task
        keys = {"prompt": task, "question_prompt": self.question, "entities_mark": self.entities}
        return {name: text.strip() for name, text in {**keys, "crops_prompt": self.crops}.items() if text}
