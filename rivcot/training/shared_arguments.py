"""The settings that supervised training and GRPO share."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from transformers import TrainingArguments
from transformers.integrations import get_reporting_integration_callbacks

from modeling_rivcot.limits import InputError

from ..settings import setting

if TYPE_CHECKING:  # as a real base, its defaults would replace TRL's
    from transformers import TrainingArguments as _Arguments
else:
    _Arguments = object


@dataclass
class DatasetArguments:
    dataset_name: list[str] | None = setting(None, "Built datasets or conversations: folders, files or Hub names.")
    dataset_config: str | None = setting(None, "The config that holds the conversations, such as rivcot.")
    dataset_train_split: str = setting("train", "The split to train on.")
    dataset_test_split: str = setting("validation", "The split to evaluate on, if eval_strategy is set.")
    copies: list[int] | None = setting(None, "How often each row occurs in an epoch: one number, or one per dataset.")

    def __post_init__(self) -> None:
        if not self.dataset_name:
            raise InputError("set dataset_name to a dataset that `rivcot build` wrote, or to conversations")
        self.dataset_name = [self.dataset_name] if isinstance(self.dataset_name, str) else self.dataset_name
        if not isinstance(self.dataset_name, list) or not all(isinstance(name, str) for name in self.dataset_name):
            raise InputError(
                "dataset_name takes the folder or Hub name of a built dataset, or a list of them. "
                "To train on a dataset that you have loaded, use RivCotTrainer"
            )
        copies = [self.copies] if isinstance(self.copies, int) else self.copies or [1]
        self.copies = copies * len(self.dataset_name) if len(copies) == 1 else copies
        if len(self.copies) != len(self.dataset_name) or min(self.copies) < 1:
            raise InputError("copies must be one positive number, or one for each dataset")


def uses_fsdp(args: TrainingArguments) -> bool:
    return bool(args.fsdp) or os.environ.get("ACCELERATE_USE_FSDP") == "true"


def uses_deepspeed(args: TrainingArguments) -> bool:
    return bool(args.deepspeed) or os.environ.get("ACCELERATE_USE_DEEPSPEED") == "true"


def _check_reporters(names: list[str]) -> None:
    try:
        for callback in get_reporting_integration_callbacks(names):
            callback()  # it raises if its package is missing
    except (ValueError, RuntimeError, ImportError) as error:
        raise InputError(f"report_to: {error}") from None


@dataclass
class RunConfig(_Arguments):
    """Stands before a config of TRL's among the bases of ours, and fits its defaults to the machine."""

    if TYPE_CHECKING:  # inherited
        bf16: bool | None
        activation_checkpointing: bool | None
        ddp_find_unused_parameters: bool | None

    adapter_dtype: str | None = setting(None, "Store the finished LoRA adapter as float16 or bfloat16.")
    overwrite: bool = setting(False, "Empty an output_dir that holds anything but this run, or its edited files.")

    def __post_init__(self) -> None:
        if self.adapter_dtype not in (None, "float16", "bfloat16"):
            raise InputError(f"adapter_dtype must be float16 or bfloat16, not {self.adapter_dtype}")
        if not torch.accelerator.is_available():
            self.use_cpu = True
        if self.bf16 is None:
            self.bf16 = not (self.fp16 or self.use_cpu) and torch.cuda.is_available() and torch.cuda.is_bf16_supported()
        if self.use_cpu:
            if uses_fsdp(self) or uses_deepspeed(self):
                sharding = "FSDP" if uses_fsdp(self) else "DeepSpeed"
                raise InputError(f"{sharding} needs GPUs; on a CPU accelerate would quietly train without it")
            self.dataloader_pin_memory = False
            if self.activation_checkpointing is None and self.gradient_checkpointing is None:
                self.activation_checkpointing = False
        super().__post_init__()
        _check_reporters(self.report_to)
