"""What the functions add to the commands: Python's own values, results and errors."""

import json
import pkgutil
import shutil
from pathlib import Path
from urllib.request import urlopen

import pytest
from PIL import Image

import rivcot

from ..commands import ROOT, printed_json, python
from ..servers import closed_port
from ..stripes import noise


@pytest.fixture(autouse=True)
def in_an_empty_folder_and_silent(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    yield
    assert capsys.readouterr().out == ""


def test_build_and_inspect(capsys):
    noise(60, 40).save("a.png")
    Path("my.csv").write_text("Photo,question,answer\na.png,What?,This\ngone.png,What?,That\n")
    built = rivcot.build("table", Path("my.csv"), column={"image": "Photo"})
    assert (built.out, built.splits["train"].rows, built.splits["train"].skipped) == (Path("my"), 1, 1)
    assert "gone.png" in built.notices.read_text() and "rows=1, skipped=1" in repr(built)
    assert rivcot.build("table", "my.csv", column="image=Photo") == built

    facts = rivcot.inspect(built.out, out="page.html")
    assert facts.questions == {"train": 1} and "What?" in Path("page.html").read_text()
    assert json.loads(json.dumps(facts.to_dict())) == printed_json(capsys, "inspect", "my")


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
    running = rivcot.app(model=stock(), port=port)
    try:
        assert running.url == url and b"rivcot" in urlopen(url, timeout=30).read()
    finally:
        running.close()
    with pytest.raises(OSError):
        urlopen(url, timeout=30)


@pytest.mark.parametrize(
    ("name", "args", "keywords", "cause"),
    [
        ("score", ["a"], {"dataset": "d", "splt": "t"}, "unknown setting, splt; did you mean split?"),
        ("score", ["a"], {"dataset": "d", "json": True}, "the settings are dataset, split,"),
        ("score", ["a"], {"dataset": "d"}, "must set split"),
        ("score", [3], {"dataset": "d", "split": "t"}, "file must be a path, not 3"),
        ("score", ["a", "d", "t"], {}, "takes file by position"),
        ("score", ["a"], {"file": "b"}, "is given file twice"),
        ("build", ["tabel"], {}, "must be one of table, drivingvqa,"),
        ("build", [], {"out": "x"}, "first argument"),
        ("build", ["scenes"], {"test": True}, "test must not be True"),
        ("build", ["visual-cot", []], {}, "files must not be empty"),
        ("build", ["table", "x"], {"column": {"image": 5}}, "each entry of column must be a string, not 5"),
        ("build", ["cobra"], {"coco": "a", "gqa": "b"}, "only one of"),
        ("label", ["x"], {"out": "y", "stages": ["name", "nam"]}, "stages must be one of filter,"),
        ("ask", ["x", "q"], {"max_crops": 1.5}, "max_crops must be a whole number, not 1.5"),
        ("ask", ["x", "q"], {"max_crops": 99}, "from 0 to 64"),
        ("ask", [5, "q"], {}, "not int"),
        ("predict", ["x"], {"split": "t", "out": "y", "pairs": 4}, "--pairs needs --examples"),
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
    script = "import sys, rivcot; rivcot.score, rivcot.predict, rivcot.build; print('torch' in sys.modules)"
    assert python("-c", script, cwd=ROOT) == "False\n"
