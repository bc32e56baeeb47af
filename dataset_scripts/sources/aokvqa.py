"""The builder for A-OKVQA: the official JSON with COCO's photos, or the Hub's parquet copy."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question

from ..picture_paths import PictureFolder
from ..raw_files import download_source
from ..raw_json import RawItem, parse_json
from ..reader import in_order
from ..record import Notice, Record, converted
from ..solution import Passage, Solution
from ..stored_pictures import stored_picture

HUB_ID = "HuggingFaceM4/A-OKVQA"
_BLANK = "(blank)"  # the official files have empty choices
_SPLITS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}


class _Item(RawItem):
    question_id: str
    question: str
    choices: list[str]
    correct_choice_idx: int | None = None
    direct_answers: list[str] = Field(default_factory=list)
    difficult_direct_answer: bool = False
    rationales: list[str] = Field(default_factory=list)


class _CocoPhoto(RawItem):
    split: str
    image_id: int


class _Picture(RawItem):
    data: bytes = Field(alias="bytes")


class _EmbeddedPhoto(RawItem):
    image: _Picture


def download() -> Path:
    return download_source(HUB_ID, ["data/*.parquet"])


def record_of(row: dict[str, object], image: bytes, direct: bool = False) -> Record:
    """One row, as a multiple-choice question or else for a direct answer. The longest rationale is its explanation."""
    listed = row.get("direct_answers")
    if isinstance(listed, str):  # the Hub's copy spells the list
        try:
            row = {**row, "direct_answers": ast.literal_eval(listed or "[]")}
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise InputError(f"its direct_answers are not a list: {listed!r:.80}") from None
    item = _Item.of(row)
    question = Question((item.question,), tuple(text.strip() or _BLANK for text in item.choices))
    answers: tuple[str, ...] = ()
    if direct:
        question = Question(question.parts)
        answers = tuple(text for text, _ in Counter(item.direct_answers).most_common())
    elif item.correct_choice_idx is not None:
        if not 0 <= item.correct_choice_idx < len(question.options):
            raise InputError(f"its correct_choice_idx {item.correct_choice_idx} is not one of its choices")
        answers = (question.letters[item.correct_choice_idx],)
    explanation = max(item.rationales, key=len, default="").strip()
    solution = Solution(answers, explanation, (), (Passage(explanation),) if explanation else ())
    details = {
        "choices": item.choices,
        "direct_answers": item.direct_answers,
        "difficult_direct_answer": item.difficult_direct_answer,
        "rationales": item.rationales,
    }
    return Record(item.question_id, image, question, solution, details=details)


def _files(sources: Sequence[Path]) -> list[Path]:
    files = []
    for source in sources:
        found = [source] if source.is_file() else sorted(source.glob("aokvqa_v1p0_*.json"))
        found = found or sorted([*source.glob("*.parquet"), *source.glob("data/*.parquet")])
        if not found:
            raise InputError(f"{source} is no file, nor a folder with aokvqa_v1p0_*.json or parquet files")
        files += found
    return files


def _parquet_rows(path: Path) -> Iterator[dict[str, object]]:
    try:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(32):
                yield from batch.to_pylist()
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def read_splits(sources: Sequence[Path], coco: Path | None, direct: bool) -> dict[str, Iterator[Record | Notice]]:
    parts: dict[str, list[Iterable[dict[str, object]]]] = {}
    for path in _files(sources):
        if path.suffix == ".parquet":
            split = path.stem.partition("-")[0]
            if split not in _SPLITS:
                raise InputError(f"the name of {path} must start with train, validation or test")
            parts.setdefault(_SPLITS[split], []).append(_parquet_rows(path))
            continue
        if coco is None:
            raise InputError("the JSON files hold no photos: give --coco, the folder with train2017 and val2017")
        rows = parse_json(path.read_bytes(), path)
        if not isinstance(rows, list) or not all(isinstance(r, dict) and str(r.get("split")) in _SPLITS for r in rows):
            raise InputError(f"{path} must be a list of rows, each with a split: train, val or test")
        for split in {row["split"] for row in rows}:
            parts.setdefault(_SPLITS[split], []).append([row for row in rows if row["split"] == split])
    photos = coco and PictureFolder(coco.parent if coco.name in ("train2017", "val2017", "test2017") else coco)

    def convert(_: str, row: dict[str, object], _repairs: list[str]) -> Record:
        if photos and "image" not in row:
            photo = _CocoPhoto.of(row)
            name = f"{photo.split}2017/{photo.image_id:012d}.jpg"
            return record_of(row, stored_picture(photos.read(name), name)[0], direct)
        return record_of(row, stored_picture(_EmbeddedPhoto.of(row).image.data, "its image")[0], direct)

    def named(split: str) -> Iterator[tuple[str, dict[str, object]]]:
        return ((str(row.get("question_id")), row) for row in chain.from_iterable(parts[split]))

    return {split: converted(named(split), convert) for split in in_order(parts)}
