"""`rivcot build cobra`."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError

from ..labelling.stages import DEFAULT_DETECTOR
from ..storage.resources import public_name
from .common import fields_in, printable, quiet_libraries
from .label import add_language_model_flags, server_of
from .written import print_written

_SOURCES = {
    "coco": "COCO boxes",
    "gqa": "GQA scene graphs",
    "visual_genome": "Visual Genome scene graphs",
    "captions": "captions",
}
_DIFFUSION = ("inpainter", "controlnet", "depth", "steps", "style")


def register(sources: Any) -> None:
    parser = sources.add_parser("cobra", help="counterfactual pairs; with no source, of drawn scenes")
    parser.add_argument("--out", type=Path, default=Path("cobra"), help="default: ./cobra")
    unset: dict[str, Any] = {"default": argparse.SUPPRESS}  # the settings' own classes hold the defaults
    for flag, kind, text in (
        ("--pairs", int, "at most this many (default: 500)"),
        ("--test-share", float, "the share of the scenes that make the split test (default: 0.2)"),
        ("--per-picture", int, "tries for each photo (default: 4)"),
        ("--controls", float, "the share of pairs whose answer must stay (default: 0.15)"),
    ):
        parser.add_argument(flag, type=kind, metavar="N" if kind is int else "SHARE", help=text, **unset)
    parser.add_argument("--rules", nargs="+", metavar="RULE", help="such as addEntity (default: all eleven)", **unset)
    parser.add_argument("--templates", nargs="+", metavar="NAME", help="such as count (default: all twelve)", **unset)
    parser.add_argument("--bias", type=float, default=0.0, help="for drawn scenes: the chance of a typical property")
    parser.add_argument("--originals-only", action="store_true", help="leave the edited pictures out of train")
    parser.add_argument("--seed", type=int, default=0)

    photos = parser.add_argument_group("photos")
    source = photos.add_mutually_exclusive_group()
    for name, text in _SOURCES.items():
        source.add_argument(f"--{name.replace('_', '-')}", type=Path, metavar="FILE", help=text)
    photos.add_argument("--images", type=Path, metavar="DIR", help="the photos")
    photos.add_argument(
        "--painter", choices=("pixels", "diffusion", "none"), help="default: pixels; none writes only questions"
    )
    photos.add_argument("--checker", default="google/siglip-base-patch16-224", help="an image-text model, or none")
    photos.add_argument("--detector", default=DEFAULT_DETECTOR, help="for captions (default: %(default)s)")
    photos.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: the best there is)")
    diffusion = parser.add_argument_group("the diffusion painter")
    for flag in ("--inpainter", "--controlnet", "--depth"):
        diffusion.add_argument(flag, metavar="MODEL", **unset)
    diffusion.add_argument("--steps", type=int, metavar="N", help="default: 30", **unset)
    diffusion.add_argument("--style", metavar="PROMPT", help="restyle both pictures of each pair")
    add_language_model_flags(parser, "a language model to read the captions")
    parser.set_defaults(run=_cobra)


def _photo_scenes(args: argparse.Namespace, source: str, tally: Counter[str], makers: dict[str, str]) -> Iterable[Any]:
    from dataset_scripts.picture_paths import PictureFolder

    from ..cobra import sources

    file = getattr(args, source)
    if source != "captions":
        if not args.images and args.painter != "none":
            raise InputError("give --images, the folder of the photos; or --painter none for the questions alone")
        read = {"coco": sources.coco_scenes, "gqa": sources.gqa_scenes, "visual_genome": sources.genome_scenes}[source]
        return read(file, args.images and PictureFolder(args.images), tally)
    from ..cobra.captions import caption_scenes
    from ..labelling.cache import Cache
    from ..labelling.cached_detector import CachedDetector
    from ..labelling.chat import Chat
    from ..labelling.detectors import Detector

    server, locator = server_of(args), CachedDetector(Detector(args.detector, args.device), Cache(), 1)
    makers.update(name=public_name(args.model) if server else "rule", locate=public_name(args.detector))
    return caption_scenes(
        file, PictureFolder(args.images or file.parent), locator, server and Chat(server, Cache()), tally
    )


def _photo_painter(args: argparse.Namespace) -> Callable[[Any], Any]:
    if args.painter != "diffusion":
        from ..cobra.pixels import PixelPainter

        return PixelPainter
    from ..cobra.diffusion import Diffusion, DiffusionPainter

    painter = DiffusionPainter(Diffusion(**fields_in(args, Diffusion)))
    return lambda _: painter


def _cobra(args: argparse.Namespace) -> None:
    from ..cobra.builder import Builder, PairPlan, build_cobra, write_questions
    from ..cobra.drawn import DrawnPainter, drawn_scenes

    plan, tally, makers = PairPlan(**fields_in(args, PairPlan)), Counter[str](), dict[str, str]()
    source = next((name for name in _SOURCES if getattr(args, name)), None)
    if not 0 <= args.bias < 1 or (source and args.bias):
        raise InputError("--bias is for drawn scenes, and must be from 0 to below 1")
    if not source and (args.painter or args.images):
        raise InputError("--painter and --images are for a source of photos")
    if args.painter != "diffusion" and (given := [n for n in _DIFFUSION if getattr(args, n, None) is not None]):
        raise InputError(f"--{given[0]} needs --painter diffusion")
    if source != "captions" and (args.model or args.base_url):
        raise InputError("--llm and --base-url are for --captions")
    written = None
    if not source:
        builder = Builder(drawn_scenes(plan.seed, args.bias), plan, tally)
        written = build_cobra(args.out, builder, lambda _: DrawnPainter(), None, {}, source="drawn", bias=args.bias)
    elif args.painter == "none":
        write_questions(args.out, Builder(_photo_scenes(args, source, tally, makers), plan, tally))
    else:
        from ..cobra.edit_check import EditChecker

        quiet_libraries()
        scenes, painter = _photo_scenes(args, source, tally, makers), _photo_painter(args)
        checker = None if args.checker == "none" else EditChecker(args.checker, args.device)
        facts = {"source": _SOURCES[source], "file": getattr(args, source).name}
        written = build_cobra(args.out, Builder(scenes, plan, tally), painter, checker, makers, **facts)
    print(printable("; ".join(f"{count} {what}" for what, count in tally.items() if count)))
    if written:
        print_written(written, args.out)
    else:
        print(f"Wrote {args.out}.")
