import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from dataset_scripts.solution import Solution
from modeling_rivcot.configuration_rivcot import FORMATS
from modeling_rivcot.limits import InputError
from rivcot.experiments import launching, stages
from rivcot.experiments.schedule import read_schedule
from rivcot.resources import resource

from ...commands import TORCHRUN, rivcot, save_dataset
from ...servers import completion, stand_in
from ...stripes import RECORDS

pytestmark = pytest.mark.slow

LAUNCHER = " ".join([sys.executable, *TORCHRUN])
TRAIN = {
    "max_steps": 12,
    "per_device_train_batch_size": 2,
    "save_steps": 4,
    "learning_rate": 4e-3,
    "bf16": False,
    "prompt": "{question}",
}


@pytest.fixture
def config(stock, stripes, tmp_path):
    def write(**changes):
        settings = {
            "dataset": str(stripes),
            "split": "train",
            "output_dir": str(tmp_path / "out"),
            "formats": ["direct", {"name": "tiled", "format": "crops", "anyres": True}],
            "seeds": [0, 1],
            "train": {**TRAIN, "model_name_or_path": str(stock()), **changes.pop("train", {})},
            "predict": {"max_new_tokens": 8},
        }
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump({**settings, **changes}))
        return tmp_path / "mine.yaml"

    return write


@pytest.fixture(autouse=True)
def no_garbage_collection(monkeypatch):
    """It would take longer than the tiny models' runs."""
    monkeypatch.setattr(stages, "free_memory", lambda: None)


def files(folder, pattern="*/*/predictions.jsonl"):
    return {path.relative_to(folder): path.read_text() for path in folder.glob(pattern)}


def test_a_killed_experiment_goes_on_to_the_results_of_an_unbroken_one(config, tmp_path, capsys):
    out, killed, path = tmp_path / "out", tmp_path / "killed", config(timed_questions=0)
    with subprocess.Popen([sys.executable, "-m", "rivcot", "experiment", path, "--out", killed]) as process:
        while not (killed / "tiled/seed-0/model/checkpoint-4/trainer_state.json").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert rivcot("experiment", path, "--out", killed, "--dry-run") == 0
    listed = capsys.readouterr().out
    assert "direct  seed 0  finished" in listed and "direct  seed 1  to do" in listed and "4 runs, 3 to do" in listed
    done = (killed / "direct/seed-0/predictions.jsonl").stat().st_mtime_ns

    assert rivcot("experiment", path, "--out", killed) == rivcot("experiment", path) == 0
    assert (killed / "direct/seed-0/predictions.jsonl").stat().st_mtime_ns == done
    assert files(killed) == files(out) and len(set(files(out).values())) == 4
    assert files(killed, "results-mine.*") == files(out, "results-mine.*")
    result = json.loads((out / "results-mine.json").read_text())
    assert [(system["name"], system["seeds"]) for system in result["systems"]] == [("direct", 2), ("tiled", 2)]
    assert len(files(out, "*/*/score.json")) == 4 and not [*out.glob("_features"), *out.rglob("checkpoint-*")]
    assert "corrected p" in capsys.readouterr().out

    assert rivcot("experiment", config(train={"max_steps": 13})) == 1
    assert "other settings (max_steps)" in capsys.readouterr().err


def results(out):
    return json.loads((out / "results-mine.json").read_text())


GOLD = {"name": "gold", "model": "rivcot", "predict": {"crops": "oracle"}}
SHORT = {"train": {"max_steps": 1}, "timed_questions": 2}


def test_an_entry_reuses_the_model_of_its_seed_before_that_is_deleted(config, tmp_path, capsys, monkeypatch):
    out, asked, predict = tmp_path / "out", [], stages.predict
    path = config(formats=[GOLD, "rivcot"], against="rivcot", keep_models=False, **SHORT)

    def killed_once(split, file, engine, decoding):
        asked.append((Path(engine.model).relative_to(out).as_posix(), decoding.crops, decoding.max_new_tokens))
        if len(asked) == 2:
            raise InputError("killed")
        return predict(split, file, engine, decoding)

    monkeypatch.setattr(stages, "predict", killed_once)
    assert rivcot("experiment", path) == 1 and rivcot("experiment", path, "--dry-run") == 0
    listed = capsys.readouterr().out
    assert "gold    seed 0  trained" in listed and "gold    seed 1  to do" in listed
    assert rivcot("experiment", path) == 0
    first, second = "rivcot/seed-0/model", "rivcot/seed-1/model"
    assert asked[1:] == [(first, "oracle", 8), (first, "oracle", 8), (second, "predicted", 8), (second, "oracle", 8)]
    assert not [*out.glob("*/*/model"), *out.glob("gold/*/train.yaml")] and len(files(out, "*/*/timing.json")) == 4
    assert [(pair["system"], pair["against"]) for pair in results(out)["comparisons"]] == [("gold", "rivcot")]
    assert all(cost["picture_tokens"] and cost["seconds"] for cost in results(out)["costs"].values())
    tables = [capsys.readouterr().out, *files(out, "results-mine.md").values(), *files(out, "*.tex").values()]
    assert [bool(re.search(r"picture tokens\W+seconds", table)) for table in tables] == [True] * 3

    assert rivcot("experiment", config(formats=[{**GOLD, "predict": {"crops": "blank"}}, "rivcot"], **SHORT)) == 1
    assert "other settings (predict.crops)" in capsys.readouterr().err
    assert rivcot("experiment", config(formats=[{**GOLD, "name": "late"}, "rivcot"], **SHORT), "--dry-run") == 1
    assert "late needs the model of rivcot, which has been deleted" in capsys.readouterr().err


def test_costs_are_measured_once_and_are_blank_without_a_model(config, tmp_path):
    out, shared = tmp_path / "out", {"seeds": [0], "train": {"max_steps": 1}, "keep_features": True}

    def run(formats, timed_questions):
        assert rivcot("experiment", config(formats=formats, timed_questions=timed_questions, **shared)) == 0
        return results(out)

    untimed = run(["direct", "rivcot"], 0)
    assert untimed["costs"]["direct"]["seconds"] is None and not files(out, "*.svg")
    (out / "_features").mkdir(exist_ok=True)
    shutil.rmtree(out / "direct/seed-0/model")
    for path in out.glob("*/*/picture_tokens.json"):  # as a release without costs leaves its runs
        path.unlink()

    formats = ["direct", "rivcot", GOLD]
    timed = run(formats, 2)
    assert timed["costs"]["direct"] == {"picture_tokens": None, "seconds": None} and timed["timed_questions"] == 2
    assert timed["costs"]["rivcot"]["picture_tokens"] == untimed["costs"]["rivcot"]["picture_tokens"]
    assert ">gold<" in (out / "results-mine.svg").read_text() and (out / "_features").exists()

    (out / "gold/seed-0/timing.json").unlink()
    again = run(formats, 2)
    assert again["costs"]["rivcot"] == timed["costs"]["rivcot"] and again["costs"]["gold"]["seconds"]
    assert run(formats, 1)["timed_questions"] == 1
    assert run(formats, 0)["timed_on"] == [] and not files(out, "*.svg")


def test_oracle_crops_without_gold_boxes_are_refused_before_any_training(config, tmp_path, capsys):
    bare = [replace(record, solution=Solution(record.solution.answers)) for record in RECORDS]
    dataset = save_dataset(tmp_path / "bare", train=RECORDS, test=bare)
    assert rivcot("experiment", config(formats=["rivcot", GOLD], dataset=str(dataset), split="test")) == 1
    assert "oracle crops of gold need gold boxes" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_launcher_a_judge_and_models_that_are_not_kept(config, tmp_path, judge_cache):
    with stand_in(lambda _: completion("Verdict: PASS")) as url:
        judge = {"model": "any", "base_url": url}
        path = config(formats=["cot"], seeds=[0], launcher=LAUNCHER, keep_models=False, judge=judge)
        assert rivcot("experiment", path) == 0
    assert json.loads((tmp_path / "out/cot/seed-0/score.json").read_text())["judge"]["judged"] == 8
    assert not (tmp_path / "out/cot/seed-0/model").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sedes": [1]}, "did you mean seeds"),
        ({"seeds": 5}, "seeds must be a list"),
        ({"seeds": [1, 1]}, "different whole numbers"),
        ({"seeds": list(range(501))}, "limit is 1000"),
        ({"formats": ["cot", "cott"]}, "unknown format"),
        ({"formats": ["cot", "cot"]}, "two entries"),
        ({"formats": [{"format": "cot", "name": "../x"}]}, "cannot name a folder"),
        ({"formats": ["cot", {"format": "direct", "learning_rat": 1}]}, "did you mean learning_rate"),
        ({"formats": ["cot", {"format": "direct", "scene_size": 64}]}, "direct: this model reads tiles of 32"),
        ({"published": {"cot": {"f1": 0.5}}, "source": "P"}, "published figures are for direct, tiled"),
        ({"train": {"seed": 3}}, "sets seed for each run"),
        ({"predict": {"max_crops": "many"}}, "max_crops must be"),
        ({"judge": {"model": "any"}}, "OPENAI_API_KEY"),
        ({"metric": "gap"}, "needs a dataset of pairs"),
        ({"formats": ["cot", {"model": "cot"}]}, "needs a `name`"),
        ({"formats": ["cot", {"name": "a", "model": "cott"}]}, "an entry that trains one (cot), not 'cott'"),
        ({"formats": ["cot", {"name": "a", "model": "cot"}, {"name": "b", "model": "a"}]}, "the model of b must"),
        ({"formats": ["cot", {"name": "a", "model": "cot", "scene_size": 64}]}, "only `predict`, not scene_size"),
        ({"formats": [{"format": "cot", "predict": "oracle"}]}, "must hold settings"),
        ({"formats": [{"format": "cot", "predict": {"crop": "oracle"}}]}, "predict of cot has an unknown setting"),
        ({"against": "cot"}, "against must be one of direct, tiled"),
        ({"against": "tiled", "all_pairs": True}, "not both"),
        ({"timed_questions": -1}, "from 0 up"),
        ({"split": "gone"}, "no split 'gone'"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_before_any_training(config, tmp_path, capsys, changes, cause):
    assert rivcot("experiment", config(**changes)) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_papers_configs_cover_every_format_and_agree_on_the_runs_they_share():
    names = [path.stem for path in (resource("configs") / "experiments").glob("*.yaml")]
    plans = {name: read_schedule(name) for name in names if not name.startswith(("coct_", "figure"))}
    assert [len(plans.pop(name).runs) for name in ("laptop", "sign_exam", "receipts")] == [4, 6, 3]
    assert len(plans["table1"].runs) == 40
    shared = {}
    for run in (run for plan in plans.values() for run in plan.runs):
        assert shared.setdefault(run.folder, run) == run
        assert run.training["num_train_epochs"] == 10 and not run.decoding.constrained
        has_patches = FORMATS[run.training["format"]].crops or run.training.get("anyres")
        assert run.training["global_batch_size"] == (8 if has_patches else 4)
    assert {run.training["format"] for run in shared.values()} == set(FORMATS)


@pytest.mark.parametrize(
    ("gpus", "groups"), [("01234567", ["0,1,2,3", "4,5,6,7"]), ("012", ["0,1"]), ("5", ["5"]), ("", [])]
)
def test_the_papers_runs_take_the_gpus_that_there_are(monkeypatch, gpus, groups):
    monkeypatch.setattr(launching, "visible_gpus", lambda: list(gpus))
    assert launching.device_groups(read_schedule("table1")) == groups
    assert launching.device_groups(read_schedule("table1", launcher="")) == list(gpus)
    assert launching.device_groups(read_schedule("table1", launcher="srun torchrun")) == []


def test_runs_spread_over_devices_and_another_table_shares_them_meanwhile(config, tmp_path, monkeypatch, capfd):
    path, out = config(seeds=[0], train={"max_steps": 1}, timed_questions=0), tmp_path / "out"
    monkeypatch.setattr(launching, "visible_gpus", lambda: ["0", "1"])
    with ThreadPoolExecutor() as pool:
        first = pool.submit(rivcot, "experiment", path)
        while not (out / "tiled/seed-0/.rivcot-files.json").exists():
            assert not first.done()
            time.sleep(0.02)
        assert rivcot("experiment", shutil.copy(path, tmp_path / "other.yaml")) == first.result() == 0
    log = capfd.readouterr().err
    assert "on the GPUs 0 and 1" in log and log.count("An epoch has") == 2
    assert results(out) == json.loads((out / "results-other.json").read_text())


def test_a_dry_run_checks_the_settings_under_the_launcher(config, capfd):
    formats = ["cot", {"format": "direct", "global_batch_size": 3}]
    assert rivcot("experiment", config(formats=formats), "--dry-run") == 0
    assert rivcot("experiment", config(formats=formats), "--dry-run", "--launcher", LAUNCHER) == 1
    assert "direct: a global_batch_size of 3 cannot be shared equally among 2" in capfd.readouterr().err
