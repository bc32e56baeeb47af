"""What `label` makes of a detector's boxes: they come before the answer, and agree with its count."""

from dataclasses import replace

import pytest

from dataset_scripts.interleave import weave
from dataset_scripts.record import Notice, Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.question import Entity, Question
from rivcot.labelling.settings import StageSettings as Labelling
from rivcot.labelling.stages.pipeline import Pipeline

from ...commands import printed_json, records_of, save_dataset
from ...stripes import encoded, noise


def detected(question, answer, explanation, labels):
    """A row as the stage `locate` leaves it. The options follow the question, each after a bar."""
    asked, *options = question.split("|")
    entities = tuple(Entity(label, (n / 10, 0.0, n / 10 + 0.1, 0.1)) for n, label in enumerate(labels))
    solution = Solution(tuple(answer.split("|")), explanation, entities)
    return Record("1", b"", Question((asked,), tuple(options)), solution).noting(confidences=[0.5] * len(labels))


@pytest.fixture
def run(tmp_path):
    def run(record, stages=("select", "weave", "clean"), **settings):
        return list(Pipeline(Labelling(stages=list(stages), cache=tmp_path, **settings)).run([record]))

    return run


def written(record):
    return "".join(step.text + ("" if step.entity is None else f" [{step.entity}]") for step in record.solution.steps)


# fmt: off
LOOKS = [
    ("What colour is the car?", "red", "The red car is parked.", ["red car"],
     "I look at the car [0]. The red car is parked."),
    ("What animal is it?|duck|goose", "B", "These are geese, by their necks.", ["goose"],
     "I look at this part [0]. These are geese, by their necks."),
    ("Which sign is it?|A stop sign|A yield sign", "A", "", ["stop sign", "pole"],
     "I look at the sign [0]. I look at the pole [1]."),
    ("What is he doing?", "surfing", "The surfer is on a wave.", ["surfer", "wave"],
     "I look at this part [0]. I look at the wave [1]. The surfer is on a wave."),
    ("How many dogs are there?", "2", "Two dogs play.", ["dog", "dog"],
     "I look at the dog [0] [1]. Two dogs play."),
    ("What is the limit?|50 km/h|70 km/h", "A", "It is 50km/h by the sign.", ["sign"],
     "I look at the sign [0]. It is 50km/h by the sign."),
    ("May I park?|Yes|No", "B", "No, a hydrant is there.", ["hydrant"],
     "I look at the hydrant [0]. No, a hydrant is there."),
    ("Is the light red?", "yes", "The red light hangs there.", ["red light"],
     "I look at the light [0]. The red light hangs there."),
    ("Is the cup full or empty?", "empty", "An empty cup stands there.", ["cup"],
     "I look at the cup [0]. An empty cup stands there."),
    ("What is the weather?", "rainy", "It is wet because umbrellas are up.", ["umbrella"],
     "I look at the umbrella [0]. It is wet because umbrellas are up."),
    ("Where is it?|Rome|Paris", "B", "Option B fits the tower.", ["tower"],
     "I look at the tower [0]. Option B fits the tower."),
    ("What does he hold?", "umbrella|parasol", "A man holds a parasol.", ["man", "parasol"],
     "I look at this part [1]. A man [0] holds a parasol."),
    # These look first already.
    ("What is the limit?", "50", "The speed sign shows 50.", ["speed sign"], "The speed sign [0] shows 50."),
    ("May I enter?|Yes|No", "B", "The no entry sign bars it.", ["no entry sign"], "The no entry sign [0] bars it."),
    ("What does the left sign mean?|keep left|stop", "A", "The left sign means keep left.", ["left sign"],
     "The left sign [0] means keep left."),
    ("Which limits?|50 km/h|70 km/h|90 km/h", "A|B", "A sign shows 50 km/h. Another sign shows 70.", ["sign"] * 2,
     "A sign [0] shows 50 km/h. Another sign [1] shows 70."),
    ("What is it?", "van", "I look at the wheel. It is a van.", ["wheel"], "I look at the wheel [0]. It is a van."),
]
COUNTS = [
    ("How many dogs are there?", "3", "The dogs lie on a sofa.", ["dog", "dog", "sofa"], ["sofa"]),
    ("How many dogs are there?", "Two.", "The dogs lie on a sofa.", ["dog", "dog", "sofa"], ["dog", "dog", "sofa"]),
    ("How many traffic lights hang here?|one|two", "A", "", ["traffic light"] * 2, []),
    ("Count the people in the photo.", "There are four people", "", ["person"] * 3, []),
    ("What is the number of buses?", "none", "A van waits.", ["bus", "van"], ["van"]),
    ("How many animals can you see?", "3", "Three young zebras graze by a tree.", ["zebra", "zebra", "tree"], ["tree"]),
    ("How many red cars are there?", "1", "A red car, a blue car.", ["red car", "blue car"], ["red car", "blue car"]),
    ("How many cars are there?", "2", "A red car and a blue car.", ["red car", "blue car"], ["red car", "blue car"]),
    ("How many sheep are there?", "7", "", ["sheep"] * 7, []),  # only five are kept
    ("Is there a cat in the picture?", "No", "Only a dog is there.", ["cat", "dog"], ["dog"]),
    ("Is there a cat on the sofa?", "No", "The cat is on the floor.", ["cat"], ["cat"]),
    ("How many legs does the dog have?", "4", "The dog has four legs.", ["dog"], ["dog"]),
    ("How many dogs are there?|1|2 or more", "B", "", ["dog"] * 3, ["dog"] * 3),
    ("What is the number of the bus?", "42", "The bus shows 42.", ["bus"], ["bus"]),
    ("What is the limit?", "50", "Both signs show 50.", ["sign"] * 2, ["sign"] * 2),
]
# fmt: on


@pytest.mark.parametrize(("question", "answer", "explanation", "labels", "expected"), LOOKS)
def test_boxes_come_before_the_answer(question, answer, explanation, labels, expected, run):
    [record] = run(detected(question, answer, explanation, labels))
    assert written(record) == expected and record.solution.explanation == explanation
    assert [entity.label for entity in record.solution.entities] == labels
    assert run(record) == [record]


def test_a_dropped_box_takes_its_sentence_along(run):
    record = detected("What is it?", "kitchen", "A kitchen, by its stove.", ["kitchen", "stove"])
    entities = (Entity("kitchen", (0.0, 0.0, 1.0, 1.0)), record.solution.entities[1])
    [record] = run(replace(record, solution=replace(record.solution, entities=entities)))
    assert written(record) == "I look at the stove [0]. A kitchen, by its stove."


def test_a_sources_own_places_and_counts_stay(run):
    record = detected("How many dogs?", "2", "Two dogs.", ["dog"]).noting(confidences=None)
    record = replace(record, solution=replace(record.solution, steps=(Passage("Two dogs", 0), Passage("."))))
    assert run(record) == [record]
    by_rule = replace(record, solution=weave(replace(record.solution, steps=()))).made_by(weave="rule")
    assert written(run(by_rule)[0]) == "I look at the dog [0]. Two dogs."


@pytest.mark.parametrize(("question", "answer", "explanation", "labels", "kept"), COUNTS)
def test_boxes_whose_count_contradicts_the_answer_are_dropped(question, answer, explanation, labels, kept, run):
    *notices, record = run(detected(question, answer, explanation, labels))
    assert [entity.label for entity in record.solution.entities] == kept
    assert [type(notice) for notice in notices] == [Notice] * (kept != labels)
    assert written(record).count("[") == len(kept) == len(record.details["confidences"])
    assert kept or written(record) == explanation


def test_the_counted_thing_may_have_another_name(run, tmp_path):
    record = detected("How many taxis wait?", "3", "", ["car"] * 2)
    (vocabulary := tmp_path / "words.yaml").write_text("car: [taxi]")
    assert not run(record, vocabulary=vocabulary)[-1].solution.entities
    record = detected("How many animals are there?", "3", "The zebras graze.", ["zebra"] * 2).noting(names=["zebras"])
    assert not run(record)[-1].solution.entities


def test_the_command_counts_both(tiny_detector, tmp_path, capsys):
    rows = [
        Record(answer, encoded(noise(64, 48)), Question((question,)), Solution((answer,), explanation))
        for question, answer, explanation in (("What waits?", "bus", "A bus waits."), ("How many cars?", "9", ""))
    ]
    command = ["label", save_dataset(tmp_path / "data", train=rows), "--out", tmp_path / "out", "--threshold", 0]
    stages = printed_json(capsys, *command, "--detector", tiny_detector(), "--cache", tmp_path / "cache")["stages"]
    assert list(map(written, records_of(tmp_path / "out"))) == ["I look at this part [0]. A bus waits.", ""]
    assert stages["weave"]["rows rewritten to look before they answer"] == 1
    assert stages["clean"]["boxes whose count contradicts the answer"] > 0
