"""A split in float32 beside the floor, and with `--fast`; then `--fast` beside llama.cpp on the same tokens."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, cast

import torch
from PIL import Image

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record
from modeling_rivcot.backends import Feed
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.tiles import encode_images, project
from modeling_rivcot.trace import Trace
from rivcot.inference.decoder import Decoder
from rivcot.inference.engine import Engine
from rivcot.scoring.grades import Grade
from rivcot.scoring.prediction_files import PredictionRow, prediction_row

from .decoding import ours
from .floor import Floor
from .measuring import now

if TYPE_CHECKING:
    from .llama_cpp_peer import Peer

_ROUNDS = 3


class _Recorder(Decoder):
    """Keeps each pass's tokens. It guesses none, so these are the tokens that any engine has to read."""

    draft_length = 0

    def passes(self, jobs: Sequence[Job]) -> list[Sequence[Feed]]:
        self._passes: list[Sequence[Feed]] = []
        list(self.run(jobs))
        return self._passes

    def _count(self, feeds: Sequence[Feed], vision: float, language: float) -> None:
        self._passes.append(feeds)


def _exam_score(records: Sequence[Record], traces: Sequence[Trace]) -> float:
    rows = (cast(PredictionRow, prediction_row(own.id, trace)) for own, trace in zip(records, traces, strict=True))
    return sum(Grade(own, row).correct for own, row in zip(records, rows, strict=True)) / len(records)


def whole_split(plain: RivCotModel, fast: RivCotModel, records: Sequence[Record], jobs: list[Job]) -> None:
    with Floor(plain) as floor:
        slow, decoder, before = ours(plain, jobs, Decoding(), [])
    print(f"float32 {slow}; exam score {_exam_score(records, before):.3f}")
    print(floor.report(slow, decoder, before), flush=True)
    quick, _, after = ours(fast, jobs, Decoding(), [])
    print(f"--fast  {quick}; exam score {_exam_score(records, after):.3f}")
    pairs = list(zip(before, after, strict=True))
    print(
        f"ratio {slow.seconds / quick.seconds:.2f}; same answer on {sum(a.answer == b.answer for a, b in pairs)}, "
        f"and same tokens on {sum(a.tokens == b.tokens for a, b in pairs)}",
        flush=True,
    )


def language_seconds(model: RivCotModel, peer: "Peer", batches: Sequence[list[Job]]) -> tuple[float, float]:
    """Ours and the peer's for each batch, as the median of rounds in which they take turns."""
    recorded = [_Recorder(model, Decoding()).passes(jobs) for jobs in batches]
    rounds = []
    for _ in range(_ROUNDS):
        phases = [ours(model, jobs, Decoding(), [])[0].phases for jobs in batches]
        theirs = [sum(peer.language_seconds(own, flash_attention=on) for own in recorded) for on in (False, True)]
        rounds.append((sum(own["prefill"] + own["decode"] for own in phases), *theirs))
    own, *theirs = (median(times) / len(batches) for times in zip(*rounds, strict=True))
    return own, min(theirs)


@torch.inference_mode()
def tile_seconds(model: RivCotModel) -> float:
    tile, times = model.renderer.scene_tile(Image.effect_noise((512, 512), 64).convert("RGB")), []
    for _ in range(_ROUNDS):
        started = now(model.device)
        project(model.model, encode_images(model.model, [tile.pixels], [tile.shape]), [tile.shape])
        times.append(now(model.device) - started)
    return min(times)


def beside_llama_cpp(plain: RivCotModel, fast: RivCotModel, jobs: list[Job], converter: Path, alone: int) -> None:
    from .llama_cpp_peer import Peer, convert

    with tempfile.TemporaryDirectory() as folder:
        convert(plain, converter, Path(folder))
        peer = Peer(Path(folder), torch.get_num_threads())
        singles = [[job] for job in jobs[:: max(len(jobs) // alone, 1)][:alone]]
        tile = min(peer.tile_seconds(flash_attention=on, rounds=_ROUNDS) for on in (False, True))
        rows = {
            "vision, one tile of 512 px": (tile_seconds(fast), tile),
            f"language, one question (mean of {len(singles)})": language_seconds(fast, peer, singles),
            f"language, {len(jobs[:32])} questions together": language_seconds(fast, peer, [jobs[:32]]),
        }
    for name, (own, theirs) in rows.items():
        print(f"{name}: --fast {own:.2f} s, llama.cpp {theirs:.2f} s; ratio {own / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, help="use the first questions only")
    parser.add_argument("--converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py; without it, no peer runs")
    parser.add_argument("--alone", type=int, default=6, help="how many questions to time one at a time")
    args = parser.parse_args()

    records = list(open_split(args.dataset, args.split).records())[: args.limit]
    jobs = [Job(record.image, record.question) for record in records]
    plain, fast = (Engine("starter", device="cpu", fast=on).loaded[0] for on in (False, True))
    print(f"{len(jobs)} questions, {torch.get_num_threads()} threads", flush=True)
    for model in (plain, fast):  # both warm up first
        ours(model, jobs[:1], Decoding(), [])
    whole_split(plain, fast, records, jobs)
    if args.converter:
        beside_llama_cpp(plain, fast, jobs, args.converter, args.alone)


if __name__ == "__main__":
    main()
