"""Every shipped table of the two papers, changed only in its model, its seeds and where it runs."""

import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import rivcot as api
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from rivcot.resources import find_config

from ...commands import ROOT, TORCHRUN, flags, python, records_of, save_dataset, write_rows
from ...dataset_scripts.raw import item, write_source
from ...dataset_scripts.test_benchmarks import HEADER, save_picture, vcr_row, vcr_source
from ...dataset_scripts.test_gqa import question
from ...servers import completion, stand_in
from ...stripes import RECORDS
from ...tiny import without_recipe

pytestmark = pytest.mark.slow

# Stands in for lmms-eval, which cannot fetch its tasks' data here. `make test-lmms-eval` runs the real one.
HARNESS = """
import json, pathlib, sys
(out := pathlib.Path(sys.argv[-1], "model")).mkdir(parents=True)
names = "gpt_eval_score mme_perception_score mmmu_acc aAcc exact_match".split()
scores = {sys.argv[sys.argv.index("--tasks") + 1]: {f"{name},none": 0.5 for name in names}}
(out / "1_results.json").write_text(json.dumps({"results": scores}))
"""


@pytest.fixture(autouse=True)
def openai(tmp_path, monkeypatch, judge_cache):
    monkeypatch.chdir(tmp_path)
    requests = []

    def reply(request):
        requests.append(request)
        return completion('Final Answer: "1"' if request["messages"][0]["role"] == "system" else "Answer: A")

    with stand_in(reply) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-stand-in")
        yield url, requests


@pytest.fixture
def drivingvqa():
    two = item(questions=["At 50?", "At 70?"], possible_answers=dict(zip("ABCD", "wxyz", strict=True)))
    rows = {"1": item(), "2": {**two, "true_answers": ["A", "C"], "has_multiple_questions": True}}
    return write_source(Path("raw"), train=rows, test=rows)


def test_the_tables_of_riv_cot(stock, drivingvqa, openai):
    api.build("drivingvqa", source=drivingvqa)
    save_dataset(Path("aokvqa-labelled"), train=RECORDS[:2], validation=RECORDS[2:4])
    for name, count in {"table1": 8, "table3": 3}.items():
        result = api.experiment(name, model=stock(), seeds=0, launcher="")
        assert len(result.comparison.systems) == count and not list(result.out.glob("*/*/model"))
    for name, (shared, own) in {"table2": (4, 0), "oracle": (1, 3), "anyres": (1, 2)}.items():
        states = [run.state for run in api.experiment(name, model=stock(), seeds=0, launcher="", dry_run=True).runs]
        assert (states.count("finished"), states.count("to do")) == (shared, own), name
    published = "| rivcot in Corbière et al., Table 1 | 0.593 ± 0.010 | 0.688 ± 0.009 | 0.254 ± 0.008 |"
    assert published in Path("runs/paper/results-table1.md").read_text()
    assert "0.842 ± 0.002" in Path("runs/paper-aokvqa/results-table3.md").read_text()
    assert any(request["model"] == "gpt-5.4-mini" for request in openai[1])


def test_figure_4(stock, drivingvqa, openai):
    api.build("drivingvqa", source=drivingvqa)
    text = find_config("figure4", "experiments").read_text().replace("https://api.openai.com/v1", openai[0])
    Path("figure4.yaml").write_text(text)
    table = api.experiment("figure4.yaml", model=without_recipe(stock(), Path("stock"))).table
    ours = {row.method: row.figures["exam score"].value for row in table.rows if row.source == "measured here"}
    assert len(ours) == 7 and ours["gpt"] == 50 and ours["chance"] == pytest.approx(100 / 3 / 2)
    seeing = ["image_url" in json.dumps(request) for request in openai[1] if request["model"] == "gpt-5.4-mini"]
    assert seeing == [True, True, False, False]


def test_the_tables_of_coct(stock, pairs):
    model = without_recipe(stock("llava"), Path("llava"))
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 8192  # its few words take many tokens
    (model / "config.json").write_text(json.dumps(config))
    shutil.copytree(pairs, "cobra")
    api.translator("cobra", out="translator", steps=2)
    api.build("vcr", source=vcr_source([vcr_row(0)]))
    for number in range(24):
        save_picture(f"images/{number}.jpg", 10 * number)
    Path("gqa.json").write_text(json.dumps({str(number): question(picture=str(number)) for number in range(24)}))
    api.build("gqa", source="gqa.json", images="images")
    rows = "".join(f"0.jpg,How many?,2,If one went?,1,{kind}\n" for kind in ("direct", "indirect", "boolean"))
    Path("images/C-VQA-Real_questions.csv").write_text(HEADER + rows)
    api.build("cvqa", source="images")
    save_picture("bingo-raw/a/b/0.png")
    write_rows(Path("bingo-raw/annotation.jsonl"), [{"path": "/a/b/0.png", "question": "What?", "ground truth": "It."}])
    api.build("bingo", source="bingo-raw")
    Path("harness.py").write_text(HARNESS)
    for name in ("coct_table1", "coct_table2", "coct_table3"):
        table = api.experiment(name, model=model, harness=shlex.join([sys.executable, "-S", "harness.py"])).table
        assert not table.skipped and all(list(row.figures) == table.columns for row in table.rows)


def test_a_papers_config_has_the_same_batch_and_steps_on_one_process_and_on_two(stock, tmp_path):
    data = save_dataset(tmp_path / "data", train=RECORDS)
    run = [
        "--config",
        "llava_ov_7b",
        *flags(model_name_or_path=stock(), dataset_name=data, num_train_epochs=2, copies=2),
    ]
    assert (
        api.train("llava_ov_7b", model_name_or_path=stock(), dataset_name=data, num_train_epochs=2, copies=2).steps == 4
    )
    assert "at step 4." in python(*TORCHRUN, ROOT / "train_sft.py", *run, "--output_dir", "two")
    records = [json.loads(Path(folder, "run.json").read_text()) for folder in ("runs/llava_ov_7b", "two")]
    assert [(own["global_batch_size"], own["gradient_accumulation_steps"]) for own in records] == [(8, 8), (8, 4)]
    with pytest.raises(api.InputError, match="do not make the global_batch_size of 8"):
        api.train("llava_ov_7b", dataset_name=data, gradient_accumulation_steps=2)


WORDING = {
    "context": "You ride a {vehicle}.",
    "task": {"default": "{context}\nThink first.\n{question}", "direct": "Just say it. {question}"},
    "question": "Q {number}: {text}\nPick: {options}",
    "entities": "What matters:",
    "crops": "Here they are: {crops}. Go on.",
    "judge": "Be strict, and end on Final Answer: 1 or 0.",
    "namer": "Name what matters.",
    "interleaver": "Put the boxes in.",
}


def test_one_file_gives_every_command_anothers_wording(stock, drivingvqa, openai, tiny_detector):
    Path("theirs.yaml").write_text(yaml.safe_dump(WORDING))
    api.build("drivingvqa", source=drivingvqa, wording="theirs.yaml")
    run = {"model_name_or_path": stock(), "dataset_name": "drivingvqa", "max_steps": 1, "wording": "theirs.yaml"}
    model = api.load_model(api.train(**run, format="crops", output_dir="run").output_dir)
    row = api.CropCollator(model)([own.to_row() for own in records_of("drivingvqa")])["input_ids"]
    one, two = (model.renderer.decode(ids.tolist()).replace("<image>", "") for ids in row)
    assert "You ride a motorcycle.\nThink first.\nQ: May I pass?\nPick: (A) 70 (B) No." in one and "Q 2: At 70?" in two
    assert "What matters: sign [0.100" in one and "Here they are: sign . Go on." in one

    write_rows(Path("p.jsonl"), [{"id": "1", "text": "What matters: sign.\nReasoning: It may.\nAnswer(s): A."}])
    scores = api.score("p.jsonl", dataset="drivingvqa", split="test", judge="a-mini", wording="theirs.yaml")
    system, case = openai[1][-1]["messages"]
    assert (scores.reasoning, system["content"]) == (0.5, WORDING["judge"]) and '"It may."' in case["content"]

    def labeller(request):
        given = json.loads(request["messages"][3]["content"][1]["text"])
        if request["messages"][0]["content"].startswith(WORDING["namer"]):
            return completion(json.dumps({"entities": ["lorry"]}))
        [box] = given["entities"][0].values()
        return completion(json.dumps({"explanation": f"A **big truck** {box} comes [1, 2, 3, 99], it {box} does."}))

    bare = replace(RECORDS[0], question=Question(("Go?",)), solution=Solution(("No",), "It blocks the way."))
    with stand_in(labeller) as url:
        own = {"llm": "any", "base_url": url, "wording": "theirs.yaml", "vocabulary": "driving", "keep": 1}
        api.label(save_dataset(Path("bare"), train=[bare]), out="out", detector=tiny_detector(), threshold=0, **own)
    [record] = records_of("out")
    assert [entity.label for entity in record.solution.entities] == ["truck"]
    assert "".join(step.text for step in record.solution.steps).endswith("A big truck comes, it does.")
