"""Filling the report's template, a question at a time."""

import base64
import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image
from tqdm import tqdm

from dataset_scripts.reader import Split
from dataset_scripts.record import Record
from modeling_rivcot.boxes import Box, clean_box, crop_region
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import find_boxes
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.trace import STYLE, Crop, data_url, trace_html

from ..outputs.writing import new_file
from ..scoring.comparison import compare
from ..scoring.grades import Grade, Graded, as_asked, changed_pairs
from ..scoring.prediction_files import PredictionRow
from ..scoring.scores import score
from ..scoring.tables import number, p_value, span
from .plots import score_plots

logger = logging.getLogger(__name__)
_HERE = Path(__file__).parent


class Pictures:
    """Each distinct picture goes into the page once, as inert text that the script hands to an `img` when needed."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._new: dict[str, str] = {}

    def __call__(self, picture: Image.Image) -> str:
        name = "p" + hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest()[:16]
        if name not in self._known:
            self._known.add(name)
            self._new[name] = data_url(picture)
        return f'data-picture="{name}"'

    def take_new(self) -> dict[str, str]:
        new, self._new = self._new, {}
        return new


def picture_of(record: Record) -> tuple[Image.Image | None, str | None]:
    """The picture, or why there is none."""
    try:
        return load_picture(record.image), None
    except InputError as error:
        logger.warning("Row %s is shown without its picture: %s", record.id, error)
        return None, str(error)


@dataclass(frozen=True)
class _Answer:
    """One run's answer to a question, as the page shows it."""

    given: str
    correct: bool
    found: int
    gold: int
    notes: list[str]
    trace: Markup


_PAIR_OUTCOMES = {
    (True, True): "pair-both",
    (True, False): "pair-original",
    (False, True): "pair-edit",
    (False, False): "pair-neither",
}


def _outcomes(graded: Graded) -> list[str]:
    """For each question the words that the page's filter looks for, by the rules that the scores count by."""
    pairs = {}
    for _, original, edited in changed_pairs(graded.grades):
        pairs[original.record.id] = pairs[edited.record.id] = _PAIR_OUTCOMES[original.correct, edited.correct]
    outcomes, writes_boxes = [], graded.writes_boxes
    for grade in graded.grades:
        found, gold = grade.counts["box_accuracy"]
        words = ["right" if grade.correct else "wrong"]
        if not grade.given:
            words.append("unparsed" if grade.row else "missing")
        if writes_boxes and found < gold:
            words.append("missed")
        if grade.record.id in pairs:
            words.append(pairs[grade.record.id])
        outcomes.append(" ".join(words))
    return outcomes


def _crops(row: PredictionRow) -> list[Crop] | None:
    """What the row says that its model was handed. Another program's rows may use the key for something else."""
    crops = []
    try:
        for crop in row["crops"]:
            region = clean_box(crop["region"]) if crop["region"] else None
            confidence = float(crop["confidence"]) if "confidence" in crop else None
            found = str(crop.get("locator") or ""), confidence, str(crop.get("read") or "")
            crops.append(Crop(max(int(crop["at"]), 0), region, bool(crop.get("foreign")), *found))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return crops


def _around_boxes(text: str, boxes: Sequence[Box]) -> list[Crop]:
    """For a row that does not say what its model was handed."""
    written, crops = list(find_boxes(text)), []
    for index, match in enumerate(written):
        with suppress(InputError):
            box = boxes[index] if len(boxes) == len(written) else clean_box(match.corners)
            crops.append(Crop(match.end, crop_region(box, 0.5, 0), read="around the box"))
    return crops


def _notes(grade: Grade) -> Iterator[str]:
    row, asked = grade.row, as_asked(grade.record, grade.row)
    if not row:
        yield "The file has no row for this question."
    if row.get("error"):
        yield f"Error: {row['error']}"
    if row.get("stop_reason") not in (None, "end", "error"):
        yield f"Stopped early: {row['stop_reason']}."
    if grade.verdict is not None:
        yield f"The judge {'passed' if grade.verdict else 'failed'} the reasoning."
    if isinstance(row.get("program"), str):
        yield f"Examples were chosen for {row['program']}"
    if asked != grade.record.question:
        yield "Asked as " + " ".join(f"({letter}) {option}" for letter, option in asked.lettered.items())


def _answer(grade: Grade, writes_boxes: bool, picture: Image.Image | None, pictures: Pictures) -> _Answer:
    found, gold = grade.counts["box_accuracy"]
    if not writes_boxes:  # a run that never writes a box misses none
        gold = 0
    crops = _crops(grade.row)
    if crops is None:
        crops = _around_boxes(grade.text, grade.boxes[0])
    html = trace_html(picture, grade.text, grade.boxes[0], crops, grade.record.solution.entities, pictures)
    return _Answer(", ".join(grade.given), grade.correct, int(found), int(gold), list(_notes(grade)), Markup(html))


def _questions(split: Split, runs: Mapping[str, Graded], boxing: list[bool]) -> Iterator[dict[str, object]]:
    pictures = Pictures()
    records = (record for record in split.records() if record.solution.answers)
    rows = zip(records, *(graded.grades for graded in runs.values()), strict=True)
    outcomes = zip(*map(_outcomes, runs.values()), strict=True)
    total = len(next(iter(runs.values())).grades)
    for record, *grades in tqdm(rows, "Writing", total, leave=False, disable=None):
        picture, fault = picture_of(record)
        answers = [_answer(grade, writes, picture, pictures) for grade, writes in zip(grades, boxing, strict=True)]
        yield {
            "record": record,
            "fault": fault,
            "answers": answers,
            "outcomes": ",".join(next(outcomes)),
            "pictures": pictures.take_new(),
        }


def write_page(out: Path, template: str, **values: object) -> None:
    templates = Environment(
        loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(number=number, span=span, p_value=p_value)
    script = (_HERE / "report.js").read_text(encoding="utf-8")
    page = templates.get_template(template).generate(
        style=Markup((_HERE / "report.css").read_text(encoding="utf-8") + STYLE),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )
    with new_file(out) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(page)


def write_report(out: Path, title: str, split: Split, runs: Mapping[str, Graded]) -> None:
    scores = {name: score(graded) for name, graded in runs.items()}
    boxing = [graded.writes_boxes for graded in runs.values()]
    write_page(
        out,
        "report.html",
        title=title,
        scores=scores,
        plots=score_plots(list(scores.values()), boxing),
        differences=compare({name: [graded] for name, graded in runs.items()}).comparisons,
        questions=_questions(split, runs, boxing),
    )
