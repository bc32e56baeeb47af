"""Every public function, called from Python."""

import json
import pkgutil
import re
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml
from PIL import Image

import rivcot

from ..commands import ROOT, printed_json, python, read_rows, write_rows
from ..servers import closed_port, completion, stand_in
from ..stripes import RECORDS, noise

MANUAL = (ROOT / "docs" / "python.md").read_text()
FIELDS_IN_MANUAL = dict(re.findall(r"(?m)^\| `([A-Z]\w+)` \| (.*) \|$", MANUAL))


@pytest.fixture(autouse=True)
def in_an_empty_folder_and_silent(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    yield
    assert capsys.readouterr().out == ""


def documented(result):
    """The result, once its fields and those of the results within it are found in the manual."""
    text = FIELDS_IN_MANUAL[type(result).__name__]
    text += "".join(FIELDS_IN_MANUAL[base] for base in re.findall(r"Those of `(\w+)`", text))
    assert [own.name for own in fields(result) if f"`{own.name}`" not in text] == []
    for value in vars(result).values():
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        for item in items:
            if is_dataclass(item) and type(item).__name__ in FIELDS_IN_MANUAL:
                documented(item)
    return result


def answering(name, letter):
    return write_rows(
        Path(name), [{"id": record.id, "text": letter or record.solution.answers[0]} for record in RECORDS]
    )


def test_the_manuals_examples(stock, monkeypatch, capsys):
    Path("photos").mkdir()
    rows = ["image,question,A,B,answer,explanation,split"]
    for number, split in enumerate(["train", "train", "test", "test"]):
        noise(60, 40, number).save(f"photos/{number}.jpg")
        rows.append(f"{number}.jpg,May I park?,Yes,No,{'AB'[number % 2]},The sign says so.,{split}")
    Path("questions.csv").write_text("\n".join(rows))
    sizes = dict.fromkeys(["scene_size", "crop_size", "pointer_size", "second_look"], 32)
    tiny = {"model_name_or_path": stock("idefics3"), **sizes, "use_peft": False, "max_steps": 1}
    for name, smaller in {"train": tiny, "predict": {"max_new_tokens": 8}, "ask": {"max_new_tokens": 8}}.items():
        real = getattr(rivcot, name)
        monkeypatch.setattr(rivcot, name, lambda *args, _=(real, smaller), **given: _[0](*args, **given, **_[1]))

    names = {}
    examples = re.findall(r"(?s)```python\n(.*?)```", MANUAL)
    exec("\n".join(examples), names)
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) == len(examples)  # each prints once, and the functions never
    assert f"# {printed[1]}\n" in MANUAL
    assert documented(names["run"]).steps == 1 and names["scores"].n == 2 and names["gain"].system == "mine"
    assert names["facts"].questions == {"train": 2, "test": 2} and Path("report.html").is_file()


def test_build_and_inspect(capsys):
    noise(60, 40).save("a.png")
    Path("my.csv").write_text("Photo,question,answer\na.png,What?,This\ngone.png,What?,That\n")
    built = documented(rivcot.build("table", Path("my.csv"), column={"image": "Photo"}))
    assert (built.out, built.splits["train"].rows, built.splits["train"].skipped) == (Path("my"), 1, 1)
    assert "gone.png" in built.notices.read_text() and "rows=1, skipped=1" in repr(built)
    assert rivcot.build("table", "my.csv", column="image=Photo") == built

    facts = documented(rivcot.inspect(built.out, out="page.html"))
    assert facts.questions == {"train": 1} and "What?" in Path("page.html").read_text()
    assert json.loads(json.dumps(facts.to_dict())) == printed_json(capsys, "inspect", "my")


def test_pairs_and_their_translator():
    built = rivcot.build("cobra", pairs=5, rules="replaceEntityClass")
    assert built.counts["pairs"] == 5 and built.notices is None
    trained = documented(rivcot.translator(built.out, out="programs", steps=2, without="denoising"))
    assert 0 <= trained.exact_programs <= 1
    assert len(rivcot.Translator.from_pretrained(trained.out).translate([noise(8, 8)], ["Count the cars."])) == 1


def test_label_and_refine(stripes, tiny_detector):
    estimate = rivcot.label(stripes, out="x", stages="filter", llm="any", split="train", dry_run=True, cache="cache")
    assert documented(estimate).calls > 0 and not Path("x").exists()
    labelled = rivcot.label(stripes, out="boxed", split="validation", relabel=True, detector=tiny_detector(), cache="c")
    assert documented(labelled).splits["validation"].rows == labelled.stages["name"]["rows"] == 2

    assert documented(rivcot.refine("export", stripes, format="coco", out="sheets", split="validation")).rows == 2
    whole = json.loads(Path("sheets/annotations.json").read_text())
    del whole["annotations"][0]
    Path("edits.json").write_text(json.dumps(whole))
    refined = rivcot.refine("import", "edits.json", dataset=stripes, out="refined")
    assert rivcot.inspect(refined.out).entities == rivcot.inspect(stripes).entities - 1 and refined.counts


def test_ask_gives_the_trace_of_reason(stock, model):
    picture, pieces = noise(60, 40), []
    trace = rivcot.ask(
        picture, "Which?", option=("a", "b"), model=stock(), max_new_tokens=8, stream=pieces.append, save="t.png"
    )
    assert trace == model.reason(picture, "Which?", ["a", "b"], max_new_tokens=8)
    assert pieces and Image.open("t.png").size > picture.size and "<img" in trace._repr_html_()


def test_a_stock_model_is_asked_in_the_format_and_notation_that_are_given(stock):
    folder = shutil.copytree(stock("qwen2_5_vl"), Path("stock"))
    config = json.loads((folder / "config.json").read_text())
    del config["rivcot"]
    (folder / "config.json").write_text(json.dumps(config))
    picture, recipe = noise(60, 40), {"format": "boxes", "notation": "qwen"}
    trace = rivcot.ask(picture, "Which?", model=folder, max_new_tokens=4, **recipe)
    assert trace.tokens == rivcot.load_model(folder, **recipe).reason(picture, "Which?", max_new_tokens=4).tokens
    assert trace.tokens != rivcot.ask(picture, "Which?", model=folder, max_new_tokens=4, format="boxes").tokens


def test_the_app_serves_until_it_is_closed(stock):
    with closed_port() as url:
        port = int(url.rpartition(":")[2])
    running = documented(rivcot.app(model=stock(), port=port))
    try:
        assert running.url == url and b"rivcot" in urlopen(url, timeout=30).read()
    finally:
        running.close()
    with pytest.raises(OSError):
        urlopen(url, timeout=30)


def test_predict_and_check(stripes, stock):
    with stand_in(lambda _: completion("B")) as url:
        server = {"split": "train", "base_url": url, "served_model": "any", "locator": "none"}
        written = documented(rivcot.predict(stripes, out="b.jsonl", **server))
        options = documented(rivcot.check("options", stripes, out="options", **server))
    assert (written.rows, written.unanswered, written.errors) == (8, 0, {})
    assert {tuple(row["answer"]) for row in read_rows(written.out)} == {("B",)}
    assert options.answers["same_letters"].share == 1

    local = {"model": stock(), "format": "rivcot", "max_new_tokens": 4}
    crops = documented(rivcot.check("crops", stripes, split="train", out="crops", shifts=1, **local))
    assert [system.name for system in crops.systems] == ["predicted", "oracle", "blank", "other", "shift-1"]


def test_score_compare_baseline_and_report(stripes, capsys):
    half, whole, on = (
        answering("half.jsonl", "A"),
        answering("whole.jsonl", None),
        {"dataset": stripes, "split": "train"},
    )
    scores = documented(rivcot.score(half, **on))
    assert scores.exam_score == 0.5 and scores.reasoning is None
    assert scores.to_dict() == printed_json(capsys, "score", half, "--dataset", stripes, "--split", "train")
    comparison = documented(rivcot.compare([half, whole], **on))
    assert comparison.comparisons[0].difference == 0.5 and rivcot.compare(half, whole, **on) == comparison
    assert documented(rivcot.baseline(stripes, split="train")).chance == 0.5
    assert documented(rivcot.report(half, out="r.html", **on)).paths == [Path("r.html")]
    assert "Which way do they run?" in Path("r.html").read_text()


def test_experiment(stripes, stock):
    training = {"model_name_or_path": str(stock()), "max_steps": 1, "bf16": False}
    config = {"split": "train", "formats": ["direct"], "train": training, "predict": {"max_new_tokens": 4}}
    Path("e.yaml").write_text(yaml.safe_dump(config))
    planned = rivcot.experiment("e.yaml", dataset=stripes, out="runs", dry_run=True)
    assert ([run.state for run in planned.runs], planned.comparison) == (["to do"], None)
    done = documented(rivcot.experiment(Path("e.yaml"), dataset=stripes, out="runs"))
    assert [run.state for run in done.runs] == ["finished"] and done.comparison.systems[0].name == "direct"


def test_export_and_push(stock, hub):
    assert Path("exam_score") in rivcot.export("metrics").paths
    exported = rivcot.export("model", model=stock(), out="model")
    assert rivcot.load_model(exported.paths[0]).recipe.format == "rivcot"
    assert rivcot.push(Path("exam_score"), "me/exam_score", dry_run=True).url is None and not hub.requests
    pushed = documented(rivcot.push("exam_score", "me/exam_score"))
    assert pushed.url.endswith("me/exam_score") and not pushed.public
    assert set(hub.repos["space", "me/exam_score"].files) == {*pushed.files, "README.md", ".rivcot-files.json"}


@pytest.mark.parametrize(
    ("name", "args", "keywords", "cause"),
    [
        ("score", ["a"], {"dataset": "d", "splt": "t"}, "unknown setting, splt; did you mean split?"),
        ("score", ["a"], {"dataset": "d", "json": True}, "the settings are dataset, split,"),
        ("score", ["a"], {"dataset": "d"}, "must set split"),
        ("score", [3], {"dataset": "d", "split": "t"}, "file must be a path, not 3"),
        ("score", ["a", "d", "t"], {}, "takes file by position"),
        ("score", ["a"], {"file": "b"}, "is given file twice"),
        ("build", ["tabel"], {}, "must be one of drivingvqa,"),
        ("build", [], {"out": "x"}, "first argument"),
        ("build", ["scenes"], {"test": True}, "test must not be True"),
        ("build", ["visual-cot", []], {}, "files must not be empty"),
        ("build", ["table", "x"], {"column": {"image": 5}}, "each entry of column must be a string, not 5"),
        ("build", ["cobra"], {"coco": "a", "gqa": "b"}, "only one of"),
        ("label", ["x"], {"out": "y", "stages": ["name", "nam"]}, "stages must be one of filter,"),
        ("ask", ["x", "q"], {"max_crops": 1.5}, "max_crops must be a whole number, not 1.5"),
        ("ask", ["x", "q"], {"max_crops": 99}, "from 0 to 64"),
        ("ask", [5, "q"], {}, "not int"),
        ("predict", ["x"], {"split": "t", "out": "y", "pairs": 12}, "--pairs needs --examples"),
        ("app", [], {"port": 0}, "from 1 to 65535"),
    ],
)
def test_a_mistake_gives_one_line(name, args, keywords, cause):
    with pytest.raises(rivcot.InputError) as raised:
        getattr(rivcot, name)(*args, **keywords)
    assert cause in str(raised.value) and "\n" not in str(raised.value) and not list(Path().iterdir())


def test_the_public_names_load_on_demand_and_no_module_hides_one():
    assert not {module.name for module in pkgutil.iter_modules(rivcot.__path__)} & set(rivcot.__all__)
    assert all(getattr(rivcot, name).__name__ == name for name in rivcot.__all__)
    assert [name for name in rivcot.__all__ if not re.search(rf"`(rivcot\.)?{name}\b", MANUAL)] == []
    script = "import sys, rivcot; rivcot.score, rivcot.predict, rivcot.build; print('torch' in sys.modules)"
    assert python("-c", script, cwd=ROOT) == "False\n"
