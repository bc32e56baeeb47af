"""What our two trainers share."""

from pathlib import Path
from typing import TYPE_CHECKING

from accelerate.data_loader import DataLoaderShard
from peft import PeftModel
from torch import nn
from transformers import PreTrainedModel, TrainingArguments

from modeling_rivcot.checkpoints import check_adapter, refuse_loose_adapter
from modeling_rivcot.modeling_rivcot import RivCotModel

from ..outputs.bases import register_adapter
from .base_guard import guard_base, refuse_own_base
from .recipes import with_recipe

if TYPE_CHECKING:  # at run time, each trainer supplies one of TRL's
    from transformers import Trainer as _Trainer
else:
    _Trainer = object


def trainable_core(model: PreTrainedModel | PeftModel, args: TrainingArguments, adapted: bool) -> RivCotModel:
    """The model under any adapter, in its recipe. `adapted` says that it is about to get an adapter."""
    core = with_recipe(model, {})
    if not isinstance(model, PeftModel):
        refuse_loose_adapter(model)
    if adapted or isinstance(model, PeftModel):
        refuse_own_base(core, args.output_dir)
        register_adapter(Path(args.output_dir))
    if args.hub_private_repo is None:
        args.hub_private_repo = True
    return core


class SharedTrainer(_Trainer):
    """Stands before a trainer of TRL's among the bases of ours."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(self.model, PeftModel):  # the adapter may have been added just now
            guard_base(self.model)

    def _run_epoch(self, *, epoch: int, train_dataloader: DataLoaderShard, **others: object) -> None:
        """Mends two faults of a run that resumes in the middle of an epoch."""
        if self.state.global_step >= self.state.max_steps:  # it would take one step more than `max_steps`
            return
        # With several processes, the loader that skips the finished batches would not tell the sampler the epoch.
        train_dataloader.set_epoch(epoch)
        super()._run_epoch(epoch=epoch, train_dataloader=train_dataloader, **others)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        if isinstance(self.model, PeftModel):
            check_adapter(self.model, Path(resume_from_checkpoint))
        super()._load_from_checkpoint(resume_from_checkpoint, model)

    def _save(self, output_dir: str | None = None, state_dict: object = None) -> None:
        super()._save(output_dir, state_dict)
        Path(output_dir or self.args.output_dir, "training_args.bin").unlink(missing_ok=True)  # it can hold a token

    def create_model_card(self, *args: object, **kwargs: object) -> None:
        """TRL's card shows a text-generation pipeline, which does not fit. `rivcot train` writes ours."""
