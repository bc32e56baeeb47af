"""Running the product as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

from dataset_scripts.reader import open_split
from dataset_scripts.writer import write_dataset
from rivcot.cli import main

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
TORCHRUN = ("-m", "torch.distributed.run", "--nproc_per_node", "2", "--standalone", "--local-addr", "127.0.0.1")
# Makes our packages unimportable, as they are for someone who has only an exported folder.
WITHOUT_US = (
    "import sys; sys.modules.update(rivcot=None, modeling_rivcot=None, dataset_scripts=None, torchvision=None)\n"
)


def rivcot(*args):
    return main([str(arg) for arg in args])


def python(*args, cwd=None, stream="stdout"):
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *map(str, args)], cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return getattr(done, stream)


def flags(**settings):
    return [str(part) for name, value in settings.items() for part in (f"--{name}", value)]


def save_dataset(folder, **splits):
    folder.mkdir()
    write_dataset(folder, splits)
    return folder


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def printed_json(capsys, *args):
    capsys.readouterr()
    assert rivcot(*args, "--json") == 0
    return json.loads(capsys.readouterr().out)


def records_of(dataset, split="train"):
    return list(open_split(str(dataset), split).records())
