"""The real lmms-eval on the plugin. `make test-lmms-eval` installs the harness and runs this."""

import base64
import json
import sys
from dataclasses import replace
from pathlib import Path

import datasets
import pytest

from rivcot import InputError, predict, score
from rivcot.data.builds import write_built
from tests.commands import ROOT, read_rows
from tests.servers import completion, stand_in
from tests.stripes import RECORDS, encoded, noise
from tests.tiny import SIZE, without_recipe

pytest.importorskip("lmms_eval")

ONE, OTHER = noise(60, 40), noise(30, 50, 1)
_MMMU = {"id": "validation_Art_1", "question_type": "multiple-choice", "answer": "B", "image_1": ONE, "image_2": OTHER}
_HALLUSION = {"image": ONE, "question": "Is it red?", "gt_answer_details": "It is not.", "gt_answer": "0"}
_HALLUSION.update(subcategory="chart", set_id="0", figure_id="1", question_id="0", visual_input="1", sample_note="")
_HR = {"image": base64.b64encode(encoded(ONE)).decode(), "question": "Which?", "answer": "A", "cycle_category": "0"}
_HR.update(A="red", B="green", C="blue", D="grey")
_VSTAR = {"image": ONE, "text": "Which?\n(A) red\n(B) green\nAnswer with the option's letter.", "label": "A"}
_HR_ROWS = [{**_HR, "index": index, "category": own} for index, own in enumerate(("single", "cross"))]
# Made-up rows in each task's shape, by its dataset's name and its split.
ROWS = {
    "MMVet": {"test": [{"question_id": "0", "image": ONE, "question": "Why?", "answer": "4", "capability": "ocr"}]},
    "MME": {
        "test": [
            {
                "question_id": own,
                "image": ONE,
                "question": "Red? Please answer yes or no.",
                "answer": a,
                "category": own,
            }
            for own in ("color", "code_reasoning")
            for a in ("Yes", "No")
        ]
    },
    "MMMU": {
        "validation": [
            {**_MMMU, "question": "Which is brighter?", "options": "['<image 1>', '<image 2>']"},
            {**_MMMU, "id": "validation_Art_2", "question": "<image 1> Why?", "question_type": "open", "options": "[]"},
        ]
    },
    "HallusionBench": {"image": [{**_HALLUSION, "category": own} for own in ("VD", "VS")]},
    "ScienceQA": {
        "test": [
            {"image": image, "hint": "Look.", "question": question, "choices": ["ice", "tin", "oak"], "answer": 2}
            for image, question in ((None, "Which?"), (ONE, "7" * 30_000), (ONE, "Which?"))
        ]
    },
    "vstar-bench": {"test": [{**_VSTAR, "question_id": "0", "category": "direct_attributes"}]},
    "HR-Bench": {"hrbench_4k": _HR_ROWS, "hrbench_8k": _HR_ROWS},
}
METRICS = {
    "mmvet": "gpt_eval_score",
    "mme": "mme_perception_score",
    "mmmu_val": "mmmu_acc",
    "hallusion_bench_image": "aAcc",
    "scienceqa_img": "exact_match",
    "vstar_bench": "vstar_overall_acc",
    "hrbench4k": "average",
    "hrbench8k": "average",
}


@pytest.fixture(scope="module", autouse=True)
def judge():
    """The tasks read their judge's address when they are imported."""

    def verdict(request):
        asked = request["messages"][0]["content"]
        return completion("0.5" if "correctness score" in asked else "correct" if "teacher" in asked else "A")

    with stand_in(verdict) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_URL", f"{url}/chat/completions")
        patch.setenv("OPENAI_API_KEY", "none")
        yield


@pytest.fixture
def harness(tmp_path, monkeypatch):
    """Runs the command, and gives its results and its sample logs by task."""
    from lmms_eval.cli.dispatch import main

    monkeypatch.chdir(tmp_path)

    def run(model_args, tasks, *more):
        words = ["--model", "rivcot", "--model_args", model_args, "--tasks", ",".join(tasks), *map(str, more)]
        monkeypatch.setattr(sys, "argv", ["lmms-eval", *words, "--log_samples", "--output_path", "logs"])
        main()
        (results,) = Path("logs").rglob("*results.json")
        logs = {task: read_rows(next(Path("logs").rglob(f"*samples_{task}.jsonl"))) for task in tasks}
        return json.loads(results.read_text())["results"], logs

    return run


def trace_of(sample):
    return sample["token_counts"][0]["trace"]


def test_each_named_task_with_its_own_prompts_and_scorers(harness, stock, monkeypatch, caplog):
    def made_up(path, *args, **keywords):
        splits = ROWS[path.partition("/")[2]]
        pictures = {name: datasets.Image() for name in ("image", "image_1", "image_2") if "HR" not in path}
        built = datasets.DatasetDict({name: datasets.Dataset.from_list(rows) for name, rows in splits.items()})
        for name in pictures.keys() & next(iter(built.values())).column_names:
            built = built.cast_column(name, pictures[name])
        return built

    monkeypatch.setattr(datasets, "load_dataset", made_up)
    results, logs = harness(f"pretrained={stock()},max_new_tokens=40", METRICS)
    assert all(isinstance(results[task][f"{metric},none"], float) for task, metric in METRICS.items())
    assert results["mmvet"]["gpt_eval_score,none"] == 50

    for sample in [logs["mmmu_val"][0], *logs["vstar_bench"], *logs["hrbench4k"], *logs["scienceqa_img"][::2]]:
        trace = trace_of(sample)
        assert trace["text"].startswith("Reasoning:") and sample["filtered_resps"] == ", ".join(trace["answer"])
    # The limit of 16 tokens has cut the answers, and not the reasoning.
    assert all(sample["token_counts"][0]["output_tokens"] > 40 for sample in logs["mme"])
    assert all(0 < len(sample["filtered_resps"]) < len(trace_of(sample)["text"]) / 2 for sample in logs["mme"])
    assert "the limit is 20000" in trace_of(logs["scienceqa_img"][1])["error"]
    assert "Row 1 of scienceqa_img was not answered" in caplog.text


def test_a_built_dataset_gets_the_score_of_rivcot_score(harness, overfit):
    wrong = [replace(record, id=f"{record.id}-b", solution=RECORDS[1].solution) for record in RECORDS[:4]]
    write_built(Path("sign_exam"), {"test": [*RECORDS, *wrong]}, "scenes.md", {}, seed=0)
    results, logs = harness(
        f"pretrained={overfit}", ["sign_exam_local"], "--include_path", ROOT / "benchmarks/lmms_tasks"
    )
    predict("sign_exam", split="test", model=overfit, out="own.jsonl")
    own = score("own.jsonl", dataset="sign_exam", split="test").exam_score
    assert results["sign_exam_local"]["exact_match,none"] == pytest.approx(own) and 0 < own < 1
    assert [trace_of(sample)["text"] for sample in logs["sign_exam_local"]] == [
        r["text"] for r in read_rows(Path("own.jsonl"))
    ]


@pytest.mark.parametrize("method", ["coct", "gqa", "auto-cot", "analogical", "ddcot"])
def test_coct_and_its_baselines_write_what_they_write_in_predict(harness, stock, pairs, method):
    write_built(Path("sign_exam"), {"test": RECORDS[:3]}, "scenes.md", {}, seed=0)
    examples = {} if method in ("analogical", "ddcot") else {"examples": pairs, "pairs": 1}
    settings = {"prompting": method, "max_new_tokens": 6, **examples}
    arguments = ",".join(f"{key}={value}" for key, value in {"pretrained": stock(), **settings}.items())
    _, logs = harness(arguments, ["sign_exam_local"], "--include_path", ROOT / "benchmarks/lmms_tasks")
    predict("sign_exam", split="test", model=stock(), out="own.jsonl", **settings)
    for sample, row in zip(logs["sign_exam_local"], read_rows(Path("own.jsonl")), strict=True):
        assert row.get("notes") or row["examples"]
        assert all(trace_of(sample).get(key) == row.get(key) for key in ("text", "notes", "examples"))


def test_a_stock_model_gets_the_crops_of_a_locator(harness, stock, tmp_path):
    write_built(Path("sign_exam"), {"test": RECORDS[:2]}, "scenes.md", {}, seed=0)
    untrained = without_recipe(stock("idefics3"), tmp_path / "stock")
    arguments = f"pretrained={untrained},locator=attention,scene_size={SIZE}"
    _, logs = harness(arguments, ["sign_exam_local"], "--include_path", ROOT / "benchmarks/lmms_tasks")
    assert [trace_of(sample)["crops"][0]["locator"] for sample in logs["sign_exam_local"]] == ["attention"] * 2


def test_mistakes_are_named(stock):
    from rivcot.integrations.harness.model import HarnessModel

    with pytest.raises(InputError, match="unknown setting, max_crop; did you mean max_crops"):
        HarnessModel(str(stock()), max_crop=2)
    assert [HarnessModel(str(stock()), size).decoding.batch_size for size in (1, "1", "auto")] == [32, 1, 32]
    with pytest.raises(InputError, match="only tasks of type generate_until"):
        HarnessModel(str(stock())).loglikelihood([])
