"""Scenes to a dataset of pairs: choosing their splits, painting each edit, and checking that it took."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Protocol

from PIL import Image

from dataset_scripts.record import Notice, Record
from modeling_rivcot.limits import InputError

from ...data.builds import write_built
from ...data.results import BuiltDataset
from ...outputs.writing import new_folder, write_lines
from .changes import changes
from .edits import RULES, Edit, Lexicon
from .graph import Graph, Scene
from .pairs import Pair, Pairer
from .pixels import PixelPainter
from .questions import TEMPLATES
from .settings import PairPlan

if TYPE_CHECKING:
    from .edit_check import EditChecker

_LEAST_SCENES = 300  # so that a small set, too, knows its source's words and what is rare


class Painter(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def rules(self) -> Sequence[str]: ...
    def fit(self, scene: Scene, after: Graph, edit: Edit) -> Graph | None: ...
    def paint(self, scene: Scene, after: Graph, edit: Edit, seed: int) -> tuple[Image.Image, Image.Image]: ...


def _encoded(picture: Image.Image) -> bytes:
    """Without loss and without the source's metadata, so both pictures of a pair are stored alike."""
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(file := io.BytesIO(), "PNG", compress_level=2)
    return file.getvalue()


class Builder:
    def __init__(self, source: Iterable[Scene], plan: PairPlan, tally: Counter[str]) -> None:
        """A scene's split follows from its name alone, so no picture and no pair is in two."""
        self.plan, self.tally = plan, tally
        self.scenes: dict[str, list[Scene]] = {"train": [], "test": []}
        for scene in islice(source, max(2 * plan.pairs, _LEAST_SCENES)):
            self.scenes["test" if Random(f"{plan.seed}/{scene.id}").random() < plan.test_share else "train"].append(
                scene
            )
        self.lexicon = Lexicon(scene.graph for scenes in self.scenes.values() for scene in scenes)
        self.rules, self.functions = Counter[str](), Counter[str]()

    def _pairs(
        self, split: str, painter: Painter | None, checker: "EditChecker | None" = None
    ) -> Iterator[tuple[Pair, list[bytes]] | Notice]:
        plan, made, seen = self.plan, 0, set()
        tests = round(plan.pairs * plan.test_share)
        wanted = tests if split == "test" else plan.pairs - tests
        rules = [rule for rule in plan.rules or RULES if not painter or rule in painter.rules]
        if not rules:
            raise InputError("this painter can paint none of the --rules")
        pairer = Pairer(
            self.lexicon,
            rules,
            plan.templates or list(TEMPLATES),
            painter.fit if painter else lambda _, after, __: after,
            plan.controls,
        )
        for turn, scene in product(range(plan.per_picture), self.scenes[split]):
            if made == wanted:
                break
            rng = Random(f"{plan.seed}/{scene.id}/{turn}")
            try:
                pair = pairer.pair(scene, rng)
                if not pair or (scene.id, pair.edit) in seen:
                    self.tally["tries that gave no new pair"] += 1
                    continue
                seen.add((scene.id, pair.edit))
                pictures = painter.paint(scene, pair.graphs[1], pair.edit, rng.getrandbits(32)) if painter else ()
            except InputError as error:
                yield Notice(scene.id, str(error))
                continue
            if checker and not checker.took(pictures, changes(*pair.graphs, pair.edit)):
                self.tally["edits that did not take"] += 1
                yield Notice(scene.id, f"the edit {pair.edit.rule} did not take, according to {checker.name}")
                continue
            pairer.keep(pair)
            made += 1
            self.rules[pair.edit.rule] += 1
            self.functions.update({step.function for step in pair.asked.program})
            self.tally.update(pairs=1, controls=pair.control)
            yield pair, list(map(_encoded, pictures)) or [b"", b""]
        self.tally.update(pairer.rejected)
        if wanted and not made:
            hint = "; the pixel painter pastes only with COCO's outlines" * isinstance(painter, PixelPainter)
            yield Notice(split, f"no scene gave a pair with these --rules and --templates{hint}")

    def records(
        self, split: str, painter: Painter | None, checker: "EditChecker | None" = None, **makers: str
    ) -> Iterator[Record | Notice]:
        number = 0
        for item in self._pairs(split, painter, checker):
            if isinstance(item, Notice):
                yield item
                continue
            number += 1
            pair, pictures = item
            records = pair.records(f"{split}-{number}-{pair.mark}", pictures)
            for record in islice(records, 1 if self.plan.originals_only and split == "train" else 2):
                yield record.made_by(**makers)


def build_cobra(
    out: Path,
    builder: Builder,
    painter_of: Callable[[list[Scene]], Painter],
    checker: "EditChecker | None",
    makers: dict[str, str],
    **facts: object,
) -> BuiltDataset:
    """`facts` are the card's `source`, `file` and `bias`."""
    painters = {split: painter_of(scenes) for split, scenes in builder.scenes.items()}
    makers = {**makers, "paint": painters["train"].name, **({"check": checker.name} if checker else {})}
    splits = {
        split: builder.records(split, own, checker, **makers)
        for split, own in painters.items()
        if builder.scenes[split]
    }
    counts = {"tally": builder.tally, "rules": builder.rules, "functions": builder.functions}
    licence = {"license": "apache-2.0"} if facts["source"] == "drawn" else {}
    return write_built(out, splits, "cobra.md", licence, plan=builder.plan, makers=makers, **counts, **facts)


def write_questions(out: Path, builder: Builder) -> None:
    """For graphs without pictures: the same rows, as JSON lines for each split."""
    with new_folder(out) as folder:
        for split in builder.scenes:
            rows = [record.to_row() for record in builder.records(split, None) if isinstance(record, Record)]
            for row in rows:
                del row["image"]
                row["details"] = json.loads(row["details"])
            write_lines(folder / f"{split}.jsonl", map(json.dumps, rows))
        if not builder.tally["pairs"]:
            raise InputError("no scene gave a pair with these --rules and --templates")
