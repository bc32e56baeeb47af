from dataclasses import replace

import pytest
from PIL import Image

import rivcot as package
from dataset_scripts.solution import Solution
from modeling_rivcot.question import Question
from rivcot.locators.detector import finds_for
from rivcot.locators.detectors import Detection
from rivcot.locators.targets import Target, targets_of

from ...commands import read_rows, rivcot, save_dataset
from ...servers import completion, stand_in
from ...stripes import OPTIONS, RECORDS, noise
from ...tiny import without_recipe

LEFT, RIGHT, UP, DOWN = (-1, 0), (1, 0), (0, -1), (0, 1)
ABOUT_A_SIGN = [replace(record, question=Question(("What does the sign mean?",), OPTIONS)) for record in RECORDS[:4]]


@pytest.mark.parametrize(
    ("question", "targets"),
    [
        ("Why?", []),
        ("Who has the right of way?", []),
        ("What is the speed limit here?", [Target("speed limit")]),
        ("May I turn left at the stop sign?", [Target("stop sign")]),
        ("What does the lower round sign with a red rim mean?", [Target("round sign with a red rim", DOWN)]),
        ("What does the upper warning sign mean?", [Target("warning sign", UP)]),
        ("What does the top left sign show?", [Target("sign", (-1, -1))]),
        ("What is written on the rightmost blue sign?", [Target("blue sign", RIGHT)]),
        ("Is the car on the left faster than the bus?", [Target("car", LEFT), Target("bus")]),
        ("Is the man on the right wearing a hat?", [Target("man", RIGHT), Target("hat")]),
        ("On the left, what does the sign say?", [Target("sign", LEFT)]),
        ("What is the logo in the top right corner of the picture?", [Target("logo", (1, -1))]),
        ("Is the left sign larger than the right sign?", [Target("sign", LEFT), Target("sign", RIGHT)]),
        ("Is the cup to the left of the plate?", [Target("cup"), Target("plate")]),
    ],
)
def test_what_a_question_names(question, targets):
    assert targets_of(Question((question,), ("a dog", "a cat"))) == targets


@pytest.mark.parametrize(
    ("targets", "threshold", "chosen"),
    [
        ([Target("sign")], 0.6, []),
        ([Target("sign")], 0, [0]),
        ([Target("sign", LEFT)], 0, [1]),  # not the faint one, which lies farther still
        ([Target("sign", RIGHT)], 0, [2]),
        ([Target("sign", UP)], 0, [0]),
        ([Target("sign", DOWN)], 0, [1]),
        ([Target("sign"), Target("sign", UP)], 0, [0]),
        ([Target("signs")], 0, [0, 1, 2]),
        ([Target("signs", RIGHT)], 0, [2, 0]),
    ],
)
def test_the_choice_among_the_finds(targets, threshold, chosen):
    boxes = [(0.4, 0.1, 0.5, 0.2), (0.2, 0.7, 0.3, 0.8), (0.8, 0.4, 0.9, 0.5), (0.0, 0.0, 0.1, 0.1)]
    found = [Detection(targets[0].name, box, score) for box, score in zip(boxes, (0.5, 0.4, 0.3, 0.1), strict=True)]
    assert finds_for(targets, found, threshold) == [found[index] for index in chosen]


@pytest.fixture(scope="module")
def asking(stock, tiny_detector, tmp_path_factory):
    model = without_recipe(stock("idefics3"), tmp_path_factory.mktemp("stock") / "model")
    return {"model": model, "locator": "detector", "detector": tiny_detector()}


def test_ask_hands_over_the_crop(asking, tmp_path, capsys):
    picture, question = noise(200, 120), "What does the left sign mean?"
    trace = package.ask(picture, question, option=OPTIONS, save=tmp_path / "trace.png", **asking)
    plain = package.ask(picture, question, option=OPTIONS, model=asking["model"], locator="none")
    assert len(trace.boxes) == 1 and [(crop.at, crop.region) for crop in trace.crops] == [(0, trace.steps[0].region)]
    assert len(trace.tokens) > len(plain.tokens) and trace.probabilities != plain.probabilities
    assert Image.open(tmp_path / "trace.png").width > picture.width
    for nothing in ({"threshold": 1}, {"max_crops": 0}):
        assert package.ask(picture, question, option=OPTIONS, **asking, **nothing) == plain

    picture.save(tmp_path / "a.png")
    assert rivcot("ask", tmp_path / "a.png", question, *(f"--{key}={value}" for key, value in asking.items())) == 0
    assert f"Looking at [{trace.boxes[0][0]:.3f}, " in capsys.readouterr().err


def test_rows_hold_boxes_that_owe_nothing_to_the_gold(asking, tmp_path):
    broken = replace(ABOUT_A_SIGN[0], id="broken", image=b"no picture")
    records = [*ABOUT_A_SIGN, RECORDS[4], broken]
    bare = [replace(record, solution=Solution(("A",))) for record in records]
    on = {"dataset": save_dataset(tmp_path / "data", train=records, test=bare), "split": "train"}
    written = package.predict(**on, out=tmp_path / "gold.jsonl", **asking)
    package.predict(on["dataset"], split="test", out=tmp_path / "bare.jsonl", **asking)
    rows = read_rows(written.out)
    assert rows == read_rows(tmp_path / "bare.jsonl") and list(written.errors) == ["broken"]
    assert [len(row["boxes"]) for row in rows] == [len(row["crops"]) for row in rows] == [1, 1, 1, 1, 0, 0]
    assert package.score(written.out, **on).box_precision is not None
    assert 'class="rv-crops"' in package.report(written.out, out=tmp_path / "r.html", **on).paths[0].read_text()


def test_a_server_gets_the_crops_and_a_run_resumes_only_with_its_locator(asking, tmp_path):
    dataset, pictures = save_dataset(tmp_path / "data", train=ABOUT_A_SIGN), []
    locating = {"locator": "detector", "detector": asking["detector"]}

    def reply(request):
        if request["max_tokens"] == 1:  # what a whole picture costs
            return completion("")
        pictures.append(len(request["messages"][0]["content"]) - 1)
        return (500, {}) if len(pictures) in (2, 7) else completion("A")

    with stand_in(reply) as url:

        def predict(**settings):
            server = {"base_url": url, "served_model": "any", "retries": 0, "batch_size": 1}
            return package.predict(dataset, split="train", out=tmp_path / "rows.jsonl", **server, **settings)

        with pytest.raises(package.InputError, match="rows are kept"):
            predict(**locating)
        for other, named in (({}, "locator"), ({**locating, "threshold": 0.3}, "threshold")):
            with pytest.raises(package.InputError, match=rf"other settings \({named}"):
                predict(**other)
        assert predict(**locating).rows == 4 and pictures == [2] * 5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "starter"}, "places its own boxes"),
        ({"format": "boxes"}, "places its own boxes"),
        ({"format": "oracle-crops"}, "given the gold entities"),
        ({"crops": "oracle"}, "takes no --crops oracle"),
        ({"blind": True}, "takes no --blind"),
        ({"examples": "pairs"}, "takes no --examples"),
        ({"locator": None}, "need --locator detector"),
        ({"locator": "pointer", "detector": None}, "trained with it"),
        ({"locator": "eyes", "detector": None}, "must be one of auto"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"scene_size": 7}, "multiples of 16"),
    ],
)
def test_what_does_not_go_with_the_detector(asking, stripes, tmp_path, settings, cause):
    with pytest.raises(package.InputError, match=cause):
        package.predict(stripes, split="train", out=tmp_path / "rows.jsonl", **{**asking, **settings})
