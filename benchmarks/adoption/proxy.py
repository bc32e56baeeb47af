"""`rivcot serve --base-url` before `transformers serve`, against that server alone and against `auto` in process.

python -m benchmarks.adoption.proxy DATA

The server holds stock SmolVLM-500M with its image splitting off.
"""

import argparse
import base64
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import openai
from huggingface_hub import snapshot_download

import rivcot
from modeling_rivcot.trace import Trace
from rivcot.resources import DEFAULT_MODEL

from .questions import SMALL_THINGS, read_set
from .rivals import NEW_TOKENS

_EACH = 10  # questions of the four sets that have no options


def chat(text: str, picture: Path) -> Any:
    url = "data:image/jpeg;base64," + base64.b64encode(picture.read_bytes()).decode()
    return [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]}
    ]


@contextmanager
def unsplit_server(port: int) -> Iterator[tuple[str, str]]:
    """Its address, and its model's name."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(snapshot_download(DEFAULT_MODEL, ignore_patterns="onnx/*"), folder, dirs_exist_ok=True)
        settings = Path(folder, "preprocessor_config.json")
        settings.write_text(json.dumps({**json.loads(settings.read_bytes()), "do_image_splitting": False}))
        command = ["serve", folder, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
        with subprocess.Popen([sys.executable, "-m", "transformers.cli.transformers", *command]) as process:
            try:
                while process.poll() is None and not _is_up(port):
                    time.sleep(1)
                yield f"http://127.0.0.1:{port}/v1", folder
            finally:
                process.kill()


def _is_up(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def compare(data: Path, split: str, port: int) -> dict[str, int]:
    free = ([own for own in read_set(data / name, split) if not own.question.options] for name in SMALL_THINGS[:4])
    model, counts = rivcot.load_model(), Counter[str]()
    with unsplit_server(port) as (url, name):
        proxy = rivcot.serve(base_url=url, port=0)
        clients = {
            way: openai.OpenAI(base_url=at, api_key="none") for way, at in (("server", url), ("proxy", proxy.url))
        }
        for case in (own for cases in free for own in cases[:_EACH]):
            trace = model.reason(case.picture, question := case.question.parts[0], max_new_tokens=NEW_TOKENS)
            assert isinstance(trace, Trace)
            replies = {"in process": trace.text}
            for way, client in clients.items():
                done = client.chat.completions.create(
                    model=name, messages=chat(question, case.picture), max_tokens=NEW_TOKENS, temperature=0
                )
                replies[way] = done.choices[0].message.content or ""
                counts[f"{way}'s prompt tokens"] += done.usage.prompt_tokens if done.usage else 0
            counts.update({"questions": 1, **{way: case.is_right({"answer": own}) for way, own in replies.items()}})
            print(case.id, case.gold, *replies.values(), sep=" | ", flush=True)
        proxy.close()
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--port", type=int, default=8765)
    args = parser.parse_args()
    print(json.dumps(compare(args.data, args.split, args.port)))
