"""Filling the templates in `cards/` with measured facts."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dataset_scripts.reader import locate

from ..resources import resource

_GRADIO = "6.34.0"  # the least that setup.cfg allows; Gradio need not be installed where a Space is pushed from


class Markdown(str):
    """Text from another card, which goes into a card as it is."""


def _plain(value: object) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    if isinstance(value, Markdown):
        return value
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(str(value).split()))


def fill(template: str, **facts: object) -> str:
    templates = Environment(
        loader=FileSystemLoader(resource("cards")),
        undefined=StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(template).render(**facts)


def write_card(folder: Path, template: str, metadata: Mapping[str, object], **facts: object) -> None:
    header = yaml.safe_dump(dict(metadata), sort_keys=False, allow_unicode=True)
    (folder / "README.md").write_text(f"---\n{header}---\n\n{fill(template, **facts)}", encoding="utf-8")


def space_versions() -> dict[str, str]:
    """Without these a Space gets the Hub's defaults, on which its requirements need not install."""
    return {"python_version": f"{sys.version_info.major}.{sys.version_info.minor}", "sdk_version": _GRADIO}


def origin_of(dataset: str) -> tuple[Markdown, dict[str, str]]:
    """What a dataset's card says of its source above its table, and its licence entry. Both pass to what it makes."""
    path = locate(dataset) / "README.md"
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    origin = re.search(r"(?ms)^# [^\n]*\n(.*?)(?:^\| split \||^## |\Z)", text)
    licence = re.search(r"(?m)^license: *['\"]?([\w.-]+)", text)
    return Markdown(origin[1].strip() if origin else ""), {"license": licence[1]} if licence else {}
