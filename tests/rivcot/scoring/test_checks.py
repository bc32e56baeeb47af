import re
from dataclasses import replace

import pytest

from dataset_scripts.reader import open_split
from dataset_scripts.solution import Solution
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Question
from rivcot.inference.controls import moved_order, with_strangers

from ...commands import ROOT, printed_json, read_rows, rivcot, save_dataset
from ...servers import completion, stand_in
from ...stripes import RECORDS

ANY = ("--served-model", "any", "--locator", "none")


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
        server = ["--base-url", url, *ANY]
        result = printed_json(capsys, "check", "options", stripes, "--split", "train", "--out", tmp_path / "x", *server)
    assert {name for name, own in result["answers"].items() if own["share"]} == {outcome}


def test_every_option_moves_within_its_part():
    question = Question(("?", "?"), tuple("uvwxyz"), (2, 4))
    orders = {moved_order(replace(RECORDS[0], question=question), seed) for seed in range(30)}
    assert len(orders) > 3
    for order in orders:
        assert order[:2] == "BA" and sorted(order[2:]) == list("CDEF")
        assert all(a != b for a, b in zip(order, "ABCDEF", strict=True))


@pytest.mark.parametrize(
    ("options", "moved"),
    [
        (["Red", "Round", "Both of the above"], "AB"),
        (["Red", "Round", "Tall", "All of the above.", "None of the above answers are correct"], "ABC"),
        (["红", "圆", "以上都对"], "AB"),
        (["Red", "Round", "Tall", "Both of the above"], ""),
        (["Red", "Round", "All of the above", "Tall"], ""),
        (["None of the following", "Red", "Round"], ""),
        (["Red", "Round", "Tall", "A and C"], ""),
        (["Red", "Round", "Tall", "both (a) and (b)"], ""),
        (["Red", "Round", "Tall", "Options 1 and 3 are true"], ""),
        (["Red", "Round", "Tall", "The first two"], ""),
        (["Red", "Round", "Tall", "Only B"], ""),
        (["Above the door", "The shelf below", "A car and a bus", "The following car", "None of these"], "ABCDE"),
    ],
)
def test_an_option_about_other_options_keeps_its_meaning(options, moved):
    order = moved_order(replace(RECORDS[0], question=Question(("?",), tuple(options))), 0)
    assert "".join(new for new, old in zip("ABCDE", order, strict=False) if new != old) == moved


def test_the_reported_options_about_options(tmp_path, capsys):
    prompts = []

    def reply(request):
        prompts.append(request["messages"][0]["content"][-1]["text"])
        return completion("Answer: A")

    table = ROOT / "tests/cases/positional-options/questions.csv"
    assert rivcot("build", "table", table, "--out", tmp_path / "data") == 0
    with stand_in(reply) as url:
        command = ["check", "options", tmp_path / "data", "--split", "test", "--out", tmp_path / "check"]
        result = printed_json(capsys, *command, "--base-url", url, *ANY)
    assert (result["left_out"], result["answers"]["same_letters"]["share"]) == (1, 1)
    assert sum("(A) It is round (B) It shows 50 (C) A and B" in prompt for prompt in prompts) == 2
    assert sum("(A) It has a red rim (B) It is round (C) Both of the above" in prompt for prompt in prompts) == 1


def test_an_option_that_stays_last_does_not_pass_for_one_that_is_followed(tmp_path, capsys):
    question = Question(("Which?",), ("Flat", "Up", "None of the above"))
    records = [replace(record, question=question, solution=Solution(("C",))) for record in RECORDS[:3]]
    command = ["check", "options", save_dataset(tmp_path / "data", train=records), "--split", "train"]
    with stand_in(lambda _: completion("C")) as url:
        assert rivcot(*command, "--out", tmp_path / "check", "--base-url", url, *ANY) == 0
    printed = capsys.readouterr().out
    assert "Left out of the shares: 3" in printed and "follows" not in printed


def test_a_stranger_never_has_the_same_picture(tmp_path):
    mostly_one = [replace(RECORDS[i == 5], id=str(i)) for i in range(9)]
    pairs = list(with_strangers(open_split(str(save_dataset(tmp_path / "a", train=mostly_one)), "train")))
    assert [record for record, _ in pairs] == mostly_one and all(a.image != b.image for a, b in pairs)
    with pytest.raises(InputError, match="more than one picture"):
        list(with_strangers(open_split(str(save_dataset(tmp_path / "b", train=mostly_one[:5])), "train")))


def test_what_cannot_be_checked(overfit, stripes, tmp_path, capsys):
    (tmp_path / "mine").mkdir(), (tmp_path / "mine" / "blank.jsonl").write_text("mine")
    for flags, cause in (
        (["--base-url", "http://127.0.0.1:1", *ANY, "--out", tmp_path / "x"], "handed no crops"),
        (["--model", overfit, "--out", tmp_path / "x", "--max-crops", 0], "--max-crops 0"),
        (["--model", overfit, "--out", tmp_path / "mine"], "not empty"),
        (["--model", overfit, "--out", tmp_path / "x", "--format", "cot"], "trained in the format rivcot"),
    ):
        assert rivcot("check", "crops", stripes, "--split", "train", *flags) == 1
        assert cause in capsys.readouterr().err
