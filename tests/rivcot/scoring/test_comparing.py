from dataclasses import replace
from itertools import product
from statistics import stdev

import pytest

from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from rivcot.scoring.baselines import chance
from rivcot.scoring.statistics import holm

from ...commands import printed_json, read_rows, rivcot, save_dataset, write_rows
from ...stripes import RECORDS


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Writes a file with the first `right` answers right."""
    monkeypatch.chdir(tmp_path)

    def write(name, right):
        write_rows(tmp_path / name, [{"id": str(i), "text": "AB"[(i + (i >= right)) % 2]} for i in range(8)])
        return name

    return write


@pytest.fixture
def on(stripes):
    return ["--dataset", stripes, "--split", "train"]


def test_each_file_is_set_against_the_first_or_against_all(runs, on, capsys):
    files = [runs(f"runs/{name}/rows.jsonl", right) for name, right in (("a", 0), ("b", 6), ("c", 4))]
    pairs = printed_json(capsys, "compare", *files, *on)["comparisons"]
    assert [(p["system"], p["against"], p["difference"]) for p in pairs] == [("b", "a", 0.75), ("c", "a", 0.5)]
    assert [pair["p"] for pair in pairs] == pytest.approx([2 / 2**6, 2 / 2**4], abs=0.01)
    assert [pair["p_corrected"] for pair in pairs] == holm([pair["p"] for pair in pairs])
    assert printed_json(capsys, "compare", *files, *on, "--all-pairs")["comparisons"][2]["difference"] == -0.25


def test_files_of_one_name_are_its_seeds(runs, on, capsys):
    for seed, right in enumerate((4, 6, 7)):
        runs(f"cot-{seed}.jsonl", right)
    result = printed_json(capsys, "compare", f"x={runs('1.jsonl', 1)}", f"x={runs('2.jsonl', 2)}", "cot=cot-*", *on)
    assert [(system["name"], system["seeds"]) for system in result["systems"]] == [("x", 2), ("cot", 3)]
    score = result["systems"][1]["scores"]["exam_score"]
    assert (score["mean"], score["deviation"]) == pytest.approx((17 / 24, stdev([4 / 8, 6 / 8, 7 / 8])))
    assert result["comparisons"][0]["difference"] == pytest.approx(17 / 24 - 3 / 16)


@pytest.mark.parametrize(
    ("style", "cell"),
    [
        ([], "a|b_<i>\\input{x}%?  "),
        (["--markdown"], r"| a\|b\_\<i\>\\input{x}%? |"),
        (["--latex"], r"a\textbar{}b\_\textless{}i\textgreater{}\textbackslash{}input\{x\}\%? &"),
    ],
)
def test_names_stay_text(runs, on, capsys, style, cell):
    assert rivcot("compare", runs("a.jsonl", 2), "a|b_<i>\\input{x}%\x07=" + runs("b.jsonl", 4), *on, *style) == 0
    printed = capsys.readouterr().out.replace("\ufffd", "?")
    assert cell in printed and "+0.250" in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.jsonl"], "two or more"),
        (["a.jsonl", "a.jsonl"], "given twice"),
        (["a.jsonl", "x=gone-*.jsonl"], "no prediction file gone-*"),
        (["a.jsonl", "b.jsonl", "--metric", "box_accuracy"], "a has no box_accuracy"),
        (["a.jsonl", "b.jsonl", "--metric", "reasoning"], "needs --judge"),
    ],
)
def test_mistakes(runs, on, capsys, arguments, cause):
    runs("a.jsonl", 1), runs("b.jsonl", 2)
    assert rivcot("compare", *arguments, *on) == 1
    assert cause in capsys.readouterr().err


def asking(counts, answers, id_="0"):
    question = Question(("?",) * len(counts), tuple("uvwxyz"[: sum(counts)]), counts)
    return replace(RECORDS[0], id=id_, question=question, solution=Solution(tuple(answers)))


@pytest.mark.parametrize(
    ("counts", "answers"), [((4,), "C"), ((3,), "AB"), ((2, 2), "AD"), ((2, 2), "ABC"), ((2, 2), "A"), ((2, 3), "BE")]
)
def test_chance_agrees_with_trying_every_guess(counts, answers):
    record = asking(counts, answers)
    groups = record.question.letter_groups
    sets = [{"".join(kept) for kept in product(*((letter, "") for letter in group))} - {""} for group in groups]
    for name, choices in (("one_letter", groups), ("any_set", sets)):
        guesses = ["".join(guess) for guess in product(*choices)]
        assert chance([record])[name] == pytest.approx(guesses.count(answers) / len(guesses))


def test_the_commonest_answer_is_counted_on_train_for_each_shape(tmp_path, capsys):
    train = [((3,), "C"), ((3,), "C"), ((3,), "A"), ((2, 2), "BC")]
    test = [((3,), "A"), ((3,), "A"), ((2, 2), "BC"), ((2,), "B")]
    splits = {"train": train, "test": test}
    records = {name: [asking(*row, str(i)) for i, row in enumerate(rows)] for name, rows in splits.items()}
    dataset, out = save_dataset(tmp_path / "data", **records), tmp_path / "rows.jsonl"
    result = printed_json(capsys, "baseline", dataset, "--split", "test", "--out", out)
    assert (result["commonest"], result["chance"]) == pytest.approx((1 / 4, (2 / 3 + 1 / 4 + 1 / 2) / 4))
    assert [row["text"].removeprefix("Answer(s): ") for row in read_rows(out)] == ["C.", "C.", "B, C.", "A."]
