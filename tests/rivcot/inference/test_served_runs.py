"""`predict` through a server: its budget of tokens, and what a later run keeps."""

from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question

from ...commands import TORCHRUN, python, read_rows, rivcot, save_dataset
from ...servers import completion, stand_in
from ...stripes import RECORDS, encoded, noise

BOXED = "Reasoning: It [0.1, 0.1, 0.2, 0.2]"
ANSWER = completion("Answer: B")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "rows.jsonl"


@pytest.fixture
def words(tmp_path, out):
    """The command for so many questions, each of which holds its number."""

    def command(url, rows=8, options=("x", "y")):
        dataset, picture = tmp_path / f"data-{rows}", encoded(noise(32, 32))
        if not dataset.exists():
            record = replace(RECORDS[0], image=picture, solution=Solution(("A",)))
            records = [replace(record, id=str(n), question=Question((f"Is it #{n}?",), options)) for n in range(rows)]
            save_dataset(dataset, test=records)
        served = ["--format", "direct", "--served-model", "m", "--base-url", url]
        return ["predict", dataset, "--split", "test", "--out", out, *served]

    return command


def number(request):
    return int(str(request).partition("#")[2].partition("?")[0])


@pytest.mark.parametrize("thinks", [False, True])
def test_neither_text_after_a_box_nor_thinking_counts_against_the_budget(words, out, thinks):
    limits = []

    def reply(request):
        limits.append(request["max_tokens"])
        if len(limits) == 4:
            return completion(" is flat.\nAnswer(s): B.")
        if thinks:
            return completion(BOXED, tokens=90, details={"reasoning_tokens": 80})
        return completion((BOXED + " and so on" * 40)[: 4 * limits[-1]], "length", limits[-1])

    with stand_in(reply) as url:
        assert rivcot(*words(url, 1), "--format", "rivcot", "--max-new-tokens", 100) == 0
    [row] = read_rows(out)
    assert (len(row["crops"]), row["stop_reason"], row["answer"]) == (3, "end", ["B"])
    assert limits == ([100, 89, 78, 67] if thinks else [100, 92, 84, 76])


def test_text_before_a_box_still_uses_the_budget_up(words, out):
    def reply(request):
        return ANSWER if "only your answer" in str(request) else completion("and so on " * 20 + BOXED, tokens=60)

    with stand_in(reply) as url:
        assert rivcot(*words(url, 1), "--format", "rivcot", "--max-new-tokens", 100) == 0
    [row] = read_rows(out)
    assert (len(row["crops"]), row["stop_reason"], row["answer"]) == (1, "max_new_tokens", ["B"])


def test_a_model_that_thinks_past_what_its_server_allows_is_named(words, out, capsys):
    requests = []

    def reply(request):
        requests.append(request)
        if request["max_tokens"] > 1000:
            return 400, {"error": {"param": "max_tokens", "message": "max_tokens is too large"}}
        return completion(None, "length", reasoning_content="Hm") if request["max_tokens"] < 900 else ANSWER

    with stand_in(reply) as url:
        assert rivcot(*words(url, 2)) == 1 and not out.exists()
        assert "budget on thinking; raise --max-new-tokens" in capsys.readouterr().err
        assert rivcot(*words(url, 2), "--max-new-tokens", 900) == 0
    assert "max_completion_tokens" not in str(requests)


def test_room_for_thinking_does_not_cost_a_question_with_a_long_prompt(words, out):
    def reply(request):
        if number(request) == 0:
            return completion(None, "length") if request["max_tokens"] < 1500 else ANSWER
        return (400, {"error": "past the context"}) if request["max_tokens"] > 1000 else ANSWER

    with stand_in(reply) as url:
        assert rivcot(*words(url, 2), "--batch-size", 1) == 0
    assert [row["answer"] for row in read_rows(out)] == [["B"], ["B"]]


@pytest.mark.parametrize("options", [("x", "y"), ()])
def test_thinking_that_states_no_answer_is_an_error_row(words, out, options):
    with stand_in(lambda request: completion(None, reasoning="Let me see" if number(request) else "Answer: B")) as url:
        assert rivcot(*words(url, 2, options)) == 0
    first, second = read_rows(out)
    assert list(first["answer"]) == ["B"] and "reasoning field" in second["error"]


def test_a_run_resumes_only_against_its_own_server(words, out, capsys):
    calls = count()
    with stand_in(lambda _: (500, {}) if next(calls) == 3 else ANSWER) as url, stand_in(lambda _: ANSWER) as other:
        assert rivcot(*words(url.replace("//", "//me:hidden@")), "--batch-size", 1, "--retries", 0) == 1
        assert "hidden" not in Path(f"{out}.partial", ".rivcot-files.json").read_text()
        assert rivcot(*words(other)) == 1 and "other settings (base_url)" in capsys.readouterr().err
        assert rivcot(*words(url + "/")) == 0
    assert next(calls) == 9


def test_only_the_same_run_keeps_the_good_rows_of_a_finished_file(words, out):
    asked = []

    def reply(request):
        asked.append(number(request))
        return (400, {}) if number(request) % 2 else ANSWER

    with stand_in(reply) as url:
        for more, expected in (([], range(8)), ([], [1, 3, 5, 7]), (["--max-new-tokens", 9, "--overwrite"], range(8))):
            asked.clear()
            assert rivcot(*words(url), "--batch-size", 1, *more) == 0
            assert asked == list(expected) and [bool(row["answer"]) for row in read_rows(out)] == [True, False] * 4


def test_a_stopped_run_asks_its_error_rows_again(words, out):
    failures = {1: completion(None), 3: (401, {})}
    with stand_in(lambda request: failures.pop(number(request), ANSWER)) as url:
        assert rivcot(*words(url), "--batch-size", 1) == 1
        assert rivcot(*words(url)) == 0
    assert [row["answer"] for row in read_rows(out)] == [["B"]] * 8


def test_a_server_that_never_replies_is_given_up_and_an_earlier_file_stays(words, out):
    calls = count()
    with stand_in(lambda _: ANSWER if next(calls) < 2 else completion(None)) as url:
        assert rivcot(*words(url, 2)) == 0
        earlier = out.read_bytes()
        assert rivcot(*words(url, 80), "--batch-size", 1, "--overwrite") == 1
        assert next(calls) == 2 + 11
        assert rivcot(*words(url, 2)) == 1
    assert out.read_bytes() == earlier


@pytest.mark.slow
def test_two_processes_retry_as_one_does(words, out):
    failures, calls = {1: completion(None), 6: completion(None)}, count()
    with stand_in(lambda request: (next(calls), failures.pop(number(request), ANSWER))[1]) as url:
        assert "2 after an error" in python(*TORCHRUN, "-m", "rivcot", *words(url))
        assert "0 after an error" in python(*TORCHRUN, "-m", "rivcot", *words(url))
    assert next(calls) == 10 and [row["answer"] for row in read_rows(out)] == [["B"]] * 8
