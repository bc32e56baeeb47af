"""The builder for A-OKVQA: the official JSON with COCO's photos, or the Hub's parquet copy."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Passage, Question, Solution

from ..box_conventions import stored_picture
from ..picture_paths import PictureFolder
from ..raw_files import download_source
from ..raw_json import field_of, parse_json, texts_of
from ..reader import in_order
from ..record import Notice, Record, converted

HUB_ID = "HuggingFaceM4/A-OKVQA"
_BLANK = "(blank)"  # the official files have empty choices
_SPLITS = {"train": "train", "val": "validation", "validation": "validation", "test": "test"}


def download() -> Path:
    return download_source(HUB_ID, ["data/*.parquet"])


def record_of(item: Any, image: bytes, direct: bool = False) -> Record:
    """One row, as a multiple-choice question or else for a direct answer. The longest rationale is its explanation."""
    if isinstance(listed := field_of(item, "direct_answers", str | list, []), str):  # the Hub's copy spells the list
        try:
            item = {**item, "direct_answers": ast.literal_eval(listed or "[]")}
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise InputError(f"its direct_answers are not a list: {listed!r:.80}") from None
    choices = texts_of(item, "choices")
    question = Question((field_of(item, "question", str),), tuple(text.strip() or _BLANK for text in choices))
    given, rationales = texts_of(item, "direct_answers", []), texts_of(item, "rationales", [])
    answers: tuple[str, ...] = ()
    if direct:
        question, answers = Question(question.parts), tuple(text for text, _ in Counter(given).most_common())
    elif (index := item.get("correct_choice_idx")) is not None:
        if not isinstance(index, int) or not 0 <= index < len(question.options):
            raise InputError(f"its correct_choice_idx {index!r} is not one of its choices")
        answers = (question.letters[index],)
    explanation = max(rationales, key=len, default="").strip()
    solution = Solution(answers, explanation, (), (Passage(explanation),) if explanation else ())
    difficult = field_of(item, "difficult_direct_answer", bool, False)
    details = {
        "choices": choices,
        "direct_answers": given,
        "difficult_direct_answer": difficult,
        "rationales": rationales,
    }
    return Record(field_of(item, "question_id", str), image, question, solution, details=details)


def _files(sources: Sequence[Path]) -> list[Path]:
    files = []
    for source in sources:
        found = [source] if source.is_file() else sorted(source.glob("aokvqa_v1p0_*.json"))
        if not (found := found or sorted([*source.glob("*.parquet"), *source.glob("data/*.parquet")])):
            raise InputError(f"{source} is no file, nor a folder with aokvqa_v1p0_*.json or parquet files")
        files += found
    return files


def _parquet_rows(path: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(32):
                yield from batch.to_pylist()
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def read_splits(sources: Sequence[Path], coco: Path | None, direct: bool) -> dict[str, Iterator[Record | Notice]]:
    parts: dict[str, list[Any]] = {}
    for path in _files(sources):
        if path.suffix == ".parquet":
            if (split := path.stem.partition("-")[0]) not in _SPLITS:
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

    def convert(_: str, item: Any, _repairs: list[str]) -> Record:
        if photos and "image" not in item:
            name = f"{item['split']}2017/{field_of(item, 'image_id', int):012d}.jpg"
            return record_of(item, stored_picture(photos.read(name), name)[0], direct)
        image = field_of(field_of(item, "image", dict), "bytes", bytes)
        return record_of(item, stored_picture(image, "its image")[0], direct)

    def named(split: str) -> Iterator[tuple[str, Any]]:
        return ((str(row.get("question_id")), row) for rows in parts[split] for row in rows)

    return {split: converted(named(split), convert) for split in in_order(parts)}
