"""A real trainer on a tiny model, whose rollouts can be steered and which keeps what it trained on."""

from unittest.mock import patch

import torch
from datasets import Dataset
from trl import GRPOConfig

from dataset_scripts.record import Record, record_features
from dataset_scripts.solution import Solution
from modeling_rivcot.generation_state import draw
from modeling_rivcot.question import Question
from rivcot import CropCollator, RivCotGRPOTrainer, load_model
from rivcot.inference.decoder import Decoder
from rivcot.training.grpo.rollouts import RolloutDecoder

from ....stripes import RECORDS

FREE = Record("free", RECORDS[2].image, Question(("Which way do they run, if any?",)), Solution(("flat",)))


def table(records=RECORDS):
    return Dataset.from_list([record.to_row() for record in records], record_features())


def config(folder, **settings):
    defaults = {"num_generations": 2, "per_device_train_batch_size": 4, "max_steps": 1, "max_completion_length": 8}
    defaults.update(use_cpu=True, bf16=False, activation_checkpointing=False, save_strategy="no", logging_steps=1)
    return GRPOConfig(str(folder), **{**defaults, "disable_tqdm": True, **settings})


def tiny(folder, **recipe):
    model = load_model(folder, dtype="float32")
    view = {"pointer_size": 64} if recipe.get("locator") == "pointer" else {}
    CropCollator(model, **{"prompt": "{question}", "box_digits": 1, **view, **recipe})
    return model


class _Steering(Decoder):
    """Takes the script's token in place of the one drawn. `drawn` has each row's chances, as `draw` got them."""

    def pick(self, rows, logits):
        choices = []
        for index, row in enumerate(rows):
            state, script = row.state, self.scripts[row.sample]
            turn = state.retrieval.turn
            text = (self.renderer.family.reply_lead if turn == 0 else "") + script[turn]
            wanted = None
            if text.startswith(state.text) and (rest := self.renderer.encode_reply(text[len(state.text) :])):
                wanted = state.allowed.index(rest[0]) if state.allowed else rest[0]
            with patch("modeling_rivcot.generation_state.draw", self.noting(row, wanted)):
                choices += super().pick([row], logits[index : index + 1])
        return choices

    def noting(self, row, wanted=None):
        def noted(chances, generators):
            (place,) = draw(chances, generators) if wanted is None else [wanted]
            self.drawn.setdefault(row, []).append(float(chances[0, place].log()))
            return [place]

        return noted


class Steered(RolloutDecoder, _Steering):
    def pick_patch(self, row, look, maps):
        with patch("rivcot.training.grpo.rollouts.draw", self.noting(row)):
            return super().pick_patch(row, look, maps)


class Watched(RivCotGRPOTrainer):
    """`scripts` has the texts of the turns, for each rollout of a group. What they leave open is sampled."""

    def __init__(self, *args, scripts=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.scripts, self.drawn, self.generated, self.trained = scripts, {}, [], []

    def _decoder(self, samples):
        decoder = super()._decoder(samples)
        if self.scripts:
            decoder.__class__, decoder.scripts, decoder.drawn = Steered, self.scripts, self.drawn
        return decoder

    def _generate(self, prompts):
        generated = super()._generate(prompts)
        self.generated.append(list(self._rollouts))
        return generated

    def _get_per_token_logps_and_entropies(self, model, *args, **kwargs):
        found = super()._get_per_token_logps_and_entropies(model, *args, **kwargs)
        if torch.is_grad_enabled():
            self.trained += zip(self._rollouts, found[0].detach(), strict=True)
        return found


def by_length(completions, **_):
    return [len(text) / 10 for text in completions]


def steered(model, folder, records, scripts, args=None, **options):
    settings = {"per_device_train_batch_size": len(scripts), "gradient_accumulation_steps": len(records)}
    settings.update(num_generations=len(scripts), max_completion_length=90, temperature=0.7)
    options = {"reward_funcs": by_length, "max_crops": 3, "fallback_weight": 0, **options}
    args = config(folder, **{**settings, **(args or {})})
    return Watched(model, args=args, train_dataset=table(records), scripts=scripts, **options)


def watching_gradients(model, reached):
    """Adds to `reached`, for each row of an update, the places whose last state gets a gradient."""

    def note(gradient):
        reached.extend(row.abs().sum(-1).nonzero().flatten().tolist() for row in gradient)

    def watch(_, __, states):
        if states.requires_grad:
            states.register_hook(note)

    return model.model.text_model.norm.register_forward_hook(watch)
