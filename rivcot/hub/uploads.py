"""A folder as a Hub repository: which kind it is, which files go, and the card that goes with them."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    DatasetCard,
    EvalResult,
    HfApi,
    ModelCard,
    RepoCard,
    SpaceCard,
)
from huggingface_hub.errors import HfHubHTTPError

from dataset_scripts.reader import open_split, open_splits
from dataset_scripts.stored_pictures import untagged
from modeling_rivcot.limits import InputError

from ..outputs.provenance import MANIFEST, Provenance, files_in
from ..resources import model_identity, public_name
from ..scoring.grades import answer_key, grade
from ..scoring.prediction_files import made_by, read_predictions, refuse_other_questions
from ..scoring.scores import score
from ..scoring.tables import number, span
from .cards import fill, space_versions

CARD = "README.md"
_CARDS = {"dataset": DatasetCard, "model": ModelCard, "space": SpaceCard}
# Before records had settings, these held paths and could hold a token.
_ONCE_PRIVATE = ("notices.jsonl", "run.json", "model/run.json")
# What a loader would read beside the new files, or in their place.
_LOADED = re.compile(
    r"(data|conversations[\w-]*)/[^/]+\.parquet|(model/)?(adapter_config\.json|model\.safetensors(\.index\.json)?)"
)
_SCORES = (
    "exam_score",
    "f1",
    "direct_answer",
    "holds_answer",
    "vqa_accuracy",
    "anls",
    "box_accuracy",
    "box_precision",
    "box_mean_iou",
)


@dataclass(frozen=True)
class Upload:
    repo_id: str
    kind: str
    files: dict[str, Path]  # all but the card
    card: str
    record: str  # by which a later push knows the files of this one
    left_behind: list[str]


def _kind(folder: Path) -> str:
    if any(folder.glob("data/*.parquet")):
        open_splits(str(folder))
        return "dataset"
    if (folder / "app.py").is_file():
        return "space"
    if (folder / "config.json").is_file() and any(folder.glob("*.safetensors")):
        return "model"
    raise InputError(f"{folder} is not a built dataset, a finished model, an exported metric or an exported Space")


def _refuse_other_model(predictions: Path, folder: Path, made: Provenance) -> None:
    own = {model_identity(str(folder)), *([made.identity.get("model")] if made.command == "export model" else [])}
    if (predicted := made_by(predictions)) and predicted.identity.get("model") not in own:
        name = predicted.settings.get("served_model") or predicted.settings.get("model")
        raise InputError(f"{predictions} was predicted by another model{f' ({name})' * bool(name)} than {folder} holds")


def _listed_files(folder: Path, made: Provenance, kind: str) -> dict[str, Path]:
    names = [name for name in made.files if name != CARD and (made.settings or name not in _ONCE_PRIVATE)]
    if lost := set(names).difference(files_in(folder), ["notices.jsonl", "run.json"]):
        raise InputError(f"{folder} lacks {min(lost)}, which was written with it")
    for split in open_splits(str(folder)).values() if kind == "dataset" and not made.settings else ():
        if any(untagged(record.image) != record.image for record in split.records()):
            raise InputError(f"the pictures of {folder} still have their tags, such as GPS places: build it again")
    return {name: folder / name for name in names if (folder / name).is_file()}


def _add_results(card: RepoCard, repo_id: str, predictions: Path, dataset: str, split: str) -> None:
    refuse_other_questions(predictions, opened := open_split(dataset, split))
    key = answer_key(opened.records())
    graded = grade(read_predictions(predictions), key, str(predictions))
    result, name = score(graded), public_name(dataset)
    boxing = any(any(own.boxes) for own in graded.grades)
    names = [own for own in _SCORES if own in result.intervals and (boxing or not own.startswith("box_"))]
    card.data["model_name"] = repo_id.rpartition("/")[2]
    card.data["eval_results"] = [
        EvalResult("visual-question-answering", name, name, own, round(getattr(result, own), 4), dataset_split=split)
        for own in names
    ]
    scores = [(own, number(getattr(result, own)), span(result.intervals[own])) for own in names]
    detected = "box_accuracy" in names and any("locate" in record.details.get("made_by", {}) for record in key)
    section = fill("results.md", result=result, dataset=name, split=split, scores=scores, model_labelled=detected)
    card.text = f"{card.text.rstrip()}\n\n{section}"


def repository_name(name: str, token: str | None = None) -> str:
    """USER/NAME. A bare name is one of the user who is logged in."""
    if "/" not in name:
        with _reaching("model"):
            name = f"{HfApi(token=token).whoami()['name']}/{name}"
    _check_name(name)
    return name


def _check_name(repo_id: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", repo_id, re.ASCII) or re.search(r"--|\.\.|[.-]$", repo_id):
        raise InputError(f"a repository is named USER/NAME, not {repo_id!r}")


def prepare(folder: Path, repo_id: str, scored: tuple[Path, str, str] | None = None) -> Upload:
    """`scored` is a model's prediction file with its dataset and split. This sends and writes nothing."""
    _check_name(repo_id)
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not a folder with a {CARD}")
    kind, text = _kind(folder), (folder / CARD).read_text(encoding="utf-8")
    if not (made := Provenance.of(folder)) or not made.files:
        again = "push what `rivcot export model` writes" if kind == "model" else "write it again, or use `hf upload`"
        raise InputError(f"{folder} has no record of a finished output, which says what may be sent; {again}")
    if scored and kind != "model":
        raise InputError(f"--predictions is for a model, and {folder} is a {kind}")
    text = re.sub(r'\b(load_dataset|evaluate\.load)\("[^"]*"', rf'\1("{repo_id}"', text)
    text = re.sub(r"\b(from_pretrained|load_model)\(path\b", rf'\1("{repo_id}"', text)
    try:
        card = _CARDS[kind](text)
    except Exception as error:  # YAML's errors, or the client's own
        raise InputError(f"{folder / CARD} has invalid metadata: {' '.join(str(error).split())}") from None
    if scored:
        _refuse_other_model(scored[0], folder, made)
        _add_results(card, repo_id, *scored)
    unnamed = {key: own for key, own in space_versions().items() if kind == "space" and not card.data.get(key)}
    for key, own in unnamed.items():
        card.data[key] = own
    files = _listed_files(folder, made, kind)
    if "adapter_config.json" in files:
        _check_base(files["adapter_config.json"])
    record = replace(made, files={name: made.files[name] for name in files}).to_json()
    left = {name.partition("/")[0] if name.startswith("checkpoint-") else name for name in files_in(folder)}
    return Upload(
        repo_id, kind, files, card.content if scored or unnamed else text, record, sorted(left - {*files, CARD})
    )


def _check_base(config: Path) -> None:
    base = re.search(r'"base_model_name_or_path": *"([^"]*)"', config.read_text(encoding="utf-8"))
    if not base or Path(base[1]).exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", base[1]):
        raise InputError(
            "this adapter's base is a local folder, which others lack; push what `rivcot export model` writes"
        )


def _pushed_before(api: HfApi, upload: Upload) -> set[str]:
    with tempfile.TemporaryDirectory() as scratch:
        record = api.hf_hub_download(upload.repo_id, MANIFEST, repo_type=upload.kind, cache_dir=scratch)
        return set(json.loads(Path(record).read_bytes()).get("files", ()))


def push(upload: Upload, public: bool, token: str | None = None) -> tuple[str, bool]:
    """One commit, so that a reader never sees half of it. Gives the repository's address, and whether it is public."""
    api, where = HfApi(token=token), {"repo_id": upload.repo_id, "repo_type": upload.kind}
    sdk = "gradio" if upload.kind == "space" else None
    with _reaching(upload.kind):
        url = api.create_repo(**where, private=not public, exist_ok=True, space_sdk=sdk)  # type: ignore[arg-type]
        info: Any = api.repo_info(**where)  # type: ignore[arg-type]
        if not info.private and not public:
            raise InputError(f"{upload.repo_id} exists and is public; give --public to push to it. Nothing was sent")
        there = {sibling.rfilename for sibling in info.siblings or ()}
        ours = _pushed_before(api, upload) if MANIFEST in there else set()
        if others := sorted(filter(_LOADED.fullmatch, there - ours)):
            raise InputError(
                f"{upload.repo_id} holds {others[0]}, which no push of rivcot has listed, and which would be replaced "
                "or read with the new files. Delete it there, or choose another repository. Nothing was sent"
            )
        operations: list[CommitOperation] = [CommitOperationDelete(n) for n in sorted(ours & there - {*upload.files})]
        contents = {**upload.files, CARD: upload.card.encode(), MANIFEST: upload.record.encode()}
        operations += [CommitOperationAdd(name, content) for name, content in contents.items()]  # type: ignore[arg-type]
        api.create_commit(upload.repo_id, operations, repo_type=upload.kind, commit_message="Push with rivcot")
    return str(url), not info.private


@contextmanager
def _reaching(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except HfHubHTTPError as error:
        status = error.response.status_code
        hint = "; log in with `hf auth login`, with a token that may write there" * (status in (401, 403))
        if status == 402 and kind == "space":
            hint = "; this account's plan may not allow a Gradio Space"
        raise InputError(f"the Hub answered {status}: {error.server_message or 'no reason'}{hint}") from None
    except ValueError as error:
        raise InputError(f"the Hub refused the push: {' '.join(str(error).split())}") from None
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise InputError(f"the push did not reach the Hub ({type(error).__name__}); run it again") from None
