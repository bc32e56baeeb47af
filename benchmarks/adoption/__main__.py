"""Does looking closer beat a stock model's own tiling? Scores and seconds of each system, on the same questions.

    python -m benchmarks.adoption DATA runs/adoption --llama-cpp http://127.0.0.1:8080/v1

DATA has a folder for each set that docs/results.md names, with its `questions.jsonl`. Replies and times are kept in
the output folder, so a run resumes. Delete a system's file there to ask it again.
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from rivcot.locators.recognition import forget_lines
from rivcot.resources import DEFAULT_MODEL

from .ours import Rivcot
from .questions import ORDINARY, SMALL_THINGS, Case, Reply, pasted, read_set, twelve
from .rivals import LlamaServer, Transformers
from .tables import differences, scores

System = Callable[[Case], Reply]


def systems_of(model: str, device: str, names: Sequence[str] | None = None) -> dict[str, System]:
    every: dict[str, System] = {
        "one tile": Transformers(model, device, 512),
        "tiled at 1,024 px": Transformers(model, device, 1024),
        "full tiling": Transformers(model, device),
        "one tile and the page's text": Transformers(model, device, 512, with_text=True),
        **{name: Rivcot(model, device, name) for name in ("text", "attention", "detector")},
        "auto without recognised text": Rivcot(model, device, "auto", with_text=False),
        "auto": Rivcot(model, device, "auto"),
        "auto --fast": Rivcot(model, "cpu", "auto", fast=True),
    }
    if unknown := set(names or ()) - set(every):
        raise SystemExit(f"There is no system {min(unknown)!r}. There are: {'; '.join(every)}")
    return {name: system for name, system in every.items() if name in (*(names or every), "auto")}


def replies_of(name: str, system: System, cases: Sequence[Case], folder: Path) -> dict[str, Reply]:
    file = folder / (re.sub(r"\W+", "_", name) + ".jsonl")
    with file.open("a+", encoding="utf-8") as kept:
        kept.seek(0)
        replies: dict[str, Reply] = dict(json.loads(line) for line in kept)
        for case in tqdm([case for case in cases if case.id not in replies], name, leave=False):
            replies[case.id] = system(case)
            print(json.dumps([case.id, replies[case.id]]), file=kept, flush=True)
    return replies


def seconds_of(systems: Mapping[str, System], cases: Sequence[Case], warm_up: Case, file: Path) -> dict[str, float]:
    """From the picture's file to the answer, in one run. The systems take turns, and nothing of a picture is kept."""
    seconds: dict[str, float] = json.loads(file.read_bytes()) if file.exists() else {}
    if not seconds.keys() >= systems.keys():
        for system in systems.values():
            system(warm_up)
        seconds = dict.fromkeys(systems, 0.0)
        for case in tqdm(cases, "timing", leave=False):
            for name, system in systems.items():
                forget_lines()
                started = time.perf_counter()
                system(case)
                seconds[name] += (time.perf_counter() - started) / len(cases)
        file.write_text(json.dumps(seconds), encoding="utf-8")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="one for each model")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a SmolVLM model, whose tiling the rivals' rows set")
    parser.add_argument("--device", default="cpu", help="for the scores; times are always the CPU's")
    parser.add_argument("--split", default="test", choices=("validation", "test"))
    parser.add_argument("--llama-cpp", metavar="URL", help="a running llama-server with the same model, to be timed")
    parser.add_argument("--no-times", action="store_true", help="for a machine that is not idle")
    parser.add_argument("--systems", nargs="+", metavar="NAME", help="by default all; auto is always among them")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    torch.backends.cudnn.allow_tf32 = False  # so that a GPU gives the replies of a CPU
    cases = [case for name in (*SMALL_THINGS, *ORDINARY) for case in read_set(args.data / name, args.split)]
    small = [case for case in cases if case.set in SMALL_THINGS]
    systems = systems_of(args.model, args.device, args.systems)
    replies = {name: replies_of(name, system, cases, args.out) for name, system in systems.items()}

    timed = systems_of(args.model, "cpu", args.systems)
    timed |= {"llama.cpp": LlamaServer(args.llama_cpp)} if args.llama_cpp else {}
    warm_up = read_set(args.data / "receipts", "train")[0]
    seconds = {} if args.no_times else seconds_of(timed, twelve(small), warm_up, args.out / "seconds.json")
    print(scores(cases, replies, seconds))
    rivals = {name: replies[name] for name, system in systems.items() if isinstance(system, Transformers)}
    print(differences(cases, replies["auto"], rivals))

    photo = read_set(args.data / "sign_exam", "train")[0].picture
    right = twelve([case for case in small if case.is_right(replies["auto"][case.id])])
    large = [pasted(case, photo, args.out) for case in right]
    again = replies_of("auto", systems["auto"], large, args.out)
    print(f"Of 12 right answers, auto keeps {sum(case.is_right(again[case.id]) for case in large)} in a 24 MP photo.")


if __name__ == "__main__":
    main()
