"""The notebook, run cell by cell on real weights. Their base, 500 MB, is downloaded once."""

import math
import os
import re
import shutil

import nbformat
import pytest
from huggingface_hub import hf_hub_download
from nbclient import NotebookClient

from .commands import ROOT, read_rows, records_of

TOUR = ROOT / "docs" / "tour.ipynb"


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


def shown(cell):
    return cell.outputs[-1].data


def test_it_is_stored_without_outputs():
    notebook = nbformat.read(TOUR, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.network
def test_it_runs_and_shows_what_it_says(tmp_path):
    try:
        hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", "config.json")
    except OSError:
        pytest.skip("the base model cannot be downloaded")
    notebook = nbformat.read(TOUR, as_version=4)
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}})
    client.execute(env={**os.environ, "PYTHONPATH": str(ROOT)})
    cells = {cell.id: cell for cell in notebook.cells}
    folder = tmp_path / "tour"
    assert list(tmp_path.iterdir()) == [folder]

    records = records_of(folder / "scenes", "test")
    answers = [list(record.solution.answers) for record in records]
    assert records[0].solution.explanation in printed(cells["scenes"]) and "image/png" in shown(cells["scenes"])

    html = shown(cells["trace"])["text/html"]
    assert html.count('class="rv-box"') == html.count('alt="A crop"') == 1
    assert f"answer: {answers[0]}" in printed(cells["crop"]) and "image/png" in shown(cells["crop"])

    runs = {crops: read_rows(folder / f"{crops}.jsonl") for crops in ("blank", "predicted")}
    assert runs["blank"][0]["crops"][0]["region"] is None and runs["predicted"][0]["crops"][0]["region"]
    scores = {}
    for crops, rows in runs.items():
        scores[crops] = sum(row["answer"] == right for row, right in zip(rows, answers, strict=True)) / len(rows)
        assert f"{crops} crops: {scores[crops]:.2f}" in printed(cells["comparison"])
    assert f"difference: {scores['predicted'] - scores['blank']:+.2f}" in printed(cells["comparison"])

    loss = float(re.search(r"2 steps, loss (\S+)", printed(cells["training"]))[1])
    assert 0 < loss < math.inf and (folder / "run" / "adapter_model.safetensors").is_file()

    assert printed(cells["pipeline"]).strip() == runs["predicted"][0]["text"]
    shutil.rmtree(folder)  # 1 GB, which pytest would keep for three runs
