"""What a run will take, said before it starts."""

from datasets import Dataset
from transformers import PreTrainedConfig

from modeling_rivcot.modeling_rivcot import RivCotModel

from .arguments import TrainConfig
from .grpo.arguments import GrpoTrainConfig

GIB = 2**30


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
