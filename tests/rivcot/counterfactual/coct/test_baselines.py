import re
from dataclasses import replace
from itertools import count

import pytest

from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from rivcot.counterfactual.coct.clusters import representatives
from tests.commands import read_rows, records_of, rivcot, save_dataset
from tests.rivcot.counterfactual.coct.test_coct import prompt_of
from tests.servers import completion, stand_in
from tests.stripes import RECORDS


@pytest.fixture
def asked(pairs, tmp_path):
    return save_dataset(tmp_path / "asked", test=records_of(pairs, "test")[:3])


def served(reply, dataset, out, *more):
    """The exit code, and the prompts that the server got."""
    prompts = []

    def respond(request):
        prompts.append(prompt_of(request))
        return completion(text) if isinstance(text := reply(prompts[-1]), str) else text

    with stand_in(respond) as url:
        through = ["--base-url", url, "--served-model", "m", "--batch-size", 1]
        return rivcot("predict", dataset, "--split", "test", *through, "--out", out, *more), prompts


def test_each_kind_of_question_gets_one_example():
    kinds = ["How many {} are there?", "What colour is this {}?", "Does a {} stand left of anything?"]
    questions = [kind.format(thing) for thing in ("car", "bus", "van", "car") for kind in kinds]
    assert sorted(place % 3 for place in representatives(questions, 3, seed=0)) == [0, 1, 2]
    assert sorted(representatives(["?", "!", "Why?", "why"], 4, seed=-1)) == [0, 1, 2, 3]


def test_analogical_notes_come_before_the_question(asked, tmp_path):
    def reply(prompt):
        return "Answer: B" if "Notes" in prompt else f"Like {len(prompt)}."

    code, prompts = served(reply, asked, tmp_path / "p.jsonl", "--prompting", "analogical")
    rows = read_rows(tmp_path / "p.jsonl")
    assert code == 0 and [row["notes"] for row in rows] == [reply(prompt) for prompt in prompts[:3]]
    for row, first, second in zip(rows, prompts[:3], prompts[3:], strict=True):
        assert "other problems" in first and "Answer(s)" not in first
        assert second.startswith("<picture>") and row["notes"] in second and row["answer"] == ["B"]


def test_ddcot_divides_blind_and_asks_the_picture_only_what_is_open(asked, tmp_path):
    def reply(prompt):
        if "<picture>" not in prompt:
            return "1. What is a car? A vehicle.\n2) Is one there?\nUnknown\n- Is it red?\n4. One too many? No."
        return "Answer: A" if "Notes" in prompt else "So it is." if "findings" in prompt else "Seen."

    code, prompts = served(reply, asked, tmp_path / "p.jsonl", "--prompting", "ddcot")
    notes = "What is a car? A vehicle.\nIs one there? Seen.\nIs it red? Seen.\nSo it is."
    assert code == 0 and [row["notes"] for row in read_rows(tmp_path / "p.jsonl")] == [notes] * 3
    assert ["<picture>" in prompt for prompt in prompts] == [False] * 3 + [True] * 12


def test_auto_cot_shows_the_models_own_reasoning_and_never_a_gold_answer(asked, pairs, tmp_path):
    def reply(prompt):
        return "Answer: B" if "Notes" in prompt else "By example." if "Each example" in prompt else "My own steps."

    more = ["--prompting", "auto-cot", "--examples", pairs, "--pairs", 2]
    code, prompts = served(reply, asked, tmp_path / "p.jsonl", *more)
    assert code == 0 and len(prompts) == 2 * 4 + 2 * 3
    shown = re.findall(r"V: <picture>\nQ: (.+)\nA: My own steps\. Answer\(s\): B\n", prompts[8])
    assert len(set(shown)) == 4
    assert all(row["notes"] == "By example." and len(row["examples"]) == 4 for row in read_rows(tmp_path / "p.jsonl"))


def test_gqa_shows_questions_that_have_no_edit_and_no_options(asked, pairs, tmp_path, capsys):
    plain = [
        replace(
            record,
            question=Question(record.question.parts),
            solution=Solution(("plenty",)),
            details={key: record.details[key] for key in ("program", "scene", "knowledge")},
        )
        for record in records_of(pairs)[::2]
    ]
    more = ["--examples", save_dataset(tmp_path / "gqa", train=plain), "--pairs", 2]
    code, prompts = served(lambda _: "Answer: A", asked, tmp_path / "p.jsonl", "--prompting", "gqa", *more)
    assert code == 0 and prompts[-1].count("A: Answer(s): plenty\n") == 4
    assert served(lambda _: "", asked, tmp_path / "q.jsonl", *more)[0] == 1
    assert "does not hold pairs" in capsys.readouterr().err


def test_a_question_whose_notes_fail_is_an_error_row_and_is_asked_again(asked, tmp_path):
    calls, out = count(), tmp_path / "p.jsonl"
    with stand_in(lambda _: (400, {"error": "no"}) if next(calls) == 2 else completion("Answer: A")) as url:
        command = ["predict", asked, "--split", "test", "--out", out, "--prompting", "analogical"]
        command += ["--base-url", url, "--served-model", "m", "--batch-size", 1]
        assert rivcot(*command) == 0 and ["error" in row for row in read_rows(out)] == [False, False, True]
        assert rivcot(*command) == 0 and [row["answer"] for row in read_rows(out)] == [["A"]] * 3
    assert next(calls) == 5 + 2


@pytest.mark.parametrize("method", ["analogical", "ddcot", "auto-cot", "gqa"])
def test_with_a_local_model(method, asked, pairs, stock, tmp_path):
    more = ["--examples", pairs, "--pairs", 1] if method in ("auto-cot", "gqa") else []
    model = ["--model", stock(), "--max-new-tokens", 5, "--prompting", method, *more]
    assert rivcot("predict", asked, "--split", "test", "--out", tmp_path / "p.jsonl", *model) == 0
    for row in read_rows(tmp_path / "p.jsonl"):
        assert row["answer"] and (row["examples"] if method == "gqa" else row["notes"])
        assert "Answer(s)" not in row.get("notes", "")  # the limit forces none


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--prompting", "gqa"], "--prompting gqa needs --examples"),
        (["--prompting", "ddcot", "--pairs", 2], "--pairs does not go with --prompting ddcot"),
        (["--prompting", "ddcot", "--locator", "detector"], "takes no --prompting"),
        (["--prompting", "auto-cot", "--examples", None, "--pairs", 100], "different questions, too few"),
    ],
)
def test_mistakes(pairs, more, cause, capsys, tmp_path):
    more = [pairs if word is None else word for word in more]
    assert rivcot("predict", pairs, "--split", "test", "--out", tmp_path / "p", *more) == 1
    assert cause in capsys.readouterr().err


def test_active_prompting_shows_the_gold_reasoning_of_what_the_model_is_least_sure_of(tmp_path):
    rows = [replace(own, question=Question((f"Is it {own.id}?",), ("x", "y"))) for own in RECORDS]
    data, turns = save_dataset(tmp_path / "data", train=rows[:6], test=rows[6:7]), count()

    def reply(prompt):
        return f"Answer: {'AB'[next(turns) % 2] if re.search('it [25]', prompt) else 'A'}"

    code, prompts = served(reply, data, tmp_path / "p.jsonl", "--prompting", "active", "--examples", data, "--pairs", 1)
    assert code == 0 and len(prompts) == 6 * 10 + 2 and read_rows(tmp_path / "p.jsonl")[0]["examples"] == ["2", "5"]
    assert "A: The sign lie flat. Answer(s): A" in prompts[60]
