"""`GRPOTrainer` for rollouts with crops.

TRL is shown each rollout as its actions alone, and computes the advantages, the loss and the logs from those as it
would from tokens. We supply the rollouts, and the actions' log-probabilities within the whole conversation.
"""

from collections.abc import Sequence
from copy import deepcopy
from random import Random
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from peft import PeftConfig, PeftModel, get_peft_model
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from transformers import PreTrainedModel, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import write_question
from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel

from ...rewards import DEFAULT_REWARDS, crops_taken
from ...scoring.grades import Grade
from ..model_setup import fitted_adapter, frozen_parts
from ..rows import Row, record_of, refuse_test_split
from ..sharding import keep_to_one_gpu
from ..shared_trainer import SharedTrainer, trainable_core
from .arguments import (
    FALLBACK_WEIGHT,
    MAX_CROPS,
    Reward,
    check_eval_groups,
    check_groups,
    check_own_settings,
    refuse_unsupported,
)
from .log_probs import action_log_probs
from .questions import GroupOrder, usable_rows
from .rollouts import Rollout, RolloutDecoder

_CUT_OFF = ("max_new_tokens", "context")


class _Generated(NamedTuple):
    """What TRL's `_generate` returns."""

    prompt_ids: list[list[int]]
    completion_ids: list[list[int]]
    tool_mask: list[list[int]]
    completions: list[str]
    logprobs: list[list[float]]
    sampling_mask: None
    extra_fields: dict[str, Sequence[object]]  # for the rewards
    images: None = None
    tool_images: Sequence[object] = ()


class RivCotGRPOTrainer(SharedTrainer, GRPOTrainer):
    """A `GRPOTrainer` that takes the rows of a built dataset, and whose rollouts take crops.

    It needs only pictures, questions and answers. The vision tower is frozen, and dropout is off.

    Args:
        model: A supported model, loaded in any way. It is trained in its own recipe, or else in the paper's.
        reward_funcs: Functions in TRL's convention. By default `rivcot.rewards.DEFAULT_REWARDS`.
        args: TRL's settings. `max_completion_length` counts the model's own tokens, and not those of its crops.
        train_dataset: A split of `load_dataset(NAME)`.
        eval_dataset: Another.
        peft_config: For LoRA. The pointer is trained whole, and stored in the adapter.
        max_crops: The most crops in a rollout.
        fallback_weight: In a group with no right rollout, the gold answer takes the place of each rollout's own and
            gets this advantage. 0 turns that supervised step off.
        processing_class: Accepted, and not used: the model's own tokenizer and recipe make the conversations.
        callbacks: As in `GRPOTrainer`.
        optimizers: As in `GRPOTrainer`.
    """

    args: GRPOConfig

    def __init__(
        self,
        model: PreTrainedModel | PeftModel,
        reward_funcs: Reward | Sequence[Reward] = DEFAULT_REWARDS,
        args: GRPOConfig | None = None,
        *,
        train_dataset: Dataset,
        eval_dataset: Dataset | None = None,
        peft_config: PeftConfig | None = None,
        max_crops: int = MAX_CROPS,
        fallback_weight: float = FALLBACK_WEIGHT,
        processing_class: object = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Optimizer | None, LRScheduler | None] = (None, None),
        **unsupported: object,
    ) -> None:
        if unsupported:
            raise InputError(f"RivCotGRPOTrainer does not take {', '.join(unsupported)}")
        if not isinstance(args, GRPOConfig):
            raise InputError(f"args must be TRL's GRPOConfig, not {type(args).__name__}")
        rewards = list(reward_funcs) if isinstance(reward_funcs, list | tuple) else [reward_funcs]
        if not all(callable(reward) and not isinstance(reward, nn.Module) for reward in rewards):
            raise InputError("reward_funcs must be functions, such as those of rivcot.rewards, and not models or names")
        if peft_config and isinstance(model, PeftModel):
            raise InputError("this model has an adapter already: leave out peft_config, and that one is trained")
        refuse_unsupported(args)
        check_groups(args)
        check_own_settings(args, len(rewards), max_crops, fallback_weight)
        refuse_test_split(getattr(train_dataset, "split", None))
        self.core = trainable_core(model, args, adapted=bool(peft_config))
        self.max_crops, self.fallback_weight = max_crops, fallback_weight
        self._rows: Sequence[Row] = ()  # what TRL's hooks are called about, since it hands them only text and tensors
        self._rollouts: Sequence[Rollout] = ()

        rows = usable_rows(train_dataset, "train_dataset", self.core.renderer)
        self.skipped = len(train_dataset) - len(rows)
        if len(rows) < (needed := args.generation_batch_size // args.num_generations):
            raise InputError(f"a step takes {needed} questions, and there are {len(rows)}: make the batch smaller")

        frozen = frozen_parts(self.core, tower_learns=False)
        if peft_config:
            set_seed(args.seed)
            model = get_peft_model(model, fitted_adapter(peft_config, self.core, frozen))
        for part in frozen:
            self.core.get_submodule(part).requires_grad_(False)
        # TRL would load its reference by name, or switch the adapter off. Neither need give the starting model.
        reference = _frozen_copy(self.core) if args.beta else None
        beta, args.beta = args.beta, 0.0
        args.disable_dropout, args.remove_unused_columns, args.ddp_find_unused_parameters = True, False, False
        keep_to_one_gpu(args)
        try:
            super().__init__(
                model,
                rewards,
                args,
                train_dataset=rows,
                eval_dataset=None if eval_dataset is None else self._eval_rows(eval_dataset, args),
                processing_class=self.core.renderer.tokenizer,
                callbacks=callbacks,
                optimizers=optimizers,
            )
        finally:
            self.beta = args.beta = beta
        self.ref_model = reference and reference.to(self.core.device)
        self.eos_token_ids = [self.core.renderer.end_id]

    def _eval_rows(self, table: Dataset, args: GRPOConfig) -> Dataset:
        check_eval_groups(args)
        return usable_rows(table, "eval_dataset", self.core.renderer)

    def evaluate(self, eval_dataset: Dataset | None = None, *args: object, **kwargs: object) -> dict[str, float]:
        rows = None if eval_dataset is None else self._eval_rows(eval_dataset, self.args)
        return dict(super().evaluate(rows, *args, **kwargs))

    def _get_train_sampler(self, dataset: Dataset | None = None) -> GroupOrder:
        own = super()._get_train_sampler(dataset)
        return GroupOrder(
            own.data_source, own.mini_repeat_count, own.batch_size, own.repeat_count, own.shuffle, own.seed
        )

    def _generate_and_score_completions(self, inputs: Sequence[Row]) -> dict[str, Any]:
        self._rows = inputs
        # Given a picture, TRL would have the stock processor tile it.
        texts = [{name: value for name, value in row.items() if name not in ("image", "images")} for row in inputs]
        prompts = [write_question(record_of(row).question) for row in inputs]
        batch = super()._generate_and_score_completions(
            [{**text, "prompt": prompt} for text, prompt in zip(texts, prompts, strict=True)]
        )
        return {**batch, "rollouts": list(self._rollouts)}  # TRL shuffles and divides them with the rest

    def _decoder(self, samples: int) -> RolloutDecoder:
        step = f"{self.args.seed}/{self._step}/{self.accelerator.process_index}"
        decoding = Decoding(
            max_crops=self.max_crops,
            max_new_tokens=self.max_completion_length,
            batch_size=len(self._rows),
            samples=samples,
            temperature=self.temperature,
            seed=Random(step).getrandbits(48),
        )
        return RolloutDecoder(self.core, decoding)

    def _generate(self, prompts: Sequence[str]) -> _Generated:
        training, renderer = self.model.training, self.core.renderer
        size = self.num_generations if training else self.num_generations_eval
        records = [record_of(row) for row in self._rows[::size]]
        groups = self._decoder(size).groups(records)

        rollouts: list[Rollout] = []
        correct: list[bool] = []
        solved: list[bool] = []
        for record, group in zip(records, groups, strict=True):
            right = [Grade(record, {"text": rollout.trace.text}).correct for rollout in group]
            self._log_group(group, any(right))
            supervised = training and self.fallback_weight and not any(right)
            rollouts += [rollout.corrected(record, renderer) if supervised else rollout for rollout in group]
            correct += right
            solved += [any(right)] * size
        self._rollouts = rollouts

        # TRL takes a completion that lacks the end token to be cut off. So each gets one, which is masked.
        end, traces = renderer.end_id, [rollout.trace for rollout in rollouts]
        return _Generated(
            prompt_ids=[rollout.ids[: rollout.prompt_length] for rollout in rollouts],
            completion_ids=[[*rollout.chosen_ids, end] for rollout in rollouts],
            tool_mask=[[*self._loss_mask(rollout), 0] for rollout in rollouts],
            completions=[trace.text for trace in traces],
            logprobs=[[*(action.log_prob for action in rollout.actions), 0.0] for rollout in rollouts],
            sampling_mask=None,
            extra_fields={
                "trace": traces,
                "correct": correct,
                "solved": solved,
                "image": [row["image"] for row in self._rows],
            },
        )

    def _loss_mask(self, rollout: Rollout) -> list[int]:
        masked = self.mask_truncated_completions and rollout.trace.stop_reason in _CUT_OFF
        return [int(action.gold or not masked) for action in rollout.actions]

    def _log_group(self, group: Sequence[Rollout], solved: bool) -> None:
        self._log_metric("unsolved", not solved)
        for rollout in group:
            self._log_metric("crops", crops_taken(rollout.trace))
            self._log_metric("completions/mean_length", len(rollout.actions))
            self._log_metric("completions/clipped_ratio", rollout.trace.stop_reason in _CUT_OFF)

    def _get_per_token_logps_and_entropies(
        self,
        model: nn.Module,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        **_: object,
    ) -> tuple[Tensor, Tensor, None]:
        core = model if model is self.ref_model else self.core
        size, parts = batch_size or len(self._rollouts), []
        for start in range(0, len(self._rollouts), size):
            rollouts = self._rollouts[start : start + size]
            with self.accelerator.autocast():
                both = torch.stack(action_log_probs(core, rollouts, self.temperature, model, self.pad_to_multiple_of))
            parts.append(nn.functional.pad(both, (0, logits_to_keep - both.shape[-1])))
        log_probs, entropies = torch.cat(parts, dim=1).to(input_ids.device)
        return log_probs, entropies, None

    def _compute_loss(self, model: nn.Module, inputs: dict[str, Any]) -> Tensor:
        """A fixed advantage on the gold answer's tokens gives the gradient of their cross-entropy."""
        self._rollouts = inputs["rollouts"]
        advantages = inputs["advantages"][:, None].repeat(1, inputs["completion_ids"].shape[1])
        for own, rollout in zip(advantages, self._rollouts, strict=True):
            own[[index for index, action in enumerate(rollout.actions) if action.gold]] = self.fallback_weight
        return super()._compute_loss(model, {**inputs, "advantages": advantages})


def _frozen_copy(model: RivCotModel) -> RivCotModel:
    """It shares the weights that do not learn, so under LoRA it takes next to no memory."""
    shared = [model.renderer, *(weights for weights in model.parameters() if not weights.requires_grad)]
    copied: RivCotModel = deepcopy(model, {id(part): part for part in shared})
    copied.__dict__.pop("forward", None)  # an earlier trainer's, which would call the model itself
    return copied.requires_grad_(False).eval()
