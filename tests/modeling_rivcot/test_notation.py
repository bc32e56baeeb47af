"""Qwen's notation. The paper's is the default, which every other test uses."""

import json
from dataclasses import replace
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataset_scripts.turns import write_turns
from modeling_rivcot.boxes import clean_box
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import find_boxes
from modeling_rivcot.notation_qwen import QwenNotation
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.tiles import TileShape, centred
from rivcot import load_model
from rivcot.scoring.replies import reasoning_of

from ..commands import flags, printed_json, read_rows, rivcot, save_dataset
from ..scripted import QUESTION, Scripted, follow, trained_tokens, with_recipe
from ..servers import completion, stand_in
from ..stripes import PICTURE, RECORDS, encoded, noise
from .test_grammar import sentences

ENDING = " is plain.\nAnswer(s): B."
BOX = "<|box_start|>(100,200),(300,400)<|box_end|>"
both_ways = pytest.mark.parametrize("constrained", [True, False])


@pytest.fixture
def qwen(stock):
    return with_recipe(load_model(stock("qwen3_vl"), dtype="float32"), notation="qwen", keep_aspect=True)


def test_the_grammar_allows_exactly_the_boxes_on_the_picture():
    notation = QwenNotation((12, 12), TileShape(12, 12, 1, 1, 1, (0, 8, 12, 11)))
    spans = product(combinations(range(13), 2), combinations(range(8, 12), 2))
    valid = {f"({x1},{y1}),({x2},{y2})<|box_end|>" for (x1, x2), (y1, y2) in spans}
    assert sentences(notation.continuations, "<|box_end|>") == valid


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.tuples(st.integers(100, 400), st.integers(100, 400)))
def test_a_box_reads_back_through_any_padding_and_keeps_the_grammar(corners, picture):
    box, notation = clean_box(corners), QwenNotation(tile=TileShape(448, 448, 1, 1, 1, centred(picture, 448)))
    text = notation.write(box)
    assert notation.find(f"The sign{text}.").corners == pytest.approx(box, abs=0.007)
    written, whole = "", text.removeprefix(notation.opener)
    while written != whole:
        [piece] = [piece for piece in notation.continuations(written) if whole.startswith(written + piece)]
        written += piece


@pytest.mark.parametrize(
    ("family", "keep_aspect", "written"),
    [
        ("qwen3_vl", True, "(0,0),(500,1000)"),
        ("qwen3_vl", False, "(0,250),(500,750)"),  # the picture is the middle half of its square
        ("qwen2_5_vl", True, "(0,0),(16,16)"),  # pixels of the tile
        ("qwen2_5_vl", False, "(0,8),(16,24)"),
    ],
)
def test_the_numbers_refer_to_the_tile_that_the_model_sees(stock, family, keep_aspect, written):
    model = with_recipe(load_model(stock(family), dtype="float32"), notation="qwen", keep_aspect=keep_aspect)
    trace = follow(model, f"Reasoning: It<|box_start|>{written}<|box_end|>", ENDING)
    assert trace.boxes == [(0, 0, 0.5, 1)] and written in trace.text


@both_ways
@pytest.mark.parametrize("name", ["rivcot", "crops", "interleaved-boxes", "oracle-boxes"])
def test_the_decoders_tokens_are_the_trained_tokens(qwen, name, constrained):
    record, renderer = RECORDS[4], with_recipe(qwen, format=name).renderer
    turns = write_turns(record.question, record.solution, qwen.recipe, renderer.notation(PICTURE))
    decoder = Scripted(qwen, [[turn.text for turn in turns]], constrained=constrained)
    [trace] = decoder.traces([Job(record.image, record.question, record.solution.entities)])
    assert list(trace.tokens) == trained_tokens(renderer, record.question, turns, record.solution.entities)[0]
    tags = trace.tokens.count(renderer.tokenizer.convert_tokens_to_ids("<|box_start|>"))
    assert tags == len(trace.boxes) == 3 * qwen.recipe.layout.writes_boxes
    assert [crop.region for crop in trace.crops] == [region for turn in turns for region in turn.regions]


def test_a_model_may_think_and_write_a_json_box(qwen):
    first = '<think>It is {"bbox_2d": [100, 200, 300, 400]'
    trace = follow(qwen, first, "}</think>" + ENDING, constrained=False)
    assert (trace.boxes, trace.answer, len(trace.crops)) == ([(0.1, 0.2, 0.3, 0.4)], ["B"], 1)
    assert qwen.renderer.tokenizer.convert_tokens_to_ids("<think>") in trace.tokens
    endless = follow(qwen, first, " and [100, 200, 300, 400]", constrained=False, max_crops=2)
    assert (endless.stop_reason, len(endless.crops), bool(endless.answer)) == ("max_crops", 2, True)


def test_constraints_make_any_tagged_box_valid(qwen):
    x1, y1, x2, y2 = follow(qwen, "Reasoning: It<|box_start|>(900,5000),(20,x)", ENDING).boxes[0]
    assert 0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1


def test_a_model_without_the_tags_is_refused(model):
    with pytest.raises(InputError, match="needs a model with the token"):
        with_recipe(model, notation="qwen")


def test_a_stock_model_is_told_the_scale(stock, tmp_path):
    folder = stock("qwen2_5_vl")
    for path in folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    config = json.loads((folder / "config.json").read_text())
    del config["rivcot"]
    (tmp_path / "config.json").write_text(json.dumps(config))

    def prompt(**recipe):
        renderer = load_model(tmp_path, **recipe).renderer
        return renderer.decode(renderer.first_turn_of(Job(noise(100, 60), QUESTION))[0])

    assert "(96,64) at the bottom right" in prompt(format="rivcot", notation="qwen")  # its own resolution
    assert "from 0 at the top left to 1" in prompt(format="rivcot")
    assert "top left" not in prompt()
    with pytest.raises(InputError, match="trained in the notation paper"):
        load_model(folder, notation="qwen")
    with pytest.raises(InputError, match="unknown setting formt"):
        load_model(tmp_path, formt="cot")


def test_scoring_and_the_trace_read_tagged_boxes(qwen):
    assert [box.corners for box in find_boxes(f"It{BOX} and [0.1, 0.2, 0.3, 0.4]")] == [(0.1, 0.2, 0.3, 0.4)] * 2
    assert reasoning_of(f"Reasoning: It{BOX} is up.\nAnswer(s): A.") == "It is up."
    shown = follow(qwen, f"Reasoning: It{BOX}", ENDING).about(lambda: Job(noise(200, 100), QUESTION))._repr_html_()
    assert "left:10.00%;top:20.00%" in shown and 'class="rv-written"' in shown


def test_a_server_that_drops_the_tags_gets_them_back(qwen, stripes, tmp_path):
    qwen.save_pretrained(tmp_path / "model")

    def reply(request):
        if len(request["messages"]) == 1:
            return completion("Reasoning: It(100,200),(300,400) is made up.")
        assert request["messages"][1]["content"][0]["text"] == f"Reasoning: It{BOX}"
        return completion(ENDING)

    with stand_in(reply) as url:
        command = flags(split="train", model=tmp_path / "model", out=tmp_path / "rows.jsonl", retries=0)
        assert rivcot("predict", stripes, *command, "--base-url", url) == 0
    assert all(row["boxes"] == [[0.1, 0.2, 0.3, 0.4]] for row in read_rows(tmp_path / "rows.jsonl"))


@pytest.mark.slow
def test_a_tiny_model_learns_it_on_tiles_of_any_shape(stock, tmp_path, capsys):
    wide = [replace(record, image=encoded(load_picture(record.image).resize((900, 300)))) for record in RECORDS[:4]]
    data, run = save_dataset(tmp_path / "data", train=wide), tmp_path / "run"
    recipe = flags(notation="qwen", keep_aspect=True, scene_size=64, crop_size=32, prompt="{question}")
    schedule = flags(max_steps=150, learning_rate=4e-3, save_strategy="no", bf16=False)
    model = flags(model_name_or_path=stock("qwen3_vl"), dataset_name=data, output_dir=run)
    assert rivcot("train", *model, *recipe, *schedule) == 0
    assert rivcot("predict", data, *flags(split="train", model=run, out=tmp_path / "rows.jsonl")) == 0
    assert "<|box_start|>(125,125),(156,156)<|box_end|>" in read_rows(tmp_path / "rows.jsonl")[0]["text"]
    assert (
        printed_json(capsys, "score", tmp_path / "rows.jsonl", *flags(dataset=data, split="train"))["box_accuracy"] == 1
    )
