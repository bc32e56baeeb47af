"""The trainer in a script: its rewards, its supervised step, its reference, and what it needs of TRL."""

import inspect
import json
from dataclasses import replace

import pytest
import torch
from datasets import load_dataset
from peft import LoraConfig
from trl import GRPOTrainer, SFTConfig

from dataset_scripts.solution import Solution
from modeling_rivcot.trace import Crop, Step, Trace
from rivcot import InputError, RivCotGRPOTrainer, load_model
from rivcot.rewards import DEFAULT_REWARDS, box_iou, crop_cost, look_bonus, right_answer
from rivcot.training.grpo.log_probs import action_log_probs
from rivcot.training.grpo.trainer import _Generated

from ....stripes import RECORDS
from .trainers import FREE, Watched, config, steered, table, tiny, watching_gradients

BOX, HALF = (0.0, 0.0, 0.5, 0.5), (0.0, 0.0, 0.5, 0.25)


def trace_of(*boxes):
    steps = [Step("", box, box, fault=None if box else "it has no area") for box in boxes]
    return Trace("", None, (*steps, Step("")), "end", crops=tuple(Crop(1, box) for box in boxes))


@pytest.mark.parametrize(
    ("boxes", "correct", "solved", "gold", "expected"),
    [
        ((), True, True, (), [1, 0, 0, None]),
        ((BOX,), True, True, (BOX,), [1, 0.2, -0.05, 1]),
        ((HALF, BOX), False, True, (BOX,), [0, 0, -0.1, 0.5]),
        ((HALF,), False, False, (BOX,), [0, 0, 0, 0.5]),
        ((None,), True, True, (BOX,), [1, 0, -0.05, 0]),
        ((), False, False, (BOX,), [0, 0, 0, 0]),
    ],
)
def test_the_rewards(boxes, correct, solved, gold, expected):
    batch = {"trace": [trace_of(*boxes)], "correct": [correct], "solved": [solved]}
    batch.update(entities=[[{"label": "mark", "box": box} for box in gold]], prompts=["Which?"])
    assert [reward(**batch)[0] for reward in (right_answer, look_bonus, crop_cost, box_iou)] == pytest.approx(expected)


def test_the_window_of_a_search_is_not_rewarded():
    searched = {"search": "m", "locate": "m"}
    details = [json.dumps({"made_by": own}) for own in (searched, {**searched, "refine": "coco"}, {"locate": "owl"})]
    assert box_iou([trace_of(BOX)] * 3, [[{"box": BOX}]] * 3, details) == [None, 1, 1]


def test_a_script_adds_a_reward_and_saves_an_adapter(stock, stripes, tmp_path):
    calls = []

    def short(completions, trace, level, image, **_):
        calls.append((completions == [own.text for own in trace], level, image[0]["bytes"]))
        return [-len(text) / 10 for text in completions]

    data = load_dataset(str(stripes / "data"))
    rows = data["train"].add_column("level", ["easy"] * 8)
    model = load_model(stock("idefics3"), dtype="float32")
    trainer = RivCotGRPOTrainer(
        model,
        reward_funcs=[*DEFAULT_REWARDS, short],
        args=config(tmp_path, learning_rate=1e-2, per_device_eval_batch_size=4),
        train_dataset=rows,
        peft_config=LoraConfig(target_modules="all-linear"),
    )
    trainer.train()
    trainer.save_model()

    ((same_texts, levels, picture),) = calls
    assert same_texts and levels == ["easy"] * 4 and picture in [record.image for record in RECORDS]
    assert {"reward", "crops", "entropy", "unsolved", "rewards/short/mean"} <= set(trainer.state.log_history[0])
    assert "eval_reward" in trainer.evaluate(data["validation"].add_column("level", ["hard"] * 2))
    before, after = (load_model(folder).state_dict() for folder in (stock("idefics3"), tmp_path))
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert any("connector" in name for name in moved) and not any("vision_model" in name for name in moved)


def test_the_tower_reads_each_tile_once_and_a_group_shares_its_prompt(stock, tmp_path):
    model, tiles, tokens = tiny(stock("idefics3")), [], []
    model.model.vision_model.register_forward_hook(lambda *call: tiles.append(len(call[2].last_hidden_state)))
    model.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: tokens.append(
            int((ids[0] == model.renderer.image_id).sum()) * torch.is_inference_mode_enabled()
        )
    )
    scripts = [["Reasoning: The [0.1, 0.1, 0.2, 0.2]", "\nAnswer(s):"], ["Reasoning: It\nAnswer(s):"]] * 2
    steered(model, tmp_path, RECORDS[:1], scripts, {"beta": 0.1}).train()
    assert sum(tiles) == 2  # the scene, and a crop that two rollouts took
    assert sum(tokens) == 3 * model.renderer.largest_crop.tokens


@pytest.mark.parametrize(("record", "answer"), [(RECORDS[1], " B."), (FREE, " flat.")], ids=["options", "free"])
def test_a_group_with_no_right_rollout_learns_the_answer_and_nothing_about_looking(stock, tmp_path, record, answer):
    model, reached = tiny(stock("idefics3")), []
    renderer, record = model.renderer, replace(record, solution=Solution(record.solution.answers))
    scripts = [["Reasoning: The [0.1, 0.1, 0.2, 0.2]", "\nAnswer(s): A."], ["Reasoning: It\nAnswer(s): A."]]
    options = {"reward_funcs": DEFAULT_REWARDS, "fallback_weight": 0.5}
    trainer = steered(model, tmp_path, [record], scripts, {"learning_rate": 1e-3}, **options)
    with watching_gradients(model, reached):
        trainer.train()

    assert trainer.state.log_history[0]["unsolved"] == 1
    assert sorted(len(rollout.tiles) for rollout, _ in trainer.trained) == [1, 2]
    for (rollout, before), places in zip(trainer.trained, reached, strict=True):
        assert renderer.decode([rollout.ids[place + 1] for place in places]) == answer + renderer.family.end
        after, gold = action_log_probs(model, [rollout], 0.7)[0][0], [action.gold for action in rollout.actions]
        assert after[gold].sum() > before[: len(gold)][gold].sum()


def test_a_group_with_a_right_rollout_takes_no_supervised_step(stock, tmp_path):
    scripts = [["Reasoning: It\nAnswer(s): A."], ["Reasoning: It\nAnswer(s): B."]]
    trainer = steered(tiny(stock()), tmp_path, RECORDS[:1], scripts, reward_funcs=right_answer, fallback_weight=0.5)
    trainer.train()
    assert trainer.state.log_history[0]["reward"] == 0.5
    assert not any(action.gold for rollout, _ in trainer.trained for action in rollout.actions)


@pytest.mark.parametrize("lora", [None, LoraConfig(target_modules=["q_proj"])], ids=["full", "lora"])
def test_the_reference_stays_the_starting_model_with_its_pointer(stock, tmp_path, lora):
    def started():
        model = tiny(stock("idefics3"), locator="pointer")
        model.pointer.outputs.weight.data *= 5  # unlike a new one
        return model

    scripts = [["Reasoning: The [", "\nAnswer(s):"], ["Reasoning: The sign [", " It\nAnswer(s):"]]
    args = {"beta": 0.1, "max_steps": 2, "learning_rate": 1e-2, "num_iterations": 2}
    model = steered(started(), tmp_path, RECORDS[:1], scripts).core  # TRL has patched its `forward` once
    trainer = steered(model, tmp_path, RECORDS[:1], scripts, args, peft_config=lora)
    trainer.train()

    first, second = (entry["kl"] for entry in trainer.state.log_history[:2])
    assert first < 1e-9 and second > 1e-5
    (rollouts,) = trainer.generated
    reference, start, now = (
        action_log_probs(own, rollouts, 1)[0] for own in (trainer.ref_model, started(), trainer.core)
    )
    torch.testing.assert_close(reference, start)
    assert not torch.allclose(now, start)


def test_cut_off_rollouts_can_be_masked(stock, tmp_path):
    args = config(tmp_path, mask_truncated_completions=True, max_completion_length=3)
    trainer = Watched(tiny(stock()), args=args, train_dataset=table(), fallback_weight=0)
    trainer.train()
    assert trainer.state.log_history[0]["completions/clipped_ratio"] == 1
    assert trainer.state.log_history[0]["grad_norm"] == 0


def test_unusable_rows_are_named_and_left_out(stock, tmp_path, caplog):
    bad = [replace(RECORDS[2], solution=Solution(())), replace(RECORDS[3], image=b"no picture")]
    trainer = RivCotGRPOTrainer(tiny(stock()), args=config(tmp_path), train_dataset=table([*RECORDS[:2], *bad]))
    assert (trainer.skipped, list(trainer.train_dataset["id"])) == (2, ["0", "1"])
    assert "row 2 of train_dataset: it has no answer" in caplog.text and "row 3" in caplog.text


def test_mistakes_in_a_script(stock, tmp_path):
    model, test_split = tiny(stock()), table()
    test_split._split = "test"
    mistakes = {
        "does not take tools": {"tools": [len]},
        "must be TRL's GRPOConfig": {"args": SFTConfig(str(tmp_path), use_cpu=True)},
        "must be functions": {"reward_funcs": "someone/reward-model"},
        "use_vllm is not supported": {"args": config(tmp_path, use_vllm=True)},
        "2 reward_weights for 4": {"args": config(tmp_path, reward_weights=[1, 1])},
        "is for testing": {"train_dataset": test_split},
        "a step takes 2 questions, and there are 1": {"train_dataset": table(RECORDS[:1])},
        "must be one split": {"train_dataset": {"train": table()}},
        "per_device_eval_batch_size": {"eval_dataset": table(), "args": config(tmp_path, per_device_eval_batch_size=3)},
    }
    for message, changes in mistakes.items():
        with pytest.raises(InputError, match=message):
            RivCotGRPOTrainer(model, **{"args": config(tmp_path), "train_dataset": table(), **changes})


def test_the_private_methods_of_trl_that_we_override():
    """If this fails after an upgrade, read TRL's new source before widening the range in setup.cfg."""
    expected = {
        "_get_train_sampler": ["dataset"],
        "_generate_and_score_completions": ["inputs"],
        "_generate": ["prompts"],
        "_get_per_token_logps_and_entropies": ["model", "input_ids", "attention_mask", "logits_to_keep", "batch_size"],
        "_compute_loss": ["model", "inputs"],
    }
    overridden = {name for name in vars(RivCotGRPOTrainer) if name in vars(GRPOTrainer) and not name.startswith("__")}
    assert overridden == set(expected)
    for name, parameters in expected.items():
        assert list(inspect.signature(getattr(GRPOTrainer, name)).parameters)[1 : len(parameters) + 1] == parameters
    returned = inspect.getsource(GRPOTrainer._generate).rpartition("return (")[2]
    assert returned.replace(",", " ").split()[:-1] == list(_Generated._fields)
