import json
import logging

import pytest
import torch
from threadpoolctl import threadpool_limits

import rivcot
from modeling_rivcot.backends import Feed, Span, backend_for
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.pointer import patch_grid
from modeling_rivcot.tiles import encode_images
from rivcot import InputError, load_model
from rivcot.inference.decoder import Decoder
from rivcot.inference.engine import Engine
from rivcot.inference.speed import choice
from rivcot.inference.speed.graph import Graph
from rivcot.inference.speed.language import OnnxBackend

from ...commands import python
from ...stripes import RECORDS, noise

JOBS = [Job(record.image, record.question) for record in RECORDS]


def error(ours, exact):
    return float((ours.float() - exact.float()).norm() / exact.float().norm())


def quick(folder):
    return Engine(str(folder), fast=True).loaded[0]


def tokens(model, jobs, **decoding):
    return [trace.tokens for _, trace in sorted(Decoder(model, Decoding(**decoding)).run(jobs))]


@pytest.mark.parametrize("kind", ["plain", "outlier", "one sign", "zero"])
@torch.no_grad()
def test_a_product_in_8_bits_is_close_whatever_its_input(kind):
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(96, 40), torch.randn(5, 96) * torch.logspace(-2, 2, 5)[:, None]
    if kind == "outlier":
        rows[:, 7] *= 300
    elif kind == "one sign":  # sums of neighbouring products are as large as they can be
        layer.weight[:], rows[:] = torch.eye(32)[0].repeat(3), torch.eye(32)[0].repeat(3)
    elif kind == "zero":
        rows[2] = 0
    graph = Graph()
    [product] = graph.session([graph.linear(graph.input("in"), layer)]).run(None, {"in": rows.numpy()})
    assert max(map(error, torch.from_numpy(product), layer(rows))) < 0.03


@pytest.mark.parametrize("family", ["idefics3", "smolvlm", "llava_onevision"])
@torch.inference_mode()
def test_tower_and_language_model_stay_close_to_float32(stock, family):
    plain, fast = load_model(stock(family), device="cpu"), quick(stock(family))
    assert isinstance(backend_for(fast, 1), OnnxBackend)
    tile = plain.renderer.scene_tile(noise(50, 40))
    for see in (
        lambda own: encode_images(own, [tile.pixels], [tile.shape])[0],
        lambda own: patch_grid(own, tile.pixels),
    ):
        assert 0 < error(see(fast.model), see(plain.model)) < 0.03

    def feed(slot, start, length, drafted=0):
        ids = [(7 * slot + 3 * place) % 200 for place in range(start, start + length)]
        return Feed(Span(slot, start, length), ids, torch.arange(start, start + length), [], drafted)

    passes = [
        [feed(0, 0, 9), feed(1, 0, 1), feed(3, 0, 20)],
        [feed(0, 9, 1), feed(1, 1, 1), feed(3, 20, 1)],  # around an idle slot
        [feed(0, 10, 1), feed(1, 2, 140), feed(2, 0, 5), feed(3, 21, 1)],  # the cache grows
        [feed(0, 11, 4, drafted=3), feed(1, 142, 1), feed(2, 5, 2, drafted=1), feed(3, 22, 1)],
        [feed(0, 12, 1), feed(1, 0, 3), feed(2, 7, 1)],  # guesses are taken back, and a slot is used again
        [feed(2, 8, 1), feed(0, 13, 1)],
    ]
    exact, backend = backend_for(plain, 4), backend_for(fast, 4)
    for feeds in passes:
        for ours, theirs in zip(backend.run(feeds), exact.run(feeds), strict=True):
            assert ours.shape == theirs.shape and max(map(error, ours, theirs)) < 0.08


def test_a_learnt_model_writes_the_same_in_any_batch(overfit):
    fast, expected = quick(overfit), tokens(load_model(overfit, device="cpu"), JOBS)
    for batch_size in (1, 3, 8):
        assert tokens(fast, JOBS, batch_size=batch_size) == expected
    assert tokens(fast, JOBS[:3], samples=3, temperature=0.01) == expected[:3]


def test_pytorch_keeps_to_one_thread_between_runs_of_the_graph_and_gets_the_others_back(overfit):
    seen = set()

    class Watched(Decoder):
        def pick(self, rows, logits):
            seen.add(torch.get_num_threads())
            return super().pick(rows, logits)

    fast = quick(overfit)
    with threadpool_limits(2, "openmp"):
        list(Watched(fast, Decoding()).run(JOBS[:1]))
        assert (seen, torch.get_num_threads()) == ({1}, 2)


def test_predict_and_ask_take_it(overfit, stripes, tmp_path):
    rivcot.predict(stripes, split="validation", model=overfit, fast=True, out=tmp_path / "fast.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "fast.jsonl").read_text().splitlines()]
    assert [row["answer"] for row in rows] == [list(record.solution.answers) for record in RECORDS[:2]]
    question = RECORDS[0].question
    asked = rivcot.ask(RECORDS[0].image, question.parts[0], option=list(question.options), model=overfit, fast=True)
    assert asked.answer == rows[0]["answer"]


@pytest.mark.slow
def test_the_command_imports_little_and_onnx_runtime_keeps_no_record(overfit, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    noise(40, 40).save(picture := tmp_path / "picture.png")
    command = "-m", "rivcot", "ask", picture, "Which?", "--model", overfit, "--max-new-tokens", 4, "--fast"
    imported = {
        line.split("|")[-1].strip() for line in python("-X", "importtime", *command, stream="stderr").split("\n")
    }
    assert "onnxruntime" in imported
    assert not imported & {"datasets", "peft", "dataset_scripts.sources"}
    assert not list((tmp_path / "home").rglob("*onnxruntime*"))


def test_a_fast_run_is_not_resumed_as_an_exact_one(overfit, stripes, tmp_path, monkeypatch):
    run = Engine.run

    def stopped(*args, **kwargs):
        yield next(iter(run(*args, **kwargs)))
        raise KeyboardInterrupt

    monkeypatch.setattr(Engine, "run", stopped)
    for fast in (True, False):
        settings = {"split": "validation", "model": overfit, "out": tmp_path / f"{fast}.jsonl"}
        with pytest.raises(KeyboardInterrupt):
            rivcot.predict(stripes, fast=fast, **settings)
        with pytest.raises(InputError, match="fast"):
            rivcot.predict(stripes, fast=not fast, **settings)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_other_families_get_bfloat16_or_a_warning(stock, monkeypatch, caplog, native, dtype):
    monkeypatch.setattr(choice, "cpu_has_bfloat16", lambda: native)
    with caplog.at_level(logging.WARNING):
        assert quick(stock("qwen3_vl")).dtype == dtype
    assert ("--fast does nothing" in caplog.text) != native


def test_what_it_cannot_do_is_named(stock, monkeypatch):
    with pytest.raises(InputError, match="takes no --dtype"):
        Engine(str(stock()), fast=True, dtype="bfloat16")
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[fast\]'"):
        quick(stock())
