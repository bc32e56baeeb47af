from collections import Counter

import pytest

from dataset_scripts.record import Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question
from rivcot.client.chat import BadReplyError
from rivcot.labelling.stages.language import read_woven
from rivcot.labelling.stages.vocabulary import Vocabulary
from rivcot.locators.box_selection import choose, clean, keep_best
from rivcot.locators.detectors import Detection
from rivcot.locators.phrases import names_by_rule

LEFT, RIGHT = (0.0, 0.0, 0.3, 0.3), (0.5, 0.5, 0.9, 0.9)
ASKED = Question(("What is by the fence?",), ("A bus", "A stop sign"))


@pytest.mark.parametrize(
    ("explanation", "names"),
    [
        ("", ["stop sign", "fence"]),
        ("The red stop sign hangs there. The sign is in view, at the top of the picture.", ["red stop sign"]),
        ("The teddy bears are on a handle.", ["teddy bears", "handle", "stop sign"]),
        ("There is no car at the crossing, only the No Entry sign.", ["crossing", "no entry sign", "stop sign"]),
        ("A dog sleeps. Another dog is by the sinks.", ["dog", "dog", "sinks", "stop sign"]),
    ],
)
def test_names_come_from_the_explanation_and_the_right_option(explanation, names):
    assert names_by_rule(Record("1", b"", ASKED, Solution(("B",), explanation))) == names


def test_a_vocabulary_merges_synonyms_and_leaves_out_the_rest(tmp_path):
    (path := tmp_path / "v.yaml").write_text("car: [Sedan, taxi]\nno: \n3.5 t limit: weight sign\n")
    vocabulary = Vocabulary.read(path)
    assert vocabulary.merged(["red sedan", "taxis", "tree", "no", "Weight  sign"]) == [
        "car",
        "cars",
        "no",
        "3.5 t limit",
    ]
    assert vocabulary.found_in("A taxi passes the 3.5 t limit.") == ["taxi", "3.5 t limit"]
    for text, cause in (
        ("car: [van]\nbus: [vans]", "both car and bus"),
        ("just words", "list of labels"),
        ("[", "YAML"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            Vocabulary.read(path)


def test_a_label_gets_as_many_boxes_as_it_was_named_and_a_box_one_label():
    third = (0.0, 0.6, 0.2, 0.9)
    found = [
        ("car", RIGHT, 0.9),
        ("bus", RIGHT, 0.8),
        ("car", (0.6, 0.6, 0.7, 0.7), 0.7),
        ("car", LEFT, 0.5),
        ("car", third, 0.2),
    ]

    def boxes(count, threshold=0.1):
        chosen = choose([Detection(*own) for own in found], {"car": count, "bus": 1}, threshold, tally := Counter())
        assert tally == {"names not found": 1}
        return [own.box for own in chosen]

    assert (boxes(1), boxes(3), boxes(None), boxes(3, 0.6)) == ([RIGHT], [LEFT, third, RIGHT], [LEFT, RIGHT], [RIGHT])


def test_selecting_and_cleaning_keep_steps_and_confidences_in_line():
    entities = (Entity("wall", (0, 0, 1, 1)), Entity("cat", LEFT), Entity("dog", RIGHT), Entity("mat", LEFT))
    steps = [("It", 2), (" and the cat", 1), (" by the wall", 0), (" and the dog", 2), (" share a mat", 3), (".", None)]
    record = Record("1", b"", ASKED, Solution(("A",), "x", entities, tuple(Passage(*step) for step in steps)))
    record, tally = record.noting(confidences=[0.9, 0.1, 0.5, None]), Counter()
    record = clean(keep_best(record, 3, tally), tally)
    assert record.solution.steps == (
        Passage("It and the cat by the wall and the dog", 0),
        Passage(" share a mat", 1),
        Passage("."),
    )
    assert record.details["confidences"] == [0.5, None] and list(tally.values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("The **sign** [#1] shows 50 to the police car [#2].", None),
        ("The sign [#1] shows 50 to the police car.", "loses"),
        ("The sign [#1] shows 50 [#3] to the police car [#2].", "invents"),
        ("The sign [#1] shows 50 [0.1, 0.2, 0.3, 0.4] to the police car [#2].", "invents"),
        ("The sign [#2] shows 50 to the police car [#1].", "moves"),
        ("The sign shows 50 to the police car [#1] [#2].", "moves"),
        ("The sign [#1] shows 70 to the police car [#2].", "rewrites"),
        ("A sign [#1], a car [#2].", "rewrites"),
    ],
)
def test_a_woven_reply_may_not_invent_move_or_lose_a_box(reply, fault):
    solution = Solution(
        ("A",), "The sign shows 50 to the police car.", (Entity("speed sign", LEFT), Entity("police car", RIGHT))
    )
    if fault:
        with pytest.raises(BadReplyError, match=fault):
            read_woven(reply, solution, Vocabulary())
    else:
        steps = read_woven(reply, solution, Vocabulary()).steps
        assert steps == (Passage("The sign", 0), Passage(" shows 50 to the police car", 1), Passage("."))
