import base64

import pytest

from modeling_rivcot.limits import InputError

from .tables import PHOTO, asked, boxes, read_rows

URI = "data:image/jpeg;base64," + base64.b64encode(PHOTO).decode()
TEXT = {"type": "text", "text": "What is it?"}


def chat(*contents, **cells):
    turns = [{"role": ("user", "assistant")[n % 2], "content": content} for n, content in enumerate(contents)]
    return {"messages": turns, **cells}


SHAPES = {
    "sharegpt": {
        "conversations": [{"from": "Human", "value": "What is it?\n<image>"}, {"from": "gpt", "value": "A cone."}],
        "images": ["a.jpg"],
    },
    "trl": chat([{"type": "image", "text": None}, TEXT], [{"type": "text", "text": "A cone."}], images=["a.jpg"]),
    "openai": chat([TEXT, {"type": "image_url", "image_url": {"url": URI, "detail": "low"}}], "A cone."),
    "qwen": chat([{"type": "image", "image": "a.jpg"}, TEXT], "A cone."),
    "untyped": chat([{"image": "a.jpg"}, {"text": "What is it?"}], "A cone."),
    "tagged": chat("Picture 1: <img>a.jpg</img>\nWhat is it?", "A cone."),
    "pairs": {"texts": [{"user": "What is it?", "assistant": "A cone."}], "images": [{"bytes": None, "path": "a.jpg"}]},
    "query": {"query": "<image>What is it?", "response": "A cone.", "images": ["a.jpg"]},
    "prompt": {"prompt": chat("<image>What is it?")["messages"], "solution": "A cone.", "image": "a.jpg"},
    "completion": {
        "prompt": chat("What is it?")["messages"],
        "completion": [{"role": "assistant", "content": "A cone."}],
        "image": "a.jpg",
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_record(tmp_path, shape):
    [record], notices = read_rows(tmp_path, SHAPES[shape])
    assert (asked(record), record.image, notices) == (("What is it?", [], ["A cone."]), PHOTO, [])


def test_each_question_has_an_id_of_its_own(tmp_path):
    rows = [chat("Q", "a", "R", "b", id=7, image="a.jpg"), chat("S", "c", id=7, image="a.jpg", split="test")]
    records, _ = read_rows(tmp_path, *rows, chat("T", id="open", image="a.jpg"))
    assert [(r.id, r.solution.answers) for r in records] == [
        ("7-1", ("a",)),
        ("7-2", ("b",)),
        ("open", ()),
        ("7#2", ("c",)),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "<think>It is orange.</think>\n<answer> B </answer>",
        "<think>\nIt is orange.\n</think>\n\nB. a cone",
        "It is orange.\n**Final answer:** (B)",
        "It is orange. Therefore, the answer is B.",
    ],
)
def test_a_replys_reasoning_is_its_explanation(tmp_path, reply):
    [record], _ = read_rows(tmp_path, chat("<image>What is it?\nA. a car\nB. a cone", reply, image="a.jpg"))
    assert asked(record) == ("What is it?", ["a car", "a cone"], ["B"])
    assert record.solution.explanation == "It is orange."


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (chat("<image><image>Which?", "x", images=["a.jpg", "b.jpg"]), "2 pictures"),
        (chat([{"type": "video", "video": "a.mp4"}, TEXT], "x"), "neither text nor a picture"),
        (chat([{"type": "image", "url": "http://127.0.0.1/a.jpg"}, TEXT], "x"), "not fetched"),
        ({"messages": [{"role": "tool", "content": "3"}], "image": "a.jpg"}, "'tool'"),
        ({"messages": ["hello"], "image": "a.jpg"}, "must have a role"),
        ({"messages": [], "image": "a.jpg"}, "no question"),
        (
            chat("Q", "<bbox><bbox>", image="a.jpg", objects={"ref": [], "bbox": [[1, 2, 30, 40]]}),
            "2 of the placeholder",
        ),
        ({"query": "Find <ref-object>", "response": "<bbox>", "image": "a.jpg"}, "its objects have 0"),
    ],
)
def test_a_conversation_that_cannot_be_used_is_named(tmp_path, row, cause):
    records, [notice] = read_rows(tmp_path, row)
    assert not records and notice.skipped and cause in notice.reason


CONE, CAR = ("cone", [0.25, 0.5, 0.75, 0.75]), ("car", [0.0, 0.0, 0.5, 0.5])


@pytest.mark.parametrize(
    "objects",
    [
        {"ref": ["cone", "car"], "bbox": [[50, 50, 150, 75], [0, 0, 100, 50]]},
        {"ref": ["cone", "car"], "bbox": [CONE[1], CAR[1]], "bbox_type": "norm1"},
        '[{"caption": "cone", "bbox": [250, 500, 750, 750], "bbox_type": "norm_1000"}, {"caption": "car", "bbox": [0, 0, 100, 50]}]',  # noqa: E501
    ],
)
def test_swifts_objects_go_to_their_own_turns(tmp_path, objects):
    turns = "<image>What is it?", "A <ref-object><bbox> stands there.", "Find the <ref-object>.", "<bbox>"
    (first, second), [notice] = read_rows(tmp_path, chat(*turns, images=["a.jpg"], objects=objects))
    assert (asked(first), boxes(first)) == (("What is it?", [], ["A cone stands there."]), [CONE])
    assert (asked(second), boxes(second)) == (("Find the car.", [], ["car"]), [CAR])
    assert "only boxes" in notice.reason and not notice.skipped


def test_boxes_in_json_in_the_question_and_with_no_placeholder(tmp_path):
    objects = {"ref": ["cone", "car"], "bbox": [[50, 50, 150, 75], [0, 0, 100, 50]]}
    listed = '[{"bbox_2d": <bbox>, "label": "<ref-object>"}, {"bbox_2d": <bbox>, "label": "<ref-object>"}]'
    turns = [("Find all.", listed), ("Is <ref-object><bbox> near?", "Behind the <ref-object><bbox>."), ("Q", "x")]
    records, _ = read_rows(tmp_path, *(chat(*own, image="a.jpg", objects=objects) for own in turns))
    assert list(map(boxes, records)) == [[CONE, CAR]] * 3
    assert asked(records[1])[0] == "Is cone[0.250, 0.500, 0.750, 0.750] near?"


def test_qwens_tags_need_their_convention(tmp_path):
    row = chat("What is it?", "A <ref>cone</ref><box>(250,500),(750,750)</box>.", image="a.jpg")
    with pytest.raises(InputError, match="--boxes"):
        read_rows(tmp_path, row)
    [record], _ = read_rows(tmp_path, row, boxes="grid-xyxy")
    assert (record.solution.answers, boxes(record)) == (("A cone.",), [CONE])
