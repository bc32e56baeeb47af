"""`rivcot predict`."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from modeling_rivcot.limits import InputError
from modeling_rivcot.retrieval import CROP_MODES, Decoding, Job
from modeling_rivcot.trace import Trace

from ..resources import model_source
from .common import add_decoding_flags, decoding_of, quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("predict", help="answer every question of a split; resumes, and shards under torchrun")
    parser.add_argument("dataset")
    parser.add_argument("--split", required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    parser.add_argument(
        "--crops", choices=CROP_MODES, default=Decoding.crops, help="what follows a box (default: predicted)"
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        default=Decoding.batch_size,
        metavar="N",
        help="questions at a time (default: %(default)s)",
    )
    add_decoding_flags(parser)
    server = parser.add_argument_group("through an OpenAI-compatible server (the key is read from OPENAI_API_KEY)")
    server.add_argument("--base-url", metavar="URL", help="such as http://127.0.0.1:8000/v1; --model gives the recipe")
    server.add_argument("--served-model", metavar="NAME", help="the model's name on the server (default: --model)")
    server.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each request (default: 300)")
    server.add_argument("--retries", type=int, default=4, metavar="N", help="for each request (default: 4)")
    parser.set_defaults(run=_predict)


def _identity(source: str) -> object:
    """What tells this model from another one, and from the same folder trained again."""
    folder = Path(source)
    if not folder.is_dir():
        return source
    files = sorted([*folder.glob("config.json"), *folder.glob("*.safetensors")])
    return [str(folder.resolve()), *([path.name, path.stat().st_size, path.stat().st_mtime_ns] for path in files)]


def _predict(args: argparse.Namespace) -> None:
    from dataset_scripts.reader import open_split

    from ..evaluation.predicting import predict

    decoding, source = decoding_of(args), model_source(args.model)
    split = open_split(args.dataset, args.split)
    if decoding.crops == "oracle" and not any(record.solution.entities for record in split.records(pictures=False)):
        raise InputError("oracle crops need gold boxes, and this split has none")
    served = None
    if args.base_url:
        decoding, served = replace(decoding, constrained=False), args.served_model or args.model
        if not served:
            raise InputError("--base-url needs --model, the folder that the server loaded, or --served-model")

    def engine(jobs: Iterable[Job]) -> Iterable[tuple[int, Trace]]:
        from modeling_rivcot.decoder import Decoder
        from modeling_rivcot.processing_rivcot import Renderer

        from ..loading import load_config, load_model, pick_device

        quiet_libraries()
        if served:
            from ..evaluation.endpoint import Endpoint

            renderer = Renderer.from_pretrained(source, load_config(source))
            return Endpoint(args.base_url, served, renderer, decoding, args.timeout, args.retries).run(jobs)
        device = pick_device(args.device)
        if device.type == "cuda" and device.index is None:
            device = pick_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        return Decoder(load_model(source, device=str(device), dtype=args.dtype), decoding).run(jobs)

    settings = {**asdict(decoding), "model": _identity(source), "served_model": served, "dtype": args.dtype}
    del settings["batch_size"]
    predict(split, args.out, settings, engine)
