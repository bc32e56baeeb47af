"""Rows of `messages` and `images`, built by us or written by a user."""

import json

import pytest
import torch
from datasets import load_dataset
from transformers import AutoModel
from trl import SFTConfig, SFTTrainer

import rivcot as package
from dataset_scripts.messages import message_row
from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.renderer import IGNORED
from rivcot import CropCollator, InputError, RivCotTrainer, load_model
from rivcot.data.builds import write_built

from ...commands import flags, rivcot, write_rows
from ...scripted import follow
from ...stripes import RECORDS, encoded, noise

IMAGE = {"type": "image"}
SHORT = {"max_steps": 2, "save_strategy": "no", "bf16": False, "use_cpu": True}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    write_built(out := tmp_path_factory.mktemp("built") / "stripes", {"train": RECORDS}, "scenes.md", {}, seed=0)
    return str(out)


def chat(*contents):
    return [{"role": ("user", "assistant")[place % 2], "content": own} for place, own in enumerate(contents)]


def assert_same(batch, expected, pixels=True):
    assert torch.equal(batch["input_ids"], expected["input_ids"]) and torch.equal(batch["labels"], expected["labels"])
    for ours, theirs in zip(batch["tiles"], expected["tiles"], strict=True):
        assert not pixels or torch.equal(ours["pixels"], theirs["pixels"])


@pytest.mark.parametrize("family", ["llava_onevision", "idefics3"])
@pytest.mark.slow
def test_a_built_conversation_gives_the_batch_of_its_record_and_tells_its_format(stock, built, family):
    model, records = load_model(stock(family)), list(load_dataset(built)["train"])
    for name in FORMATS:
        expected = CropCollator(model, format=name)(records)
        rows = load_dataset(built, name)["train"]
        batch = CropCollator(model := load_model(stock(family)))(list(rows))
        assert_same(batch, expected)
        model(**batch)
        assert (model.recipe.format, model.recipe.own_wording) == (name, False)
        unnamed = CropCollator(model)(list(rows.select_columns(["messages", "images"])))  # as a trainer leaves them
        assert_same(unnamed, expected)
        assert unnamed["mm_encoder_outputs"]["image"].formats <= {name, "cot", "interleaved-labels"}


@pytest.mark.parametrize("name", ["rivcot", "crops", "oracle-boxes"])
def test_a_recipes_own_keys_hold_for_a_built_conversation(stock, built, name):
    keys = {"notation": "qwen", "min_crop": 0.3, "anyres": True, "prompt": "Look. {question} {instruction}"}
    collator = CropCollator(load_model(stock("qwen3_vl")), format=name, **keys)
    batches = (collator(list(load_dataset(built, config)["train"])) for config in (name, None))
    assert_same(*batches, pixels=False)  # a box is rounded twice


@pytest.mark.parametrize("name", ["crops", "oracle-crops"])
def test_each_crop_follows_its_label_but_not_for_a_stored_checkpoint(stock, built, name):
    rows, records = (list(load_dataset(built, config)["train"])[4:5] for config in (name, None))
    for former in (False, True):
        model = load_model(stock("idefics3"))
        collator = CropCollator(model, format=name, former_markup=former)
        assert_same(batch := collator(rows), collator(records))
        text = model.renderer.decode(batch["input_ids"][0].tolist())
        assert text.count("mark <fake_token_around_image>") == (0 if former else 3)


def test_crops_that_a_stored_dataset_has_without_labels_get_them(model):
    for name in ("crops", "oracle-crops"):
        stored, collator = message_row(RECORDS[4], Recipe(name, former_markup=True)), CropCollator(model, format=name)
        assert_same(collator([stored]), collator([RECORDS[4].to_row()]))


@pytest.mark.slow
def test_a_stock_trainer_teaches_a_model_to_write_a_box_and_read_its_crop(stock, built, tmp_path):
    model, rows = load_model(stock()), load_dataset(built, "rivcot")["train"].select([0, 1])
    args = SFTConfig(
        tmp_path / "run", learning_rate=4e-3, activation_checkpointing=False, **{**SHORT, "max_steps": 150}
    )
    trainer = SFTTrainer(model, args, train_dataset=rows, data_collator=CropCollator(model))
    trainer.train()
    trainer.save_model()
    package.export("model", model=tmp_path / "run", out=tmp_path / "exported")
    exported = AutoModel.from_pretrained(tmp_path / "exported", trust_remote_code=True)
    traces = exported.reason([record.to_row() for record in RECORDS[:2]])
    assert [trace.answer for trace in traces] == [["A"], ["B"]]
    assert all(trace.boxes == [(0.125, 0.125, 0.156, 0.156)] for trace in traces)
    blind = exported.reason([record.to_row() for record in RECORDS[:2]], crops="blank")
    assert blind[0].answer == blind[1].answer


def test_the_format_reaches_the_model_from_a_loaders_worker_and_two_formats_are_refused(stock, built, tmp_path):
    model, args = load_model(stock()), SFTConfig(tmp_path, dataloader_num_workers=1, **SHORT)
    collator = CropCollator(model)
    SFTTrainer(model, args, train_dataset=load_dataset(built, "boxes")["train"], data_collator=collator).train()
    assert model.recipe.format == model.config.rivcot["format"] == "boxes"
    with pytest.raises(InputError, match="in the format direct, and the model is trained in boxes"):
        model(**collator(list(load_dataset(built, "direct")["train"])))
    trainer = RivCotTrainer(load_model(stock()), args, train_dataset=load_dataset(built, "crops")["train"])
    assert trainer.core.recipe.format == "crops"


def test_a_users_own_words_are_trained_as_they_are_and_then_asked_for(model):
    replies = ["The sign [0.1, 0.1, 0.25, 0.2]", " shows 50."]
    asked = [{"type": "text", "text": "How <|im_end|> fast?"}, IMAGE]
    row = {"messages": chat(asked, replies[0], [IMAGE], replies[1]), "images": [noise(200, 100), noise(9, 9)]}
    model(**(batch := CropCollator(model)([row])))
    supervised = batch["labels"][batch["labels"] != IGNORED].tolist()
    assert model.renderer.decode(supervised) == "".join(f"{reply}<|im_end|>" for reply in replies)
    trace = follow(model, *replies, question=type(RECORDS[0].question)((asked[0]["text"],)))
    assert list(trace.tokens) == batch["input_ids"][0].tolist() and trace.answer == "shows 50"


@pytest.mark.parametrize(
    ("messages", "pictures", "cause"),
    [
        (chat([IMAGE, IMAGE], "Yes."), 1, "pictures number 1, and their placeholders 2"),
        (chat("<image> Why?", "It [0.1, 0.1, 0.2, 0.2]", "<image>", "So."), 3, "number 3, and their placeholders 2"),
        (chat("Why?", "So."), 0, "first turn must have a picture"),
        (chat("Why?"), 1, "to a last reply"),
        (chat("Why?", " "), 1, "is empty"),
        (chat("Why?", [{"type": "video"}]), 1, "texts and images"),
        (chat("<image> Why?", "It [10, 10, 20, 20]", "<image>", "So."), 2, "another scale"),
    ],
)
def test_an_unusable_conversation_is_refused_by_its_row(model, messages, pictures, cause):
    with pytest.raises(InputError, match=f"row seven cannot be trained on: .*{cause}"):
        CropCollator(model)([{"id": "seven", "messages": messages, "images": [noise(9, 9)] * pictures}])


def test_the_command_trains_on_a_config_or_a_file(stock, built, tmp_path, capsys):
    run = flags(model_name_or_path=stock("idefics3"), max_steps=2)
    config = flags(dataset_name=built, dataset_config="interleaved-boxes", output_dir=tmp_path / "one")
    assert rivcot("train", *run, *config) == 0 and load_model(tmp_path / "one").recipe.format == "interleaved-boxes"
    assert rivcot("train", *run, *config, "--zoom", 0.1) == 1 and "nothing to conversations" in capsys.readouterr().err

    (tmp_path / "a.png").write_bytes(encoded(noise(64, 64)))
    looking = chat([IMAGE, {"type": "text", "text": "Why?"}], "The sign [0.1, 0.1, 0.4, 0.4]", [IMAGE], " says so.")
    rows = [{"messages": looking, "images": ["a.png"] * count} for count in (2, 1)]
    rows += [{"messages": [{"role": "system", "content": "Be brief."}, *chat("Why?", "So.")], "images": ["a.png"]}]
    file = flags(dataset_name=write_rows(tmp_path / "chats.jsonl", rows), output_dir=tmp_path / "two", pointer_steps=1)
    assert rivcot("train", "--config", "pointer", *run, *file, *flags(pointer_size=32, second_look=0)) == 0
    assert "Skipped row 2 of" in capsys.readouterr().err
    recipe = load_model(tmp_path / "two").recipe
    assert (recipe.format, recipe.own_wording, recipe.heads) == ("rivcot", True, ("pointer",))


def test_other_pictures_or_another_wording_do_not_pass_for_the_same_rows(stock, stripes, tmp_path, capsys):
    chat = [{"role": "user", "content": "<image>What?"}, {"role": "assistant", "content": "Noise."}]
    (tmp_path / "chats.jsonl").write_text(json.dumps({"images": ["a.png"], "messages": chat}))
    command = ["train", *flags(model_name_or_path=stock(), max_steps=1, use_cpu=True, output_dir=tmp_path / "run")]
    for seed, status in ((0, 0), (1, 1)):
        noise(20, 20, seed).save(tmp_path / "a.png")
        assert rivcot(*command, "--dataset_name", tmp_path / "chats.jsonl") == status
    row = message_row(RECORDS[0], Recipe("direct"))
    (tmp_path / "ours.jsonl").write_text(json.dumps({"images": ["a.png"], "messages": row["messages"]}))
    more = ["--dataset_name", tmp_path / "ours.jsonl", "--question_prompt", "Q: {text} {options}", "--overwrite"]
    assert rivcot(*command, *more) == 1 and "already worded" in capsys.readouterr().err
