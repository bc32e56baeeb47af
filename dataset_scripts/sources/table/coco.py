"""COCO's annotations, as the entities of the questions about their pictures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import InputError

from ...coco import read_coco
from ...interleave import mentions
from .entities import RawEntity, label_of


@dataclass(frozen=True)
class Annotated:
    file_name: str
    size: list[float] | None
    entities: list[RawEntity]

    def entities_for(self, given: Sequence[RawEntity], texts: Sequence[str], repairs: list[str]) -> list[RawEntity]:
        """Those that the row lists by label, or else those that its texts mention, or else all."""
        if given:
            chosen = []
            for own in given:
                alike = [entity for entity in self.entities if own.box is None and _same(entity.label, own.label)]
                if own.box is None and not alike:
                    repairs.append(f"its picture has no annotation of {own.label!r:.80}")
                chosen += [entity for entity in alike or [own] if entity not in chosen]
            return chosen
        text = "\n".join(texts)
        spans = {e.label: {match.span() for match in mentions(e.label, text)} for e in self.entities}
        every = set().union(*spans.values())
        # "Hot dog" is no mention of a dog.
        whole = {span for span in every if not any(a <= span[0] and span[1] <= b for a, b in every - {span})}
        mentioned = [entity for entity in self.entities if spans[entity.label] & whole]
        if self.entities and not mentioned:
            repairs.append(f"it mentions no annotated thing, so it has all {len(self.entities)} of its picture")
        return mentioned or self.entities


def _same(label: str, name: str) -> bool:
    name = name.replace("_", " ")
    return any(match[0] == name for match in mentions(label, name))


def _parts(name: str) -> list[str]:
    return [part for part in name.replace("\\", "/").casefold().split("/") if part not in ("", ".")]


def _ends_alike(first: str, second: str) -> bool:
    return all(map(str.__eq__, reversed(_parts(first)), reversed(_parts(second))))


class Annotations:
    def __init__(self, file: Path, named: Iterable[str]) -> None:
        """`named` are all the pictures that the table names."""
        self._by_id: dict[str, Annotated] = {}
        self._by_name: dict[str, list[Annotated]] = defaultdict(list)
        self._named: dict[str, list[str]] = defaultdict(list)
        for name in named:
            self._named["".join(_parts(name)[-1:])].append(name)
        for image in read_coco(file):
            entities = [
                RawEntity(
                    label_of(own.category.name.replace("_", " ")), own.bbox or (), own.rotation, None, "pixel-xywh"
                )
                for own in image.objects
                if not own.is_crowd
            ]
            self._by_id[image.id] = Annotated(image.file_name, image.size and list(image.size), entities)
            self._by_name["".join(_parts(image.file_name)[-1:])].append(self._by_id[image.id])

    def with_id(self, name: str) -> Annotated | None:
        return self._by_id.get(name) or self._by_id.get(name.lstrip("0"))

    def named(self, name: str) -> Annotated | None:
        """The picture whose path ends as `name` does."""
        parts, last = _parts(name), "".join(_parts(name)[-1:])
        alike = [own for own in self._by_name.get(last, []) if _ends_alike(own.file_name, name)]
        found = [own for own in alike if _parts(own.file_name) == parts] or alike
        if len(found) > 1:
            raise InputError(f"in the annotations, {name} could be {found[0].file_name} or {found[1].file_name}")
        if found and len(_parts(found[0].file_name)) < len(parts):
            for other in self._named[last]:
                if _ends_alike(other, found[0].file_name) and not _ends_alike(other, name):
                    raise InputError(f"the annotations' {found[0].file_name} could be {name} or {other}")
        return found[0] if found else None
