"""The contract that every family keeps. The references are the stock processor and the stock forward pass."""

import random
from dataclasses import replace
from importlib.resources import files

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoProcessor

from dataset_scripts.messages import message_row
from dataset_scripts.turns import Turn, write_turns
from modeling_rivcot.backends import PlainBackend, backend_for
from modeling_rivcot.chat_template import chat_template
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.conversation import write_prompt
from modeling_rivcot.families import FAMILIES as FAMILY_CLASSES
from modeling_rivcot.jobs import Examples, Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Question
from modeling_rivcot.renderer import IGNORED
from modeling_rivcot.tiles import encode_images, project
from rivcot import load_model
from rivcot.training.collator import collate
from rivcot.training.loss import supervised_loss
from rivcot.training.samples import Augmentation, make_sample

from ..commands import rivcot
from ..scripted import QUESTION, Scripted, follow, trained_tokens, with_recipe
from ..stripes import PICTURE, RECORDS, encoded, noise
from ..tiny import FAMILIES, SIZE


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def model(stock, family):
    return load_model(stock(family), dtype="float32")


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save_pretrained(folder := tmp_path_factory.mktemp("saved"))
    return folder


def stock_inputs(saved, model, record):
    """The whole conversation through the stock processor, from the dataset's `messages` and `images`."""
    processor, row = AutoProcessor.from_pretrained(saved), message_row(record, model.recipe)
    scene, *crops = map(load_picture, row["images"])
    renderer, resampling = model.renderer, model.renderer.family.resampling
    tiles = [renderer.scene_shape(scene.size).draw(scene, resampling)]
    tiles += [renderer.crop_shape(crop.size).draw(crop, resampling) for crop in crops]
    text = processor.apply_chat_template(row["messages"], tokenize=False)
    settings = {"return_tensors": "pt", "add_special_tokens": False, **as_they_are(model)}
    return processor(text=[text], images=[tiles], **settings).to(model.device)


def as_they_are(model):
    """Gemma 4's stock processor enlarges any picture to fill its budget."""
    return {"do_resize": False} if model.config.model_type == "gemma4" else {}


def test_every_family_is_under_this_contract():
    assert set(FAMILIES) == set(FAMILY_CLASSES)


def test_the_families_without_full_attention_take_the_plain_backend(model, family):
    assert isinstance(backend_for(model, 1), PlainBackend) == (family in ("qwen3_5", "gemma4", "lfm2_vl"))


def test_the_first_turn_is_that_of_the_familys_own_template(model, family):
    published = {"idefics3": "smolvlm", "smolvlm": "smolvlm", "qwen2_5_vl": "qwen2_5_vl", "qwen3_vl": "qwen3_vl"}
    published.update(qwen3_5="qwen3_5_nothink", gemma4="gemma4", lfm2_vl="lfm2_2_5_vl")
    if family not in published:
        pytest.skip("TRL ships no copy of this family's template")
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Which?"}]}]
    template = (files("trl") / "chat_templates" / f"{published[family]}.jinja").read_text()
    start = {"gemma4": "<bos>", "lfm2_vl": "<|startoftext|>"}.get(family)
    theirs, ours = (
        model.renderer.tokenizer.apply_chat_template(
            chat, chat_template=own, tokenize=False, add_generation_prompt=True, bos_token=start
        )
        for own in (template, chat_template(model.renderer.family))
    )
    assert ours == theirs


def test_llava_onevision_has_the_markup_of_the_papers_runs(stock):
    renderer = load_model(stock()).renderer
    system = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
    asked = "<|im_start|>user\nWhich?<|im_end|>\n<|im_start|>assistant\n"
    assert renderer.decode(renderer.opening("Which?", [])) == system + asked


def test_llava_15_has_vicunas_markup_and_keeps_the_space_with_which_a_turn_resumes(stock):
    model = load_model(stock("llava"))
    trace = follow(model, "Reasoning: It [0.100, 0.100, 0.200, 0.200]", " is up.\nAnswer(s): A.")
    whole = model.renderer.decode(trace.tokens).replace("<image>" * 16, "<image>")
    assert whole.startswith("<s> USER: <image>\nWhich?") and "] is up." in trace.text
    assert whole.endswith("0.200]</s>USER: <image>\n ASSISTANT: is up.\nAnswer(s): A.</s>")


def test_a_large_gemma_4_is_prompted_with_an_empty_thought(stock):
    config = AutoConfig.from_pretrained(stock("gemma4"))
    config.text_config.hidden_size_per_layer_input = 0
    assert FAMILY_CLASSES["gemma4"](config).assistant.endswith("<|turn>model\n<|channel>thought\n<channel|>")


def test_an_export_has_the_key_names_of_the_stock_checkpoint(stock, family, tmp_path):
    assert rivcot("export", "model", "--model", stock(family), "--out", tmp_path / "out") == 0
    exported, original = (load_file(folder / "model.safetensors") for folder in (tmp_path / "out", stock(family)))
    assert exported.keys() == original.keys()


def test_loads_every_stock_weight(model, stock, family):
    expected = AutoModelForImageTextToText.from_pretrained(stock(family)).state_dict()
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0, check_device=False)
    assert not torch.equal(model.lm_head.weight, model.get_input_embeddings().weight)


@pytest.mark.parametrize("original_format", [False, True])
@pytest.mark.slow
def test_remote_code_and_stock_classes_load_what_we_save(model, tmp_path, original_format):
    model.save_pretrained(tmp_path, save_original_format=original_format)
    remote = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    plain = AutoModelForImageTextToText.from_pretrained(tmp_path)
    assert type(remote).__module__.startswith("transformers_modules")
    assert plain.config.architectures == [type(plain).__name__]
    for loaded in (remote, plain):
        torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0, check_device=False)


def test_training_gives_the_stock_tokens_and_loss(model, saved):
    samples = [
        (record, make_sample(record, PICTURE, model.renderer, Augmentation(), ""))
        for record in (RECORDS[4], RECORDS[0])
    ]
    batch, expected = collate(samples, model.renderer), 0
    for (record, _), ids, labels in zip(samples, batch["input_ids"], batch["labels"], strict=True):
        inputs = stock_inputs(saved, model, record)
        length = inputs["input_ids"].shape[1]
        assert ids[:length].tolist() == inputs["input_ids"][0].tolist()
        expected += model(**inputs, labels=labels[None, :length].to(model.device)).loss * (labels != IGNORED).sum()
    batch.update({key: value.to(model.device) for key, value in batch.items() if key != "tiles"})
    torch.testing.assert_close(supervised_loss(model, None, **batch)["loss"], expected, rtol=1e-5, atol=0)
    supervised = (batch["labels"] != IGNORED).sum()
    torch.testing.assert_close(model(**batch).loss * supervised, expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.parametrize("batch_size", [1, 2, 4])
@pytest.mark.slow
def test_decoding_gives_the_trained_tokens_and_the_logits_of_a_full_pass(model, saved, constrained, batch_size):
    records = [RECORDS[i] for i in (6, 4, 0, 3)]  # 0, 3, 1 and 1 crops
    turns = [write_turns(record.question, record.solution, model.recipe) for record in records]
    scripts = [[turn.text for turn in script] for script in turns]
    decoder = Scripted(model, scripts, constrained=constrained, batch_size=batch_size)
    traces = decoder.traces([Job(record.image, record.question) for record in records])
    for record, script, trace in zip(records, turns, traces, strict=True):
        assert list(trace.tokens) == trained_tokens(model.renderer, record.question, script)[0]
        assert (trace.answer, trace.stop_reason) == (list(record.solution.answers), "end")
    with torch.no_grad():
        full = {i: model(**stock_inputs(saved, model, records[i])).logits[0] for i in (1, 2, 3)}
    compared = [(scores, full[index][length - 1]) for index, length, scores in decoder.seen if index in full]
    assert len(compared) > 50
    torch.testing.assert_close(*zip(*compared, strict=True), rtol=0, atol=1e-4)


@pytest.mark.parametrize("change", [{"format": "crops"}, {"format": "oracle-crops"}, {"anyres": True}], ids=str)
@pytest.mark.slow
def test_several_pictures_in_one_turn_give_the_stock_tokens_and_logits(stock, family, saved, change):
    model, record = with_recipe(load_model(stock(family), dtype="float32"), **change), RECORDS[4]
    script = [turn.text for turn in write_turns(record.question, record.solution, model.recipe)]
    decoder = Scripted(model, [script])
    [trace] = decoder.traces([Job(record.image, record.question, record.solution.entities)])
    inputs = stock_inputs(saved, model, record)
    assert list(trace.tokens) == inputs["input_ids"][0].tolist()
    with torch.no_grad():
        full = model(**inputs).logits[0]
    seen = [(scores, full[length - 1]) for _, length, scores in decoder.seen]
    torch.testing.assert_close(*zip(*seen, strict=True), rtol=0, atol=1e-4)


def test_without_its_picture_a_question_gives_the_stock_tokens(model, saved):
    messages = [{"role": "user", "content": write_prompt(QUESTION, model.recipe)}]
    text = AutoProcessor.from_pretrained(saved).apply_chat_template(messages, add_generation_prompt=True)
    opening = model.renderer.opening(write_prompt(QUESTION, model.recipe), [])
    assert model.renderer.decode(opening) == text and model.renderer.image_id not in opening


def test_the_saved_template_leaves_examples_between_their_pictures(model, saved):
    examples = Examples(("V: ", b"", " is flat. V: ", b"", " is round. V: "), "\nQ: ", "\nA:")
    parts = [*examples.parts, b"", examples.lead + write_prompt(QUESTION, model.recipe) + examples.tail]
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in parts]
    processor = AutoProcessor.from_pretrained(saved)
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    ids = processor(text=[text], images=[[noise(SIZE, SIZE)] * 3], add_special_tokens=False, **as_they_are(model))[
        "input_ids"
    ][0]
    opening, _ = model.renderer.first_turn_of(Job(noise(9, 9), QUESTION, examples=examples))
    assert model.renderer.decode(ids) == model.renderer.decode(opening)


def test_the_saved_template_prompts_as_it_writes_history(model, saved):
    processor, messages = AutoProcessor.from_pretrained(saved), message_row(RECORDS[4], model.recipe)["messages"]
    whole = processor.apply_chat_template(messages, tokenize=False)
    for turns in (1, 3, 5):
        prompt = processor.apply_chat_template(messages[:turns], tokenize=False, add_generation_prompt=True)
        assert whole.startswith(prompt) and prompt.endswith(model.renderer.family.assistant)


def test_labels_are_the_turns_and_their_end_tokens(model):
    renderer = model.renderer
    turns = [Turn("Reasoning: It [0.1, 0.1, 0.2, 0.2]", ((0, 0, 1, 1),)), Turn(" is up.\nAnswer(s): B.")]
    _, labels = trained_tokens(renderer, QUESTION, turns)
    expected = renderer.family.reply_lead + "".join(turn.text + renderer.family.end for turn in turns)
    assert renderer.decode([label for label in labels if label != IGNORED]) == expected


def test_the_same_reply_has_as_many_supervised_tokens_after_1_2_and_4_pictures(model):
    renderer, reply = model.renderer, " it is plain."
    for crops in (0, 1, 3):
        turns = [*[Turn("The sign", ((0, 0, 1, 1),))] * crops, Turn(reply)]
        if not crops:  # a first turn is given its leading space by some families
            turns = [Turn(reply.removeprefix(renderer.family.reply_lead))]
        labels = trained_tokens(renderer, QUESTION, turns)[1]
        assert labels[len(labels) - labels[::-1].index(IGNORED) :] == [*renderer.encode(reply), renderer.end_id]
        assert renderer.image_id not in labels


@pytest.mark.slow
def test_the_scene_is_the_same_alone_and_with_a_crop_at_any_size(model):
    rng, renderer = random.Random(0), model.renderer
    sizes = [(1, 1), (900, 1), (1, 900), *((rng.randint(1, 400), rng.randint(1, 400)) for _ in range(47))]
    record = RECORDS[0]
    opening, _ = renderer.first_turn_of(Job(record.image, record.question))
    for size in sizes:
        with_crop = make_sample(record, size, renderer, Augmentation(), "")
        alone = replace(with_crop, turns=[Turn("It is plain.")])
        resized = type(record)("0", encoded(noise(*size), "BMP"), record.question, record.solution)
        one, two = (collate([(resized, sample)], renderer) for sample in (alone, with_crop))
        assert torch.equal(one["tiles"][0]["pixels"], two["tiles"][0]["pixels"])
        for batch in (one, two):
            assert batch["input_ids"][0, : len(opening)].tolist() == opening
        with torch.no_grad():
            pixels, shapes = ([tile[name] for tile in two["tiles"]] for name in ("pixels", "shape"))
            features = project(model.model, encode_images(model.model, pixels, shapes), shapes)
        assert sum(map(len, features)) == (two["input_ids"] == renderer.image_id).sum()


def test_typed_control_tokens_stay_text(model):
    renderer, typed = model.renderer, " ".join(model.renderer.tokenizer.get_added_vocab())
    plain, hostile = (
        renderer.first_turn_of(Job(noise(9, 9), Question((text,), (text, "No"))))[0] for text in ("Which?", typed)
    )
    control = renderer.tokenizer.added_tokens_decoder
    assert [token for token in hostile if token in control] == [token for token in plain if token in control]
    assert typed in renderer.decode(hostile)


def test_crops_may_have_their_own_size(stock, family):
    loaded = load_model(stock(family), dtype="float32")
    renderer = loaded.renderer

    def with_crops_of(size):
        return type(renderer)(renderer.tokenizer, renderer.family, Recipe(scene_size=SIZE, crop_size=size), {})

    with pytest.raises(InputError, match="not 17"):
        with_crops_of(17)
    if family != "llava_onevision":
        loaded.renderer = with_crops_of(16)
        trace = follow(loaded, "Reasoning: It [0.100, 0.100, 0.200, 0.200]", ".\nAnswer(s): A.")
        assert trace.tokens.count(renderer.image_id) == (16 + 4 if family == "llava" else 4 + 1)
