"""A stand-in for the Hub on loopback, which speaks to the real client: repositories, commits and large files."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from huggingface_hub import constants

TOKEN = "hf_a_token_for_the_stand_in"


@contextmanager
def stand_in_hub(monkeypatch):
    """`repos` maps (kind, name) to `private`, `files` and `sdk`."""
    hub = SimpleNamespace(repos={}, large={}, requests=[])

    def commit(repo, body):
        for line in map(json.loads, body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                repo.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                repo.files[value["path"]] = hub.large[value["oid"]]
            elif line["key"] == "deletedFile":
                del repo.files[value["path"]]

    def answer(path, body):
        if path.startswith("/large/"):
            hub.large[path.rpartition("/")[2]] = body
            return 200, {}
        if path == "/api/repos/create":
            asked = json.loads(body)
            name, kind = f"{asked['organization']}/{asked['name']}", asked["type"]
            status = 409 if (kind, name) in hub.repos else 200
            new = SimpleNamespace(private=asked["visibility"] == "private", files={}, sdk=asked.get("sdk"))
            hub.repos.setdefault((kind, name), new)
            return status, {"url": f"{hub.url}/{'' if kind == 'model' else kind + 's/'}{name}"}
        if path == "/api/whoami-v2":
            return 200, {"name": "me"}
        if file := re.fullmatch(r"/(?:(dataset|space)s/)?([^/]+/[^/]+)/resolve/main/(.+)", path):
            return 200, hub.repos[file[1] or "model", file[2]].files[file[3]]
        if path == "/api/validate-yaml":
            wrong = "license: nonsense" in json.loads(body)["content"]
            return (400, {"errors": [{"message": "unknown license"}]}) if wrong else (200, {})
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            return 200, {
                "objects": [{**o, "actions": {"upload": {"href": f"{hub.url}/large/{o['oid']}"}}} for o in objects]
            }
        kind, name, action = re.fullmatch(r"/api/(\w+)s/([^/]+/[^/]+)(?:/(\w+)/main)?", path).groups()
        repo = hub.repos[kind, name]
        if action == "preupload":
            modes = {f["path"]: f["path"].endswith((".parquet", ".safetensors")) for f in json.loads(body)["files"]}
            files = [
                {"path": p, "uploadMode": "lfs" if m else "regular", "shouldIgnore": False} for p, m in modes.items()
            ]
            return 200, {"files": files}
        if action == "commit":
            commit(repo, body)
            return 200, {"commitUrl": f"{hub.url}/{name}/commit/{'0' * 40}", "commitOid": "0" * 40}
        return 200, {"id": name, "private": repo.private, "siblings": [{"rfilename": file} for file in repo.files]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, path = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.path.partition("?")[0]
            hub.requests.append(path)
            known = self.headers["Authorization"] == f"Bearer {TOKEN}" or path.startswith("/large/")
            status, reply = answer(path, body) if known else (401, {"error": "Invalid credentials"})
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            self.wfile.write(data if self.command != "HEAD" else b"")

        do_POST = do_PUT = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        files = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
