"""Filling the templates in `cards/` with measured facts."""

import re
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .resources import resource


def _plain(value: object) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(str(value).split()))


def write_card(folder: Path, template: str, metadata: dict[str, Any], **facts: Any) -> None:
    templates = Environment(
        loader=FileSystemLoader(resource("cards")),
        undefined=StrictUndefined,
        finalize=_plain,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    header = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)
    body = templates.get_template(template).render(**facts)
    (folder / "README.md").write_text(f"---\n{header}---\n\n{body}", encoding="utf-8")
