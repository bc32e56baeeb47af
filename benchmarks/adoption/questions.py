"""The questions of the comparison, and when a reply to one is right."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NotRequired, TypedDict

from PIL import Image

from dataset_scripts.geometry import area
from modeling_rivcot.boxes import Box
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Question
from rivcot.scoring.checks.lenient_answers import holds

SMALL_THINGS = ("invoices", "forms", "street_text", "receipts", "sign_exam")
ORDINARY = ("charts", "mm_vet")
_ROWS = 30  # of a set's split
_LARGE = 6000, 4000


class Reply(TypedDict):
    answer: str  # the letter of the chosen option, or the whole text
    crops: NotRequired[list[Box]]
    tiled: NotRequired[bool]


@dataclass(frozen=True)
class Case:
    id: str
    set: str
    picture: Path
    question: Question
    gold: str  # `<OR>` joins alternatives, and `<AND>` parts that are all needed
    centre: tuple[float, float] | None  # of the gold box, normalised

    def is_right(self, reply: Reply) -> bool:
        return any(all(holds(reply["answer"], part) for part in own.split("<AND>")) for own in self.gold.split("<OR>"))

    def is_exact(self, reply: Reply) -> bool:
        """The reply has the answer's words and numbers, and no others."""
        return any(holds(reply["answer"], own) and holds(own, reply["answer"]) for own in self.gold.split("<OR>"))

    def is_shown(self, reply: Reply) -> bool:
        """Whether the gold box's centre lies in a crop of under a fifth of the picture."""
        assert self.centre
        (x, y), small = self.centre, (crop for crop in reply.get("crops", ()) if area(crop) < 0.2)
        return any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in small)


def read_set(folder: Path, split: str) -> list[Case]:
    """`mm_vet` has no splits, so it counts as test. Of it, the questions whose answers have at most two words."""
    rows = [json.loads(line) for line in (folder / "questions.jsonl").read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if row.get("split", "test") == split]
    rows = [row for row in rows if len(row["answer"].split()) <= 2] if folder.name == "mm_vet" else rows[:_ROWS]
    cases = []
    for row in rows:
        picture, centre = folder / row["image"], None
        if entities := row.get("entities"):
            with Image.open(picture) as opened:
                x1, y1, x2, y2 = entities[0]["box"]
                centre = (x1 + x2) / 2 / opened.width, (y1 + y2) / 2 / opened.height
        name, question = row.get("id") or row["question_id"], Question.from_row(row)
        cases.append(Case(f"{folder.name}/{name}", folder.name, picture, question, row["answer"], centre))
    return cases


def twelve(cases: list[Case]) -> list[Case]:
    """At even steps through them, so that each set has its share."""
    return [cases[(2 * step + 1) * len(cases) // 24] for step in range(12)]


def pasted(case: Case, photo: Path, folder: Path) -> Case:
    """The case with its picture at its own size, off centre on a photo that is enlarged to 24 MP."""
    file = folder / f"{case.id.replace('/', '-')}.jpg"
    if not file.exists():
        large, own = load_picture(photo).resize(_LARGE, Image.Resampling.BICUBIC), load_picture(case.picture)
        across, down = (1 + value % 7 for value in divmod(sum(case.id.encode()), 7))
        large.paste(own, ((large.width - own.width) * across // 8, (large.height - own.height) * down // 8))
        large.save(file, quality=95)
    return replace(case, id=f"24 MP/{case.id}", picture=file, centre=None)
