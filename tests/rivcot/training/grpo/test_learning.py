"""Tiny models learn to look from rewards, with the supervised step off."""

from random import Random

import numpy as np
import pytest
import torch
from PIL import Image
from trl import SFTConfig

from dataset_scripts.record import Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Entity, Question
from rivcot import CropCollator, RivCotGRPOTrainer, RivCotTrainer, load_model
from rivcot.rewards import crop_cost, right_answer

from ....stripes import RECORDS, encoded
from .trainers import Watched, config, table, tiny

pytestmark = pytest.mark.slow

SEED = 0
QUESTION = Question(("Which?",), ("a", "b", "c", "d"))
MARK, DECOY = (0.7, 0.7, 0.8, 0.8), (0.2, 0.2, 0.3, 0.3)


def picture(letter):
    """A grey field with a mark of fine stripes: flat, upright, chequered or reddish. Shrunk, all four are grey."""
    y, x = np.indices((16, 16)) % 2
    fading = np.outer(np.hanning(16), np.hanning(16))  # a sharp edge would show in the scene
    stripes = fading * (2 * {"A": y, "B": x, "C": x ^ y, "D": y}[letter] - 1)
    field = np.full((160, 160, 3), 128, np.uint8)
    field[112:128, 112:128] = 128.5 + stripes[..., None] * ((120, -120, -120) if letter == "D" else 120)
    return encoded(Image.fromarray(field))


def record(letter, box=None):
    if box is None:
        return Record(letter, picture(letter), QUESTION, Solution((letter,), "It"))
    steps = (Passage("The", 0), Passage("."))
    return Record(letter, picture(letter), QUESTION, Solution((letter,), "The.", (Entity("mark", box),), steps))


ANSWERS_ALONE = [Record(letter, picture(letter), QUESTION, Solution((letter,))) for letter in "ABCD"]


@pytest.fixture(scope="module")
def guesser(stock, tmp_path_factory):
    """It can read the mark from a crop. But half of the time it takes none, and half of its crops are of the decoy."""
    folder, model = tmp_path_factory.mktemp("guesser"), tiny(stock("idefics3"), crop_growth=0.0)
    rows = table([record(letter, box) for letter in "ABCD" for box in (None, None, MARK, DECOY)])
    settings = {"max_steps": 120, "learning_rate": 4e-3, "per_device_train_batch_size": 16, "seed": SEED}
    args = SFTConfig(str(folder), use_cpu=True, bf16=False, activation_checkpointing=False, **settings)
    RivCotTrainer(model, args, train_dataset=rows).train()
    model.save_pretrained(folder / "model")
    return folder / "model"


def chance_of_looking(model):
    """The probability of the very reply that looks at the mark and then answers right. No sample's luck enters it."""
    batches = [CropCollator(model)([record(letter, MARK).to_row()]) for letter in "ABCD"]
    with torch.no_grad():
        return np.mean([(-model(**batch).loss * (batch["labels"] >= 0).sum()).exp() for batch in batches])


def after_grpo(guesser, folder, rewards):
    """Only the output head learns. In the other layers, the noise of guessed letters would move the look by chance."""
    model = load_model(guesser, dtype="float32").requires_grad_(False)
    model.lm_head.requires_grad_(True)
    settings = {"num_generations": 8, "per_device_train_batch_size": 32, "max_completion_length": 40, "seed": SEED}
    args = config(folder, max_steps=14, optim="sgd", learning_rate=0.5, scale_rewards="none", **settings)
    RivCotGRPOTrainer(model, rewards, args, train_dataset=table(ANSWERS_ALONE), fallback_weight=0).train()
    return model


def test_it_learns_to_look_from_right_answers_though_crops_cost(guesser, tmp_path):
    model = load_model(guesser, dtype="float32")
    scenes = [model.renderer.scene_tile(load_picture(own.image)).pixels for own in ANSWERS_ALONE]
    assert all(torch.equal(scene, scenes[0]) for scene in scenes)
    assert chance_of_looking(model) < 0.3

    model = after_grpo(guesser, tmp_path, [right_answer, crop_cost])
    assert chance_of_looking(model) > 0.55
    traces = model.reason([own.to_row() for own in ANSWERS_ALONE])
    assert [(trace.boxes, trace.answer) for trace in traces] == [([MARK], [letter]) for letter in "ABCD"]


def test_it_does_not_from_shuffled_rewards(guesser, tmp_path):
    rng = Random(SEED)

    def shuffled(**batch):
        rewards = np.add(right_answer(**batch), crop_cost(**batch)).tolist()
        return rng.sample(rewards, len(rewards))

    assert chance_of_looking(after_grpo(guesser, tmp_path, shuffled)) < 0.4


def test_the_pointer_learns_where_to_look_from_rewards(stock, tmp_path):
    def top_left(trace, **_):
        return [float(x1 + x2 < 1 and y1 + y2 < 1) for x1, y1, x2, y2 in (own.boxes[0] for own in trace)]

    model = tiny(stock("idefics3"), locator="pointer").requires_grad_(False)
    model.pointer.requires_grad_(True)
    args = config(
        tmp_path, num_generations=8, per_device_train_batch_size=16, max_steps=4, learning_rate=3e-3, seed=SEED
    )
    scripts = [["Reasoning: The [", "\nAnswer(s):"]] * 8
    trainer = Watched(model, top_left, args, train_dataset=table(RECORDS[:2]), scripts=scripts, fallback_weight=0)
    trainer.train()
    rewards = [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]
    assert rewards[0] < 0.6 and rewards[-1] > 0.8
