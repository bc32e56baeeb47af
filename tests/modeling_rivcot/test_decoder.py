import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from datasets import Dataset, DatasetDict
from PIL import Image
from transformers import SiglipVisionConfig, SiglipVisionModel

from dataset_scripts.record import record_features
from dataset_scripts.turns import write_turns
from modeling_rivcot import backends as packed_attention
from modeling_rivcot import decoder as decoder_module
from modeling_rivcot.backends import PackedBackend
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.renderer import Renderer
from rivcot import load_model
from rivcot.inference.decoder import Decoder
from rivcot.inference.speed import kernels

from ..scripted import QUESTION, Scripted
from ..stripes import OPTIONS, RECORDS, ROWS, encoded, noise

JOBS = [Job(record.image, record.question) for record in RECORDS]


@pytest.fixture(scope="module")
def learnt(overfit):
    return load_model(overfit, dtype="float32")


def tokens(traces):
    return [trace.tokens for trace in traces]


@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.slow
def test_a_batch_gives_the_tokens_of_one_at_a_time(learnt, constrained):
    alone = [learnt.reason(row, constrained=constrained) for row in ROWS]
    assert {len(trace.boxes) for trace in alone} == {0, 1, 3}
    for batch_size in (3, 8):
        assert tokens(learnt.reason(ROWS, batch_size=batch_size, constrained=constrained)) == tokens(alone)


def test_a_gpus_fixed_shapes_give_the_same_tokens(learnt, monkeypatch):
    expected, shapes = tokens(learnt.reason(ROWS)), set()
    start, attend = PackedBackend.__init__, packed_attention.scaled_dot_product_attention

    def fixed(backend, *args):
        start(backend, *args)
        backend.fixed_shapes = True

    def watched(queries, keys, *args, **kwargs):
        if len(queries) > 1:
            shapes.add((queries.shape, keys.shape))
        return attend(queries, keys, *args, **kwargs)

    monkeypatch.setattr(PackedBackend, "__init__", fixed)
    monkeypatch.setattr(packed_attention, "scaled_dot_product_attention", watched)
    assert tokens(learnt.reason(ROWS, batch_size=3)) == expected
    assert 0 < len(shapes) <= 6


def test_each_picture_is_encoded_once(model):
    tiles = []
    model.model.vision_tower.register_forward_pre_hook(lambda _, args: tiles.extend(args[0]))
    turns = ["Reasoning: It [0.100, 0.100, 0.200, 0.200]", " [0.500, 0.500, 0.700, 0.700]", ".\nAnswer(s): A."]
    jobs = [Job(noise(99, 99, seed), QUESTION) for seed in (0, 1, 0, 0, 1)]
    Scripted(model, [turns] * 5, batch_size=2).traces(jobs)
    assert len(tiles) == 2 * 3


def test_forced_tokens_take_no_pass(learnt):
    decoders = [Decoder(learnt, Decoding(constrained=constrained)) for constrained in (True, False)]
    forced, free = (dict(decoder.run(JOBS[:1])) for decoder in decoders)
    assert forced[0].tokens == free[0].tokens
    assert decoders[0].counts["choices"] <= decoders[1].counts["choices"] - 15


def test_a_finished_rows_place_is_taken_at_once(learnt):
    order = [index for index, _ in Decoder(learnt, Decoding(batch_size=2)).run([JOBS[4], JOBS[6], JOBS[7], JOBS[6]])]
    assert order == [1, 2, 3, 0]


def test_jobs_are_read_only_a_little_ahead_and_let_go(learnt):
    taken = []
    jobs = (taken.append(i) or JOBS[6] for i in range(60))
    for finished, _ in enumerate(Decoder(learnt, Decoding(batch_size=2)).run(jobs)):
        assert len(taken) <= finished + 12
        if finished == 40:
            gc.collect()
            assert sum(type(thing) is decoder_module.Task for thing in gc.get_objects()) <= 14


def test_probabilities_are_the_softmax_over_letters(model):
    decoder = Scripted(model, [["Reasoning: It is plain.\nAnswer(s):"]])
    [trace] = decoder.traces([Job(noise(9, 9), QUESTION)])
    letters = [model.renderer.encode(f" {letter}")[0] for letter in "ABCD"]
    first = next(scores for _, length, scores in decoder.seen if trace.tokens[length] in letters)
    expected = dict(zip("ABCD", first[letters].softmax(0).tolist(), strict=True))
    for letter in "ABCD":
        if letter <= trace.answer[0]:
            assert trace.probabilities[letter] == pytest.approx(expected[letter], abs=1e-6)
        else:
            assert trace.probabilities[letter] >= expected[letter] - 1e-6


def test_sampling_is_seeded_whatever_the_batch(model):
    def run(rows, **decoding):
        return [(t.tokens, t.votes) for t in model.reason(rows, samples=5, max_new_tokens=12, **decoding)]

    first = run(ROWS[5:], batch_size=16)
    assert run(ROWS[5:], batch_size=3) == first == run(ROWS[5:], batch_size=1)
    assert run(ROWS[6:]) == first[1:]
    assert run(ROWS[5:], seed=1) != first
    assert all(sum(votes.values()) == 5 for _, votes in first) and any(len(votes) > 1 for _, votes in first)


def test_samples_share_the_prompt_and_the_majority_wins(learnt, model):
    one, five = Decoder(learnt, Decoding()), Decoder(learnt, Decoding(samples=5, temperature=0.01))
    greedy, voted = (dict(decoder.run(JOBS[:1]))[0] for decoder in (one, five))
    assert (voted.tokens, voted.votes) == (greedy.tokens, {"A": 5})
    assert five.counts["tokens"] <= 5 * one.counts["tokens"] - 4 * len(learnt.renderer.first_turn_of(JOBS[0])[0])
    for trace in model.reason(ROWS, samples=5, max_new_tokens=5):
        assert trace.votes[", ".join(trace.answer)] == max(trace.votes.values())


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.slow
def test_out_of_memory_lowers_the_batch_and_goes_on(learnt, monkeypatch, caplog, samples):
    expected = learnt.reason(ROWS, samples=samples)
    run, room = PackedBackend.run, 2

    def tight(backend, feeds):
        if len(feeds) > room and any(feed.span.start > 60 for feed in feeds):
            torch.empty(2**50, device=backend.device)
        return run(backend, feeds)

    monkeypatch.setattr(PackedBackend, "run", tight)
    assert tokens(learnt.reason(ROWS, samples=samples, batch_size=8)) == tokens(expected)
    assert "batch size of 2" in caplog.text
    room = 0
    with pytest.raises(RuntimeError, match="memory"):
        learnt.reason(ROWS)


def test_one_bad_picture_among_a_thousand(learnt, caplog):
    pictures = [encoded(noise(8, 8))] * 1000
    pictures[417] = "gone.png"
    traces = learnt.reason(pictures, "Which?", list(OPTIONS), max_new_tokens=1, batch_size=128)
    assert [i for i, trace in enumerate(traces) if trace.answer is None] == [417]
    assert traces[417].stop_reason == "error" and "gone.png" in traces[417].error and "417" in caplog.text


def test_the_shapes_of_reason(learnt):
    images, text, options = [record.image for record in RECORDS[:2]], RECORDS[0].question.parts[0], list(OPTIONS)
    expected = tokens(learnt.reason(ROWS[:2]))
    assert learnt.reason(images[0], text, options).tokens == expected[0]
    assert tokens(learnt.reason(images, text, options)) == expected
    assert tokens(learnt.reason(images, [text] * 2, [options] * 2)) == expected
    assert tokens(learnt.reason(images[0], [text] * 2, options)) == [expected[0]] * 2
    dataset = Dataset.from_list(ROWS[:2], features=record_features())
    assert tokens(learnt.reason(dataset)) == tokens(learnt.reason(list(dataset), crops="oracle")) == expected
    assert tokens(learnt.reason(dataset[:2])) == expected
    assert learnt.reason([]) == []
    with pytest.raises(InputError, match="one split of the dataset: train"):
        learnt.reason(DatasetDict(train=dataset))
    assert isinstance(learnt.reason(images[0], text).answer, str)


@pytest.mark.parametrize(
    ("args", "settings", "cause"),
    [
        (("gone.png", "Which?"), {}, "does not exist"),
        ((["a", "b"], ["?"]), {}, "differ in length"),
        ((["a", "b"], ["?", ""]), {}, "question 1: the question is empty"),
        (("a",), {}, "give a picture and a question"),
        ((ROWS[0], "?"), {}, "its own question"),
        (("a", "?"), {"max_tokens": 3}, "max_new_tokens"),
        (("a", "?"), {"temperature": "0.5"}, "a number"),
        (("a", "?"), {"max_crops": 65}, "from 0 to 64"),
        (("a", "?"), {"crops": "oracle"}, "gold boxes"),
        (("a", "?"), {"samples": 3, "temperature": 0}, "temperature"),
    ],
)
def test_bad_calls(learnt, args, settings, cause):
    with pytest.raises(InputError, match=cause):
        learnt.reason(*args, **settings)


def test_broken_weights_are_reported(model):
    model.lm_head.weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match="not finite"):
        model.reason(ROWS[0])


def test_a_picture_that_overflows_costs_only_its_row(learnt, monkeypatch):
    expected, scene_tile = tokens(learnt.reason(ROWS[:3])), Renderer.scene_tile

    def overflowing(self, picture):
        tile = scene_tile(self, picture)
        return replace(tile, pixels=tile.pixels * torch.inf) if picture.size == (9, 9) else tile

    monkeypatch.setattr(Renderer, "scene_tile", overflowing)
    first, bad, *others = learnt.reason([ROWS[0], {**ROWS[0], "image": noise(9, 9)}, *ROWS[1:3]])
    assert "not finite" in bad.error and tokens([first, *others]) == expected


def test_a_batch_holds_the_pixels_of_one_large_picture(model):
    files, held = [encoded(noise(9, 9, seed).resize((1600, 1000)), "JPEG") for seed in range(8)], []

    class Counting(Scripted):
        def pick(self, rows, logits):
            if len(self.seen) < 9 or len(self.seen) % 64 == 0:
                held.append(sum(type(own) is Image.Image and own.width == 1600 for own in gc.get_objects()))
            return super().pick(rows, logits)

    script = ["Reasoning: It [0.000, 0.000, 1.000, 1.000]", " is plain.\nAnswer(s): A."]
    traces = Counting(model, [script] * 8).traces([Job(file, QUESTION) for file in files])
    assert all(len(trace.crops) == 1 for trace in traces) and max(held) == 1


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bits(overfit, learnt, dtype):
    expected = ["".join(t.text for t in write_turns(r.question, r.solution, learnt.recipe)) for r in RECORDS]
    assert [trace.text for trace in load_model(overfit, dtype=dtype).reason(ROWS)] == expected


@pytest.mark.skipif(not kernels.plain_linears(torch.nn.Linear(1, 1)), reason="needs oneDNN and AVX2")
def test_the_fast_product_is_taken_and_is_the_plain_one():
    layer, x = torch.nn.Linear(48, 20), torch.randn(2, 7, 48)[:, ::2]

    def run():
        with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            result = layer(x)
        return result, "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}

    with kernels.fast_linears(layer):
        fast, by_onednn = run()
        assert layer(x).grad_fn is not None  # training takes the plain route
    plain, still = run()
    assert by_onednn and not still and type(layer) is torch.nn.Linear
    torch.testing.assert_close(fast, plain)


@pytest.mark.skipif(not kernels.plain_linears(torch.nn.Linear(1, 1)), reason="needs oneDNN and AVX2")
@pytest.mark.parametrize("amd", [False, True])
@pytest.mark.parametrize(("shape", "outputs", "bias"), [((1, 1), 64, False), ((1, 2), 20, True), ((), 7, True)])
def test_few_tokens_give_the_plain_product_on_either_makers_processor(monkeypatch, amd, shape, outputs, bias):
    monkeypatch.setattr(kernels, "_is_amd", lambda: amd)
    layer, x = torch.nn.Linear(48, outputs, bias=bias), torch.randn(*shape, 48)
    with torch.no_grad():
        with (
            kernels.fast_linears(layer),
            torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as run,
        ):
            fast = layer(x)
        torch.testing.assert_close(fast, layer(x))
    assert ("aten::bmm" in {event.name for event in run.events()}) == amd


@pytest.mark.skipif(not kernels.plain_linears(torch.nn.Linear(1, 1)), reason="needs oneDNN and AVX2")
@pytest.mark.parametrize("avx512", [False, True])
def test_a_tower_gives_the_plain_result_by_the_route_of_either_processor(monkeypatch, avx512):
    monkeypatch.setattr(kernels, "_has_avx512", lambda: avx512)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    tower = SiglipVisionModel(SiglipVisionConfig(**sizes, image_size=24, patch_size=2, vision_use_head=False))
    pixels = torch.randn(1, 3, 24, 24)
    with torch.no_grad():
        with kernels.fast_tower(tower), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as run:
            fast = tower(pixels).last_hidden_state
        torch.testing.assert_close(fast, tower(pixels).last_hidden_state)
    used = {event.name for event in run.events()} & {"mkldnn::_linear_pointwise", "aten::gelu"}
    assert used == {"mkldnn::_linear_pointwise" if avx512 else "aten::gelu"}


@pytest.mark.parametrize("decoding", [{}, {"constrained": False}, {"samples": 3}], ids=str)
@pytest.mark.slow
def test_drafts_save_passes_and_change_no_token(learnt, monkeypatch, decoding):
    runs = []
    for length in (0, 3):
        monkeypatch.setattr(Decoder, "draft_length", length)
        decoder = Decoder(learnt, Decoding(batch_size=2, **decoding))
        runs.append(({index: trace.tokens for index, trace in decoder.run(JOBS)}, decoder.counts))
    (plain, without), (drafted, counts) = runs
    assert drafted == plain and counts["tokens"] == without["tokens"]
    assert counts["passes"] < 0.8 * without["passes"] and 0 < counts["accepted"] < counts["drafted"]


def test_threads_share_a_model_and_leave_its_own_attention(learnt):
    own, expected = learnt.config.get_text_config()._attn_implementation, tokens(learnt.reason(ROWS))
    with ThreadPoolExecutor(4) as pool:
        assert tokens(pool.map(learnt.reason, ROWS)) == expected
    assert learnt.config.get_text_config()._attn_implementation == own


@pytest.mark.parametrize("family", ["idefics3", "llava_onevision", "qwen3_vl", "qwen3_5", "gemma4", "lfm2_vl"])
@pytest.mark.slow
def test_a_model_spread_by_a_device_map(stock, family, tmp_path):
    whole = load_model(stock(family), dtype="float32")
    language, first = whole.renderer.family.language, 0 if torch.cuda.is_available() else "cpu"
    away = "cpu" if torch.cuda.is_available() else "disk"
    places = {name: first for name, _ in whole.model.named_parameters("model", recurse=False)}
    for parent in ("model", language, f"{language}.layers"):
        places.pop(parent, None)
        places.update({f"{parent}.{name}": first for name, _ in whole.get_submodule(parent).named_children()})
    places.update({"lm_head": away, f"{language}.layers.1": away})
    if family not in ("idefics3", "lfm2_vl"):  # whose stock code needs the tower's weights at hand
        places[whole.renderer.family.tower] = away
    spread = type(whole).from_pretrained(stock(family), device_map=places, offload_folder=tmp_path, dtype="float32")
    assert spread.lm_head.weight.is_meta
    turns = [["Reasoning: It [0.100, 0.100, 0.200, 0.200]", ".\nAnswer(s):"]] * 2
    expected, found = (Scripted(model, turns).traces(JOBS[:2]) for model in (whole, spread))
    assert [t.probabilities for t in found] == [pytest.approx(t.probabilities, abs=1e-4) for t in expected]


def test_every_picture_of_a_question_is_seen_and_crops_come_from_the_first(learnt):
    first, other = RECORDS[1].image, noise(64, 64)
    row = {"question": "Which way do they run?", "options": OPTIONS}
    one, two, third = learnt.reason(
        [{**row, "images": p} for p in ([first], [first, other], [first, noise(64, 64, 1)])]
    )
    assert one.tokens == learnt.reason(ROWS[1]).tokens
    assert two.probabilities != third.probabilities
    assert two.tokens.count(learnt.renderer.image_id) == learnt.renderer.largest_crop.tokens * (2 + len(two.crops))
    [nested] = learnt.reason([[first, other]], row["question"], list(OPTIONS))
    assert nested.tokens == two.tokens
    with pytest.raises(InputError, match="from 1 to 32 pictures"):
        learnt.reason({**row, "images": [other] * 33})
