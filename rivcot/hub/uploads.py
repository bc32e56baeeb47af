"""A folder as a Hub repository: which kind it is, which files go, and the card that goes with them."""

import re
from dataclasses import dataclass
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
from modeling_rivcot.limits import InputError

from ..scoring.grades import answer_key, grade
from ..scoring.scores import score
from ..scoring.tables import number, span
from ..storage.prediction_files import read_predictions
from ..storage.resources import public_name
from .cards import fill, space_versions

CARD = "README.md"
_CARDS = {"dataset": DatasetCard, "model": ModelCard, "space": SpaceCard}
# Hidden files, caches, a run's checkpoints, and pickles, of which the training arguments can hold a token.
_STAYS = re.compile(r"(^|/)(\.|_cache/|__pycache__/|checkpoint-\d+/|runs/)|\.(lock|pt|pth|pkl)$|training_args\.bin$")
# What an earlier push may have left, and what a loader would read beside the new files.
_STALE = re.compile(
    r"(data|conversations)/[^/]+\.parquet|(model/)?(adapter_config\.json|[^/]+\.safetensors(\.index\.json)?)"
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


def _kind(folder: Path) -> str:
    if any(folder.glob("data/*.parquet")):
        open_splits(str(folder))
        return "dataset"
    if (folder / "app.py").is_file():
        return "space"
    if (folder / "config.json").is_file() and any(folder.glob("*.safetensors")):
        return "model"
    raise InputError(f"{folder} is not a built dataset, a finished model, an exported metric or an exported Space")


def _add_results(card: RepoCard, repo_id: str, predictions: Path, dataset: str, split: str) -> None:
    key = answer_key(open_split(dataset, split).records())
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


def prepare(folder: Path, repo_id: str, scored: tuple[Path, str, str] | None = None) -> Upload:
    """`scored` is a model's prediction file with its dataset and split. This sends and writes nothing."""
    if not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", repo_id, re.ASCII) or re.search(r"--|\.\.|[.-]$", repo_id):
        raise InputError(f"a repository is named USER/NAME, not {repo_id!r}")
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not a folder with a {CARD}")
    kind, text = _kind(folder), (folder / CARD).read_text(encoding="utf-8")
    if scored and kind != "model":
        raise InputError(f"--predictions is for a model, and {folder} is a {kind}")
    text = re.sub(r'\b(load_dataset|evaluate\.load)\("[^"]*"', rf'\1("{repo_id}"', text)
    text = re.sub(r"\bfrom_pretrained\(path\b", f'from_pretrained("{repo_id}"', text)
    try:
        card = _CARDS[kind](text)
    except Exception as error:  # YAML's errors, or the client's own
        raise InputError(f"{folder / CARD} has invalid metadata: {' '.join(str(error).split())}") from None
    if scored:
        _add_results(card, repo_id, *scored)
    unnamed = {key: own for key, own in space_versions().items() if kind == "space" and not card.data.get(key)}
    for key, own in unnamed.items():
        card.data[key] = own
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    files = {name: path for name, path in paths.items() if name != CARD and not _STAYS.search(name)}
    if "adapter_config.json" in files:
        _check_base(files["adapter_config.json"])
    return Upload(repo_id, kind, files, card.content if scored or unnamed else text)


def _check_base(config: Path) -> None:
    base = re.search(r'"base_model_name_or_path": *"([^"]*)"', config.read_text(encoding="utf-8"))
    if not base or Path(base[1]).exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", base[1]):
        raise InputError(
            "this adapter's base is a local folder, which others lack; push what `rivcot export model` writes"
        )


def push(upload: Upload, public: bool) -> tuple[str, bool]:
    """One commit, so that a reader never sees half of it. Gives the repository's address, and whether it is public."""
    api, where = HfApi(), {"repo_id": upload.repo_id, "repo_type": upload.kind}
    sdk = "gradio" if upload.kind == "space" else None
    try:
        url = api.create_repo(**where, private=not public, exist_ok=True, space_sdk=sdk)  # type: ignore[arg-type]
        info: Any = api.repo_info(**where)  # type: ignore[arg-type]
        if not info.private and not public:
            raise InputError(f"{upload.repo_id} exists and is public; give --public to push to it. Nothing was sent")
        there = [sibling.rfilename for sibling in info.siblings or ()]
        operations: list[CommitOperation] = [
            CommitOperationDelete(n) for n in there if _STALE.fullmatch(n) and n not in upload.files
        ]
        operations += [CommitOperationAdd(name, path) for name, path in upload.files.items()]
        operations.append(CommitOperationAdd(CARD, upload.card.encode()))
        api.create_commit(upload.repo_id, operations, repo_type=upload.kind, commit_message="Push with rivcot")
    except InputError:
        raise
    except HfHubHTTPError as error:
        status = error.response.status_code
        hint = "; log in with `hf auth login`, with a token that may write there" * (status in (401, 403))
        if status == 402 and upload.kind == "space":
            hint = "; this account's plan may not allow a Gradio Space"
        raise InputError(f"the Hub answered {status}: {error.server_message or 'no reason'}{hint}") from None
    except ValueError as error:
        raise InputError(f"the Hub refused the push: {' '.join(str(error).split())}") from None
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise InputError(f"the push did not reach the Hub ({type(error).__name__}); run it again") from None
    return str(url), not info.private
