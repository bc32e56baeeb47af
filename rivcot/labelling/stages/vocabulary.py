"""The labels that may be given, each with its synonyms."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from dataset_scripts.interleave import mentions
from dataset_scripts.word_forms import plural, singular
from modeling_rivcot.limits import InputError

_Name = Annotated[str, Field(pattern=r"\S")]
_Entries = list[_Name] | dict[_Name, list[_Name] | _Name | Literal[""]]
_FILE: TypeAdapter[_Entries] = TypeAdapter(_Entries)


def plain_name(name: str) -> str:
    return " ".join(name.lower().split())


class Vocabulary:
    """With no labels, every name is its own label."""

    def __init__(self, labels: Mapping[str, Sequence[str]] | None = None) -> None:
        self.labels = {plain_name(label): list(map(plain_name, own)) for label, own in (labels or {}).items()}
        self._label_of: dict[str, str] = {}
        for label, synonyms in self.labels.items():
            for name in (label, *synonyms):
                if self._label_of.setdefault(singular(name), label) != label:
                    raise InputError(
                        f"the vocabulary has {name!r} for both {self._label_of[singular(name)]} and {label}"
                    )

    @classmethod
    def read(cls, path: Path) -> "Vocabulary":
        """A YAML or JSON file: a list of labels, or each label with a list of its synonyms."""
        try:
            data = yaml.load(path.read_bytes(), yaml.BaseLoader)  # every value stays text, even `no` or `50`
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        try:
            entries = _FILE.validate_python(data, strict=True)
        except ValidationError:
            entries = []
        if not entries:
            raise InputError(f"{path} must be a list of labels, or lines such as `car: [automobile, sedan]`")
        if isinstance(entries, list):
            return cls(dict.fromkeys(entries, ()))
        return cls({label: [own] if own and isinstance(own, str) else list(own) for label, own in entries.items()})

    def synonyms(self, label: str) -> list[str]:
        return self.labels.get(label, [])

    def merged(self, names: Iterable[str]) -> list[str]:
        """Each name as the label that it or its last words mean, in the plural if it was. Others are left out."""
        merged = []
        for name in map(plain_name, names):
            words = singular(name).split()
            endings = (" ".join(words[start:]) for start in range(len(words)))
            label = next(filter(None, map(self._label_of.get, endings)), None) if self.labels else name
            if label:
                merged.append(plural(label) if self.labels and singular(name) != name else label)
        return merged

    def label_of(self, name: str) -> str:
        return self._label_of.get(singular(name), singular(name))

    def found_in(self, text: str) -> list[str]:
        """The names of the vocabulary in a text, whatever a tagger makes of them. Longer ones hide shorter ones."""
        found: list[re.Match[str]] = []
        for name in self._label_of:
            found += mentions(name, text)
        spans = [match.span() for match in found]
        return [
            match[1].replace("-", " ") if singular(plain_name(match[1])) not in self._label_of else match[1]
            for match in sorted(found, key=lambda match: match.start())
            if not any(a <= match.start() and match.end() <= b and (a, b) != match.span() for a, b in spans)
        ]
