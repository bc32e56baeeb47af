"""The settings that several workflows have in common."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import FORMATS, PLAIN, Decoding
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import NOTATIONS

from ..locators import DEFAULT_DETECTOR, NAMES
from ..storage.resources import DEFAULT_MODEL
from ..wording import Wording
from .interface import part_of, setting

if TYPE_CHECKING:
    from evaluate_metrics.reasoning_judge.judge_calls import JudgeOptions

    from ..client.chat import Server

DTYPES = ("float32", "bfloat16", "float16")
MODEL_HELP = "a checkpoint, an adapter, a Hub name, or starter"
DEVICE_HELP = "cpu, cuda, cuda:N or mps (default: the best there is)"
DATASET_HELP = "a folder that `rivcot build` wrote, or a Hub name"
MODEL_GROUP, _DECODING = "the model", "decoding"
_SERVER = "through an OpenAI-compatible server"
_KEY = "the variable that holds the server's key (default: OPENAI_API_KEY, for OpenAI or OPENAI_BASE_URL alone)"
_LOCATOR = "where to look"
_JUDGE = "a language model that judges the reasoning, and reads unparsed replies"
_LLM = "a language model in place of the rules"


@dataclass(frozen=True)
class ModelSettings:
    model: str | None = setting(None, f"{MODEL_HELP} (default: {DEFAULT_MODEL})", group=MODEL_GROUP)
    device: str | None = setting(None, f"{DEVICE_HELP}; auto spreads it over all GPUs", group=MODEL_GROUP)
    dtype: str | None = setting(
        None, "by default bfloat16 on a GPU that has it, and else float32", choices=DTYPES, group=MODEL_GROUP
    )


@dataclass(frozen=True)
class LocatorSettings:
    locator: str | None = setting(
        None, "who chooses the crops; by default a checkpoint's own, or else auto", choices=NAMES, group=_LOCATOR
    )
    detector: str | None = setting(
        None, f"OWL-ViT, OWLv2 or GroundingDINO (default: {DEFAULT_DETECTOR})", metavar="NAME", group=_LOCATOR
    )
    threshold: float | None = setting(
        None, "the least confidence of the detector's box (default: its own)", group=_LOCATOR
    )

    def __post_init__(self) -> None:
        if self.locator != "detector" and (self.detector, self.threshold) != (None, None):
            raise InputError("--detector and --threshold need --locator detector")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {self.threshold}")


@dataclass(frozen=True)
class ServerSettings:
    base_url: str | None = setting(None, "such as http://127.0.0.1:8000/v1", metavar="URL", group=_SERVER)
    served_model: str | None = setting(
        None, "the model's name there (default: --model, or the server's only one)", metavar="NAME", group=_SERVER
    )
    api_key_env: str | None = setting(None, _KEY, metavar="NAME", group=_SERVER)
    locator_model: str | None = setting(
        None, f"the small model here that places crops (default: {DEFAULT_MODEL})", metavar="MODEL", group=_SERVER
    )
    timeout: float = setting(300, "seconds for each request", metavar="SECONDS", group=_SERVER)
    retries: int = setting(4, "for each request", group=_SERVER)


@dataclass(frozen=True)
class TileSettings(ModelSettings):
    scene_size: int | None = setting(
        None, "for a stock model, the side of the scene (default: its own)", metavar="PIXELS", group=MODEL_GROUP
    )
    crop_size: int | None = setting(
        None, "for a stock model, the side of a crop (default: the scene's)", metavar="PIXELS", group=MODEL_GROUP
    )


@dataclass(frozen=True)
class AskingSettings(LocatorSettings, TileSettings):
    fast: bool = setting(False, "on a CPU, compute in 8 or 16 bits; an answer may change", group=MODEL_GROUP)
    format: str | None = setting(
        None,
        "for a stock model, how it is asked; by default plain",
        choices=(PLAIN, *FORMATS),
        group=MODEL_GROUP,
    )
    prompt: str | None = setting(None, "for a stock model, the prompt, with {question}", group=MODEL_GROUP)
    notation: str | None = setting(
        None, "for a stock model, how it writes boxes", choices=tuple(NOTATIONS), group=MODEL_GROUP
    )
    max_crops: int = setting(Decoding.max_crops, "after this many crops, the model must answer", group=_DECODING)
    max_new_tokens: int = setting(
        Decoding.max_new_tokens, "after this many tokens, the model must answer", group=_DECODING
    )
    constrained: bool = setting(
        True,
        "without constraints the model may write anything, as in the paper",
        flag="--no-constraints",
        group=_DECODING,
    )


@dataclass(frozen=True)
class DecodingSettings(ServerSettings, AskingSettings):
    samples: int = setting(Decoding.samples, "sample this many traces and take the majority answer", group=_DECODING)
    seed: int = setting(Decoding.seed, "the seed for sampling", group=_DECODING)
    temperature: float | None = setting(None, "by default 0 for one sample, 0.7 for several", group=_DECODING)


@dataclass(frozen=True)
class EngineSettings(DecodingSettings):
    """For the workflows that answer a whole split."""

    batch_size: int = setting(Decoding.batch_size, "questions at a time", group=_DECODING)


@dataclass(frozen=True)
class SplitSettings:
    """For the workflows that read prediction files."""

    dataset: str = setting(help=DATASET_HELP)
    split: str = setting(help="the split that was answered")


@dataclass(frozen=True)
class JudgeSettings:
    judge: str | None = setting(
        None, "the judge's name on its server, such as gpt-5.4-mini", metavar="MODEL", group=_JUDGE
    )
    judge_url: str | None = setting(
        None, "such as http://127.0.0.1:8000/v1 (default: OpenAI's)", metavar="URL", group=_JUDGE
    )
    judge_api_key_env: str | None = setting(None, _KEY, metavar="NAME", group=_JUDGE)
    judge_concurrency: int | None = setting(None, "calls at a time (default: 8)", group=_JUDGE)
    judge_timeout: float | None = setting(None, "seconds for each call (default: 60)", metavar="SECONDS", group=_JUDGE)
    wording: Path | None = setting(None, "with the judge's prompt", metavar="FILE.yaml", group=_JUDGE)

    def judge_options(self) -> "JudgeOptions":
        """The keywords of the metric `reasoning_judge`; none if nothing is to be judged."""
        options: JudgeOptions = {}
        if self.judge_url is not None:
            options["base_url"] = self.judge_url
        if self.judge_api_key_env is not None:
            options["api_key_env"] = self.judge_api_key_env
        if self.judge_concurrency is not None:
            options["concurrency"] = self.judge_concurrency
        if self.judge_timeout is not None:
            options["timeout"] = self.judge_timeout
        if prompt := Wording.read(self.wording).judge:
            options["prompt"] = prompt
        if self.judge:
            options["model"] = self.judge
        elif options:
            raise InputError("name the judge's model with --judge")
        return options


@dataclass(frozen=True)
class LanguageModelSettings:
    llm: str | None = setting(None, "its name on the server, such as gpt-5.4-mini", metavar="MODEL", group=_LLM)
    base_url: str | None = setting(
        None, "such as http://127.0.0.1:8000/v1 (default: OpenAI's)", metavar="URL", group=_LLM
    )
    api_key_env: str | None = setting(None, _KEY, metavar="NAME", group=_LLM)
    text_only: bool = setting(False, "send it no pictures", group=_LLM)
    concurrency: int = setting(8, "calls at a time", group=_LLM)
    timeout: float = setting(60, "seconds for each call", metavar="SECONDS", group=_LLM)
    retries: int = setting(4, "for each call", group=_LLM)

    def server(self) -> "Server | None":
        from ..client.chat import Server

        if self.base_url and not self.llm:
            raise InputError("--base-url needs --llm, the model's name on that server")
        return part_of(self, Server, model=self.llm) if self.llm else None


def require_one_process(advice: str) -> None:
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(f"this command runs as one process: {advice}")
