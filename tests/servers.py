"""Servers on loopback."""

import base64
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def closed_port():
    """The address of a port that we hold, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@contextmanager
def transformers_serve(model):
    with closed_port() as url:
        command = ["serve", str(model), "--host", "127.0.0.1", "--port", url.rpartition(":")[2], "--device", "cpu"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "transformers.cli.transformers", *command], stdout=log, stderr=log
        )
        try:
            for _ in range(600):
                try:
                    urllib.request.urlopen(f"{url}/health", timeout=5).close()
                    break
                except OSError:
                    assert process.poll() is None, (log.seek(0), log.read())
                    time.sleep(0.25)
            yield f"{url}/v1"
        finally:
            process.kill()
            process.wait()


def completion(text, finish_reason="stop", tokens=10, details=None, **fields):
    message = {"role": "assistant", "content": text, **fields}
    usage = {"prompt_tokens": 100, "completion_tokens": tokens, "completion_tokens_details": details}
    return 200, {"choices": [{"index": 0, "finish_reason": finish_reason, "message": message}], "usage": usage}


@contextmanager
def stand_in(reply, keys=None, models=()):
    """A chat server whose `reply(request)` gives a status and a JSON body. `keys` gets the keys that it is sent."""
    keys = set() if keys is None else keys

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            keys.add(self.headers["Authorization"].removeprefix("Bearer "))
            self.send(*reply(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

        def do_GET(self):
            self.send(200, {"data": [{"id": name} for name in models]})

        def send(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that timed out has hung up
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def data_url(file):
    return "data:image/png;base64," + base64.b64encode(file).decode()


def chat(question, *pictures):
    """The messages of one question. A picture is a file's bytes, or an address."""
    urls = [own if isinstance(own, str) else data_url(own) for own in pictures]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": question}]}]
