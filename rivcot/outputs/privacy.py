"""What is taken out of settings and messages before they are stored: paths, tokens and passwords."""

import json
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

_SECRET_NAME = re.compile(r"(?i)(?:^|[_-])(?<!eos_)(?<!pad_)(?:token|api.?key|secret|password|authorization)$")
_SECRET = re.compile(r"\b(?:hf_|sk-)[\w-]{16,}|(?<=://)[^/@\s]+(?=@)|(?<=token=)[^&\s]+")
_QUERY = re.compile(r"""(://[^\s?'"]*)\?[^\s'"]*""")  # which can hold a key or a signature
_ROOT = r"(?:~\w*|[A-Za-z]:|\.\.|file:/*)?[\\/]+"
_FOLDERS = re.compile(rf"""(?<![\w:/\\.]){_ROOT}(?:(?:(?!\.\w{{3,4}} )[^\\/\n'"]|\b'\b)*[^\\/\n'" ][\\/]+)+""")


def _without_secrets(text: str) -> str:
    return _SECRET.sub("***", _QUERY.sub(r"\1", text))


def _without_home(text: str) -> str:
    """The last name of a path stays, and that of the home folder is the user's."""
    return re.sub(rf"(?<![\w/]){re.escape(str(Path.home()))}/?(?![\w/-])", "~", text)


def without_folders(message: str) -> str:
    """
    >>> without_folders("its picture /home/ann/My scans/a.png is missing, and so is cats/b.png")
    'its picture a.png is missing, and so is cats/b.png'
    >>> without_folders("/data/O'Brien/a.png and 'https://example.org/b.png?signature=1'")
    "a.png and 'https://example.org/b.png'"
    """
    return _without_secrets(_FOLDERS.sub("", _without_home(message)))


def _public(value: object) -> object:
    if isinstance(value, dict):
        return {name: "***" if own and _SECRET_NAME.search(name) else _public(own) for name, own in value.items()}
    if isinstance(value, list):
        return list(map(_public, value))
    if isinstance(value, str):  # Windows' paths take both kinds of slash
        return PureWindowsPath(_without_home(value)).name if re.match(_ROOT, value) else _without_secrets(value)
    return value


def public(settings: Mapping[str, object]) -> dict[str, Any]:
    """Settings as JSON values. Of a path that leaves the working directory, only the last name stays.

    >>> public({"model": "/home/ann/run", "data": ["sets/a"], "loading": {"token": "abc"}})
    {'model': 'run', 'data': ['sets/a'], 'loading': {'token': '***'}}
    """
    public_settings = _public(json.loads(json.dumps(dict(settings), default=str)))
    assert isinstance(public_settings, dict)
    return public_settings
