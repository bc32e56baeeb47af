"""The settings of CoCT and its baselines, for `predict`, experiments and the lmms-eval plugin."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.limits import InputError

from ...inference.engine import Engine
from ...inference.settings import BatchSettings
from ...locators import UNTRAINED_LOCATORS
from ...settings import Settings, setting

if TYPE_CHECKING:
    from dataset_scripts.reader import Split

    from ...inference.predictions import Method

MOST_PAIRS = 200
_GROUP = "CoCT (counterfactual pairs as examples in the prompt) and its baselines"
_EXAMPLES = ("examples", "examples_split", "pairs", "example_size")
_TAKES = {
    "coct": (*_EXAMPLES, "translator", "choose", "originals_only"),
    "gqa": (*_EXAMPLES, "translator", "choose"),
    "auto-cot": _EXAMPLES,
    "active": _EXAMPLES,
    "analogical": (),
    "ddcot": (),
}
LOSSES = ("denoising", "back-translation", "bias-robust")  # of the translation model; here, so --help needs no torch


@dataclass(frozen=True)
class Prompting(Settings):
    prompting: str | None = setting(
        None, "the method; with --examples, by default coct", choices=(*_TAKES,), group=_GROUP
    )
    examples: str | None = setting(
        None,
        "for coct, pairs from `rivcot build cobra`; for gqa, auto-cot and active, questions",
        metavar="DATASET",
        group=_GROUP,
    )
    examples_split: str = setting("train", "their split", metavar="SPLIT", group=_GROUP)
    pairs: int = setting(12, "a prompt has twice this many examples", group=_GROUP)
    translator: str | None = setting(
        None, "predicts the program, which the prompt then shows", metavar="DIR", group=_GROUP
    )
    choose: str = setting("similar", "which pairs", choices=("similar", "random"), group=_GROUP)
    originals_only: bool = setting(False, "as many examples, but none of them edited", group=_GROUP)
    example_size: int | None = setting(
        None, "an example's side (default: the crop size)", metavar="PIXELS", group=_GROUP
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        takes = _TAKES[self.method] if self.method else ()
        why = f"does not go with --prompting {self.method}" if self.method else "needs --examples"
        self.refuse_changed(Prompting, why, "prompting", *takes)
        if takes and self.examples is None:
            raise InputError(f"--prompting {self.method} needs --examples")
        if not 1 <= self.pairs <= MOST_PAIRS:
            raise InputError(f"--pairs must be from 1 to {MOST_PAIRS}")
        if self.example_size is not None and self.example_size < 1:
            raise InputError("--example-size must be above 0")

    @property
    def method(self) -> str | None:
        return self.prompting or (None if self.examples is None else "coct")

    @property
    def unedited(self) -> bool:
        """Whether the examples are originals alone."""
        return self.originals_only or self.method == "gqa"


@dataclass(frozen=True)
class PromptingSettings(Prompting, BatchSettings):
    blind: bool = setting(False, "leave the picture out")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method and self.locator in UNTRAINED_LOCATORS and self.locator != "none":
            flag = "--prompting" if self.prompting else "--examples"
            raise InputError(f"--locator {self.locator} decides what is shown beside the scene, so it takes no {flag}")
        if self.examples is not None and self.blind:
            raise InputError("--examples does not go with --blind")

    def engine(self, **more: Any) -> Engine:
        """A method's examples and notes lead to an answer that is written out after its mark."""
        return super().engine(written_answer=bool(self.method), **more)

    def decoding(self) -> Decoding:
        return replace(super().decoding(), blind=self.blind)

    def method_for(self, evaluated: "Split | None" = None) -> "Method | None":
        if not self.method:
            return None
        from .baselines import ActivePrompting, Analogical, AutoCot, Ddcot
        from .prompts import Prompter

        if self.examples is None:
            return {"analogical": Analogical, "ddcot": Ddcot}[self.method](self.decoding())
        if self.method == "active":
            return ActivePrompting(self.decoding(), self, evaluated)
        return AutoCot(self.decoding(), self) if self.method == "auto-cot" else Prompter(self, evaluated, self.seed)
