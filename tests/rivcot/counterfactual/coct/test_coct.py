import base64
import re
from dataclasses import replace
from itertools import count

import pytest

from benchmarks.coct import leanings
from dataset_scripts.reader import open_split
from dataset_scripts.solution import Solution
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Examples, Job
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.prompting import preamble
from modeling_rivcot.question import Question
from rivcot import load_model
from rivcot.counterfactual.coct.prompts import Prompter, similarity
from rivcot.counterfactual.coct.settings import Prompting
from rivcot.inference.decoder import Decoder
from rivcot.scoring.grades import answer_key, grade
from tests.commands import read_rows, records_of, rivcot, save_dataset
from tests.servers import completion, stand_in
from tests.stripes import encoded, noise
from tests.tiny import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("samples", [1, 2])
@pytest.mark.slow
def test_shared_examples_are_read_once_and_change_no_token(stock, family, samples):
    model = load_model(stock(family), dtype="float32")
    examples = [Examples(("V: ", encoded(noise(40, 30, n)), " is flat. V: "), "\nQ: ", "\nA:") for n in (1, 2)]
    jobs = [
        Job(noise(50, 50, n), Question(("Which?",), ("x", "y")), examples=[*examples, None][n % 3]) for n in range(7)
    ]
    decoding = Decoding(max_new_tokens=6, batch_size=4, samples=samples)
    together, alone = Decoder(model, decoding), [Decoder(model, decoding) for _ in jobs]
    traces = dict(together.run(jobs))
    for index, (decoder, job) in enumerate(zip(alone, jobs, strict=True)):
        [(_, trace)] = decoder.run([job])
        assert trace.tokens == traces[index].tokens
        assert trace.probabilities == pytest.approx(traces[index].probabilities, abs=1e-4)
    saved = sum(decoder.counts["tokens"] for decoder in alone) - together.counts["tokens"]
    assert saved == 3 * len(preamble(model.renderer, examples[0]))


def prompter(dataset, evaluated, **settings):
    split = open_split(str(evaluated), "test")
    made = Prompter(Prompting(examples=str(dataset), **settings), split, seed=0)
    made.prepare((record.id, Job(record.image, record.question)) for record in split.records())
    return made


def test_similar_pairs_from_distinct_scenes_and_never_an_evaluated_one(pairs, tmp_path):
    train = records_of(pairs)
    asked = [replace(record, image=encoded(noise(9, 9)), details={}) for record in train[:20:2]]
    evaluated = save_dataset(tmp_path / "asked", test=[*asked, replace(train[-1], details={})])
    made = {
        name: prompter(pairs, evaluated, pairs=3, **more)
        for name, more in (("similar", {}), ("random", {"choose": "random"}), ("originals", {"originals_only": True}))
    }
    closeness = dict.fromkeys(made, 0)
    for record in asked:
        shown = made["similar"].shown(record.id)
        assert [own.details["role"] for own, _ in shown] == ["original", "counterfactual"] * 3
        assert shown[-2][0].id == record.id and len({own.details["scene"] for own, _ in shown}) == 3
        assert [own.details["role"] for own, _ in made["originals"].shown(record.id)] == ["original"] * 6
        for name, own in made.items():
            closeness[name] += sum(similarity(shown[-1][1].program, pair.program) for _, pair in own.shown(record.id))
    assert closeness["similar"] > 1.2 * closeness["random"]
    assert len(made["similar"].pool) == 23 and made["similar"].shown(train[-1].id)[-1][0].id != train[-1].id


def test_the_pairs_said_to_fit_are_those_of_a_run_with_that_many(pairs, tmp_path):
    train = [replace(record, image=encoded(noise(8, 8))) for record in records_of(pairs)]
    copies = [
        replace(
            record,
            id=f"{record.id}-{n}",
            details={**record.details, "pair": f"{n}/{at // 2}", "scene": f"{n}/{at // 2}"},
        )
        for at, record in enumerate(train)
        for n in range(5)
    ]
    pool = save_dataset(tmp_path / "pool", train=copies)
    for more in ({}, {"choose": "random"}, {"originals_only": True}):
        many, few = (prompter(pool, pairs, pairs=n, **more) for n in (24, 4))
        for record in records_of(pairs, "test"):
            assert many.noted(record.id)["examples"][-8:] == few.noted(record.id)["examples"]


def test_an_examples_facts_show_what_the_edit_changed(pairs):
    made, checked = prompter(pairs, pairs, pairs=24), 0
    id_ = records_of(pairs, "test")[0].id
    lines = [re.search(r"\nK: (.*)", text)[1].split(", ") for text in made.examples(id_).parts[2::2]]
    for line, (record, pair) in zip(lines, made.shown(id_), strict=True):
        [other] = [own for own in pair.records if own is not record]
        if changed := set(record.details["knowledge"]) - set(other.details["knowledge"]):
            assert line[0] in changed
            checked += 1
    assert checked > 24


def test_leanings_cancel_a_habit_of_answering(pairs):
    key = answer_key(records_of(pairs))

    def leaning(pull):
        chances = [0.1 + pull * (record.solution.answers == ("A",)) for record in key]
        rows = [{"id": r.id, "probabilities": {"A": p, "B": 1 - p}} for r, p in zip(key, chances, strict=True)]
        return leanings(grade(rows, key).grades).mean

    assert [leaning(pull) for pull in (0.05, 0, -0.05)] == [1, 0.5, 0]


def test_predict_on_another_dataset_with_a_translator(pairs, stripes, stock, tmp_path, capsys):
    assert rivcot("translator", pairs, "--out", tmp_path / "t", "--steps", 1) == 0
    command = [
        "predict",
        stripes,
        "--split",
        "validation",
        "--model",
        stock(),
        "--max-new-tokens",
        4,
        "--examples",
        pairs,
    ]
    command += ["--out", tmp_path / "p.jsonl", "--translator", tmp_path / "t"]
    assert rivcot(*command) == 1
    fitting = int(re.search(r"12 pairs does not fit: it takes .+ (\d) would", capsys.readouterr().err)[1])
    assert fitting and rivcot(*command, "--pairs", fitting + 1) == 1 and rivcot(*command, "--pairs", fitting) == 0
    for row in read_rows(tmp_path / "p.jsonl"):
        assert row["answer"] and row["program"].startswith("1. Find(") and len(row["examples"]) == 2 * fitting


@pytest.mark.parametrize("method", ["coct", "auto-cot"])
def test_an_example_size_that_the_model_cannot_read_is_refused_at_once(stock, pairs, tmp_path, capsys, method):
    out = tmp_path / "p.jsonl"
    flags = ["--model", stock(), "--examples", pairs, "--pairs", 1, "--example-size", 64, "--out", out]
    assert rivcot("predict", pairs, "--split", "test", "--prompting", method, *flags) == 1
    assert "tiles of 32 pixels only" in capsys.readouterr().err
    assert not out.exists() or not read_rows(out)


def prompt_of(request):
    return "".join(part.get("text", "<picture>") for part in request["messages"][0]["content"])


def through(url, dataset, pairs, out, *more):
    served = ["--base-url", url, "--served-model", "m"]
    return rivcot("predict", dataset, "--split", "test", *served, "--examples", pairs, "--out", out, *more)


@pytest.mark.parametrize(("limit", "advice"), [(5, "2 would"), (1, "Nor does one with a single pair")])
def test_through_a_server_with_a_limit_on_pictures(pairs, tmp_path, capsys, limit, advice):
    def reply(request):
        fits = prompt_of(request).count("<picture>") <= limit
        return completion("Answer: A") if fits else (400, {"error": "too many images"})

    with stand_in(reply) as url:
        assert through(url, pairs, pairs, tmp_path / "p.jsonl", "--example-size", 64) == 1
    assert re.search(f"too many images.+{advice}", capsys.readouterr().err)


def test_the_number_of_pairs_that_a_server_would_take_counts_the_scene_and_the_reply(pairs, tmp_path, capsys):
    small, large = records_of(pairs, "test")[:2]
    rows = [replace(small, image=encoded(noise(20, 20))), replace(large, image=encoded(noise(600, 600)))]
    dataset, out = save_dataset(tmp_path / "asked", test=rows), tmp_path / "p.jsonl"

    def reply(request):
        urls = [part["image_url"]["url"] for part in request["messages"][0]["content"] if "image_url" in part]
        sizes = [load_picture(base64.b64decode(url.partition(",")[2])).size for url in urls]
        tokens = len(prompt_of(request)) // 4 + sum(w * h // 784 for w, h in sizes) + request["max_tokens"]
        return completion("Answer: A") if tokens <= 1500 else (400, {"error": "too long"})

    with stand_in(reply) as url:
        assert through(url, dataset, pairs, out, "--example-size", 64) == 1
        most = int(re.search(r"(\d+) would", capsys.readouterr().err)[1])
        assert through(url, dataset, pairs, out, "--example-size", 64, "--pairs", most + 1) == 1
        assert through(url, dataset, pairs, out, "--example-size", 64, "--pairs", most) == 0
    assert [row["answer"] for row in read_rows(out)] == [["A"], ["A"]]


@pytest.mark.parametrize("options", [True, False])
def test_examples_are_asked_as_the_question_is_and_only_its_own_program_is_shown(pairs, tmp_path, options):
    [record], prompts = records_of(pairs, "test")[:1], []
    if not options:
        record = replace(record, question=Question(("How many balls?",)), solution=Solution(("2",)))
    dataset = save_dataset(tmp_path / "asked", test=[record])
    assert rivcot("translator", pairs, "--out", tmp_path / "t", "--steps", 1) == 0
    asked, answer = (r".+ \(A\) .+", r"[AB]\. .+") if options else (r"[^(\n]+", r"[^.\n]+")
    example = rf"V: <picture>\nQ: {asked}\nR: 1\. Find.+\nA: Answer\(s\): {answer}\nK: .+\n"
    with stand_in(lambda request: prompts.append(prompt_of(request)) or completion("Answer: A")) as url:
        for more, steps in (([], ""), (["--translator", tmp_path / "t"], r"R: 1\. Find.+\n")):
            assert through(url, dataset, pairs, tmp_path / "p.jsonl", "--pairs", 2, "--overwrite", *more) == 0
            assert re.fullmatch(rf".+\n({example}){{4}}V: <picture>\nQ: .+\n.+\n{steps}A:", prompts[-1])
    assert (
        rivcot("report", tmp_path / "p.jsonl", "--dataset", dataset, "--split", "test", "--out", tmp_path / "r.html")
        == 0
    )
    assert "Examples were chosen for 1. Find(" in (tmp_path / "r.html").read_text()


def test_a_resumed_run_names_the_setting_that_changed(pairs, tmp_path, capsys):
    calls, out = count(), tmp_path / "p.jsonl"
    with stand_in(lambda _: completion("Answer: A") if next(calls) < 4 else (401, {})) as url:
        assert through(url, pairs, pairs, out, "--pairs", 1, "--batch-size", 1) == 1
        assert through(url, pairs, pairs, out, "--pairs", 2) == 1
    assert "unfinished run with other settings (pairs);" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--examples-split", "test"], "evaluated split"),
        (["--pairs", 25], "24 scenes"),
        (["--pairs", 201], "from 1 to 200"),
        (["--pairs", 0], "from 1 to 200"),
        (["--blind"], "--blind"),
        (["--translator", "."], "`rivcot translator` trains one"),
    ],
)
def test_mistakes(pairs, more, cause, capsys, tmp_path):
    assert rivcot("predict", pairs, "--split", "test", "--out", tmp_path / "p", "--examples", pairs, *more) == 1
    assert cause in capsys.readouterr().err
