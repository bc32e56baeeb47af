"""Experiments that train nothing. A script stands in for lmms-eval; `make test-lmms-eval` runs the real one."""

import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from threading import Lock

import pytest
import yaml

import rivcot as api
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.question import Question

from ...commands import rivcot, save_dataset
from ...servers import completion, stand_in
from ...stripes import RECORDS

OWN = {"name": "own", "dataset": "asked", "columns": [{"name": "Own", "metric": "exam_score", "scale": 100}]}
TASK = {"name": "task", "task": "quiz", "columns": [{"name": "Quiz", "metric": "acc", "scale": 100}]}
ROWS = [{"name": "plain"}, {"name": "notes", "prompting": "analogical"}]
HARNESS = """
import json, pathlib, sys
with open("calls", "a") as calls:
    print(*sys.argv[1:], file=calls)
does = json.loads(pathlib.Path("does.json").read_text())
print(does["says"])
if does["faults"]:
    out = pathlib.Path(sys.argv[-1], "model")
    out.mkdir(parents=True)
    (out / "1_results.json").write_text(json.dumps({"results": {"quiz": {"acc,none": 0.5, "acc_stderr,none": 0.1}}}))
    samples = [json.dumps({"token_counts": [{"trace": {"error": fault}}]}) for fault in does["faults"]]
    (out / "1_samples_quiz.jsonl").write_text("\\n".join(samples))
"""


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    """Pairs of the type `direct`. A is right for all originals, and for one of the three edits."""
    monkeypatch.chdir(tmp_path)
    records = [
        replace(
            RECORDS[pair],
            id=f"{pair}-{role}",
            question=Question(("Which?",), ("one", "other")),
            solution=Solution((answer,), "It is so.", (), (Passage("It is so."),)),
            details={"pair": str(pair), "role": role, "rule": "direct"},
        )
        for pair, edited in enumerate("ABB")
        for role, answer in (("original", "A"), ("counterfactual", edited))
    ]
    save_dataset(Path("asked"), test=records)


@pytest.fixture
def server():
    """Answers A, and passes every reply as the judge. It refuses the requests whose numbers are in `failing`."""

    class Server:
        def __init__(self):
            self.calls, self.failing, self.lock = 0, set(), Lock()

        def reply(self, request):
            with self.lock:
                number, self.calls = self.calls, self.calls + 1
            if number in self.failing:
                return 400, {"error": "no"}
            return completion("Verdict: pass" if request["model"] == "judge" else "It looks so.\nAnswer: A")

    own = Server()
    with stand_in(own.reply) as own.url:
        own.settings = {"base_url": own.url, "served_model": "mock", "format": "direct", "batch_size": 1}
        yield own


def config(**values):
    Path("trial.yaml").write_text(yaml.safe_dump({"output_dir": "out", "rows": ROWS, "benchmarks": [OWN], **values}))
    return "trial.yaml"


def harness(says="", faults=()):
    Path("harness.py").write_text(HARNESS)
    Path("does.json").write_text(json.dumps({"says": says, "faults": faults}))
    return shlex.join([sys.executable, "-S", "harness.py"])


def traceback(function, error):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in {function}\n    call()\n{error}'


def test_our_figures_stand_beside_the_published_ones_on_their_scale(server, capsys):
    drop = {"name": "Drop", "metric": "gap", "rule": "direct", "scale": -100}
    published = [
        {"method": "Other | *one*", "model": "Big", "figures": [1.5, None]},
        {"row": "plain", "method": "None", "model": "Big", "figures": [86.2, -23.9]},
    ]
    benchmarks = [{**OWN, "columns": [*OWN["columns"], drop]}]
    path = config(predict=server.settings, benchmarks=benchmarks, published=published, source="Paper", notes=["<b>"])
    table = api.experiment(path).table
    assert [(row.method, row.model, row.source) for row in table.rows] == [
        ("plain", "mock", "measured here"),
        ("None", "Big", "Paper"),
        ("notes", "mock", "measured here"),
        ("Other | *one*", "Big", "Paper"),
    ]
    gap = api.score("out/plain/own/predictions.jsonl", dataset="asked", split="test").counterfactual
    ours = table.rows[0].figures["Drop"]
    assert ours.value == pytest.approx(-200 / 3)
    assert ours.interval == [-100 * end for end in reversed(gap["by_rule"]["direct"]["intervals"]["gap"])]
    assert json.loads(Path("out/results-trial.json").read_text()) == table.to_dict()
    text = Path("out/results-trial.md").read_text()
    assert "| None | Big | Paper | 86.2 | -23.9 |" in text and "| -66.7 (" in text
    assert r"Other \| \*one\*" in text and r"\<b\>" in text
    assert server.calls == 6 + 12  # the two columns share a run, and notes take a call of their own
    assert rivcot("experiment", path) == 0 and server.calls == 18 and "-66.7 (" in capsys.readouterr().out


def test_a_failed_question_is_named_and_asked_again_and_other_settings_are_refused(server, capsys):
    server.failing = {2}
    path = config(predict=server.settings, rows=ROWS[:1])
    first = api.experiment(path)
    assert first.table.flaws == {"plain/own": "questions that could not be asked: 1"}
    assert first.runs[0].state == "started"
    assert api.experiment(path).table.flaws == {} and server.calls == 7

    config(predict=server.settings, rows=[{"name": "plain", "prompting": "analogical"}])
    assert rivcot("experiment", path) == 1 and "other settings (prompting)" in capsys.readouterr().err
    assert rivcot("experiment", path, "--overwrite") == 0 and server.calls == 7 + 12


def test_what_is_absent_is_named_and_the_rest_is_run(server, pairs, capsys, judge_cache):
    judged = {"name": "judged", "dataset": "asked", "columns": [{"name": "Judged", "metric": "reasoning"}]}
    gone = {"name": "gone", "dataset": "nowhere", "columns": [{"name": "Gone", "metric": "f1"}]}
    rows = [ROWS[0], {"name": "a", "examples": "lost"}, {"name": "b", "examples": str(pairs), "translator": "none"}]
    values = {"predict": server.settings, "rows": rows, "benchmarks": [OWN, judged, gone, TASK]}
    assert rivcot("experiment", config(**values), "--dry-run") == 0
    assert "12 runs, 1 to do, 11 skipped." in capsys.readouterr().out and not server.calls and not Path("out").exists()
    table = api.experiment("trial.yaml").table
    causes = {
        "a/own": "no dataset folder 'lost'",
        "b/own": "no translator folder 'none'",
        "plain/judged": "needs a judge",
        "plain/gone": "no dataset folder 'nowhere'",
        "plain/task": "runs a local model",
    }
    text = Path("out/results-trial.md").read_text()
    assert all(cause in table.skipped[run] and cause in text for run, cause in causes.items())
    assert list(table.rows[0].figures) == ["Own"] and "| skipped | skipped | skipped |" in text

    assert "OPENAI_API_KEY" in api.experiment(config(**values, judge={"model": "judge"})).table.skipped["plain/judged"]
    table = api.experiment(config(**values, judge={"model": "judge", "base_url": server.url})).table
    assert table.rows[0].figures["Judged"].value == 1


def test_a_task_is_run_once_with_its_rows_settings(stock):
    command = harness("7 failed to get a score.", [None, None, "too long"])
    path = config(model=str(stock()), benchmarks=[TASK], predict={"batch_size": 4})
    table = api.experiment(path, harness=command, out="there").table
    figure = table.rows[1].figures["Quiz"]
    assert figure.value == 50 and figure.interval == pytest.approx([30.4, 69.6])
    assert table.flaws["notes/task"] == "questions that could not be asked: 1; replies without a verdict: 1"
    assert api.experiment(path, harness=command, out="there").table == table
    _, second = Path("calls").read_text().splitlines()
    assert f"--model_args pretrained={stock()},prompting=analogical --batch_size 4 --tasks quiz" in second

    config(model=str(stock()), benchmarks=[{**TASK, "columns": [{"name": "Quiz", "metric": "f1"}]}])
    with pytest.raises(api.InputError, match=r"has no metric f1; it has acc$"):
        api.experiment(path, harness=command, out="there")


@pytest.mark.parametrize(
    ("says", "changes", "cause", "calls"),
    [
        (traceback("load_dataset", "ConnectionError: no Hub"), {}, "cannot fetch the dataset of quiz (Connection", 1),
        ("python: No module named lmms_eval", {}, "not installed", 1),
        ("", {"harness": "./nothing"}, "not installed: there is no command ./nothing", 0),
        ("", {"benchmarks": [{**TASK, "judged": True}]}, "OPENAI_API_KEY is not set", 0),
    ],
)
def test_a_task_that_lacks_something_is_skipped_for_all_rows(stock, says, changes, cause, calls):
    Path("calls").touch()
    result = api.experiment(config(**{"benchmarks": [TASK], "harness": harness(says), **changes}), model=stock())
    assert [run.state for run in result.runs] == ["skipped"] * 2 and cause in result.table.skipped["notes/task"]
    assert len(Path("calls").read_text().splitlines()) == calls


@pytest.mark.parametrize(
    ("says", "faults", "cause"),
    [
        (traceback("load_model", "ConnectionError: no Hub"), [], "failed on quiz: ConnectionError: no Hub"),
        (
            traceback("load_dataset", "OSError: the disk is full"),
            [],
            "the disk is full; see out/plain/task/harness.log",
        ),
        ("", [], "it wrote no results"),
        ("", ["too long"], "no question of quiz could be asked: too long"),
    ],
)
def test_a_failure_of_the_harness_does_not_pass_for_absent_data(stock, says, faults, cause, capsys):
    assert rivcot("experiment", config(model=str(stock()), benchmarks=[TASK], harness=harness(says, faults))) == 1
    assert cause in capsys.readouterr().err and not Path("out/results-trial.md").exists()


def own_with(**column):
    return {"benchmarks": [OWN, {**OWN, "name": "late", "columns": [{"name": "Late", **column}]}]}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rows": [*ROWS, {"name": "late", "pair": 2}]}, "row late: its settings has an unknown setting, pair"),
        ({"rows": [*ROWS, {"name": "late", "prompting": "gqa"}]}, "needs --examples"),
        ({"rows": [*ROWS, {"name": "late", "examples": "asked"}]}, "late/own: asked has no split 'train'"),
        ({"rows": [*ROWS, {"name": "Plain"}]}, "two rows are called Plain"),
        ({"rows": [{"name": "../up"}]}, "cannot name a folder"),
        ({"rows": []}, "make 0 runs"),
        ({"benchmarks": [{**OWN, "task": "quiz"}]}, "either a dataset or a task"),
        ({"benchmarks": [{**OWN, "dataset": "."}]}, "is not a built dataset"),
        (own_with(metric="q_a"), "has no score q_a"),
        (own_with(metric="gap", rule="indirect"), "no score gap for the rule indirect"),
        (own_with(metric="best"), "must be one of exam_score"),
        (own_with(metric="f1", scales=2), "did you mean scale?"),
        ({"published": [{"method": "M", "model": "Big", "figures": [1]}]}, "need a source"),
        ({"published": [{"method": "M", "model": "Big", "figures": [1, 2]}], "source": "P"}, "2 figures for 1 columns"),
    ],
)
def test_a_mistake_is_refused_before_any_run(server, changes, cause, capsys):
    assert rivcot("experiment", config(predict=server.settings, **changes)) == 1
    assert cause in capsys.readouterr().err and not server.calls and not Path("out").exists()


def test_a_local_model_runs_once_every_rows_prompt_fits(stock, pairs, capsys):
    model = Path(shutil.copytree(stock(), "model"))
    stored = json.loads((model / "config.json").read_text())
    stored["text_config"]["max_position_embeddings"] = 2048
    (model / "config.json").write_text(json.dumps(stored))
    coct = {"name": "coct", "examples": str(pairs), "pairs": 12}
    values = {"model": "model", "predict": {"max_new_tokens": 2}, "rows": [ROWS[0], coct], "harness": harness()}
    for benchmark in (OWN, TASK):
        assert rivcot("experiment", config(**values, benchmarks=[benchmark])) == 1
        assert f"coct/{benchmark['name']}: a prompt with 12 pairs does not fit" in capsys.readouterr().err
    coct.update(pairs=1, example_size=64)
    assert rivcot("experiment", config(**values)) == 1
    assert "tiles of 32 pixels only" in capsys.readouterr().err and not Path("out").exists()
    del coct["example_size"]
    assert [run.state for run in api.experiment(config(**values)).runs] == ["finished"] * 2
    assert Path("out/coct/own/predictions.jsonl").read_text().count('"examples"') == 6


@pytest.mark.parametrize(
    ("name", "runs", "published"), [("coct_table1", 21, 12), ("coct_table2", 4, 4), ("coct_table3", 16, 4)]
)
def test_with_no_data_a_shipped_table_has_the_published_figures_alone(name, runs, published):
    table = api.experiment(name, harness="./nothing").table
    assert len(table.skipped) == runs
    assert [list(row.figures) for row in table.rows if row.figures] == [table.columns] * published
    assert all(row.source.startswith("Zhang et al.") for row in table.rows if row.figures)


def test_a_flag_of_the_other_kind_of_config_is_refused():
    with pytest.raises(api.InputError, match="--dataset does not go with"):
        api.experiment("coct_table2", dataset="asked")
    with pytest.raises(api.InputError, match="table2 trains models"):
        api.experiment("table2", harness="lmms-eval")
