import re
from dataclasses import replace

import pytest

from dataset_scripts.reader import open_split
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question
from rivcot.inference.controls import moved_order, with_strangers

from ...commands import printed_json, read_rows, rivcot, save_dataset
from ...servers import completion, stand_in
from ...stripes import RECORDS


def test_a_model_that_reads_its_crops_is_found_out(overfit, tmp_path, capsys):
    dataset = save_dataset(tmp_path / "data", train=RECORDS[:6])  # the answers are only in the crops
    command = ["check", "crops", dataset, "--split", "train", "--model", overfit, "--out", tmp_path / "check"]
    result = printed_json(capsys, *command, "--shifts", 1)
    scores = {system["name"]: system["scores"]["exam_score"]["mean"] for system in result["systems"]}
    assert list(scores) == ["predicted", "oracle", "blank", "other", "shift-1"]
    assert scores["predicted"] == scores["oracle"] == 1 and scores["blank"] == scores["shift-1"] == 0.5
    assert scores["other"] == 0  # half the split away, the stripes run the other way
    assert (result["share_of_score"], result["share_above_chance"]) == (0.5, 1)
    assert all(crop["foreign"] for row in read_rows(tmp_path / "check" / "other.jsonl") for crop in row["crops"])

    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "check").glob("*.jsonl")}
    assert rivcot(*command, "--shifts", 1) == 0
    assert "does not show" in capsys.readouterr().out  # six questions prove nothing
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert rivcot(*command, "--max-crops", 1) == 1
    assert "other settings (max_crops)" in capsys.readouterr().err


def reads_options(request):
    return completion("Answer: " + re.search(r"\((.)\) Up", request["messages"][0]["content"][-1]["text"])[1])


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [(reads_options, "follows"), (lambda _: completion("A"), "same_letters"), (lambda _: completion("?"), "unparsed")],
)
def test_an_answer_follows_its_option_or_keeps_its_letter(stripes, tmp_path, capsys, reply, outcome):
    with stand_in(reply) as url:
        server = ["--base-url", url, "--served-model", "any"]
        result = printed_json(capsys, "check", "options", stripes, "--split", "train", "--out", tmp_path / "x", *server)
    assert {name for name, own in result["answers"].items() if own["share"]} == {outcome}


def test_every_option_moves_within_its_part():
    question = Question(("?", "?"), tuple("uvwxyz"), (2, 4))
    orders = {moved_order(replace(RECORDS[0], question=question), seed) for seed in range(30)}
    assert len(orders) > 3
    for order in orders:
        assert order[:2] == "BA" and sorted(order[2:]) == list("CDEF")
        assert all(a != b for a, b in zip(order, "ABCDEF", strict=True))


def test_a_stranger_never_has_the_same_picture(tmp_path):
    mostly_one = [replace(RECORDS[i == 5], id=str(i)) for i in range(9)]
    pairs = list(with_strangers(open_split(str(save_dataset(tmp_path / "a", train=mostly_one)), "train")))
    assert [record for record, _ in pairs] == mostly_one and all(a.image != b.image for a, b in pairs)
    with pytest.raises(InputError, match="more than one picture"):
        list(with_strangers(open_split(str(save_dataset(tmp_path / "b", train=mostly_one[:5])), "train")))


def test_what_cannot_be_checked(overfit, stripes, tmp_path, capsys):
    (tmp_path / "mine").mkdir(), (tmp_path / "mine" / "blank.jsonl").write_text("mine")
    for flags, cause in (
        (["--base-url", "http://127.0.0.1:1", "--served-model", "any", "--out", tmp_path / "x"], "handed no crops"),
        (["--model", overfit, "--out", tmp_path / "mine"], "not empty"),
        (["--model", overfit, "--out", tmp_path / "x", "--format", "cot"], "trained in the format rivcot"),
    ):
        assert rivcot("check", "crops", stripes, "--split", "train", *flags) == 1
        assert cause in capsys.readouterr().err
