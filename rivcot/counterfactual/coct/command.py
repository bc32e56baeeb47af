"""`translator`: the model that predicts a question's program."""

from dataclasses import dataclass
from pathlib import Path

from ...commands import command
from ...outputs.settings import WritesFolder
from ...settings import setting
from .settings import LOSSES


@dataclass(frozen=True)
class TranslatorSettings(WritesFolder):
    dataset: str = setting(help="of pairs, from `rivcot build cobra`", positional=True)
    out: Path = setting(help="the model's folder", metavar="DIR")
    steps: int = setting(1000, "of training")
    without: list[str] = setting([], "losses to leave out", choices=LOSSES, metavar="LOSS")
    seed: int = setting(0, "the seed for training")


@dataclass(frozen=True)
class TrainedTranslator:
    out: Path
    exact_programs: float | None  # the share of the split test; None if there is no such split


def _show(trained: TrainedTranslator, *_: object) -> list[str]:
    exact = "" if trained.exact_programs is None else f" Exact programs on test: {trained.exact_programs:.3f}."
    return [f"Wrote {trained.out}.{exact}"]


@command(TranslatorSettings, _show)
def translator(settings: TranslatorSettings) -> TrainedTranslator:
    """Train the model that predicts a question's program, for CoCT."""
    from .translator_training import build_translator

    losses = [name for name in LOSSES if name not in settings.without]
    share = build_translator(settings.dataset, settings.out, settings.steps, losses, settings.seed)
    return TrainedTranslator(settings.out, share)
