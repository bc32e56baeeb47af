import json
from collections import Counter
from itertools import product
from statistics import fmean

import evaluate
import numpy as np
import pytest
from datasets import load_dataset

from benchmarks.guesser import guessed
from modeling_rivcot.boxes import to_pixel_xyxy
from modeling_rivcot.pictures import load_picture
from rivcot.counterfactual.cobra.builder import Builder
from rivcot.counterfactual.cobra.drawn import DrawnPainter, drawn_scenes
from rivcot.counterfactual.cobra.edits import RULES
from rivcot.counterfactual.cobra.programs import FUNCTIONS
from rivcot.counterfactual.cobra.settings import PairPlan
from rivcot.scoring.metric_modules import gap_math
from tests.commands import printed_json, records_of, rivcot, save_dataset, write_rows


class Unpainted(DrawnPainter):
    def paint(self, *_):
        return ()


def test_pairs_use_every_rule_and_function_and_cannot_be_guessed_from_the_question():
    builder = Builder(drawn_scenes(1), PairPlan(pairs=330, test_share=0.5), Counter())
    train, test = (list(builder.records(split, Unpainted())) for split in ("train", "test"))
    assert set(builder.rules) == set(RULES) and set(builder.functions) == set(FUNCTIONS)
    assert min(builder.rules.values()) > 0.8 * 330 / 11 and abs(fmean(guessed(train, test)) - 0.5) < 0.05
    assert not {record.details["scene"] for record in train} & {record.details["scene"] for record in test}
    for original, edited in zip(train[::2], train[1::2], strict=True):
        assert original.question == edited.question and original.details["graph"] != edited.details["graph"]
        assert (original.solution.answers == edited.solution.answers) == original.details["control"]
    assert 0.08 < fmean(record.details["control"] for record in train) < 0.25


def test_a_built_pair_differs_where_it_was_edited_and_trains_as_it_is(pairs):
    records = records_of(pairs)
    for original, edited in zip(records[::2], records[1::2], strict=True):
        before, after = (load_picture(record.image) for record in (original, edited))
        changed, edit = (np.asarray(before) != np.asarray(after)).any(2), original.details["edit"]
        assert changed.sum() > 100
        if edit["rule"] in ("addProperty", "removeProperty"):
            [box] = [node["box"] for node in edited.details["graph"]["nodes"] if node["id"] in edit["nodes"]]
            x1, y1, x2, y2 = to_pixel_xyxy(box, before.size)
            assert changed[y1:y2, x1:x2].sum() == changed.sum()
    conversations = load_dataset(str(pairs), "rivcot")["train"]
    assert [len(row["images"]) - 1 for row in conversations] == [len(record.solution.entities) for record in records]
    assert "| pairs by the rule swapProperty |" in (pairs / "README.md").read_text()


def test_the_seed_decides_and_originals_can_stand_alone(tmp_path):
    builds = {"a": [], "b": ["--originals-only"], "c": ["--seed", 1, "--templates", "count"], "d": ["--seed", 1]}
    for name, more in builds.items():
        assert rivcot("build", "cobra", "--pairs", 4, "--test-share", 0.25, "--out", tmp_path / name, *more) == 0
    assert records_of(tmp_path / "a")[::2] == records_of(tmp_path / "b") != records_of(tmp_path / "c")[::2]
    assert records_of(tmp_path / "a", "test") == records_of(tmp_path / "b", "test")
    assert {record.kind for record in records_of(tmp_path / "c")} == {"count"}
    first, reseeded = ({record.image for record in records_of(tmp_path / name)} for name in "ad")
    assert not first & reseeded


def test_answers_to_another_build_are_refused(pairs, tmp_path, capsys):
    assert rivcot("build", "cobra", "--pairs", 2, "--test-share", 1, "--seed", 1, "--out", tmp_path / "other") == 0
    file = write_rows(tmp_path / "p.jsonl", [{"id": r.id, "text": "Answer: A"} for r in records_of(pairs, "test")])
    assert rivcot("score", file, "--dataset", tmp_path / "other", "--split", "test") == 1
    assert "no id of the file" in capsys.readouterr().err


def test_a_sum_never_names_one_thing_twice():
    builder = Builder(drawn_scenes(3), PairPlan(pairs=80, test_share=0, templates=["either"]), Counter())
    programs = [record.details["program"] for record in builder.records("train", Unpainted())]
    assert len(programs) == 160
    assert all(len({step.parameter for step in own if step.function == "Find"}) == 2 for own in programs)


@pytest.mark.slow
def test_a_model_of_habit_has_the_whole_gap_and_the_report_shows_pairs(pairs, tmp_path, capsys, page):
    records = records_of(pairs)
    habits = [records[index - index % 2].solution.answers[0] for index in range(len(records))]
    file = write_rows(
        tmp_path / "p.jsonl", [{"id": r.id, "text": f"Answer: {x}"} for r, x in zip(records, habits, strict=True)]
    )
    split = ["--dataset", pairs, "--split", "train"]
    result = printed_json(capsys, "score", file, *split)["counterfactual"]
    assert (result["gap"], result["both"], result["controls"]["both"]) == (1, 0, 1)
    assert (
        result["pairs"] + result["controls"]["pairs"] == 24
        and result["by_function"]["Find"]["pairs"] == result["pairs"]
    )
    assert rivcot("export", "metrics", "--out", tmp_path) == rivcot("score", file, *split) == 0
    assert "answer changes" in capsys.readouterr().out
    rows = load_dataset(str(pairs))["train"].remove_columns("image").to_list()
    module = evaluate.load(str(tmp_path / "counterfactual_gap"))
    assert json.loads(json.dumps(module.compute(predictions=[[x] for x in habits], references=rows))) == result

    assert rivcot("report", file, *split, "--out", tmp_path / "r.html") == 0
    page.goto((tmp_path / "r.html").as_uri())
    page.select_option("#outcome", "wrong")
    left, right = (page.locator(f"article.{role}").first for role in ("original", "edited"))
    assert left.bounding_box()["y"] == right.bounding_box()["y"] and "→" in right.inner_text()
    assert "+1.000" in page.inner_text(".gap") and not page.faults


def test_compare_tests_the_gap_and_a_missing_row_makes_none(pairs, tmp_path, capsys):
    records, split = records_of(pairs), ["--dataset", pairs, "--split", "train"]

    def answering(name, like, step=1):
        rows = [
            {"id": r.id, "text": f"Answer: {records[like(at)].solution.answers[0]}"} for at, r in enumerate(records)
        ]
        return write_rows(tmp_path / f"{name}.jsonl", rows[::step])

    files = answering("habit", lambda at: at & ~1), answering("looks", int), answering("contrary", lambda at: at | 1)
    result = printed_json(capsys, "compare", *files, *split, "--metric", "gap")
    scores = [system["scores"] for system in result["systems"]]
    assert [(own["gap"]["mean"], own["both"]["mean"]) for own in scores] == [(1, 0), (0, 1), (-1, 0)]
    assert scores[2]["gap"]["interval"][0] == -1 and scores[2]["gap"]["interval"][1] < 0
    for own, difference in zip(result["comparisons"], (-1, -2), strict=True):
        assert own["interval"][0] <= own["difference"] == difference < own["interval"][1] < 0 and own["p"] < 0.001

    half = answering("half", int, 2)
    gap = printed_json(capsys, "score", half, *split)["counterfactual"]
    assert (gap["pairs"], gap["gap"], gap["unpaired"]) == (0, None, 24)
    assert rivcot("compare", half, files[0], *split, "--metric", "both") == 1
    assert "half has no both to compare" in capsys.readouterr().err


@pytest.mark.parametrize("absent", [0, 5])
def test_score_and_compare_give_a_gap_one_interval(pairs, tmp_path, capsys, absent):
    records = [record.noting(scene=index // 4) for index, record in enumerate(records_of(pairs))]  # two pairs a scene
    split = ["--dataset", save_dataset(tmp_path / "shared", train=records), "--split", "train"]
    rng = np.random.default_rng(0)
    rows = [{"id": record.id, "text": f"Answer: {rng.choice(['A', 'B'])}"} for record in records[absent:]]
    file = write_rows(tmp_path / "p.jsonl", rows)
    scored = printed_json(capsys, "score", file, *split)["counterfactual"]
    compared = printed_json(capsys, "compare", f"a={file}", f"b={file}", *split)["systems"][0]["scores"]
    for name in ("gap", "both"):
        assert (scored[name], scored["intervals"][name]) == (compared[name]["mean"], compared[name]["interval"])


def test_copies_of_a_pair_in_one_scene_do_not_narrow_the_gaps_interval():
    def interval(copies):
        answers, rows = [], []
        for scene, copy, role in product(range(12), range(copies), gap_math.ROLES):
            answers.append(["A"] if role == "original" or scene % 3 else ["B"])
            rows.append({"answers": ["A"], "pair": f"{scene}/{copy}", "scene": scene, "role": role})
        return gap_math.counterfactual_gap(answers, rows)["intervals"]["gap"]

    assert interval(1) == interval(10)


@pytest.mark.slow
def test_the_gaps_interval_covers_the_truth_and_bad_rows_are_named():
    rng, gap, covered = np.random.default_rng(0), gap_math.counterfactual_gap, 0
    rows = [{"answers": ["A"], "pair": n, "role": role} for n in range(150) for role in ("original", "counterfactual")]
    for _ in range(200):
        low, high = gap([["A"] * int(hit) for hit in rng.random(300) < [0.8, 0.5] * 150], rows)["intervals"]["gap"]
        covered += low <= 0.3 <= high
    assert 0.91 <= covered / 200 <= 0.99
    assert gap([["A"], None, ["A"]], rows[:3])["unpaired"] == 1
    for references, cause in (
        ([rows[0], rows[0]], "second original"),
        ([rows[0], {"answers": ["A"]}], r"references\[1\]"),
    ):
        with pytest.raises(ValueError, match=cause):
            gap([["A"], ["A"]], references)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--pairs", 0], "--pairs"),
        (["--rules", "addThing"], "choose from addEntity"),
        (["--templates", "why"], "choose from exists"),
        (
            ["--pairs", 1, "--rules", "removeEntity", "--templates", "purpose", "--per-picture", 1],
            "--rules and --templates",
        ),
        (["--bias", 1], "--bias"),
        (["--painter", "pixels"], "source of photos"),
        (["--inpainter", "mine"], "--inpainter needs --painter diffusion"),
        (["--llm", "mine"], "for --captions"),
        (["--coco", "gone.json"], "--images"),
        (["--gqa", "gone.json", "--painter", "none"], "no file"),
    ],
)
def test_mistakes(more, cause, capsys, tmp_path):
    assert rivcot("build", "cobra", "--out", tmp_path / "out", *more) == 1 and cause in capsys.readouterr().err
