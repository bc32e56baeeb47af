"""What a model needs to train on several devices."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import FullyShardedDataParallelPlugin
from torch import nn
from torch.distributed.fsdp import FSDPModule
from torch.distributed.fsdp.wrap import transformer_auto_wrap_policy
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import MODEL_MAPPING, PreTrainedConfig, TrainerCallback, TrainingArguments

from modeling_rivcot.modeling_rivcot import RivCotModel
from modeling_rivcot.pointer import Pointer

logger = logging.getLogger(__name__)


def keep_to_one_gpu(args: TrainingArguments) -> None:
    """Without a launcher `Trainer` would use `DataParallel`, which cannot divide a batch's tiles between GPUs."""
    if args.n_gpu > 1:
        logger.warning(
            "Training on one of %d GPUs. To use all, start with `torchrun --nproc_per_node %d -m rivcot train ...`, "
            "or with your own script in place of `-m rivcot train`.",
            args.n_gpu,
            args.n_gpu,
        )
        args._n_gpu = 1


def import_parts(config: PreTrainedConfig) -> None:
    """ZeRO-3 undoes the decorators of classes that are first imported while it builds a model, so import them now."""
    for name in config.sub_configs:
        MODEL_MAPPING.get(type(getattr(config, name)), None)


def choose_fsdp_units(plugin: FullyShardedDataParallelPlugin, language: nn.Module) -> None:
    """Unless the config names others, each layer of the language model is a unit, and the tower is in the root.

    A unit is gathered on every call, by all ranks together. The tower is called once for each shape of tile, which
    differs from rank to rank, whereas the root is gathered once.
    """
    if plugin.transformer_cls_names_to_wrap is None:
        layers = language.get_submodule("layers").children()
        plugin.transformer_cls_names_to_wrap = sorted({type(layer).__name__ for layer in layers})


def tower_is_in_root(plugin: FullyShardedDataParallelPlugin, tower: nn.Module) -> bool:
    if plugin.auto_wrap_policy is not transformer_auto_wrap_policy:
        return plugin.auto_wrap_policy is None
    return not any(type(module).__name__ in plugin.transformer_cls_names_to_wrap for module in tower.modules())


def is_sharded(model: nn.Module) -> bool:
    return any(isinstance(module, FSDPModule) for module in model.modules())


@contextmanager
def root_gathered(model: nn.Module) -> Iterator[None]:
    """So that the backbone and its tower can be called without the model around them."""
    if not isinstance(model, FSDPModule):
        yield
        return
    model.unshard()
    try:
        yield
    finally:
        for module in model.modules():
            if isinstance(module, FSDPModule):
                module.reshard()


@contextmanager
def whole_pointer(model: RivCotModel) -> Iterator[nn.Module]:
    """The pointer, to train by itself. Of a sharded one each process gets a copy, and the first's is kept."""
    shards = [own for own in model.pointer.parameters() if own.requires_grad and isinstance(own, DTensor)]
    if not shards:
        yield model.pointer
        return
    pointer = Pointer(model.renderer.family.patch_features, model.config.get_text_config().hidden_size)
    for whole, shard in zip(pointer.parameters(), shards, strict=True):
        whole.data = shard.full_tensor().detach().float()
    yield pointer
    with torch.no_grad():
        for whole, shard in zip(pointer.parameters(), shards, strict=True):
            shard.copy_(distribute_tensor(whole.data.to(shard.dtype), shard.device_mesh, shard.placements))


class CompleteOptimizerState(TrainerCallback):
    """FSDP resumes only if every trainable parameter has an optimiser state, and one without a gradient has none.

    LLaVA-OneVision's features, for one, are read before the tower's last norm. One zero gradient creates the state.
    """

    def on_pre_optimizer_step(self, *_: object, optimizer: torch.optim.Optimizer, **__: object) -> None:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None and parameter not in optimizer.state:
                    parameter.grad = torch.zeros_like(parameter)
