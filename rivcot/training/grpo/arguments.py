"""The settings of a GRPO run, and those of TRL's that rollouts with crops cannot have."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from trl import GRPOConfig

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.limits import InputError

from ...rewards import DEFAULT_REWARDS
from ...settings import setting
from ..shared_arguments import RunConfig, uses_deepspeed, uses_fsdp

Reward = Callable[..., Sequence[float | None]]
MAX_CROPS, FALLBACK_WEIGHT = 4, 0.5
_BUILT_IN: dict[str, Reward] = {reward.__name__: reward for reward in DEFAULT_REWARDS}
# Each reason with the settings that must keep TRL's default because of it.
_REFUSED = {
    "the rollouts come from our own decoder": (
        "use_vllm",
        "use_transformers_continuous_batching",
        "generation_kwargs",
        "chat_template_kwargs",
        "cache_implementation",
        "max_tool_calling_iterations",
    ),
    "rollouts are sampled by temperature alone": ("top_p", "top_k", "min_p", "repetition_penalty"),
    "the log-probabilities come from the model's own layers": ("use_liger_kernel", "cast_lm_head_to_fp32"),
    "the reference is always the starting model": ("sync_ref_model",),
}
_CHOICES = {
    "loss_type": ("dapo", "grpo", "dr_grpo", "bnpo", "cispo", "sapo", "luspo", "vespo"),
    "scale_rewards": ("none", "group", "batch", True, False),
    "importance_sampling_level": ("token", "sequence"),
    "multi_objective_aggregation": ("sum_then_normalize", "normalize_then_sum"),
}


def refuse_unsupported(args: GRPOConfig) -> None:
    """TRL would ignore these settings, or find a wrong one only after the first rollouts."""
    for reason, names in _REFUSED.items():
        for name in names:
            if getattr(args, name) != getattr(GRPOConfig, name):
                raise InputError(f"{name} is not supported for GRPO with crops: {reason}")
    for name, choices in _CHOICES.items():
        if getattr(args, name) not in choices:
            named = ", ".join(choice for choice in choices if isinstance(choice, str))
            raise InputError(f"unknown {name} {getattr(args, name)!r}; choose from {named}")
    if uses_fsdp(args) or uses_deepspeed(args):
        raise InputError("GRPO needs the whole model on each device, so not FSDP or DeepSpeed: use torchrun and LoRA")
    if not 0 < args.temperature <= 100:
        raise InputError("temperature must be above 0, or a group's rollouts would be the same, and at most 100")
    if not 1 <= (args.max_completion_length or 0) <= 2**15:
        raise InputError(f"max_completion_length must be from 1 to {2**15}, not {args.max_completion_length}")
    metric = args.metric_for_best_model or ("loss" if args.load_best_model_at_end else "reward")
    if not metric.removeprefix("eval_").startswith("reward"):
        raise InputError(f"in GRPO, metric_for_best_model is reward or rewards/NAME/mean, not {metric}")
    if args.beta < 0:
        raise InputError("beta must not be negative")


def check_groups(args: GRPOConfig) -> None:
    """A group stays on one device, where its rollouts share the prompt's cache."""
    size = args.per_device_train_batch_size * (args.steps_per_generation or args.gradient_accumulation_steps)
    if size % args.num_generations:
        raise InputError(
            f"each device makes {size} rollouts at a time (per_device_train_batch_size times "
            f"gradient_accumulation_steps), which must be a multiple of num_generations, {args.num_generations}"
        )


def check_eval_groups(args: GRPOConfig) -> None:
    group = args.num_generations_eval or args.num_generations
    if args.per_device_eval_batch_size % group:
        raise InputError(f"per_device_eval_batch_size must be a multiple of the rollouts of a question, {group}")


def check_own_settings(args: GRPOConfig, rewards: int, max_crops: int, fallback_weight: float) -> None:
    Decoding(max_crops=max_crops)
    if not 0 <= fallback_weight < math.inf:
        raise InputError(f"fallback_weight must be 0 or more, not {fallback_weight}")
    if not rewards:
        raise InputError("reward_funcs is empty")
    if args.reward_weights is not None and len(args.reward_weights) != rewards:
        raise InputError(f"there are {len(args.reward_weights)} reward_weights for {rewards} reward_funcs")


def find_reward(name: str) -> Reward:
    """One of ours, or `module.function`. The module is installed, or lies in the working directory."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    module, _, function = name.rpartition(".")
    if not module or module.startswith("."):
        raise InputError(f"unknown reward {name!r}; give one of {', '.join(_BUILT_IN)}, or module.function")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found = getattr(import_module(module), function, None)
    except ImportError as error:
        raise InputError(f"the reward {name} cannot be imported: {error}") from None
    if not callable(found):
        raise InputError(f"the module {module} has no function {function}")
    return found


@dataclass
class GrpoTrainConfig(RunConfig, GRPOConfig):
    """`GRPOConfig`, with what rollouts with crops add to it."""

    reward_funcs: list[str] | None = setting(
        None, f"Rewards: any of {', '.join(_BUILT_IN)} (the default is all), or your own as module.function."
    )
    max_crops: int = setting(MAX_CROPS, "The most crops in a rollout.")
    fallback_weight: float = setting(
        FALLBACK_WEIGHT, "How much the gold answer counts in a group with no right rollout. 0: no supervised step."
    )

    def __post_init__(self) -> None:
        names = [self.reward_funcs] if isinstance(self.reward_funcs, str) else self.reward_funcs
        self.reward_funcs = list(_BUILT_IN) if names is None else names
        if not isinstance(self.reward_funcs, list) or not all(isinstance(name, str) for name in self.reward_funcs):
            raise InputError("reward_funcs takes names, such as module.function. Give functions to RivCotGRPOTrainer")
        check_own_settings(self, len(self.rewards()), self.max_crops, self.fallback_weight)
        refuse_unsupported(self)
        if self.generation_batch_size is None and self.num_generations > 0:
            check_groups(self)  # ahead of TRL, whose message names a setting that the user has not made
        super().__post_init__()
        check_groups(self)

    def rewards(self) -> list[Reward]:
        return [find_reward(name) for name in self.reward_funcs or ()]
