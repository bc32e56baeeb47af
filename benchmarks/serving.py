"""`rivcot serve` in a process of its own: its answers and throughput beside `predict`'s, or a long run of requests."""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import openai
import psutil

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import write_question
from modeling_rivcot.jobs import Job
from modeling_rivcot.question import Question
from rivcot.inference.engine import Engine
from tests.servers import chat
from tests.stripes import encoded, noise
from tests.tiny import save_stock_model

CLIENTS = 16


@contextmanager
def server(model: str, *flags: str) -> Iterator[tuple[openai.OpenAI, psutil.Process]]:
    command = [sys.executable, "-m", "rivcot", "serve", "--model", model, "--name", "m", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(iter(process.stdout or ())).split()[-1]
            yield openai.OpenAI(base_url=url, api_key="none", max_retries=0), psutil.Process(process.pid)
        finally:
            process.terminate()


def messages_of(record: Record) -> Any:
    return chat(f"{record.question.context}\n{write_question(record.question)}".strip(), record.image)


def ask(client: openai.OpenAI, record: Record, stream: bool) -> tuple[str, object]:
    """The text and the parsed answer."""
    if not stream:
        reply = client.chat.completions.create(model="m", messages=messages_of(record))
        return reply.choices[0].message.content or "", reply.to_dict()["rivcot"]["answer"]  # type: ignore[index]
    chunks = list(client.chat.completions.create(model="m", messages=messages_of(record), stream=True))
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return text, chunks[-1].to_dict()["rivcot"]["answer"]  # type: ignore[index]


def beside_predict(model: str, records: list[Record]) -> None:
    """Each run has a freshly loaded model, so that none finds the pictures encoded, and is timed without the load."""
    engine, warm_up = Engine(model), Record("warm", encoded(noise(64, 64)), Question(("What?",)), Solution(()))
    dict(engine.run([Job(warm_up.image, warm_up.question)], Decoding()))
    began = time.perf_counter()
    traces = dict(engine.run([Job(record.image, record.question) for record in records], Decoding()))
    own = time.perf_counter() - began
    print(f"predict: {own:.1f} s for {len(records)} questions", flush=True)
    for stream in (False, True):
        with server(model) as (client, _), ThreadPoolExecutor(CLIENTS) as pool:
            ask(client, warm_up, stream)
            began = time.perf_counter()
            replies = list(pool.map(ask, [client] * len(records), records, [stream] * len(records)))
            seconds = time.perf_counter() - began
        answers = sum(answer == traces[i].answer for i, (_, answer) in enumerate(replies))
        texts = sum(text == traces[i].text for i, (text, _) in enumerate(replies))
        result = f"{seconds:.1f} s, {own / seconds:.2f} of its throughput; same answer {answers}, same text {texts}"
        print(f"{CLIENTS} clients, stream={stream}: {result}", flush=True)


def hang_up(client: openai.OpenAI, record: Record, when: int) -> None:
    """In the middle of the body, right after it, or at the first bytes of a stream."""
    address = urlsplit(str(client.base_url))
    body = json.dumps({"model": "m", "messages": messages_of(record), "stream": True})
    request = (
        f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    with socket.create_connection((str(address.hostname), int(address.port or 0))) as connection:
        connection.sendall(request if when else request[:-100])
        if when == 2:
            connection.recv(1)


def one_request(client: openai.OpenAI, number: int) -> tuple[str, str]:
    """Its outcome and text. Every tenth is bad or dropped, and every picture comes twice."""
    record = Record(str(number), encoded(noise(160, 120, number // 2)), Question(("Which?",), ("a", "b")), Solution(()))
    if number % 20 == 9:
        hang_up(client, record, number // 20 % 3)
        return "dropped", ""
    if number % 20 == 19:
        faults: list[Any] = [chat("Why?", b"broken"), chat("?" * 30_000, record.image), [], chat("Why?", "a.png")]
        try:
            client.chat.completions.create(model="m", messages=faults[number // 20 % len(faults)])
        except openai.BadRequestError:
            return "refused", ""
        return "bad, and not refused", ""
    try:
        return "answered", ask(client, record, stream=bool(number % 2))[0]
    except openai.OpenAIError as error:
        return f"lost ({error})", ""


def long_run(requests: int) -> None:
    """With a tiny random model, so that the server's own work counts."""
    with tempfile.TemporaryDirectory() as scratch:
        model, results = str(save_stock_model(Path(scratch), "idefics3")), list[tuple[str, str]]()
        with server(model, "--max-new-tokens", "12") as (client, process), ThreadPoolExecutor(CLIENTS) as pool:
            for start in range(0, requests, step := requests // 8):
                results += pool.map(one_request, [client] * step, range(start, start + step))
                print(f"after {len(results):5} requests: {process.memory_info().rss / 2**20:.0f} MiB", flush=True)
    pairs = [(a, b) for a, b in zip(results[::2], results[1::2], strict=False) if a[0] == b[0] == "answered"]
    print(dict(Counter(outcome for outcome, _ in results)))
    print(f"the same text, streamed and not, on {sum(a == b for a, b in pairs)} of {len(pairs)} pictures")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--dataset", help="answer its questions with `predict`'s decoder and through the server")
    task.add_argument("--requests", type=int, help="send this many, a tenth of them bad or dropped")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, default=40)
    args = parser.parse_args()
    if args.dataset:
        beside_predict(args.model, list(islice(open_split(args.dataset, args.split).records(), args.limit)))
    else:
        long_run(args.requests)


if __name__ == "__main__":
    main()
