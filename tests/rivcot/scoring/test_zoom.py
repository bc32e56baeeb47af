from dataclasses import replace

import pytest

import rivcot as package
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from rivcot.inference.engine import Engine
from rivcot.locators.tiles import TilesLocator
from rivcot.scoring.checks.lenient_answers import holds, lenient, without_options
from rivcot.scoring.checks.zoom_check import sample
from rivcot.scoring.checks.zoom_sizes import ZoomSizes, suggest_sizes
from rivcot.scoring.checks.zoom_verdict import (
    ZoomCheck,
    need_of_training,
    verdict_of,
)
from rivcot.scoring.comparison import compare
from rivcot.scoring.grades import grade

from ...commands import printed_json, read_rows, rivcot, save_dataset
from ...stripes import RECORDS
from ...tiny import without_recipe


@pytest.fixture(scope="module")
def untrained(stock, tmp_path_factory):
    return without_recipe(stock("idefics3"), tmp_path_factory.mktemp("stock") / "model")


@pytest.mark.slow
def test_the_check_resumes_and_grows(untrained, stripes, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, out = ["check", "zoom", stripes, "--split", "train", "--model", untrained], "checks/zoom-stripes-train"
    assert rivcot(*command, "--limit", 2, "--no-tiling") == 0
    printed = capsys.readouterr()
    assert "2 with 8 picture tokens in the run scene" in printed.err and "will need about" in printed.err
    assert "Raise --limit" in printed.out and "--pointer_size" in printed.out and "tiling" not in printed.out

    real, answered = TilesLocator.tiled, []

    def dying(*arguments):
        answered.append(arguments)
        if len(answered) == 3:
            raise MemoryError
        return real(*arguments)

    monkeypatch.setattr(TilesLocator, "tiled", dying)
    with pytest.raises(MemoryError):
        package.check("zoom", stripes, split="train", model=untrained, batch_size=1)
    result = printed_json(capsys, *command)
    assert len(answered) == 6 + 1 and (result["n"], result["eligible"], result["left_out"]) == (6, 6, 2)
    assert result["picture_tokens"] == pytest.approx({"scene": 4, "crops": 4 + 4 * 10 / 6, "tiling": 20})
    assert [(pair["system"], pair["against"]) for pair in result["comparisons"]][-1] == ("tiling", "auto")
    rows = {run: read_rows(tmp_path / out / f"{run}.jsonl") for run in result["picture_tokens"]}
    assert [row["boxes"] for row in rows["crops"]] == [[list(e.box) for e in r.solution.entities] for r in RECORDS[:6]]
    assert all("error" not in row and not row["crops"] for row in rows["scene"] + rows["tiling"])

    lettered = package.check("zoom", stripes, split="train", model=untrained, out="x", limit=1, letters=True)
    assert result["options_hidden"] and not lettered.options_hidden and lettered.systems[3].unparsed == 0

    monkeypatch.setattr(Engine, "loaded", None)
    assert printed_json(capsys, *command) == result and printed_json(capsys, *command, "--limit", 3)["n"] == 3
    assert rivcot(*command, "--letters") == 1 and "letters)" in capsys.readouterr().err
    assert rivcot(*command, "--scene-size", 16) == 1 and "other settings (scene_size" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reply", "answer", "held"),
    [
        ("", "9", False),
        ("The total is RM9.00.", "9.00", True),
        ("It is 19.00", "9.00", False),
        ("It is 9.50", "9", False),
        ("It is 5", "-5", False),
        ("It is -5", "5", False),
        ("It comes to 8.20", "$8.20", True),
        ("$1428.00", "1,428.00", True),
        ("Dated 25-12-2018, 8 pm", "25/12/2018", True),
        ("A Red Car.", "red car", True),
        ("Nothing", "no", False),
        ("It is +", "+", True),
    ],
)
def test_an_answer_within_a_sentence(reply, answer, held):
    assert holds(reply, answer) == held
    record = replace(RECORDS[0], question=Question(("What?",)), solution=Solution(("other", answer)))
    assert grade([{"id": record.id, "text": reply}], [record]).grades[0].counts["holds_answer"] == (held, 1)
    row = lenient({"id": record.id, "text": f"Answer(s): {reply}"}, record, record.question)
    assert grade([row], [record]).grades[0].correct == held


def test_a_letter_is_not_looked_for_in_a_sentence():
    row = {"id": "0", "text": "Answer(s): A, B."}
    assert lenient(row, RECORDS[0], RECORDS[0].question) == row
    two_parts = Question(("This?", "That?"), ("Yes", "No") * 2)
    assert without_options(two_parts) == two_parts


@pytest.mark.parametrize(
    ("options", "gold", "reply", "given"),
    [
        (("50 km/h", "150 km/h"), "A", "It is 50.", "A"),
        (("50 km/h", "150 km/h"), "A", "150 mph", "B"),
        (("50 km/h", "150 km/h"), "A", "30 km/h", ""),
        (("50 km/h", "150 km/h"), "A", "50 or 150", ""),
        (("a car", "a bus", "closed to all vehicles"), "A", "A road to town", ""),
        (("sign", "stop sign"), "A", "A stop sign", "B"),
        (("Yes", "No", "Slowly"), "AC", "Yes, you may.", "AC"),
    ],
)
def test_a_reply_in_words_names_an_option(options, gold, reply, given):
    record = replace(RECORDS[0], question=Question(("What?",), options), solution=Solution(tuple(gold)))
    row = lenient({"id": record.id, "text": f"Answer(s): {reply}"}, record, without_options(record.question))
    assert grade([row], [record]).grades[0].given == list(given)


@pytest.mark.parametrize(
    ("scene", "crops", "tiling", "verdict", "words"),
    [
        (10, 40, 40, "helps", "not clearly different from the full tiling's, with 20% of its"),
        (10, 30, 50, "helps", "lower than the full tiling's"),
        (50, 50, 50, "not_needed", "not needed"),
        (10, 11, 40, "tiling_only", "only the full tiling"),
        (10, 10, 10, "no_gain", "does not help"),
        (10, 14, 10, "unclear", "takes more questions"),
    ],
)
def test_the_verdict(scene, crops, tiling, verdict, words):
    key = [replace(RECORDS[0], id=str(index), image=bytes([index])) for index in range(50)]
    runs = {}
    for run, right in {"scene": scene, "crops": crops, "auto": tiling, "tiling": tiling}.items():
        runs[run] = [grade([{"id": str(index), "text": "AB"[index >= right]} for index in range(50)], key)]
    result, tokens = compare(runs, all_pairs=True), {"scene": 1, "crops": 2, "tiling": 10}
    check = ZoomCheck(
        **vars(result),
        verdict=verdict_of(result),
        training=need_of_training(result),
        picture_tokens=tokens,
        sizes=ZoomSizes(1, 1, 1, 1, 1),
        options_hidden=False,
        eligible=50,
        left_out=0,
    )
    assert check.verdict == verdict and words in check.written("markdown")
    assert check.training == ("not_needed" if tiling == 50 else "unclear" if tiling == 40 else "worthwhile")


def test_sizes_follow_the_boxes(untrained):
    renderer = Engine(str(untrained)).renderer  # tiles of 16 or 32 px, and patches of 8
    small, large = ((0, 0, side / 320, side / 180) for side in (4, 40))
    assert suggest_sizes([(small, (320, 180))], renderer, crops_help=True) == ZoomSizes(4, 0.4, 16, 16, 256)
    assert suggest_sizes([(large, (3200, 1800))], renderer, crops_help=False) == ZoomSizes(400, 4, 32, 32, 256)
    assert suggest_sizes([(small, (3200, 1800))], renderer, crops_help=True).pointer_size == 512  # 2,400 * 8 / 40


def test_a_sample_spreads_over_the_pictures():
    key = [replace(RECORDS[0], id=str(index), image=bytes([index // 3])) for index in range(30)]
    assert len({int(id_) // 3 for id_ in sample(key, 10, 0)}) == 10
    assert sample(key, 4, 0) < sample(key, 12, 0) != sample(key, 12, 1)


def test_without_boxes_auto_gives_the_verdict(untrained, tmp_path):
    unboxed = save_dataset(tmp_path / "unboxed", train=RECORDS[6:])
    result = package.check("zoom", unboxed, split="train", model=untrained, out=tmp_path / "out", tiling=False)
    assert [system.name for system in result.systems] == ["scene", "auto"] and result.sizes is None
    assert "the crops of `auto`" in result.written("text")
    asked = package.load_model(untrained).reason([record.to_row() for record in RECORDS[6:]])
    assert [row["answer"] for row in read_rows(tmp_path / "out" / "auto.jsonl")] == [own.answer for own in asked]


def test_what_cannot_be_checked(untrained, stock, stripes, tmp_path):
    unanswered = save_dataset(tmp_path / "unanswered", train=[replace(RECORDS[6], solution=Solution(()))])
    (tmp_path / "mine").mkdir(), (tmp_path / "mine" / "scene.jsonl").write_text("mine")
    for dataset, settings, cause in (
        (unanswered, {}, "has no answers"),
        (stripes, {"model": stock()}, "needs a stock model"),
        (stripes, {"limit": 0}, "at least 1"),
        (stripes, {"crop_size": 40}, "multiples of 16"),
        (stripes, {"out": tmp_path / "mine"}, "not empty"),
    ):
        with pytest.raises(package.InputError, match=cause):
            package.check("zoom", dataset, split="train", **{"model": untrained, "out": tmp_path / "x", **settings})
    assert not (tmp_path / "x").exists()
