"""The settings of the commands in which a model answers."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from modeling_rivcot.configuration_rivcot import FORMATS, PLAIN, Decoding
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import NOTATIONS

from ..client.settings import KEY_HELP
from ..locators import DEFAULT_DETECTOR, NAMES
from ..resources import DEFAULT_MODEL
from ..settings import DEVICE_HELP, DTYPES, MODEL_HELP, Settings, setting

if TYPE_CHECKING:
    from .engine import Engine

MODEL_GROUP, _DECODING = "the model", "decoding"
_SERVER = "through an OpenAI-compatible server"
_LOCATOR = "where to look"


@dataclass(frozen=True)
class TileSettings(Settings):
    model: str | None = setting(None, f"{MODEL_HELP} (default: {DEFAULT_MODEL})", group=MODEL_GROUP)
    device: str | None = setting(None, f"{DEVICE_HELP}; auto spreads it over all GPUs", group=MODEL_GROUP)
    dtype: str | None = setting(
        None, "by default bfloat16 on a GPU that has it, and else float32", choices=DTYPES, group=MODEL_GROUP
    )
    scene_size: int | None = setting(
        None, "for a stock model, the side of the scene (default: its own)", metavar="PIXELS", group=MODEL_GROUP
    )
    crop_size: int | None = setting(
        None, "for a stock model, the side of a crop (default: the scene's)", metavar="PIXELS", group=MODEL_GROUP
    )

    def engine(self, **more: Any) -> "Engine":
        from .engine import Engine

        shared = fields(EngineSettings if isinstance(self, EngineSettings) else TileSettings)
        return Engine(**{own.name: getattr(self, own.name) for own in shared}, **more)


@dataclass(frozen=True)
class ServerSettings(Settings):
    base_url: str | None = setting(None, "such as http://127.0.0.1:8000/v1", metavar="URL", group=_SERVER)
    served_model: str | None = setting(
        None, "the model's name there (default: --model, or the server's only one)", metavar="NAME", group=_SERVER
    )
    api_key_env: str | None = setting(None, KEY_HELP, metavar="NAME", group=_SERVER)
    locator_model: str | None = setting(
        None, f"the small model here that places crops (default: {DEFAULT_MODEL})", metavar="MODEL", group=_SERVER
    )
    timeout: float = setting(300, "seconds for each request", metavar="SECONDS", group=_SERVER)
    retries: int = setting(4, "for each request", group=_SERVER)


@dataclass(frozen=True)
class EngineSettings(ServerSettings, TileSettings):
    """Who answers, and how it is asked."""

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
        super().__post_init__()
        if self.locator != "detector" and (self.detector, self.threshold) != (None, None):
            raise InputError("--detector and --threshold need --locator detector")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {self.threshold}")
        if self.fast and self.dtype:
            raise InputError("--fast chooses the precision, so it takes no --dtype")
        if not self.base_url:
            self.refuse_changed(ServerSettings, "needs --base-url", "timeout", "retries")

    def decoding(self) -> Decoding:
        return Decoding(locator=self.locator)


@dataclass(frozen=True)
class AskingSettings(EngineSettings):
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

    def decoding(self) -> Decoding:
        own = super().decoding()
        return replace(own, max_crops=self.max_crops, max_new_tokens=self.max_new_tokens, constrained=self.constrained)


@dataclass(frozen=True)
class SamplingSettings(AskingSettings):
    samples: int = setting(Decoding.samples, "sample this many traces and take the majority answer", group=_DECODING)
    seed: int = setting(Decoding.seed, "the seed for sampling", group=_DECODING)
    temperature: float | None = setting(None, "by default 0 for one sample, 0.7 for several", group=_DECODING)

    def decoding(self) -> Decoding:
        return replace(super().decoding(), samples=self.samples, seed=self.seed, temperature=self.temperature)


@dataclass(frozen=True)
class BatchSettings(SamplingSettings):
    """For the commands that answer a whole split."""

    batch_size: int = setting(Decoding.batch_size, "questions at a time", group=_DECODING)

    def decoding(self) -> Decoding:
        return replace(super().decoding(), batch_size=self.batch_size)
