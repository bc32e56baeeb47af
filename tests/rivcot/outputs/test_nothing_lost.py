"""Every command that writes, against outputs that are its own, foreign, edited and being written."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

from rivcot.outputs.claims import Claim, held
from rivcot.outputs.provenance import MANIFEST
from tests.commands import rivcot, save_dataset, write_rows
from tests.rivcot.outputs.faults import injected
from tests.servers import completion, stand_in
from tests.stripes import RECORDS, noise

pytestmark = pytest.mark.slow


@dataclass
class Command:
    line: str  # {data} and the like stand for inputs
    out: str = "out"
    resumes: bool = False  # it fills its folder in place
    slow: bool = False  # it is only killed, which is the harder failure
    edited: str = "README.md"  # in a folder: a file that the command would write again


_SPLIT, _SERVER = "--dataset {data} --split train", "--base-url {url} --served-model mock --locator none"
COMMANDS = {
    "build scenes": Command("build scenes --train 1 --validation 0 --test 0 --out out"),
    "build table": Command("build table {inputs}/table.jsonl --out out"),
    "label": Command("label {data} --stages weave --cache {inputs}/cache --out out"),
    "refine export": Command("refine export {data} --format coco --limit 1 --out out", edited="annotations.json"),
    "refine import": Command("refine import {inputs}/sheets/annotations.json --dataset {data} --out out"),
    "inspect": Command("inspect {data} --out out.html", "out.html"),
    "ask": Command("ask {inputs}/photo.png Why? --model {model} --max-new-tokens 1 --save out.png", "out.png"),
    "predict": Command(f"predict {{data}} --split train {_SERVER} --out out"),
    "baseline": Command("baseline {data} --split train --out out"),
    "report": Command(f"report {{inputs}}/rows.jsonl {_SPLIT} --out out.html", "out.html"),
    "translator": Command("translator {inputs}/pairs --steps 1 --out out", slow=True),
    "export model": Command("export model --model {model} --out out", slow=True, edited="config.json"),
    "export metrics": Command("export metrics --out .", "exam_score", slow=True),
    "export leaderboard": Command(f"export leaderboard {_SPLIT} --multiple-choice {{inputs}}/rows.jsonl --out out"),
    "check": Command(f"check options {{data}} --split train {_SERVER} --out out", resumes=True, slow=True, edited=""),
    "train": Command(
        "train --config {inputs}/train.yaml --dataset_name {data} --output_dir out", resumes=True, slow=True
    ),
    "experiment": Command(
        "experiment {inputs}/trial.yaml --out out", resumes=True, slow=True, edited="results-trial.md"
    ),
}


@pytest.fixture(scope="module")
def places(tmp_path_factory, stock):
    inputs = tmp_path_factory.mktemp("inputs")
    data = save_dataset(inputs / "data", train=RECORDS[:2])
    noise(40, 30).save(inputs / "photo.png")
    write_rows(inputs / "table.jsonl", [{"image": "photo.png", "question": "What?", "answer": "Noise"}])
    write_rows(inputs / "rows.jsonl", [{"id": record.id, "text": "Answer: A"} for record in RECORDS[:2]])
    training = {"model_name_or_path": str(stock()), "max_steps": 1, "prompt": "{question}", "format": "direct"}
    training.update(save_strategy="no", cache_features=False)
    (inputs / "train.yaml").write_text(yaml.safe_dump(training))
    del training["format"]
    trial = {"dataset": str(data), "split": "train", "output_dir": "out", "formats": ["direct"], "train": training}
    trial.update(timed_questions=0, predict={"max_new_tokens": 1})
    (inputs / "trial.yaml").write_text(yaml.safe_dump(trial))
    assert rivcot("refine", "export", data, "--format", "coco", "--out", inputs / "sheets") == 0
    assert rivcot("build", "cobra", "--pairs", 2, "--test-share", 0, "--out", inputs / "pairs") == 0
    with stand_in(lambda _: completion("Answer: A")) as url:
        yield {"inputs": inputs, "data": data, "model": stock(), "url": url}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def restore(files):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def after_each_failure(run, start, modes=(False, True)):
    """Runs the command once for each file operation, failing there. Gives the files that each run leaves."""
    restore(start)
    with injected(Path.cwd()) as counted:
        run()
    assert counted.count
    for at in range(1, counted.count + 1):
        for lasting in modes:
            restore(start)
            with injected(Path.cwd(), at, lasting), suppress(KeyboardInterrupt):
                run()
            yield contents(".")


@pytest.mark.parametrize("name", COMMANDS)
def test_nothing_of_the_users_changes(name, places, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command, inputs = COMMANDS[name], contents(places["inputs"])
    out, words = Path(command.out), [word.format(**places) for word in command.line.split()]
    neighbours = {Path("notes.txt"): b"mine", Path("out.bak/notes.txt"): b"mine too"}

    def run(*more):
        return rivcot(*words, *more)

    restore(neighbours)
    assert run() == 0
    own, is_folder = contents("."), out.is_dir()
    taken = {"foreign": {**neighbours, (out / "run.json" if is_folder else out): b'{"seed": 1}\n'}}
    if command.edited:
        edited = out / command.edited if is_folder else out
        taken["edited"] = {**own, edited: own[edited] + b"\n"}
    if is_folder and not command.resumes:
        taken["added to"] = {**own, out / "notes.txt": b"mine"}

    for state, files in taken.items():
        for left in after_each_failure(run, files):
            assert files.items() <= left.items(), state
        restore(files)
        capsys.readouterr()
        assert run() == 1 and contents(".") == files, state
        assert command.out in (message := capsys.readouterr().err) and "--overwrite" in message
        assert run("--overwrite") == 0 and run() == 0, state
        assert neighbours.items() <= contents(".").items()

    lock = out / "_rivcot.lock" if command.resumes else Path(f".{out}.rivcot-lock")
    restore(own)
    with FileLock(lock):
        assert run("--overwrite") == 1 and "another command is writing" in capsys.readouterr().err
        assert own.items() <= contents(".").items()

    outputs = [path for path in Path().iterdir() if path.is_dir() and path.name != "out.bak"] or [out]
    for number, left in enumerate(after_each_failure(run, own, [True] if command.slow else [False, True])):
        assert neighbours.items() <= left.items()
        if not command.resumes:
            for path in outputs:  # it is whole, or comes back with the next claim, which may replace it
                with held(Claim(path, name, is_folder)):
                    pass
        elif number % 16 == 0:
            assert run() == 0
        assert own.keys() - {out / MANIFEST} <= contents(".").keys()
    assert run() == 0 and contents(".").keys() == own.keys()
    assert contents(places["inputs"]) == inputs
