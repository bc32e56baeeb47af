import resource
import shutil
import signal
from pathlib import Path

import pytest

from rivcot import InputError
from rivcot.outputs.claims import Claim, held
from rivcot.outputs.provenance import MANIFEST
from rivcot.outputs.writing import write_lines
from tests.commands import flags, read_rows, rivcot, write_rows
from tests.rivcot.outputs.test_nothing_lost import contents
from tests.servers import completion, stand_in
from tests.stripes import noise

SCENES = ("build", "scenes", "--train", 2, "--validation", 0, "--test", 0)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rivcot(*SCENES, "--out", "data") == 0


@pytest.fixture
def refused(capsys):
    def message(*words):
        before = contents(".")
        capsys.readouterr()
        assert rivcot(*words) == 1 and contents(".") == before
        return capsys.readouterr().err

    return message


@pytest.fixture
def training(stock, stripes):
    return ["train", *flags(model_name_or_path=stock(), dataset_name=stripes, prompt="{question}", max_steps=1)]


def test_an_input_is_not_replaced_even_on_request(refused):
    assert rivcot("refine", "export", "data", "--format", "coco", "--out", "sheets") == 0
    Path("link").symlink_to("data")
    Path("photos").mkdir()
    noise(20, 20).save("photos/a.png")
    write_rows(Path("table.jsonl"), [{"image": "photos/a.png", "question": "What?", "answer": "Noise"}])
    parquet = next(Path("data/data").iterdir())
    for line in (
        "refine export data --format coco --out data",
        "refine export link --format coco --out data/../data",
        "refine export data --format coco --out data/data",
        "refine import sheets/annotations.json --dataset data --out sheets",
        f"baseline data --split train --out {parquet}",
        "baseline data --split train --out data/notices.jsonl.x/../README.md",
        "build table table.jsonl --out photos",
        "ask photos/a.png Why? --save photos/a.png",
        "check options data --split train --served-model any --base-url http://127.0.0.1:1/v1 --out data",
    ):
        assert "input" in refused(*line.split(), "--overwrite"), line


def test_another_commands_output_is_named(refused, stock):
    assert "data was written by `rivcot build scenes`" in refused(
        "export", "model", "--model", stock(), "--out", "data"
    )


def test_an_edit_made_while_the_command_works_is_kept():
    with held(Claim(Path("rows"), "predict", folder=False)), pytest.raises(InputError, match="was not written by"):
        Path("rows").write_text("mine")
        write_lines(Path("rows"), ["ours"])
    assert Path("rows").read_text() == "mine"


@pytest.mark.parametrize("line", ["baseline data --split train --out {}", "inspect data --out {}"])
def test_a_copy_without_its_record_is_the_users(line, refused):
    assert rivcot(*line.format("first.html").split()) == 0
    Path("copy.html").write_text(Path("first.html").read_text().replace("train-0", "train-9"))
    assert "--overwrite" in refused(*line.format("copy.html").split())


def predicting(url):
    return ["predict", "data", *flags(split="train", out="mine", base_url=url, served_model="any", locator="none")]


def test_a_folder_named_like_the_unfinished_rows_stays(refused):
    write_rows(Path("mine.partial/settings.json"), [{"theme": "dark"}])
    with stand_in(lambda _: completion("A")) as url:
        words = predicting(url)
        assert "mine.partial is not ours" in refused(*words, "--overwrite")


def test_overwrite_drops_the_unfinished_rows_of_other_settings(refused):
    write_rows(Path("mine.partial", MANIFEST), [{"command": "predict", "identity": {"seed": 5}}])
    write_rows(Path("mine.partial/rows-0.jsonl"), [{"id": "train-0", "text": "Old", "answer": None}])
    notes = write_rows(Path("mine.partial/notes.jsonl"), ["mine"])
    with stand_in(lambda _: completion("A")) as url:
        words = predicting(url)
        assert "other settings (" in refused(*words)
        assert rivcot(*words, "--overwrite") == 0
    assert [row["text"] for row in read_rows(Path("mine"))] == ["A", "A"]
    assert list(Path("mine.partial").iterdir()) == [notes]


def test_a_named_checkpoint_does_not_open_another_folder(refused, training):
    for folder, seed in (("first", 1), ("second", 2)):
        assert rivcot(*training, "--output_dir", folder, "--seed", seed) == 0
    resumed = [*training, "--resume_from_checkpoint", "first/checkpoint-1", "--seed", 1, "--output_dir"]
    assert "does not hold a run" in refused(*resumed, "data")
    assert "other settings" in refused(*resumed, "second")
    assert rivcot(*resumed, "third") == rivcot(*resumed, "third") == 0


def test_a_misspelt_model_empties_no_folder(refused, training):
    assert "absent" in refused(*training, "--model_name_or_path", "./absent", "--output_dir", "data", "--overwrite")


@pytest.mark.parametrize("command", ["export", "train"])
def test_a_failed_write_of_weights_gives_one_line(command, training, stock, capsys):
    words = [*training, "--output_dir"] if command == "train" else ["export", "model", "--model", stock(), "--out"]
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((stock() / "model.safetensors").stat().st_size // 2, limits[1]))
    try:
        code = rivcot(*words, "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert code == 1 and "rivcot: error: cannot write the weights to out" in capsys.readouterr().err


def test_what_git_and_file_browsers_leave_is_kept_and_blocks_nothing():
    names = (".git/HEAD", ".ipynb_checkpoints/a.ipynb", "Thumbs.db", "._README.md", "data/.DS_Store")
    left = [write_rows(Path("data", name), ["mine"]) for name in names]
    assert rivcot(*SCENES, "--out", "data") == 0
    Path("data/notes.txt").touch()
    assert rivcot(*SCENES, "--out", "data", "--overwrite") == 0
    assert all(read_rows(path) == ["mine"] for path in left) and not Path("data/notes.txt").exists()


def test_a_picture_that_looks_like_a_saved_trace_is_the_users(refused, stock):
    noise(20, 20).save("photo.png")
    ask = ["ask", "photo.png", "Why?", "--model", stock(), "--max-new-tokens", 1, "--save"]
    assert rivcot(*ask, "trace.png") == 0
    shutil.copy("trace.png", "mine.png")
    assert "--overwrite" in refused(*ask, "mine.png")
