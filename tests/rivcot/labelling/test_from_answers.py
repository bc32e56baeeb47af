"""`label --from-answers`: the search, the likelihoods that lead it, and the dataset that it writes."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

from dataset_scripts.geometry import area
from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from dataset_scripts.turns import write_turns
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.pictures import cut
from modeling_rivcot.question import Question
from modeling_rivcot.renderer import IGNORED
from modeling_rivcot.tiles import BatchTile
from rivcot import InputError, inspect, label, load_model
from rivcot.labelling.answers.answer_likelihood import AnswerLikelihood
from rivcot.labelling.answers.lessons import taught
from rivcot.labelling.answers.printed_answers import printed_answers
from rivcot.labelling.answers.proposals import proposals_of
from rivcot.labelling.answers.searcher import Found, Place, Searcher
from rivcot.labelling.settings import SearchSettings
from rivcot.locators.detectors import Detection
from rivcot.locators.phrases import thing_asked_about
from rivcot.locators.recognition import Line
from rivcot.locators.targets import Target
from rivcot.training.collator import collate
from rivcot.training.recipes import with_recipe
from rivcot.training.samples import Augmentation, make_sample

from ...commands import printed_json, records_of, rivcot, save_dataset
from ...documents import printed
from ...stripes import RECORDS, encoded, noise
from ...tiny import FAMILIES, SIZE


def holds(box, x, y):
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def test_proposals_are_distinct_and_small_and_favour_the_side_that_is_named():
    boxes = {(0, 0, 1, 1): 0.9, (0.7, 0.4, 0.8, 0.5): 0.3, (0.71, 0.4, 0.8, 0.5): 0.25, (0.1, 0.4, 0.2, 0.5): 0.2}
    found = [Detection("sign", box, score) for box, score in {**boxes, (0.4, 0.1, 0.5, 0.2): 0.02}.items()]
    for direction, best in (((0, 0), 0.7), ((-1, 0), 0.1)):
        proposals = proposals_of([Target("sign", direction)], found, 0.01)
        assert len(proposals) == 2 and max(proposals, key=lambda own: own.prior).box[0] == best


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_the_shared_cache_gives_the_likelihoods_of_whole_passes(stock, family):
    model, picture = load_model(stock(family), dtype="float32", scene_size=SIZE), noise(90, 60)
    renderer, regions = model.renderer, [(0, 0, 0.5, 0.5), (0.4, 0, 1, 0.6), (0, 0.5, 1, 1)]
    answer = renderer.encode(renderer.family.reply_lead + "They lie flat")

    def whole_pass(*crops):
        scene, crops = renderer.scene_tile(picture), [renderer.crop_tile(cut(picture, own)) for own in crops]
        ids = renderer.opening("Which way?", [scene.shape])
        ids += (renderer.crop_turn([crops[0].shape]) if crops else []) + answer
        tiles = [BatchTile(key=str(i), shape=own.shape, pixels=own.pixels) for i, own in enumerate([scene, *crops])]
        with torch.no_grad():
            states = model.model(input_ids=torch.tensor([ids]), tiles=tiles, use_cache=False).last_hidden_state
            chances = renderer.family.logits(model, states[0, -len(answer) - 1 : -1]).log_softmax(-1)
        return float(chances[range(len(answer)), answer].sum())

    likelihood = AnswerLikelihood(model, 2)
    likelihood.ask(noise(50, 70, 1), "An earlier and longer question, whose cache must not be read?", "Up")
    scores = [likelihood.ask(picture, "Which way?", "They lie flat"), *likelihood.after(regions)]
    assert scores == pytest.approx([whole_pass(), *map(whole_pass, regions)], abs=1e-4)
    assert len(set(scores)) == len(scores)


@pytest.mark.network
def test_real_weights_find_a_line_of_small_print_and_leave_a_plain_question(tmp_path, monkeypatch):
    monkeypatch.setattr(Searcher, "printed", lambda *_: None)
    try:
        hf_hub_download(SearchSettings.model, "config.json")
    except OSError:
        pytest.skip("the model cannot be downloaded")
    page = Image.new("RGB", (420, 1100), "white")
    lines = [f"Item {number}   {number * 7 % 10}.50" for number in range(26)]
    lines[17] = "TOTAL   84.37"
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((60, 20 + 41 * number), line, "black", ImageFont.load_default(22))
    asked = {"What is the total?": "84.37", "What colour is the paper?": "White"}
    rows = [Record(text, encoded(page), Question((text,)), Solution((answer,))) for text, answer in asked.items()]
    label(save_dataset(tmp_path / "in", train=rows), from_answers=True, out=tmp_path / "out", cache=tmp_path / "cache")

    total, colour = records_of(tmp_path / "out")
    (entity,) = total.solution.entities
    assert holds(entity.box, 0.4, (32 + 41 * 17) / 1100) and total.details["gain"] > 5
    first, last = write_turns(total.question, total.solution, Recipe())
    assert first.text.startswith("Reasoning: I look at the total [") and last.text == ".\nAnswer(s): 84.37."
    (only,) = write_turns(colour.question, colour.solution, Recipe())
    assert not only.regions and only.text.endswith("Answer(s): White.")


def test_a_printed_answer_gets_its_row_with_no_model(tmp_path, stock, monkeypatch):
    monkeypatch.setattr(Searcher, "likelihood", None)
    page = printed(
        ["Sub total      26.60", "Cash       126.60", "Total                  26.60", "Paid 12/03/2018 10:41"]
    )
    asked = {"What is the total?": "26.60", "When was it?": "12/03/2018"}
    rows = [Record(text, encoded(page), Question((text,)), Solution((answer,))) for text, answer in asked.items()]
    data = save_dataset(tmp_path / "in", train=rows)
    label(data, from_answers=True, model=stock(), out=tmp_path / "out", cache=tmp_path / "cache")
    for record, row in zip(records_of(tmp_path / "out"), (2, 3), strict=True):
        [entity], middle = record.solution.entities, (52 + 41 * row) / 1000
        assert holds(entity.box, 0.1, middle) and holds(entity.box, 0.33, middle) and area(entity.box) < 0.02
        assert record.details["made_by"]["locate"] == "RapidOCR" and "gain" not in record.details
    total, date = records_of(tmp_path / "out")
    assert not date.elsewhere and [holds(box, 0.1, 0.052) for box in total.elsewhere] == [True]
    assert not replace(total, solution=date.solution).elsewhere  # as after a correction


@pytest.mark.parametrize(
    ("line", "answer", "found"),
    [
        ("RM 1,234.50", "1,234.50", True),
        ("03/02/201815:28", "03/02/2018", True),
        ("CAFÉ  DUNORD", "Cafe du Nord", True),
        ("Gate 7", "7", True),
        ("Row 7", "7", False),
        ("19.00", "9.00", False),
        ("9.005", "9.00", False),
        ("900", "9.00", False),
        ("Scattered", "cat", False),
        ("No parking", "No", False),
    ],
)
def test_an_answer_is_printed_only_whole(line, answer, found):
    box = printed_answers(Question(("Which gate?",)), answer, [Line(line, (10, 10, 90, 30), 20)], (100, 100))
    assert bool(box) == found


def bare(record):
    return replace(record, solution=Solution(record.solution.answers))


@pytest.mark.parametrize("family", ["llava_onevision", "qwen2_5_vl"])
def test_a_stock_model_gets_sizes_that_it_can_read(stock, family, tmp_path):
    config = json.loads(
        (folder := shutil.copytree(stock(family), tmp_path / "model")).joinpath("config.json").read_text()
    )
    del config["rivcot"]
    (folder / "config.json").write_text(json.dumps(config))
    renderer = Searcher(SearchSettings(model=str(folder))).likelihood.renderer
    assert (renderer.scene_size, renderer.crop_size) == ((256, 384) if "qwen" in family else (SIZE, SIZE))


@pytest.fixture
def run(tmp_path, stock, tiny_detector):
    """Labels four rows with only answers and one with a box, with a random model."""
    rows = [replace(bare(record), image=encoded(noise(60, 40, i))) for i, record in enumerate(RECORDS[:4])]
    splits = {"train": [*rows[:3], RECORDS[4]], "validation": rows[3:], "test": [bare(RECORDS[6]), RECORDS[5]]}
    data = save_dataset(tmp_path / "in", **splits)
    settings = {"from_answers": True, "model": stock(), "cache": tmp_path / "cache", "out": tmp_path / "out"}
    settings.update(detector=tiny_detector(), threshold=1)  # which leaves the attention's windows
    return lambda **more: label(**{"dataset": data, **settings, **more})


@pytest.mark.slow
def test_the_margin_decides_and_test_rows_and_given_boxes_stay(run, tmp_path):
    run(margin=0)
    gains = [record.details["gain"] for record in records_of(tmp_path / "out")[:3]]
    margin = max(gains) / 2
    result = run(margin=margin)
    *searched, given = records_of(tmp_path / "out")
    assert "speed" not in result.measures  # all came from the cache
    assert [bool(record.solution.entities) for record in searched] == [gain > margin for gain in gains]
    assert given == RECORDS[4] and records_of(tmp_path / "out", "test") == records_of(tmp_path / "in", "test")
    assert "gain" in records_of(tmp_path / "out", "validation")[0].details
    inspect(tmp_path / "out", out=tmp_path / "out.html")
    assert f"gain {gains[0]:.1f}" in (tmp_path / "out.html").read_text()
    assert "model-labelled: each surrounds the region" in (tmp_path / "out" / "README.md").read_text()
    assert all(own.details["made_by"]["search"].startswith("llava_onevision") for own in searched)


@pytest.mark.parametrize(
    ("detected", "window", "is_plain", "chosen"),
    [(-1, 2, False, "detected"), (-1, 4, False, "window"), (4, 5, False, "detected"), (1, 1, True, None)],
)
def test_a_detected_thing_needs_no_gain_unless_the_scene_is_enough(
    run, tmp_path, monkeypatch, detected, window, is_plain, chosen
):
    boxes = {"detected": (0.1, 0.1, 0.2, 0.2), "window": (0.5, 0.5, 0.9, 0.9)}
    found = Found((), Place(boxes["detected"], detected, 0.1), Place(boxes["window"], window, 0.9), is_plain)
    monkeypatch.setattr(Searcher, "_likeliest", lambda *_: found)
    run()
    record = records_of(tmp_path / "out")[0]
    assert [entity.box for entity in record.solution.entities] == ([boxes[chosen]] if chosen else [])
    said = f" It is: {record.question.lettered[record.solution.answers[0]]}.\nAnswer(s):"
    assert said in write_turns(record.question, record.solution, Recipe())[-1].text


def test_a_trained_model_chooses_by_the_reply_that_it_has_learnt(stock, tiny_detector, tmp_path):
    model = with_recipe(load_model(stock("idefics3"), dtype="float32"), {"locator": "pointer"})
    model.save_pretrained(tmp_path / "model")
    record, box = replace(bare(RECORDS[0]), image=encoded(noise(60, 40))), (0.25, 0.25, 0.5, 0.5)
    searcher = Searcher(
        SearchSettings(model=str(tmp_path / "model"), detector=str(tiny_detector()), dtype="float32", cache=tmp_path)
    )
    assert not searcher.search(record).is_plain
    (score,) = searcher.likelihood.after([model.recipe.region(box)])
    lesson = taught(record, box)
    batch = collate([(lesson, make_sample(lesson, (60, 40), model.renderer, Augmentation(), ""))], model.renderer)
    ids, labels = batch["input_ids"][0], batch["labels"][0]
    start = int((labels == IGNORED).nonzero().max()) + 1
    with torch.no_grad():
        chances = model(input_ids=ids[None], tiles=batch["tiles"]).logits[0, start - 1 : -2].log_softmax(-1)
    assert score == pytest.approx(float(chances.gather(1, ids[start:-1, None]).sum()), abs=1e-3)


def test_with_no_box_every_row_still_trains_and_the_user_is_warned(run, tmp_path, caplog):
    result = run(margin=50, relabel=True)
    assert "Most rows got no box" in caplog.text and not result.splits["train"].partial
    for record in records_of(tmp_path / "out"):
        (turn,) = write_turns(record.question, record.solution, Recipe())
        assert not turn.regions


def test_it_says_its_cost_and_resumes(run, tmp_path, monkeypatch, stock, tiny_detector, capsys, caplog):
    estimate = run(dry_run=True)
    assert (estimate.questions, estimate.cached, estimate.least_crops) == (4, 0, 16) and estimate.seconds_a_crop > 0
    assert not (tmp_path / "out").exists() and not (tmp_path / "cache").exists()

    search = Searcher.search
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def interrupted(self, record):
            if self.searched == 2:
                raise KeyboardInterrupt
            return search(self, record)

        patch.setattr(Searcher, "search", interrupted)
        run()
    words = ["label", tmp_path / "in", "--from-answers", "--model", stock(), "--cache", tmp_path / "cache"]
    words += ["--detector", tiny_detector(), "--threshold", 1]
    assert rivcot(*words, "--out", tmp_path / "out", "--dry-run") == 0
    assert capsys.readouterr().out.startswith("2 questions to search; 2 more are cached.")
    monkeypatch.setattr("rivcot.labelling.answers.from_answers._REPORT_SECONDS", 1e-6)
    assert printed_json(capsys, *words, "--out", tmp_path / "out")["speed"]["questions"] == 2
    assert "Searched and cached 1 of 2" in caplog.text
    run(out=tmp_path / "unbroken", cache=tmp_path / "other")
    assert records_of(tmp_path / "out") == records_of(tmp_path / "unbroken")
    assert run(dry_run=True, model=stock("idefics3")).cached == 0


def test_a_row_that_cannot_be_searched_is_kept_and_named(run, tmp_path):
    long = replace(bare(RECORDS[0]), question=Question(("7" * 19_000,), ("Flat", "Up")))
    result = run(dataset=save_dataset(tmp_path / "long", train=[long, bare(RECORDS[1])]))
    assert records_of(tmp_path / "out")[0] == long and result.splits["train"].rows == 2
    assert "search: its question and a crop take" in result.notices.read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": "test"}, "a test split's answers are never searched"),
        ({"llm": "other"}, "--llm does not go with --from-answers"),
        ({"from_answers": False}, "--model needs --from-answers"),
        ({"margin": -1}, "--margin must be"),
        ({"batch_size": 0}, "--batch-size from 1"),
        ({"crop_size": 33}, "only a stock model takes another value"),
        ({"model": "nowhere"}, "no model folder"),
    ],
)
def test_a_mistake_is_named(run, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        run(**settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("What is the total on this receipt?", "total"),
        ("What does the left blue sign mean?", "left blue sign"),
        ("How many cars are in the image?", "cars"),
        ("Wie hoch ist die Summe?", "detail"),
    ],
)
def test_a_box_is_named_after_its_question(question, name):
    assert thing_asked_about(Question((question,))) == name
