"""The settings of CoCT and its baselines, for `predict`, experiments and the lmms-eval plugin."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.limits import InputError

from ..locators import TRAINING_FREE
from .interface import part_of, setting

if TYPE_CHECKING:
    from dataset_scripts.reader import Split

    from ..inference.predictions import Method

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


@dataclass(frozen=True)
class PromptingSettings:
    prompting: str | None = setting(
        None, "the method; with --examples, by default coct", choices=(*_TAKES,), group=_GROUP
    )
    examples: str | None = setting(
        None,
        "for coct, pairs from `rivcot build cobra`; for gqa, auto-cot and active, questions",
        metavar="DATASET",
        group=_GROUP,
    )
    examples_split: str | None = setting(None, "their split (default: train)", metavar="SPLIT", group=_GROUP)
    pairs: int | None = setting(None, "a prompt has twice this many examples (default: 12)", group=_GROUP)
    translator: str | None = setting(
        None, "predicts the program, which the prompt then shows", metavar="DIR", group=_GROUP
    )
    choose: str | None = setting(
        None, "which pairs, by default similar ones", choices=("similar", "random"), group=_GROUP
    )
    originals_only: bool = setting(False, "as many examples, but none of them edited", group=_GROUP)
    example_size: int | None = setting(
        None, "an example's side (default: the crop size)", metavar="PIXELS", group=_GROUP
    )

    @property
    def method(self) -> str | None:
        return self.prompting or (None if self.examples is None else "coct")

    @property
    def written_answer(self) -> bool:
        """For the engine: a method's examples and notes lead to an answer that is written out after its mark."""
        return bool(self.method)

    def check_prompting(self, locator: str | None) -> None:
        if self.method and locator in TRAINING_FREE and locator != "none":
            flag = "--prompting" if self.prompting else "--examples"
            raise InputError(f"--locator {locator} decides what is shown beside the scene, so it takes no {flag}")
        takes = _TAKES[self.method] if self.method else ()
        for own in fields(PromptingSettings):
            if own.name not in ("prompting", *takes) and getattr(self, own.name) is not own.default:
                why = f"does not go with --prompting {self.method}" if self.method else "needs --examples"
                raise InputError(f"--{own.name.replace('_', '-')} {why}")
        if takes and self.examples is None:
            raise InputError(f"--prompting {self.method} needs --examples")
        if self.example_size is not None and self.example_size < 1:
            raise InputError("--example-size must be above 0")

    def method_for(self, decoding: Decoding, evaluated: "Split | None" = None) -> "Method | None":
        if not self.method:
            return None
        from ..coct.baselines import ActivePrompting, Analogical, AutoCot, Ddcot
        from ..coct.prompts import Prompter, Prompting

        if self.examples is None:
            return {"analogical": Analogical, "ddcot": Ddcot}[self.method](decoding)
        settings = part_of(self, Prompting, originals_only=self.originals_only or self.method == "gqa")
        if self.method == "active":
            return ActivePrompting(decoding, settings, evaluated)
        return AutoCot(decoding, settings) if self.method == "auto-cot" else Prompter(settings, evaluated)
