# `make reference` writes this file from the commands' settings.
import os
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, overload

from modeling_rivcot.limits import InputError as InputError
from modeling_rivcot.parts import Parts
from modeling_rivcot.trace import Trace
from rivcot.counterfactual.coct.command import TrainedTranslator
from rivcot.counterfactual.coct.translator import Translator as Translator
from rivcot.data.inspection import Inspection
from rivcot.data.results import BuiltDataset
from rivcot.experiments.command import Experiment
from rivcot.hub.command import Push
from rivcot.inference.fields import Filled
from rivcot.inference.loading import load_model as load_model
from rivcot.inference.predictions import Predictions
from rivcot.integrations.running import Running
from rivcot.labelling.command import LabelEstimate, LabelledDataset, SearchEstimate
from rivcot.labelling.refining.command import ExportedRows
from rivcot.outputs.settings import Output
from rivcot.scoring.checks.crops_and_options import CropCheck, OptionCheck
from rivcot.scoring.checks.zoom_verdict import ZoomCheck
from rivcot.scoring.command import Baselines
from rivcot.scoring.results import Comparison, Scores
from rivcot.training.collator import CropCollator as CropCollator
from rivcot.training.command import train as train
from rivcot.training.grpo.trainer import RivCotGRPOTrainer as RivCotGRPOTrainer
from rivcot.training.trainer import RivCotTrainer as RivCotTrainer

_Text: TypeAlias = str | os.PathLike[str]
__version__: str
COMMANDS: Parts[object]
PUBLIC: Parts[object]

def ask(
    image: object,
    question: _Text = "",
    *,
    also: object | Sequence[object] = ...,
    schema: object = None,
    option: _Text | Sequence[_Text] = ...,
    save: _Text | None = None,
    stream: Callable[..., object] | None = None,
    overwrite: bool = False,
    model: _Text | None = None,
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    base_url: _Text | None = None,
    served_model: _Text | None = None,
    api_key_env: _Text | None = None,
    locator_model: _Text | None = None,
    timeout: float = 300,
    retries: int = 4,
    fast: bool = False,
    format: str | None = None,
    prompt: _Text | None = None,
    notation: str | None = None,
    locator: str | None = None,
    detector: _Text | None = None,
    threshold: float | None = None,
    max_crops: int = 8,
    max_new_tokens: int = 512,
    constrained: bool = True,
    samples: int = 1,
    seed: int = 0,
    temperature: float | None = None,
) -> Trace | Filled:
    """Ask a question about a picture or a document, or fill a schema's fields from it."""

def app(
    *,
    host: _Text = "127.0.0.1",
    port: int | None = None,
    model: _Text | None = None,
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    base_url: _Text | None = None,
    served_model: _Text | None = None,
    api_key_env: _Text | None = None,
    locator_model: _Text | None = None,
    timeout: float = 300,
    retries: int = 4,
    fast: bool = False,
    format: str | None = None,
    prompt: _Text | None = None,
    notation: str | None = None,
    locator: str | None = None,
    detector: _Text | None = None,
    threshold: float | None = None,
) -> Running:
    """Ask about pictures in the browser, and watch the boxes and crops arrive."""

def serve(
    *,
    name: _Text | None = None,
    port: int = 8000,
    model: _Text | None = None,
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    base_url: _Text | None = None,
    served_model: _Text | None = None,
    api_key_env: _Text | None = None,
    locator_model: _Text | None = None,
    timeout: float = 300,
    retries: int = 4,
    fast: bool = False,
    format: str | None = None,
    prompt: _Text | None = None,
    notation: str | None = None,
    locator: str | None = None,
    detector: _Text | None = None,
    threshold: float | None = None,
    max_crops: int = 8,
    max_new_tokens: int = 512,
    constrained: bool = True,
    allow_urls: bool = False,
    picture_folder: _Text | None = None,
    max_megapixels: float = 64,
    host: _Text = "127.0.0.1",
    api_key: _Text | None = None,
    batch_size: int = 16,
    max_queue: int = 64,
    max_body_mb: float = 32,
    max_prompt_tokens: int = 4096,
) -> Running:
    """Answer OpenAI's chat completions, with the crops taken inside; with --base-url, as a proxy."""

@overload
def build(
    kind: Literal["table"],
    /,
    file: object,
    *,
    out: _Text | None = None,
    images: _Text | None = None,
    column: _Text | Sequence[_Text] | dict[str, str] = ...,
    boxes: str | None = None,
    annotations: _Text | None = None,
    answers: str | None = None,
    sheet: _Text | None = None,
    encoding: _Text | None = None,
    credit: _Text | None = None,
    license: _Text | None = None,
    overwrite: bool = False,
) -> BuiltDataset:
    """Your own CSV, TSV, XLSX, JSON, JSONL or parquet file, conversations, or a Hugging Face dataset."""

@overload
def build(
    kind: Literal["drivingvqa"],
    /,
    *,
    source: _Text | None = None,
    out: _Text = ...,
    holdout: float = 0.0,
    wording: _Text | None = None,
    overwrite: bool = False,
) -> BuiltDataset:
    """DrivingVQA, or anything in its raw format."""

@overload
def build(
    kind: Literal["scenes"],
    /,
    *,
    out: _Text = ...,
    train: int = 400,
    validation: int = 50,
    test: int = 100,
    seed: int = 0,
    overwrite: bool = False,
) -> BuiltDataset:
    """Drawn road scenes with exact boxes."""

@overload
def build(
    kind: Literal["aokvqa"],
    /,
    *,
    source: _Text | Sequence[_Text] = ...,
    coco: _Text | None = None,
    direct: bool = False,
    out: _Text = ...,
    overwrite: bool = False,
) -> BuiltDataset:
    """A-OKVQA, from its JSON with COCO's photos, or from parquet."""

@overload
def build(
    kind: Literal["visual-cot"],
    /,
    files: _Text | Sequence[_Text],
    *,
    images: _Text | None = None,
    split: str = "train",
    out: _Text = ...,
    overwrite: bool = False,
) -> BuiltDataset:
    """Visual-CoT's JSONL files."""

@overload
def build(
    kind: Literal["vstar"], /, source: _Text, *, seed: int = 0, out: _Text = ..., overwrite: bool = False
) -> BuiltDataset:
    """V*Bench, with its options shuffled."""

@overload
def build(
    kind: Literal["vcr"],
    /,
    *,
    source: _Text,
    split: str | Sequence[str] = ...,
    out: _Text = ...,
    overwrite: bool = False,
) -> BuiltDataset:
    """Visual Commonsense Reasoning, as one question for the answer and one for the rationale."""

@overload
def build(kind: Literal["cvqa"], /, *, source: _Text, out: _Text = ..., overwrite: bool = False) -> BuiltDataset:
    """C-VQA, as pairs of an original and a counterfactual question."""

@overload
def build(kind: Literal["bingo"], /, *, source: _Text, out: _Text = ..., overwrite: bool = False) -> BuiltDataset:
    """Bingo, whose open answers need a judge."""

@overload
def build(
    kind: Literal["gqa"],
    /,
    *,
    source: _Text,
    images: _Text,
    scene_graphs: _Text | None = None,
    limit: int = 2000,
    seed: int = 0,
    out: _Text = ...,
    overwrite: bool = False,
) -> BuiltDataset:
    """A sample of GQA's questions with their programs, as examples for `predict --prompting gqa`."""

@overload
def build(
    kind: Literal["cobra"],
    /,
    *,
    pairs: int = 500,
    test_share: float = 0.2,
    per_picture: int = 4,
    controls: float = 0.15,
    rules: _Text | Sequence[_Text] | None = None,
    templates: _Text | Sequence[_Text] | None = None,
    originals_only: bool = False,
    seed: int = 0,
    device: _Text | None = None,
    out: _Text = ...,
    bias: float = 0.0,
    overwrite: bool = False,
    llm: _Text | None = None,
    base_url: _Text | None = None,
    api_key_env: _Text | None = None,
    text_only: bool = False,
    concurrency: int = 8,
    timeout: float = 60,
    retries: int = 4,
    inpainter: _Text = "stable-diffusion-v1-5/stable-diffusion-inpainting",
    controlnet: _Text = "lllyasviel/control_v11f1p_sd15_depth",
    depth: _Text = "depth-anything/Depth-Anything-V2-Small-hf",
    steps: int = 30,
    style: _Text | None = None,
    coco: _Text | None = None,
    gqa: _Text | None = None,
    visual_genome: _Text | None = None,
    captions: _Text | None = None,
    images: _Text | None = None,
    painter: str | None = None,
    checker: _Text = "google/siglip-base-patch16-224",
    detector: _Text = "google/owlvit-base-patch32",
) -> BuiltDataset:
    """Counterfactual pairs; with no source, of drawn scenes."""

def label(
    dataset: _Text,
    *,
    relabel: bool = False,
    cache: _Text | None = None,
    dry_run: bool = False,
    batch_size: int = 8,
    device: _Text | None = None,
    stages: str | Sequence[str] = ...,
    vocabulary: _Text | None = None,
    wording: _Text | None = None,
    language: _Text = "English",
    out: _Text,
    split: _Text | Sequence[_Text] | None = None,
    from_answers: bool = False,
    overwrite: bool = False,
    detector: _Text = "google/owlvit-base-patch32",
    threshold: float | None = None,
    llm: _Text | None = None,
    base_url: _Text | None = None,
    api_key_env: _Text | None = None,
    text_only: bool = False,
    concurrency: int = 8,
    timeout: float = 60,
    retries: int = 4,
    keep: int = 5,
    model: _Text = "HuggingFaceTB/SmolVLM-256M-Instruct",
    margin: float = 3.0,
    scene_size: int | None = None,
    crop_size: int | None = None,
    dtype: str | None = None,
) -> LabelledDataset | LabelEstimate | SearchEstimate:
    """Give a dataset entities, boxes and interleaved explanations."""

@overload
def refine(
    kind: Literal["export"],
    /,
    dataset: _Text,
    *,
    format: str,
    out: _Text,
    split: _Text | Sequence[_Text] | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> ExportedRows | BuiltDataset:
    """Write the rows for a tool, the least confident first."""

@overload
def refine(
    kind: Literal["import"], /, file: _Text, *, dataset: _Text, out: _Text, overwrite: bool = False
) -> ExportedRows | BuiltDataset:
    """Write the dataset again with the tool's edits."""

def inspect(dataset: _Text, *, out: _Text | None = None, limit: int = 1000, overwrite: bool = False) -> Inspection:
    """Give a dataset's statistics, warnings and gallery."""

def predict(
    dataset: _Text,
    *,
    blind: bool = False,
    split: _Text,
    out: _Text,
    crops: str = "predicted",
    shift: float = 0.0,
    overwrite: bool = False,
    model: _Text | None = None,
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    base_url: _Text | None = None,
    served_model: _Text | None = None,
    api_key_env: _Text | None = None,
    locator_model: _Text | None = None,
    timeout: float = 300,
    retries: int = 4,
    fast: bool = False,
    format: str | None = None,
    prompt: _Text | None = None,
    notation: str | None = None,
    locator: str | None = None,
    detector: _Text | None = None,
    threshold: float | None = None,
    max_crops: int = 8,
    max_new_tokens: int = 512,
    constrained: bool = True,
    samples: int = 1,
    seed: int = 0,
    temperature: float | None = None,
    batch_size: int = 32,
    prompting: str | None = None,
    examples: _Text | None = None,
    examples_split: _Text = "train",
    pairs: int = 12,
    translator: _Text | None = None,
    choose: str = "similar",
    originals_only: bool = False,
    example_size: int | None = None,
) -> Predictions | None:
    """Answer every question of a split; resumes, and shards under torchrun."""

def score(
    file: _Text,
    *,
    dataset: _Text,
    split: _Text,
    boxes: str | None = None,
    column: _Text | Sequence[_Text] | dict[str, str] = ...,
    sheet: _Text | None = None,
    judge: _Text | None = None,
    judge_url: _Text | None = None,
    judge_api_key_env: _Text | None = None,
    judge_concurrency: int | None = None,
    judge_timeout: float | None = None,
    wording: _Text | None = None,
) -> Scores:
    """Score a prediction file, with intervals and breakdowns."""

def compare(
    files: _Text | Sequence[_Text],
    *,
    dataset: _Text,
    split: _Text,
    boxes: str | None = None,
    column: _Text | Sequence[_Text] | dict[str, str] = ...,
    sheet: _Text | None = None,
    metric: str = "exam_score",
    all_pairs: bool = False,
    judge: _Text | None = None,
    judge_url: _Text | None = None,
    judge_api_key_env: _Text | None = None,
    judge_concurrency: int | None = None,
    judge_timeout: float | None = None,
    wording: _Text | None = None,
) -> Comparison:
    """Give the paired differences between prediction files."""

def baseline(
    dataset: _Text, *, split: _Text, counted_on: _Text = "train", out: _Text | None = None, overwrite: bool = False
) -> Baselines:
    """Give the scores of chance and of the commonest answer."""

@overload
def check(
    kind: Literal["crops"],
    /,
    dataset: _Text,
    *,
    split: _Text,
    out: _Text,
    shifts: float | Sequence[float] = ...,
    overwrite: bool = False,
    model: _Text | None = None,
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    base_url: _Text | None = None,
    served_model: _Text | None = None,
    api_key_env: _Text | None = None,
    locator_model: _Text | None = None,
    timeout: float = 300,
    retries: int = 4,
    fast: bool = False,
    format: str | None = None,
    prompt: _Text | None = None,
    notation: str | None = None,
    locator: str | None = None,
    detector: _Text | None = None,
    threshold: float | None = None,
    max_crops: int = 8,
    max_new_tokens: int = 512,
    constrained: bool = True,
    samples: int = 1,
    seed: int = 0,
    temperature: float | None = None,
    batch_size: int = 32,
) -> CropCheck | OptionCheck | ZoomCheck:
    """Score with predicted, oracle, blank, another picture's and shifted crops."""

@overload
def check(
    kind: Literal["options"],
    /,
    dataset: _Text,
    *,
    split: _Text,
    out: _Text,
    overwrite: bool = False,
    model: _Text | None = None,
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    base_url: _Text | None = None,
    served_model: _Text | None = None,
    api_key_env: _Text | None = None,
    locator_model: _Text | None = None,
    timeout: float = 300,
    retries: int = 4,
    fast: bool = False,
    format: str | None = None,
    prompt: _Text | None = None,
    notation: str | None = None,
    locator: str | None = None,
    detector: _Text | None = None,
    threshold: float | None = None,
    max_crops: int = 8,
    max_new_tokens: int = 512,
    constrained: bool = True,
    samples: int = 1,
    seed: int = 0,
    temperature: float | None = None,
    batch_size: int = 32,
) -> CropCheck | OptionCheck | ZoomCheck:
    """Move every option, and count how often the answer follows."""

@overload
def check(
    kind: Literal["zoom"],
    /,
    dataset: _Text,
    *,
    split: _Text,
    out: _Text | None = None,
    limit: int = 40,
    seed: int = 0,
    letters: bool = False,
    tiling: bool = True,
    overwrite: bool = False,
    model: _Text = "HuggingFaceTB/SmolVLM-500M-Instruct",
    device: _Text | None = None,
    dtype: str | None = None,
    scene_size: int | None = None,
    crop_size: int | None = None,
    batch_size: int = 8,
) -> CropCheck | OptionCheck | ZoomCheck:
    """Before training: score a stock model on the scene, with any gold crops, with `auto`, and on its full tiling."""

def translator(
    dataset: _Text,
    *,
    out: _Text,
    steps: int = 1000,
    without: str | Sequence[str] = ...,
    seed: int = 0,
    overwrite: bool = False,
) -> TrainedTranslator:
    """Train the model that predicts a question's program, for CoCT."""

def experiment(
    config: _Text,
    *,
    dataset: _Text | None = None,
    out: _Text | None = None,
    dry_run: bool = False,
    model: _Text | None = None,
    seeds: int | Sequence[int] | None = None,
    launcher: _Text | None = None,
    wording: _Text | None = None,
    harness: _Text | None = None,
    overwrite: bool = False,
) -> Experiment:
    """Train, predict, score and compare formats by seeds, or score ways of prompting on benchmarks; resumes."""

def report(
    files: _Text | Sequence[_Text],
    *,
    dataset: _Text,
    split: _Text,
    boxes: str | None = None,
    column: _Text | Sequence[_Text] | dict[str, str] = ...,
    sheet: _Text | None = None,
    out: _Text,
    overwrite: bool = False,
    judge: _Text | None = None,
    judge_url: _Text | None = None,
    judge_api_key_env: _Text | None = None,
    judge_concurrency: int | None = None,
    judge_timeout: float | None = None,
    wording: _Text | None = None,
) -> Output:
    """Write one HTML file with the scores, and each question's boxes and crops."""

@overload
def export(
    kind: Literal["model"],
    /,
    *,
    model: _Text = "starter",
    out: _Text,
    dtype: str | None = None,
    overwrite: bool = False,
) -> Output:
    """Merged weights with their remote code."""

@overload
def export(kind: Literal["space"], /, *, model: _Text = "starter", out: _Text, overwrite: bool = False) -> Output:
    """The app with its model, as a Hugging Face Space."""

@overload
def export(kind: Literal["metrics"], /, *, out: _Text = ..., overwrite: bool = False) -> Output:
    """One folder for each evaluate module."""

@overload
def export(
    kind: Literal["leaderboard"],
    /,
    *,
    dataset: _Text,
    split: _Text,
    multiple_choice: _Text | None = None,
    direct_answer: _Text | None = None,
    out: _Text,
    overwrite: bool = False,
) -> Output:
    """Predictions as the file that A-OKVQA's leaderboard takes."""

def push(
    folder: _Text,
    repo_id: _Text,
    *,
    public: bool = False,
    dry_run: bool = False,
    predictions: _Text | None = None,
    dataset: _Text | None = None,
    split: _Text | None = None,
) -> Push:
    """Upload a dataset, a model, a metric or a Space to the Hub."""
