"""`AutoProcessor`, `generate` and `pipeline`, on a model that can answer only through its crops."""

import json
import logging
import re
import threading
import warnings
from copy import deepcopy

import numpy as np
import pytest
import torch
from transformers import (
    AutoModelForImageTextToText,
    AutoProcessor,
    GenerationConfig,
    TextIteratorStreamer,
    pipeline,
    set_seed,
)

from dataset_scripts.messages import message_row
from modeling_rivcot.backends import PackedBackend
from modeling_rivcot.conversation import write_question
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.processing_rivcot import RivCotProcessor
from rivcot import load_model

from ..commands import ROOT, WITHOUT_US, python, rivcot
from ..stripes import OPTIONS, RECORDS, ROWS, noise
from ..tiny import FAMILIES
from .test_families import as_they_are

TOKENIZE = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}


def chat(text, *pictures):
    parts = [{"type": "image", "image": picture} for picture in pictures]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


PICTURES = [load_picture(record.image) for record in RECORDS]
CHATS = [chat(write_question(record.question), picture) for record, picture in zip(RECORDS, PICTURES, strict=True)]


@pytest.fixture(scope="module")
def learnt(overfit):
    return AutoModelForImageTextToText.from_pretrained(overfit, trust_remote_code=True)


@pytest.fixture(scope="module")
def processor(overfit):
    return AutoProcessor.from_pretrained(overfit, trust_remote_code=True)


@pytest.fixture(scope="module")
def texts(learnt):
    traces = learnt.reason(ROWS)
    assert [trace.answer for trace in traces] == [list(record.solution.answers) for record in RECORDS]
    return [trace.text for trace in traces]


def replies(model, processor, inputs, **settings):
    output = model.generate(**inputs.to(model.device), **settings)
    assert torch.equal(
        output[:: settings.get("num_return_sequences", 1), : inputs["input_ids"].shape[1]], inputs["input_ids"]
    )
    return processor.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


@pytest.mark.slow
def test_without_our_package_both_calls_write_the_text_of_reason(overfit, texts, tmp_path):
    assert rivcot("export", "model", "--model", overfit, "--out", tmp_path / "model") == 0
    for index, record in enumerate(RECORDS):
        (tmp_path / f"{index}.png").write_bytes(record.image)
    chats = [chat(write_question(record.question), f"{index}.png") for index, record in enumerate(RECORDS)]
    script = f"""
import json
import logging
import re
from transformers import AutoModel, AutoProcessor, pipeline

chats = {chats!r}
model = AutoModel.from_pretrained("model", trust_remote_code=True)
processor = AutoProcessor.from_pretrained("model", trust_remote_code=True)
inputs = processor.apply_chat_template(chats, padding=True, **{TOKENIZE!r})
written = processor.batch_decode(model.generate(**inputs)[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
pipe = pipeline("image-text-to-text", model="model", trust_remote_code=True)
alone = [pipe(text=chat)[0]["generated_text"][-1]["content"] for chat in chats]
batched = [result[0]["generated_text"] for result in pipe(text=chats, batch_size=3, return_full_text=False)]
print(json.dumps([written, alone, batched]))
"""
    assert json.loads(python("-c", WITHOUT_US + script, cwd=tmp_path)) == [texts] * 3


def test_the_template_and_then_the_processor(learnt, processor, texts):
    rendered = processor.apply_chat_template(CHATS[3:6], add_generation_prompt=True)
    inputs = processor(text=rendered, images=PICTURES[3:6], padding=True, padding_side="left", return_tensors="pt")
    assert "pixel_values" in inputs
    assert replies(learnt, processor, inputs) == texts[3:6]


def test_a_bare_question_and_inputs_moved_one_by_one(learnt, processor, texts, caplog, monkeypatch):
    asked = "Which way do they run?\nA. Flat\nB. Up"
    inputs = processor(images=np.asarray(PICTURES[1]), text=asked, return_tensors="pt")
    output = learnt.generate(**{name: value.to(learnt.device) for name, value in inputs.items()})
    assert processor.decode(output[0], skip_special_tokens=True).endswith(texts[1])
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    pipe = pipeline("image-text-to-text", model=learnt, processor=processor, device=learnt.device)
    assert "not supported" not in caplog.text
    assert pipe(PICTURES[1], text=asked, return_full_text=False)[0]["generated_text"] == texts[1]
    assert pipe(PICTURES[1], text=f"<image>{asked}", return_full_text=False)[0]["generated_text"] == texts[1]
    with pytest.warns(UserWarning, match="crops, do_sample will be ignored"):
        pipe(text=CHATS[6], do_sample=True, crops="blank")


def test_a_streamer_gets_the_text_as_it_comes(learnt, processor, texts):
    streamer = TextIteratorStreamer(processor.tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=60)
    inputs = processor.apply_chat_template(CHATS[4], **TOKENIZE)
    threading.Thread(target=learnt.generate, kwargs={**inputs, "streamer": streamer}).start()
    pieces = list(streamer)
    assert "".join(pieces) == texts[4] and len(pieces) > 10

    with pytest.raises(ValueError, match="can be streamed"):
        learnt.generate(**processor.apply_chat_template(CHATS[:2], **TOKENIZE), streamer=streamer)
    assert list(streamer) == [""]  # its reader is let go


def test_limits_cut_the_text(learnt, processor, texts):
    inputs = processor.apply_chat_template([CHATS[4], CHATS[6]], **TOKENIZE)
    length = inputs["input_ids"].shape[1]
    for limit in ({"max_new_tokens": 40}, {"max_length": length + 40}):
        assert learnt.generate(**inputs, **limit).shape[1] == length + 40
    long, short = replies(learnt, processor, inputs, generation_config=GenerationConfig(max_new_tokens=40))
    assert texts[4].startswith(long) and long != texts[4] and "]," in long and short == texts[6]
    stopped = replies(learnt, processor, inputs, stop_strings=["mark"], tokenizer=processor.tokenizer)
    assert stopped == [texts[4][: texts[4].index("mark") + 4], texts[6]]


def test_the_models_own_limit_another_end_token_and_a_started_reply(learnt, processor, texts, monkeypatch):
    inputs = processor.apply_chat_template(CHATS[0], **TOKENIZE)
    [sign] = learnt.renderer.encode(" sign")
    assert replies(learnt, processor, inputs, eos_token_id=sign) == ["Reasoning: The sign"]
    monkeypatch.setattr(learnt.generation_config, "max_new_tokens", 4)
    assert learnt.generate(**inputs).shape[1] == inputs["input_ids"].shape[1] + 4
    inputs["input_ids"] = torch.nn.functional.pad(inputs["input_ids"], (0, 1), value=sign)
    with pytest.raises(ValueError, match="has been started"):
        learnt.generate(**inputs)


def test_traces_and_our_own_settings(learnt, processor):
    inputs = processor.apply_chat_template(CHATS[4], **TOKENIZE)
    output = learnt.generate(**inputs, max_crops=1, return_dict_in_generate=True)
    assert output.traces[0].tokens == learnt.reason(ROWS[4], max_crops=1).tokens
    assert output.traces[0].stop_reason == "max_crops" and output.sequences[0, -1] == learnt.renderer.end_id


def test_sampling_follows_the_seed_and_the_warpers(learnt, processor, texts):
    inputs = processor.apply_chat_template(CHATS[0], **TOKENIZE)

    def sample(**settings):
        hot = {"do_sample": True, "temperature": 3.0, "num_return_sequences": 3, "max_new_tokens": 60}
        return replies(learnt, processor, inputs, **hot, **settings)

    set_seed(0)
    first, second = sample(), sample()
    set_seed(0)
    assert sample() == first and len({*first, *second}) == 6
    assert sample(top_k=1) == sample(top_p=0.001) == [texts[0]] * 3


@pytest.mark.parametrize("setting", [{"num_beams": 2}, {"repetition_penalty": 1.3}, {"logits_processor": [print]}])
def test_a_setting_that_would_be_ignored_is_refused(learnt, processor, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        learnt.generate(**processor.apply_chat_template(CHATS[0], **TOKENIZE), **setting)


def test_stock_tensors_alone_generate_as_stock_and_warn_once(overfit):
    ours, stock = load_model(overfit, device="cpu"), AutoModelForImageTextToText.from_pretrained(overfit)
    inputs = AutoProcessor.from_pretrained(overfit).apply_chat_template(CHATS[0], **TOKENIZE)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outputs = [ours.generate(**inputs, max_new_tokens=30) for _ in range(2)]
    assert sum("no crop will come" in str(warning.message) for warning in caught) == 1
    assert torch.equal(outputs[1], stock.generate(**inputs, max_new_tokens=30))


def test_any_other_chat_gets_the_stock_tensors(overfit, processor):
    longer = [*CHATS[0], {"role": "assistant", "content": [{"type": "text", "text": "Flat."}]}, *chat("Why?")]
    ours, stock = (
        own.apply_chat_template(longer, **TOKENIZE) for own in (processor, AutoProcessor.from_pretrained(overfit))
    )
    torch.testing.assert_close(dict(ours), dict(stock))
    assert processor.image_processor.size["height"] == 32


def test_a_saved_processor_and_a_copied_model_still_take_crops(learnt, processor, overfit, texts, tmp_path):
    (tmp_path / "config.json").write_bytes((overfit / "config.json").read_bytes())
    processor.save_pretrained(tmp_path)
    again = AutoProcessor.from_pretrained(tmp_path, trust_remote_code=True)
    assert replies(deepcopy(learnt), again, again.apply_chat_template(CHATS[1], **TOKENIZE)) == [texts[1]]


def test_running_out_of_memory_repeats_no_text(overfit, texts, monkeypatch):
    run = PackedBackend.run

    def tight(backend, feeds):
        if len(feeds) > 2 and any(feed.span.start > 60 for feed in feeds):
            raise torch.OutOfMemoryError
        return run(backend, feeds)

    monkeypatch.setattr(PackedBackend, "run", tight)
    own = RivCotProcessor.from_pretrained(overfit)
    assert replies(load_model(overfit, dtype="float32"), own, own.apply_chat_template(CHATS, **TOKENIZE)) == texts


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_family_with_several_pictures_and_a_whole_prompt(stock, family, tmp_path):
    model = load_model(stock(family), dtype="float32")
    model.save_pretrained(tmp_path)
    own, pictures = RivCotProcessor.from_pretrained(tmp_path), [noise(60, 40), noise(30, 50, 1)]
    prompt = message_row(RECORDS[0], model.recipe)["messages"][0]["content"][-1]["text"]
    inputs = own.apply_chat_template([chat(prompt, *pictures), chat("What?", pictures[1])], **TOKENIZE).to(model.device)
    rows = [
        {"images": pictures, "question": RECORDS[0].question.parts[0], "options": OPTIONS},
        {"image": pictures[1], "question": "What?"},
    ]
    expected = model.reason(rows, max_new_tokens=12)
    kept = 20 if family == "llava" else None  # with a broken byte, SentencePiece also gives up the bytes before it
    assert expected[0].tokens[: inputs["input_ids"].shape[1]] == tuple(inputs["input_ids"][0].tolist())
    for reply, trace in zip(replies(model, own, inputs, max_new_tokens=12), expected, strict=True):
        assert len(reply) > 12 and trace.text.startswith(reply[:kept].rstrip("\ufffd"))

    rendered = own.apply_chat_template(chat("What?", pictures[1]), add_generation_prompt=True)
    two_steps = own(text=[rendered], images=[pictures[1]], return_tensors="pt")
    assert expected[1].text.startswith(replies(model, own, two_steps, max_new_tokens=12)[0][:kept].rstrip("\ufffd"))

    # The forward pass reads the same inputs, as the stock processor's tensors for the same tiles.
    renderer = model.renderer
    tiles = [renderer.scene_shape(p.size).draw(p, renderer.family.resampling) for p in pictures]
    stock_inputs = own.stock.apply_chat_template(
        chat(prompt, *tiles), **TOKENIZE, processor_kwargs=as_they_are(model)
    ).to(model.device)
    with torch.no_grad():
        torch.testing.assert_close(model(**inputs).logits[0], model(**stock_inputs).logits[0], rtol=0, atol=1e-4)


def test_the_manuals_examples(overfit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert rivcot("export", "model", "--model", overfit, "--out", "starter") == 0
    PICTURES[0].save("street.jpg")
    capsys.readouterr()
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "asking.md").read_text())), {})
    text = load_model(overfit, dtype="float32").reason("street.jpg", "Can I drive at 70 km/h?", ["Yes", "No"]).text
    assert capsys.readouterr().out == f"{text}\n" * 3
