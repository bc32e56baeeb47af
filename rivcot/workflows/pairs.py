"""`build("cobra")`: pairs of pictures that differ by one edit."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

from ..locators import DEFAULT_DETECTOR
from ..storage.resources import public_name
from .built_dataset import BuiltDataset, built_dataset
from .interface import part_of, setting
from .output_settings import WritesFolder
from .shared_settings import DEVICE_HELP, LanguageModelSettings

if TYPE_CHECKING:
    from ..cobra.builder import Painter
    from ..cobra.graph import Scene

_SOURCES = {
    "coco": "COCO boxes",
    "gqa": "GQA scene graphs",
    "visual_genome": "Visual Genome scene graphs",
    "captions": "captions",
}
_PHOTOS, _DIFFUSION = "photos", "the diffusion painter"


@dataclass(frozen=True)
class CobraSettings(LanguageModelSettings, WritesFolder):
    """Counterfactual pairs; with no source, of drawn scenes."""

    out: Path = setting(Path("cobra"), "the dataset's folder", metavar="DIR")
    pairs: int = setting(500, "at most this many")
    test_share: float = setting(0.2, "the share of the scenes that make the split test", metavar="SHARE")
    per_picture: int = setting(4, "tries for each photo")
    controls: float = setting(0.15, "the share of pairs whose answer must stay", metavar="SHARE")
    rules: list[str] | None = setting(None, "such as addEntity (default: all eleven)", min_length=1, metavar="RULE")
    templates: list[str] | None = setting(None, "such as count (default: all twelve)", min_length=1, metavar="NAME")
    bias: float = setting(0.0, "for drawn scenes: the chance of a typical property")
    originals_only: bool = setting(False, "leave the edited pictures out of train")
    seed: int = setting(0, "the seed for scenes, edits and splits")

    coco: Path | None = setting(None, _SOURCES["coco"], metavar="FILE", group=_PHOTOS, exclusive=True)
    gqa: Path | None = setting(None, _SOURCES["gqa"], metavar="FILE", group=_PHOTOS, exclusive=True)
    visual_genome: Path | None = setting(None, _SOURCES["visual_genome"], metavar="FILE", group=_PHOTOS, exclusive=True)
    captions: Path | None = setting(
        None, "captions, read by rule or by a language model", metavar="FILE", group=_PHOTOS, exclusive=True
    )
    images: Path | None = setting(None, "the photos", metavar="DIR", group=_PHOTOS)
    painter: str | None = setting(
        None, "by default pixels; none writes only questions", choices=("pixels", "diffusion", "none"), group=_PHOTOS
    )
    checker: str = setting("google/siglip-base-patch16-224", "an image-text model, or none", group=_PHOTOS)
    detector: str = setting(DEFAULT_DETECTOR, "for captions", group=_PHOTOS)
    device: str | None = setting(None, DEVICE_HELP, group=_PHOTOS)

    inpainter: str | None = setting(None, "a Stable Diffusion model for inpainting", metavar="MODEL", group=_DIFFUSION)
    controlnet: str | None = setting(None, "its ControlNet for depth", metavar="MODEL", group=_DIFFUSION)
    depth: str | None = setting(None, "the model that estimates depth", metavar="MODEL", group=_DIFFUSION)
    steps: int | None = setting(None, "of denoising (default: 30)", group=_DIFFUSION)
    style: str | None = setting(None, "restyle both pictures of each pair", metavar="PROMPT", group=_DIFFUSION)

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, name)) for name in _SOURCES) > 1:
            raise InputError(f"give only one of {', '.join(_SOURCES)}")
        if not 0 <= self.bias < 1 or (self.source and self.bias):
            raise InputError("--bias is for drawn scenes, and must be from 0 to below 1")
        if not self.source and (self.painter or self.images):
            raise InputError("--painter and --images are for a source of photos")
        for name in ("inpainter", "controlnet", "depth", "steps", "style"):
            if self.painter != "diffusion" and getattr(self, name) is not None:
                raise InputError(f"--{name} needs --painter diffusion")
        if not self.captions and (self.llm or self.base_url):
            raise InputError("--llm and --base-url are for --captions")

    @property
    def source(self) -> str | None:
        """The setting that names the photos' file; None for drawn scenes."""
        return next((name for name in _SOURCES if getattr(self, name)), None)


def _graph_scenes(settings: CobraSettings, source: str, tally: Counter[str]) -> Iterable["Scene"]:
    from dataset_scripts.picture_paths import PictureFolder

    from ..cobra.sources import coco_scenes, genome_scenes, gqa_scenes

    if not settings.images and settings.painter != "none":
        raise InputError("give --images, the folder of the photos; or --painter none for the questions alone")
    read = {"coco": coco_scenes, "gqa": gqa_scenes, "visual_genome": genome_scenes}[source]
    return read(getattr(settings, source), PictureFolder(settings.images) if settings.images else None, tally)


def _caption_scenes(settings: CobraSettings, file: Path, tally: Counter[str]) -> Iterable["Scene"]:
    from dataset_scripts.picture_paths import PictureFolder

    from ..client.cache import Cache
    from ..client.chat import Chat
    from ..cobra.captions import caption_scenes
    from ..labelling.cached_detector import CachedDetector
    from ..locators.detectors import Detector

    server = settings.server()
    detector = CachedDetector(Detector(settings.detector, settings.device), Cache(), 1)
    chat = Chat(server, Cache()) if server else None
    return caption_scenes(file, PictureFolder(settings.images or file.parent), detector, chat, tally)


def _photo_painter(settings: CobraSettings) -> Callable[[list["Scene"]], "Painter"]:
    if settings.painter != "diffusion":
        from ..cobra.pixels import PixelPainter

        return PixelPainter
    from ..cobra.diffusion import Diffusion, DiffusionPainter

    painter = DiffusionPainter(part_of(settings, Diffusion))
    return lambda _: painter


def build_pairs(settings: CobraSettings) -> BuiltDataset:
    from ..cobra.builder import Builder, PairPlan, build_cobra, write_questions
    from ..cobra.drawn import DrawnPainter, drawn_scenes

    plan = part_of(settings, PairPlan)
    out, source, tally = settings.out, settings.source, Counter[str]()
    if not source:
        builder = Builder(drawn_scenes(plan.seed, settings.bias), plan, tally)
        written = build_cobra(out, builder, lambda _: DrawnPainter(), None, {}, source="drawn", bias=settings.bias)
        return built_dataset(out, written, tally)

    if settings.captions:
        scenes = _caption_scenes(settings, settings.captions, tally)
        makers = {"name": public_name(settings.llm or "rule"), "locate": public_name(settings.detector)}
    else:
        scenes, makers = _graph_scenes(settings, source, tally), {}
    if settings.painter == "none":
        write_questions(out, Builder(scenes, plan, tally))
        return built_dataset(out, None, tally)

    from ..cobra.edit_check import EditChecker

    painter = _photo_painter(settings)
    checker = None if settings.checker == "none" else EditChecker(settings.checker, settings.device)
    facts = {"source": _SOURCES[source], "file": getattr(settings, source).name}
    written = build_cobra(out, Builder(scenes, plan, tally), painter, checker, makers, **facts)
    return built_dataset(out, written, tally)
