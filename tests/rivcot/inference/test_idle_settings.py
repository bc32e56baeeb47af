"""Settings that would do nothing."""

import json
import shutil

import pytest

from ...commands import rivcot
from ...servers import completion, stand_in
from ...stripes import RECORDS


@pytest.fixture
def predict(stripes, tmp_path):
    with stand_in(lambda _: completion("Answer: B")) as url:
        command = ["predict", stripes, "--split", "train", "--out", tmp_path / "rows.jsonl"]
        yield lambda flags: rivcot(
            *command, "--base-url", url, "--served-model", "m", "--format", "direct", *flags.split()
        )


@pytest.fixture
def untrained(stock, tmp_path):
    folder = shutil.copytree(stock("idefics3"), tmp_path / "untrained")
    config = json.loads((folder / "config.json").read_text())
    del config["rivcot"]
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--crops oracle", "--crops oracle would do nothing: the format direct is handed no crops"),
        ("--crops blank --format interleaved-boxes", "--crops blank would do nothing"),
        ("--crops other --format cot", "--crops other would do nothing"),
        ("--crops oracle --format rivcot --max-crops 0", "--max-crops is 0"),
        ("--crops oracle --format rivcot --blind", "every crop blank"),
        ("--shift 0.5", "--shift would do nothing"),
        ("--shift 0.5 --format rivcot --crops blank", "--shift would do nothing"),
        ("--shift 0.5 --format rivcot --blind", "--shift would do nothing"),
        ("--notation qwen --format cot", "the format cot has no boxes"),
        ("--model {} --crop-size 16", "--crop-size would do nothing"),
        ("--model {} --scene-size 16 --blind", "--scene-size would do nothing"),
    ],
)
def test_one_that_would_mislabel_the_run_is_refused(predict, untrained, tmp_path, capsys, flags, cause):
    assert predict(flags.format(untrained)) == 1 and cause in capsys.readouterr().err
    assert not list(tmp_path.glob("rows.jsonl*"))


@pytest.mark.parametrize(
    ("flags", "warned"),
    [
        ("--max-crops 2", "--max-crops"),
        ("--seed 3", "--seed"),
        ("--dtype bfloat16", "--dtype"),
        ("--crops oracle --format oracle-crops", "--crops oracle"),
        ("--crops oracle --format rivcot --max-crops 2 --shift 0.5 --seed 3", None),
        ("--crops blank --format oracle-crops", None),
        ("--crops blank --format rivcot --blind", None),
        ("--notation qwen --format boxes --no-constraints --retries 0", None),
    ],
)
def test_one_that_leaves_the_result_as_asked_for_still_runs(predict, capsys, flags, warned):
    assert predict(flags) == 0
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(" does nothing")[0] for line in lines if "nothing" in line] == [warned] * bool(warned)


def test_ask(untrained, tmp_path, capsys):
    (tmp_path / "a.png").write_bytes(RECORDS[0].image)
    command = ["ask", tmp_path / "a.png", "Which?", "--model", untrained, "--max-new-tokens", 2, "--locator", "none"]
    assert rivcot(*command, "--notation", "qwen") == 1 and "has no boxes" in capsys.readouterr().err
    assert rivcot(*command, "--crop-size", 16) == 1 and "handed no crops" in capsys.readouterr().err
    assert rivcot(*command, "--max-crops", 1) == 0 and "--max-crops does nothing" in capsys.readouterr().err
