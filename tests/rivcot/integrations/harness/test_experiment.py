"""`rivcot experiment` with the real lmms-eval. `make test-lmms-eval` installs the harness and runs this."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from rivcot import InputError, experiment
from rivcot.data.builds import write_built
from tests.commands import ROOT
from tests.stripes import RECORDS

pytest.importorskip("lmms_eval")


def test_a_task_gets_our_score_one_without_data_is_skipped_and_a_failure_stops(stock, pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    others = [replace(record, id=f"{record.id}-b", solution=RECORDS[1].solution) for record in RECORDS[:2]]
    write_built(Path("sign_exam"), {"test": [*RECORDS, *others]}, "scenes.md", {}, seed=0)
    config = {
        "output_dir": "out",
        "model": str(stock()),
        "harness": shlex.join([sys.executable, "-m", "lmms_eval", "--include_path", f"{ROOT}/benchmarks/lmms_tasks"]),
        "rows": [{"name": "coct", "examples": str(pairs), "pairs": 1, "max_new_tokens": 6, "batch_size": 4}],
        "benchmarks": [
            {"name": "own", "dataset": "sign_exam", "columns": [{"name": "ours", "metric": "exam_score"}]},
            {"name": "task", "task": "sign_exam_local", "columns": [{"name": "theirs", "metric": "exact_match"}]},
            {"name": "mmmu", "task": "mmmu_val", "columns": [{"name": "MMMU", "metric": "mmmu_acc"}]},
        ],
    }
    Path("trial.yaml").write_text(yaml.safe_dump(config))
    table = experiment("trial.yaml").table
    ours, theirs = table.rows[0].figures.values()
    assert theirs.value == pytest.approx(ours.value) and theirs.interval[0] < ours.value < theirs.interval[1]
    assert list(table.skipped) == ["coct/mmmu"] and "cannot fetch the dataset of mmmu_val" in table.skipped["coct/mmmu"]

    config["benchmarks"][2]["task"] = "no_such_task"
    Path("trial.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(InputError, match=r"coct/mmmu: lmms-eval failed on no_such_task: .*not found"):
        experiment("trial.yaml")
