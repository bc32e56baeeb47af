"""GQA, from made-up questions in its layout to the examples of a prompt."""

import json
from pathlib import Path

import pytest

import rivcot as api
from rivcot.counterfactual.cobra.programs import FUNCTIONS, ProgramStep, written

from ..commands import SHARED, read_rows, records_of, rivcot, save_dataset
from ..servers import completion, stand_in
from ..stripes import RECORDS, noise

# Each operation as `operation: argument`, with a + for a second dependency.
PROGRAMS = {
    "select: wall (1)->filter color: white->relate: _,on,s (2)->query: name": (
        "1. Find(wall) 2. Filter(white) 3. Relate(on) 4. Describe(name)"
    ),
    "select: bed (1,2)->filter size: not(small)->relate: plate,beside,s (-)->exist: ?": (
        "1. Find(bed) 2. Filter(not small) 3. Relate(beside) 4. Filter(plate) 5. Identify()"
    ),
    "select: man (1)->verify rel: hat,wearing,o (2)": "1. Find(man) 2. Relate(wearing) 3. Identify(hat)",
    "select: cap (1)->verify color: pink": "1. Find(cap) 2. Identify(pink)",
    "select: scene->choose: wet|dry": "1. Find(scene) 2. Describe(wet or dry)",
    "select: cup (1)->choose color: red|blue": "1. Find(cup) 2. Describe(colour)",
    "select: cup (1)->choose rel: jug,above|below,s (2)": "1. Find(cup) 2. Find(jug) 3. Compare(above or below)",
    "select: boy (1)->select: man (2)->choose older+: ": "1. Find(boy) 2. Find(man) 3. Compare(older)",
    "select: cup (1)->select: jug (2)->same color+: ": "1. Find(cup) 2. Find(jug) 3. Compare(colour)",
    "select: lamp (-) ->exist: ?->select: rug (-) ->exist: ?->or+: ": (
        "1. Find(lamp) 2. Identify() 3. Find(rug) 4. Identify() 5. Or()"
    ),
}
PLAIN = "select: cup (1)->query: color"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def question(program=PLAIN, picture="0", **changes):
    steps = [step.split(": ") for step in program.split("->")]
    semantic = [
        {"operation": name.rstrip("+"), "argument": argument, "dependencies": [0] * (1 + name.count("+"))}
        for name, argument in steps
    ]
    Path("images").mkdir(exist_ok=True)
    noise(40, 30).save(f"images/{picture}.jpg")
    return {"imageId": picture, "question": "Which colour?", "answer": "red", "semantic": semantic, **changes}


def build(questions, **settings):
    Path("questions.json").write_text(json.dumps(questions))
    return api.build("gqa", source="questions.json", images="images", **settings)


def test_operations_become_our_functions():
    build({program: question(program) for program in PROGRAMS})
    programs = {record.id: [ProgramStep(*step) for step in record.details["program"]] for record in records_of("gqa")}
    assert {id_: written(program) for id_, program in programs.items()} == PROGRAMS
    assert {step.function for program in programs.values() for step in program} <= set(FUNCTIONS)


def test_the_sample_depends_on_the_seed_and_not_on_the_files_order():
    questions = {f"q{number}": question(picture=str(number % 3)) for number in range(20)}

    def sampled(questions, seed):
        build(questions, limit=5, seed=seed)
        return [record.id for record in records_of("gqa")]

    first = sampled(questions, 0)
    assert len(first) == 5 and first == sampled(dict(reversed(questions.items())), 0) != sampled(questions, 1)


def test_a_question_that_cannot_be_used_is_named():
    bad = {
        "unknown operation 'fly'": question("fly: away"),
        "not NAME,RELATION,SIDE": question("select: cup (1)->relate: on"),
        "it has no answer": question(answer=None),
        "its program is empty": question(semantic=[]),
        "7.jpg is not under": question(imageId="7"),
        "not a JSON object": 3,
    }
    built = build({"good": question(), **bad}).splits["train"]
    assert (built.rows, built.skipped) == (1, len(bad))
    assert all(notice.id in notice.reason for notice in built.notices)


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        ("{", [], "not valid JSON"),
        ('{"1": {"objects": {}}}', [], "does not hold GQA's questions"),
        ("{}", ["--limit", 0], "--limit must be above 0"),
        ('{"1": {"imageId": "1"}}', ["--scene-graphs", "graphs.json"], "there is no file graphs.json"),
    ],
)
def test_a_wrong_source_is_refused(text, more, cause, capsys):
    Path("images").mkdir()
    Path("questions.json").write_text(text)
    assert rivcot("build", "gqa", "--source", "questions.json", "--images", "images", *more) == 1
    assert cause in capsys.readouterr().err and not Path("gqa").exists()


def test_facts_of_the_named_objects_reach_the_prompt():
    box = {"x": 0, "y": 0, "w": 9, "h": 9}
    objects = {
        "1": {"name": "cup", "attributes": ["red"], "relations": [{"name": "on", "object": "2"}], **box},
        "2": {"name": "shelf", "attributes": ["white"], "relations": [], **box},
    }
    Path("graphs.json").write_text(json.dumps({"0": {"width": 40, "height": 30, "objects": objects}}))
    built = build({"a": question(), "b": question(picture="1")}, scene_graphs="graphs.json")
    [notice] = built.splits["train"].notices
    assert (notice.id, notice.skipped) == ("b", False) and "no graph of its picture" in notice.reason

    requests, asked = [], save_dataset(Path("asked"), test=RECORDS[:1])
    with stand_in(lambda request: (requests.append(json.dumps(request)), completion("Answer: A"))[1]) as url:
        server = {"base_url": url, "served_model": "m", "format": "direct"}
        api.predict(asked, split="test", out="p.jsonl", prompting="gqa", examples="gqa", pairs=1, **server)
    assert sorted(read_rows(Path("p.jsonl"))[0]["examples"]) == ["a", "b"]
    assert (
        r"R: 1. Find(cup) 2. Describe(colour)\nA: Answer(s): red\nK: cup-has colour-red, cup-on-shelf" in requests[-1]
    )
    assert "K: none" in requests[-1] and "white" not in requests[-1]


@pytest.mark.skipif(not (SHARED / "gqa").is_dir(), reason="needs GQA's scene graphs")
def test_facts_from_a_real_scene_graph():
    asked = question("select: wall (722332)->relate: _,on,s (722335)->query: name", "2375429")
    build({"q": asked}, scene_graphs=SHARED / "gqa" / "sceneGraphs_sample.json")
    assert {"wall-has colour-white", "pipe-on-wall"} <= set(records_of("gqa")[0].details["knowledge"])
