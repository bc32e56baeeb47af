"""What each process of a sharded test runs: accelerate is told that two gloo processes are GPUs.

The argument is a JSON list of the keywords of `train`, one for each run.
"""

import json
import os
import sys
from unittest.mock import Mock, patch

import torch
from accelerate import DeepSpeedPlugin, DistributedType, PartialState
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor

from rivcot.training.command import train
from rivcot.training.trainer import RivCotTrainer


def check_sharded(trainer):
    """In place of `end`, which would leave the process group before the next run."""
    language = trainer.core.get_submodule(trainer.core.renderer.family.language)
    weight = next(language.layers[0].parameters())
    assert isinstance(weight, DTensor) if trainer.is_fsdp_enabled else not weight.ds_persist
    assert trainer.is_deepspeed_enabled or isinstance(language.layers[0], FSDPModule)


def as_a_large_model_on_gpus():
    """DeepSpeed would keep all of a tiny model whole, and compile a shared-memory kernel for a CPU."""
    set_up = DeepSpeedPlugin.__post_init__

    def shard_everything(plugin):
        set_up(plugin)
        plugin.deepspeed_config["zero_optimization"]["stage3_param_persistence_threshold"] = 0

    DeepSpeedPlugin.__post_init__ = shard_everything
    patch("deepspeed.comm.torch.build_shm_op", return_value=None).start()


def main():
    torch.distributed.init_process_group("gloo")
    if os.environ.get("ACCELERATE_USE_DEEPSPEED"):
        as_a_large_model_on_gpus()
    gpus = Mock(**{"accelerator.is_available.return_value": True, "cuda.is_available.return_value": False})
    with (
        patch.object(PartialState, "_prepare_backend", return_value=("gloo", DistributedType.MULTI_GPU)),
        patch.object(PartialState, "set_device", lambda state: setattr(state, "device", torch.device("cpu"))),
        patch("rivcot.training.shared_arguments.torch", gpus),
        patch.object(RivCotTrainer, "end", check_sharded),
    ):
        for settings in json.loads(sys.argv[1]):
            train(**settings)
    torch.distributed.barrier()
    # DeepSpeed and FSDP keep the process group alive, so gloo's threads outlast `destroy_process_group`. One that
    # frees a tensor while Python shuts down aborts the process. Everything is written by now, so skip the shutdown.
    os._exit(0)


if __name__ == "__main__":
    main()
