"""Parts that are found by name and imported on demand, so that a checkpoint carries only those that it uses."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from .limits import InputError

T = TypeVar("T")


def has_part(module: str, package: str | None = __package__) -> bool:
    return bool(find_spec(f".{module}", package))


def part(place: str, purpose: str, package: str | None = __package__) -> Any:
    """What lies at `place`, which is written "module.attribute"."""
    module, _, attribute = place.rpartition(".")
    if not has_part(module, package):
        raise InputError(f"this checkpoint has no code for {purpose}: install rivcot, and use `rivcot.load_model`")
    return getattr(import_module(f".{module}", package), attribute)


class Parts(Mapping[str, T]):
    """Names, each with the place of its part in a package."""

    def __init__(self, places: dict[str, str], package: str | None = __package__) -> None:
        self.places, self.package = places, package

    def __getitem__(self, name: str) -> T:
        return part(self.places[name], name, self.package)

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)
