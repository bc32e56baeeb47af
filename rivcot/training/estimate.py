"""What a run will take, said as it starts."""

import logging
import math
import time
import timeit

import torch
from datasets import Dataset
from transformers import PreTrainedConfig, TrainerCallback, TrainerState

from modeling_rivcot.boxes import WHOLE
from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import Pointer, whole_view

from .arguments import TrainConfig
from .grpo.arguments import GrpoTrainConfig
from .looks import Target
from .pointer_loss import pointing_loss
from .pointer_practice import BATCH, MOST_SAMPLES
from .trainer import RivCotTrainer

logger = logging.getLogger(__name__)
GIB = 2**30
_TIMED_STEPS = 5


def memory_estimate(model: RivCotModel, args: TrainConfig, rows: Dataset) -> dict[str, float]:
    """Bytes on one device at the longest batch, without sharding and with Adam's two moments."""
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    batch, width = args.per_device_train_batch_size, 2 if args.bf16 or args.fp16 else model.dtype.itemsize

    def activations(config: PreTrainedConfig, tokens: int, kept: bool) -> float:
        layers = getattr(config, "num_hidden_layers", None) or config.depth
        layer = tokens * (14 * config.hidden_size + 4 * config.intermediate_size) * width
        if kept and args.activation_checkpointing:
            return layer + layers * tokens * config.hidden_size * width
        return layer * layers if kept else layer

    text, vision = model.config.get_text_config(), model.config.vision_config
    patches = (
        max(rows["pictures"]) * (max(model.renderer.scene_size, model.renderer.crop_size) // vision.patch_size) ** 2
    )
    return {
        "weights": sum(parameter.nbytes for parameter in model.parameters()),
        "gradients and optimiser": 3 * sum(parameter.nbytes for parameter in learning),
        "activations": activations(text, batch * max(rows["length"]), True)
        + activations(vision, batch * patches, args.vision_learning_rate > 0)
        + 3 * batch * max(rows["supervised"]) * text.vocab_size * 4,  # logits, their softmax and their gradient
    }


def plan(model: RivCotModel, args: TrainConfig, rows: Dataset, skipped: int) -> str:
    lengths, memory = list(rows["length"]), memory_estimate(model, args, rows)
    parts = ", ".join(f"{name} {size / GIB:.1f}" for name, size in memory.items())
    return (
        f"An epoch has {len(lengths):,} samples, {sum(rows['pictures']):,} pictures and {sum(lengths):,} tokens, "
        f"{sum(rows['supervised']):,} of them supervised. The longest sample has {max(lengths):,}. "
        f"Rows skipped: {skipped}. Processes: {args.world_size}. Samples in a step: {args.global_batch_size}.\n"
        f"Estimated memory on each device, before any sharding: {sum(memory.values()) / GIB:.1f} GiB ({parts})."
    )


def grpo_plan(args: GrpoTrainConfig, questions: int, skipped: int) -> str:
    return (
        f"An epoch has {questions:,} questions. {args.generation_batch_size // args.num_generations} are answered at a "
        f"time, each {args.num_generations} times. Rewards: {', '.join(args.reward_funcs or ())}. "
        f"Rows skipped: {skipped}. Processes: {args.world_size}."
    )


def _practice_seconds(trainer: RivCotTrainer, a_step: float) -> float:
    """Reading a question's states is a forward pass, a third of a training step's work. The head's steps are timed."""
    model, rows, args = trainer.core, trainer.train_dataset, trainer.args
    if not (steps := trainer.practice_steps(trainer.state.max_steps)):
        return 0
    family, hidden = model.renderer.family, model.config.get_text_config().hidden_size
    view = whole_view(family, (rows[0]["width"], rows[0]["height"]), model.recipe.pointer_size)
    patches = [side // family.vision.patch_size for side in view.shape.size]
    with torch.random.fork_rng(devices=[]), trainer.accelerator.autocast():
        pointer = Pointer(family.patch_features, hidden).to(args.device).eval()
        look = torch.zeros(*patches, family.patch_features, device=args.device), torch.zeros(hidden), view
        a_look = min(timeit.repeat(lambda: pointing_loss(pointer, *look, Target(WHOLE, (), ())).backward(), number=1))
    questions = min(list(rows["copy"]).count(0), MOST_SAMPLES, steps * BATCH)
    return float(questions * a_step / args.global_batch_size / 3 + steps * (BATCH + 1) * a_look)


class TimeEstimate(TrainerCallback):
    """Says once how long the rest of a run will take, the pointer's practice included."""

    def __init__(self, trainer: RivCotTrainer) -> None:
        self._trainer, self._ends = trainer, list[float]()

    def on_step_end(self, args: TrainConfig, state: TrainerState, *_: object, **__: object) -> None:
        self._ends.append(time.perf_counter())
        if len(self._ends) - 1 == (timed := min(_TIMED_STEPS, max(state.max_steps - 1, 1))):  # the first step is slow
            a_step = (self._ends[-1] - self._ends[0]) / timed
            seconds = (state.max_steps - state.global_step) * a_step + _practice_seconds(self._trainer, a_step)
            logger.info("By its first steps, this run will take about %d min more.", math.ceil(seconds / 60) or 1)
