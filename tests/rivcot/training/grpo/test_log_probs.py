"""GRPO trains on the very chances with which its rollouts were drawn, and on nothing but the model's choices."""

import pytest
import torch
from peft import LoraConfig

from modeling_rivcot.conversation import ANSWER_MARK
from rivcot.rewards import crops_taken

from ....stripes import RECORDS
from .trainers import FREE, Watched, config, steered, table, tiny, watching_gradients

# No crop, one, three, and a box too many, whose opener is chosen and then cut from the conversation.
SCRIPTS = [
    ["Reasoning: It is plain.\nAnswer(s):"],
    ["Reasoning: The sign [0.1, 0.2, 0.6, 0.7]", " shows stripes.\nAnswer(s):"],
    ["Reasoning: The sign [", " and the mark [", " and the mark [", " lie flat.\nAnswer(s):"],
    ["Reasoning: The sign [", " and the mark [", " and the mark [", " and the mark ["],
]


@pytest.mark.parametrize(
    ("family", "recipe"),
    [
        ("idefics3", {}),
        ("idefics3", {"locator": "pointer", "second_look": 32}),
        ("qwen2_5_vl", {"keep_aspect": True}),
        ("qwen3_vl", {"keep_aspect": True, "locator": "pointer"}),
        ("gemma4", {"locator": "pointer"}),
    ],
)
@pytest.mark.slow
def test_the_log_probabilities_trained_on_are_the_rollouts(stock, tmp_path, family, recipe):
    lora = LoraConfig(target_modules=["q_proj", "up_proj"], lora_dropout=0.5, init_lora_weights=False)
    trainer = steered(tiny(stock(family), **recipe), tmp_path, [RECORDS[0], FREE], SCRIPTS, peft_config=lora)
    trainer.train()

    drawn = {id(row.state.ids): chances for row, chances in trainer.drawn.items()}
    assert sorted(crops_taken(rollout.trace) for rollout, _ in trainer.trained) == [0, 0, 1, 1, 3, 3, 3, 3]
    for rollout, trained in trainer.trained:
        expected, count = torch.tensor(drawn[id(rollout.ids)]), len(rollout.actions)
        assert (trained[:count] - expected).abs().max() < 1e-4
        assert (torch.tensor([action.log_prob for action in rollout.actions]) - expected).abs().max() < 1e-4
        looks = crops_taken(rollout.trace) * ("locator" in recipe) * (1 + ("second_look" in recipe))
        assert sum(action.look is not None for action in rollout.actions) == looks


def test_only_the_models_own_choices_get_a_gradient(stock, tmp_path):
    model, reached = tiny(stock("idefics3")), []
    trainer = steered(model, tmp_path, [RECORDS[0]], [[*SCRIPTS[1][:1], " lie flat.\nAnswer(s): B."], SCRIPTS[0]])
    with watching_gradients(model, reached):
        trainer.train()

    ((row, rollout),) = [(i, own) for i, (own, _) in enumerate(trainer.trained) if crops_taken(own.trace)]
    ids = [*rollout.ids, model.renderer.end_id]
    # Not "Reasoning:", the crop's turn or the last full stop; nor in the box its punctuation, or a 0 that must come.
    assert model.renderer.decode([ids[place + 1] for place in reached[row]]).replace(" ", "") == (
        "Thesign[120607lieflat.\n" + ANSWER_MARK + "B"
    )


def test_a_groups_rollouts_differ_also_from_step_to_step(stock, tmp_path):
    args = config(tmp_path, max_steps=2, learning_rate=0.0)
    trainer = Watched(tiny(stock()), args=args, train_dataset=table(RECORDS[:1] * 2))
    trainer.train()
    assert len({rollout.trace.text for step in trainer.generated for rollout in step}) == 8
