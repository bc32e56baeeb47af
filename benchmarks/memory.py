"""Peak memory of `predict` and `serve` on large pictures. With a tiny model, the pictures are what counts."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
from PIL import Image

from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from tests.commands import save_dataset
from tests.servers import chat
from tests.stripes import encoded, noise
from tests.tiny import save_stock_model

from .serving import server

# A child's peak starts at its parent's, so a small process stands between.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=2)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def photo(seed: int) -> bytes:
    """12 MP, in a file of a phone photo's size."""
    return encoded(noise(1000, 750, seed).resize((4000, 3000)), "JPEG", quality=75)


def predict_peak(model: str, photos: list[bytes], scratch: Path, flags: list[str]) -> int:
    question = Question(("What is it?",))
    records = [Record(str(number), own, question, Solution(("noise",))) for number, own in enumerate(photos)]
    data = save_dataset(scratch / f"data-{len(photos)}", test=records)
    command = ["predict", str(data), "--split", "test", "--model", model, "--out", f"{data}.jsonl", *flags]
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, sys.executable, "-m", "rivcot", *command])) // 1024


def serve_peak(model: str, requests: int, flags: list[str]) -> None:
    messages: Any = chat("What is it?", encoded(Image.new("1", (8000, 8000))))
    with server(model, *flags) as (client, process), ThreadPoolExecutor(requests) as pool:
        asked = [pool.submit(client.chat.completions.create, model="m", messages=messages) for _ in range(requests)]
        answered = sum(not own.exception() for own in asked)
        status = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
        print(f"serve, {requests} requests of 64 MP at once: {int(status['VmHWM'].split()[0]) // 1024} MiB", end="; ")
        print(f"{answered} answered")
        for name, body in (
            ("600,000 messages", {"messages": [1] * 600_000}),
            ("a picture of 1x8,000,000", {"messages": chat("Why?", encoded(Image.new("1", (1, 8_000_000))))}),
        ):
            began = time.perf_counter()
            reply = httpx.post(f"{client.base_url}chat/completions", json={"model": "m", **body}, trust_env=False)
            print(f"serve, {name}: {reply.status_code} after {time.perf_counter() - began:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to both commands.")
    parser.add_argument("--model", help="in place of the tiny one")
    args, flags = parser.parse_known_args()
    flags = ["--max-new-tokens", "24", *flags]
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or str(save_stock_model(Path(folder, "model"), "idefics3", hub_tiles=True))
        photos = [photo(seed) for seed in range(64)]
        few, many = (predict_peak(model, photos[:count], Path(folder), flags) for count in (4, 64))
        print(f"predict, pictures of 12 MP: {few} MiB for 4, {many} MiB for 64, {many / few:.2f} times", flush=True)
        serve_peak(model, 20, flags)


if __name__ == "__main__":
    main()
