"""Reading any tool's predictions as a table: which field is the id, which the reply, and which the boxes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from dataset_scripts.sources.table.cells import structure
from dataset_scripts.sources.table.columns import Columns, Row, folded, is_empty
from dataset_scripts.sources.table.files import read_rows
from dataset_scripts.sources.table.hub_datasets import dataset_rows, is_dataset, open_dataset
from modeling_rivcot.limits import InputError

from .prediction_files import PREDICTION_VERSION, PredictionRow

# In each, the first that a row has is read.
ID_KEYS = ("id", "question_id", "questionId", "qid", "sample_id", "uid", "index", "idx")
TEXT_KEYS = (
    *("text", "prediction", "pred", "response", "output", "model_output", "model_response", "generated_text"),
    *("completion", "reply", "predict", "model_answer", "predicted_answer", "pred_answer", "pred_ans", "resps"),
    *("filtered_resps", "multiple_choice", "direct_answer"),
)
_USUAL = {folded(key): key for key in (*ID_KEYS, *TEXT_KEYS, "custom_id", "doc_id", "answer", "boxes")}


class _Fields(Columns):
    """Every field under its own name, since a row may hold anything. Those that the user names get `*` before ours."""

    lone_value = "prediction"

    def __init__(self, headers: Mapping[str, str]) -> None:
        super().__init__(headers, required=("id", "text"), optional=("boxes",), letters=False)

    def found(self, headers: Iterable[object]) -> int:
        own = list(map(folded, headers))
        ids = any(self.chosen.get(name) == "id" or _USUAL.get(name) in ID_KEYS for name in own)
        return ids + any(self.chosen.get(name) == "text" or _USUAL.get(name) in (*TEXT_KEYS, "answer") for name in own)

    def check(self, headers: Sequence[object], where: object) -> None:
        self.check_chosen(headers, where)

    def names(self, headers: Sequence[object]) -> list[str | None]:
        named = {**_USUAL, **{header: f"*{name}" for header, name in self.chosen.items()}}
        return [None if is_empty(header) else named.get(folded(header), str(header).strip()) for header in headers]


def _raw_rows(path: Path, headers: Mapping[str, str], sheet: str | None, split: str | None) -> Iterator[Row]:
    """A file that holds the rows of several splits gives those of `split`."""
    fields = _Fields(headers)
    if is_dataset(path):
        return dataset_rows(open_dataset(path, sheet, path), fields, path)
    return read_rows(path, fields, sheet, None, likely=split, any_name=True)


def _id_of(row: Mapping[str, Any]) -> object:
    """lmms-eval keeps the dataset's row under `doc`. In OpenAI's batch files, `id` is the request's own."""
    if "*id" in row or ("custom_id" in row and "text" not in row):
        return row.get("*id", row.get("custom_id"))
    own = row["doc"] if isinstance(row.get("doc"), dict) else {}
    return next((source[key] for source in (row, own) for key in ID_KEYS if source.get(key) is not None), None)


def _text_key(row: Mapping[str, Any]) -> str:
    keys = [key for key in TEXT_KEYS if key in row]
    if "*text" in row or (keys[:1] == ["text"] and "format_version" in row):
        return "*text" if "*text" in row else "text"
    if keys[:1] == ["text"] and keys[1:] and row["text"] != row[keys[1]]:
        if "id" not in row:  # LLaVA's question files have the question there
            return keys[1]
        raise InputError(f"its reply could be `text` or `{keys[1]}`; name it, as in --column text={keys[1]}")
    # Beside a question or any other text, `answer` is as likely the gold one, which would score perfectly.
    if not keys and "answer" in row and row.keys() <= {"answer", "image_id", "score", "confidence", *ID_KEYS}:
        return "answer"
    if not keys:
        raise InputError(f"it needs a `text`, and has only {', '.join(row):.200}; --column text=FIELD names its reply")
    return keys[0]


def _text_of(row: Mapping[str, Any]) -> str:
    value = row[key := _text_key(row)]
    if isinstance(value, dict):  # a chat completion, perhaps in the envelope of OpenAI's batch files
        match value.get("body", value):
            case {"choices": [{"message": {"content": content}}]}:
                value = content
            case {"error": _}:
                value = None
    while key != "text" and isinstance(value, list) and len(value) == 1:
        value = value[0]
    listed = isinstance(value, list) and key != "text" and not key.endswith("resps")  # those are several samples
    if listed and all(isinstance(own, str) and len(own) == 1 for own in value):
        value = ", ".join(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        name = key.lstrip("*")
        raise InputError(f"its `{name}` must be a string, not {value!r:.80}; --column text={name}.FIELD goes deeper")
    return "" if value is None else str(value)


def _checked(row: dict[str, Any], place: int) -> PredictionRow:
    if str(row.get("format_version", PREDICTION_VERSION)) != str(PREDICTION_VERSION):
        raise InputError(
            f"it has format version {row['format_version']}, and we read {PREDICTION_VERSION}: upgrade rivcot"
        )
    row = {key: value for key, value in row.items() if key not in ("place", "in_order")}
    text, id_ = _text_of(row), _id_of(row)
    if id_ is None and type(row.get("doc_id")) is int:  # lmms-eval counts the split's rows from 0
        id_, row["place"] = f"doc_id {row['doc_id']}", row["doc_id"]
    elif id_ is None:
        id_, row["place"], row["in_order"] = f"row {place + 1}", place, True
    if isinstance(id_, bool) or not isinstance(id_, str | int) or id_ == "":
        raise InputError("it needs an `id`, as a string or a whole number; --column id=FIELD names another field")
    boxes = row.get("*boxes", row.get("boxes"))
    row["boxes"] = None if boxes == "" else structure(boxes, "boxes")  # a table's cells are texts
    if isinstance(invalid := row.get("invalid_boxes"), str):
        row["invalid_boxes"] = int(invalid) if invalid.isdecimal() else invalid or None
    if not isinstance(row["boxes"], list | None) or not isinstance(row.get("invalid_boxes"), int | None):
        raise InputError("`boxes` must be a list of boxes, and `invalid_boxes` a count")
    if boxes is None:
        del row["boxes"]
    return cast(PredictionRow, {**row, "id": str(id_), "text": text})


def read_file(path: Path, headers: Mapping[str, str], sheet: str | None, split: str | None) -> Iterator[PredictionRow]:
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no prediction file {path}")
    kinds = set[bool]()
    for place, row in enumerate(_raw_rows(path, headers, sheet, split)):
        try:
            if row.fault:
                raise InputError(row.fault)
            checked = _checked(row.cells, place)
            kinds.add("in_order" in checked)
            if len(kinds) > 1:
                raise InputError("only some of the rows have an `id`")
            yield checked
        except InputError as error:
            raise InputError(f"{path}, {row.place}: {error}") from None
