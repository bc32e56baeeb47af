"""`build("cobra")`: pairs of pictures that differ by one edit."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

from ...client.settings import LanguageModelSettings
from ...data.results import BuiltDataset
from ...locators import DEFAULT_DETECTOR
from ...outputs.settings import WritesFolder
from ...resources import public_name
from ...settings import setting
from .settings import Diffusion, PairPlan

if TYPE_CHECKING:
    from .builder import Painter
    from .graph import Scene

_SOURCES = {
    "coco": "COCO boxes",
    "gqa": "GQA scene graphs",
    "visual_genome": "Visual Genome scene graphs",
    "captions": "captions",
}
_PHOTOS = "photos"


@dataclass(frozen=True)
class CobraSettings(Diffusion, LanguageModelSettings, PairPlan, WritesFolder):
    """Counterfactual pairs; with no source, of drawn scenes."""

    out: Path = setting(Path("cobra"), "the dataset's folder", metavar="DIR")
    bias: float = setting(0.0, "for drawn scenes: the chance of a typical property")
    coco: Path | None = setting(None, _SOURCES["coco"], metavar="FILE", group=_PHOTOS)
    gqa: Path | None = setting(None, _SOURCES["gqa"], metavar="FILE", group=_PHOTOS)
    visual_genome: Path | None = setting(None, _SOURCES["visual_genome"], metavar="FILE", group=_PHOTOS)
    captions: Path | None = setting(
        None, "captions, read by rule or by a language model", metavar="FILE", group=_PHOTOS
    )
    images: Path | None = setting(None, "the photos", metavar="DIR", group=_PHOTOS)
    painter: str | None = setting(
        None, "by default pixels; none writes only questions", choices=("pixels", "diffusion", "none"), group=_PHOTOS
    )
    checker: str = setting("google/siglip-base-patch16-224", "an image-text model, or none", group=_PHOTOS)
    detector: str = setting(DEFAULT_DETECTOR, "for captions", group=_PHOTOS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(bool(getattr(self, name)) for name in _SOURCES) > 1:
            raise InputError(f"give only one of {', '.join(_SOURCES)}")
        if not 0 <= self.bias < 1 or (self.source and self.bias):
            raise InputError("--bias is for drawn scenes, and must be from 0 to below 1")
        if not self.source and (self.painter or self.images):
            raise InputError("--painter and --images are for a source of photos")
        if self.painter != "diffusion":
            self.refuse_changed(Diffusion, "needs --painter diffusion", "device")
        if not self.captions and (self.llm or self.base_url):
            raise InputError("--llm and --base-url are for --captions")

    @property
    def source(self) -> str | None:
        """The setting that names the photos' file; None for drawn scenes."""
        return next((name for name in _SOURCES if getattr(self, name)), None)

    def build(self) -> BuiltDataset:
        built = _build_pairs(self, tally := Counter[str]())
        return replace(built, counts=dict(+tally))


def _graph_scenes(settings: CobraSettings, source: str, tally: Counter[str]) -> Iterable["Scene"]:
    from dataset_scripts.picture_paths import PictureFolder

    from .sources import coco_scenes, genome_scenes, gqa_scenes

    if not settings.images and settings.painter != "none":
        raise InputError("give --images, the folder of the photos; or --painter none for the questions alone")
    read = {"coco": coco_scenes, "gqa": gqa_scenes, "visual_genome": genome_scenes}[source]
    return read(getattr(settings, source), PictureFolder(settings.images) if settings.images else None, tally)


def _caption_scenes(settings: CobraSettings, file: Path, tally: Counter[str]) -> Iterable["Scene"]:
    from dataset_scripts.picture_paths import PictureFolder

    from ...client.cache import Cache
    from ...client.chat import Chat
    from ...labelling.cached_detector import CachedDetector
    from ...locators.detectors import Detector
    from .captions import caption_scenes

    detector = CachedDetector(Detector(settings.detector, settings.device), Cache(), 1)
    chat = Chat(settings, Cache()) if settings.llm else None
    return caption_scenes(file, PictureFolder(settings.images or file.parent), detector, chat, tally)


def _photo_painter(settings: CobraSettings) -> Callable[[list["Scene"]], "Painter"]:
    if settings.painter != "diffusion":
        from .pixels import PixelPainter

        return PixelPainter
    from .diffusion import DiffusionPainter

    painter = DiffusionPainter(settings)
    return lambda _: painter


def _build_pairs(settings: CobraSettings, tally: Counter[str]) -> BuiltDataset:
    from .builder import Builder, build_cobra, write_questions
    from .drawn import DrawnPainter, drawn_scenes

    out, source = settings.out, settings.source
    if not source:
        builder = Builder(drawn_scenes(settings.seed, settings.bias), settings, tally)
        return build_cobra(out, builder, lambda _: DrawnPainter(), None, {}, source="drawn", bias=settings.bias)

    if settings.captions:
        scenes = _caption_scenes(settings, settings.captions, tally)
        makers = {"name": public_name(settings.llm or "rule"), "locate": public_name(settings.detector)}
    else:
        scenes, makers = _graph_scenes(settings, source, tally), {}
    if settings.painter == "none":
        write_questions(out, Builder(scenes, settings, tally))
        return BuiltDataset(out, {}, {}, {}, None)  # questions without pictures make no split that could be opened

    from .edit_check import EditChecker

    painter = _photo_painter(settings)
    checker = None if settings.checker == "none" else EditChecker(settings.checker, settings.device)
    facts = {"source": _SOURCES[source], "file": getattr(settings, source).name}
    return build_cobra(out, Builder(scenes, settings, tally), painter, checker, makers, **facts)
