"""The batched decoder beside the paper's loop, and beside the floor that the machine's matmul rate sets."""

import argparse
from collections.abc import Sequence
from itertools import islice

import torch

from dataset_scripts.reader import open_split
from dataset_scripts.sources.scenes import scene_records
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.trace import Trace
from rivcot.devices import default_dtype, pick_device
from rivcot.inference.decoder import Decoder
from rivcot.inference.loading import load_model

from .floor import Floor
from .measuring import FIRST_STARTER, Measure, measured, timing
from .paper_loop import Reply, paper_loop
from .shapes import SHAPES, ScriptedDecoder, random_model, script

NEAR_TIE = 1e-3  # a lead in logits below which the order of additions can decide


def ours(
    model: RivCotModel, jobs: list[Job], decoding: Decoding, scripts: list[list[list[int]]]
) -> tuple[Measure, Decoder, list[Trace]]:
    decoder = ScriptedDecoder(model, decoding).following(scripts) if scripts else Decoder(model, decoding)
    with measured(model.device) as measure:
        traces = dict(decoder.run(jobs))
    return measure, decoder, [traces[index] for index in range(len(jobs))]


def theirs(
    model: RivCotModel, jobs: list[Job], decoding: Decoding, scripts: list[list[list[int]]]
) -> tuple[Measure, list[Reply]]:
    family = model.renderer.family
    with (
        measured(model.device) as measure,
        timing(model.get_submodule(family.tower), measure, "vision"),
        timing(
            model.get_submodule(family.language),
            measure,
            lambda kwargs: "prefill" if kwargs["inputs_embeds"].shape[1] > 1 else "decode",
        ),
        timing(model.lm_head, measure, "decode"),
    ):
        return measure, [
            paper_loop(model, job, decoding, scripts[i] if scripts else None) for i, job in enumerate(jobs)
        ]


def agreement(traces: Sequence[Trace], replies: Sequence[Reply]) -> str:
    margins = []
    for trace, reply in zip(traces, replies, strict=True):
        pairs = enumerate(zip(trace.tokens, reply.tokens, strict=False))
        if (place := next((place for place, (a, b) in pairs if a != b), None)) is not None:
            margins.append(reply.margins.get(place, torch.inf))
    ties = sum(margin < NEAR_TIE for margin in margins)
    return f"same tokens: {len(traces) - len(margins)}; parted at a near-tie: {ties}; otherwise: {len(margins) - ties}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=FIRST_STARTER, help="default: the first starter, which writes its boxes")
    parser.add_argument(
        "--shape", choices=SHAPES, help="instead, LLaVA-OneVision with random weights and scripted turns"
    )
    parser.add_argument("--dataset", help="default: 32 drawn scenes")
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, help="use the first questions only")
    parser.add_argument("--alone", type=int, default=8, help="how many questions to time one at a time")
    parser.add_argument("--batch-size", type=int, default=Decoding.batch_size)
    args = parser.parse_args()

    source = (
        open_split(args.dataset, args.split).records() if args.dataset else scene_records(0, "test", args.limit or 32)
    )
    records, device = list(islice(source, args.limit)), pick_device()
    model = random_model(args.shape, records, device, default_dtype(device)) if args.shape else load_model(args.model)
    scripts = [script(model, record) for record in records] if args.shape else []
    jobs = [Job(record.image, record.question) for record in records]
    decoding = Decoding(constrained=False, batch_size=args.batch_size)
    print(f"{len(jobs)} questions, {model.dtype}, {device}, {torch.get_num_threads()} threads, constraints off")

    theirs(model, jobs[:1], decoding, scripts)  # both warm up first
    ours(model, jobs[:1], decoding, scripts)
    with Floor(model) as floor:
        fast, decoder, traces = ours(model, jobs, decoding, scripts)
    beside_floor = floor.report(fast, decoder, traces)
    slow, replies = theirs(model, jobs, decoding, scripts)
    print(f"paper's loop {slow}\nours         {fast}\nratio        {slow.seconds / fast.seconds:8.2f}")
    print(agreement(traces, replies), beside_floor, sep="\n")

    if singles := [([job], decoding, scripts[i : i + 1]) for i, job in enumerate(jobs[: args.alone])]:
        pairs = [(theirs(model, *single)[0].seconds, ours(model, *single)[0].seconds) for single in singles]
        before, after = (sum(times) / len(pairs) for times in zip(*pairs, strict=True))
        print(f"one question alone, mean of {len(pairs)}: {before:.2f} s and {after:.2f} s; ratio {before / after:.2f}")


if __name__ == "__main__":
    main()
