"""Conversations in which a model zooms, in the shapes of the public sets."""

import json

import pytest

from dataset_scripts.messages import message_row
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.limits import InputError

from ..stripes import RECORDS
from .tables import asked, boxes, read_rows

CROPS = ["a.jpg", "crop-1.jpg", "crop-2.jpg"]  # only the scene's file is needed
LAST = "<think>It says 50.</think><answer>50</answer>"
IMAGE = {"type": "image"}


def call(name="image_zoom_in_tool", **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def elements(box):
    function = f"<function=image_zoom_in_tool>\n<parameter=bbox_2d>\n{box}\n</parameter>\n</function>"
    return f"<tool_call>\n{function}\n</tool_call>"


def openai(box, picture):
    function = {"name": "image_zoom_in_tool", "arguments": json.dumps({"bbox_2d": box, "img_idx": picture})}
    return [{"id": "1", "type": "function", "function": function}]


def grounding(box, source):
    return f"<grounding>{json.dumps({'bbox_2d': box, 'source': source})}</grounding>"


def turns(first, second, question="<image>\nHow fast?", result="<tool_response><image></tool_response>", role="user"):
    said = [("user", question), ("assistant", f"<think>A sign.</think>{first}"), (role, result)]
    said += [("assistant", f"<think>Closer.</think>\n{second}"), (role, result), ("assistant", LAST)]
    return [{"role": who, "content": text} for who, text in said]


def in_parts(messages, *pictures):
    files = iter(pictures)
    return [
        {**own, "content": [{"text": own["content"]}, *([{"image": next(files)}] if own["role"] == "user" else [])]}
        for own in messages
    ]


SHAPES = {
    "qwen3-vl": {
        "messages": turns(call(bbox_2d=[500, 0, 1000, 500], img_idx=0), call(bbox_2d=[750, 250, 1000, 500], img_idx=0))
    },
    "qwen3.5": {"messages": turns(elements([500, 0, 1000, 500]), elements([750, 250, 1000, 500]), role="tool")},
    "openai": {
        "messages": [
            {"role": "system", "content": "Use <tool_call></tool_call>."},
            {"role": "user", "content": [IMAGE, {"type": "text", "text": "How fast?"}]},
            {"role": "assistant", "reasoning_content": "A sign.", "tool_calls": openai([500, 0, 1000, 500], 0)},
            {"role": "tool", "content": [IMAGE]},
            {
                "role": "assistant",
                "content": "Closer.",
                "function_call": openai([500, 500, 1000, 1000], 1)[0]["function"],
            },
            {"role": "function", "content": [IMAGE]},
            {"role": "assistant", "content": LAST},
        ]
    },
    "mini-o3": {
        "conversations": repr(
            [
                {"from": {"user": "human", "assistant": "gpt"}[own["role"]], "value": own["content"]}
                for own in turns(
                    grounding([0.5, 0, 1, 0.5], "original_image"),
                    grounding([0.5, 0.5, 1, 1], "observation_1"),
                    result="Here is the zoom-in image (Observation 1):\n<image>.\nContinue.",
                )
            ]
        )
    },
    "pixel-reasoner": {
        "message_list": in_parts(
            turns(
                call("crop_image_normalized", bbox_2d=[0.5, 0, 1, 0.5], target_image=1),
                call("crop_image_normalized", bbox_2d=[0.5, 0.5, 1, 1], target_image=2),
                "How fast?\n\nGuidelines: Reason step by step.",
                "Here is the cropped image:",
            ),
            *CROPS,
        ),
        "images": None,
    },
}
PIXELS = turns(
    call(bbox_2d=[100, 0, 200, 50]),
    call(bbox_2d=[150, 25, 200, 50]),
    "<image>How fast? Think first, call **image_zoom_in_tool** if needed. Then answer.",
)


@pytest.mark.parametrize("name", [*SHAPES, "deepeyes"])
def test_each_box_is_a_step_on_the_scene(name, tmp_path):
    cells, unit = (SHAPES[name], None) if name in SHAPES else ({"messages": PIXELS}, "pixel-xyxy")
    [record], notices = read_rows(tmp_path, {"images": CROPS, **cells}, boxes=unit)
    assert (asked(record), notices) == (("How fast?", [], ["50"]), [])
    assert boxes(record) == [("region", [0.5, 0, 1, 0.5]), ("region", [0.75, 0.25, 1, 0.5])]
    steps = [(step.text, step.entity) for step in record.solution.steps]
    assert steps == [("A sign.", 0), (" Closer.", 1), (" It says 50.", None)]


def test_the_unit_of_a_call_that_does_not_show_it_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match="give --boxes"):
        read_rows(tmp_path, {"messages": PIXELS, "images": CROPS})


def test_our_own_conversations_give_their_records_back(tmp_path):
    [read], _ = read_rows(tmp_path, {"messages": message_row(RECORDS[4], Recipe())["messages"], "images": CROPS})
    assert (read.question, read.solution.answers) == (RECORDS[4].question, RECORDS[4].solution.answers)
    assert read.solution.steps == RECORDS[4].solution.steps
    assert [box for _, box in boxes(read)] == [pytest.approx(box, abs=1e-3) for _, box in boxes(RECORDS[4])]


def test_a_call_that_failed_is_no_step(tmp_path):
    messages = turns(call(bbox_2d=[9, 9, 9, 9], img_idx=0), call(bbox_2d=[0, 0, 500, 500], img_idx=0, label="sign"))
    messages[2]["content"] = "Error: the box is empty."
    [record], _ = read_rows(tmp_path, {"messages": messages, "images": CROPS[:2]})
    assert boxes(record) == [("sign", [0, 0, 0.5, 0.5])] and record.solution.steps[0].text == "A sign. Closer."


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (call("select_frames", frames=[1]), "only calls that crop"),
        (grounding([0, 0, 1, 1], "observation_5"), "has not been shown"),
        (grounding([0, 0, 300, 300], "original_image"), "does not look like"),
        ("<tool_call>{broken</tool_call>", "not a valid JSON"),
        ("Anything else?", "second question"),
    ],
)
def test_what_cannot_be_mapped_costs_its_row(tmp_path, second, cause):
    rows = [{"messages": turns(grounding([0, 0, 1, 1], "original_image"), second), "images": CROPS}]
    records, [notice] = read_rows(tmp_path, *rows)
    assert not records and cause in str(notice)
