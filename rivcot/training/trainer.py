"""`SFTTrainer` with our forward pass, a learning rate for the vision tower, and checkpoints that reason."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch.utils.data import DataLoader
from transformers.trainer_utils import EvalLoopOutput
from trl import SFTTrainer

from modeling_rivcot.adapters import check_adapter
from modeling_rivcot.limits import InputError
from modeling_rivcot.renderer import IGNORED

from .arguments import wants_exam_score
from .collator import CropCollator
from .loss import supervised_loss
from .sampler import GroupedOrder
from .sharding import CompleteOptimizerState, choose_fsdp_units, keep_to_one_gpu, tower_is_in_root
from .validation import exam_score


class RivCotTrainer(SFTTrainer):
    args: Any

    def __init__(self, model: Any, data_collator: CropCollator, **kwargs: Any) -> None:
        self.core = model.get_base_model() if isinstance(model, PeftModel) else model
        keep_to_one_gpu(kwargs["args"])
        super().__init__(model, data_collator=data_collator, processing_class=self.core.renderer.tokenizer, **kwargs)
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            # With sharded weights every rank must call the tower equally often, whatever it has cached.
            data_collator.cache = None
            self._prepare_sharding()
        # In place of TRL's fused forward, which on a CPU computes logits at every position. It has to be the
        # model's `forward`, because that is what DDP, FSDP and autocast wrap.
        self.core.forward = partial(supervised_loss, self.core, data_collator.cache)
        self.model_accepts_loss_kwargs = True

    def _prepare_sharding(self) -> None:
        renderer = self.core.renderer
        takes_any_shape = False
        if self.is_fsdp_enabled:
            plugin = self.accelerator.state.fsdp_plugin
            choose_fsdp_units(plugin, self.core.get_submodule(renderer.family.language))
            takes_any_shape = tower_is_in_root(plugin, self.core.get_submodule(renderer.family.tower))
            self.add_callback(CompleteOptimizerState())
        if not takes_any_shape and renderer.scene_size != renderer.crop_size:
            raise InputError(
                "with DeepSpeed, or an FSDP config that wraps the tower's layers, all tiles must have one shape: "
                "make scene_size and crop_size equal, or use configs/accelerate/fsdp.yaml"
            )

    def evaluation_loop(
        self, dataloader: DataLoader[object], *args: object, metric_key_prefix: str = "eval", **kwargs: object
    ) -> EvalLoopOutput:
        output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        if wants_exam_score(self.args):
            tables = self.data_collator.corpus.tables
            evaluated = [tables[index][0] for index in sorted(set(self.eval_dataset["table"]))]
            output.metrics[f"{metric_key_prefix}_exam_score"] = exam_score(self.core, evaluated, self.accelerator)
        return output

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        outputs = model(**{key: value for key, value in inputs.items() if key != "tokens"})
        supervised = (inputs["labels"] != IGNORED).sum()
        loss = outputs["loss"] / (supervised if num_items_in_batch is None else num_items_in_batch)
        if num_items_in_batch is not None and self.args.average_tokens_across_devices:
            loss = loss * self.accelerator.num_processes  # the count covers all ranks, and DDP averages over them

        counts = torch.stack([outputs["right"], supervised, inputs["tokens"]])
        right, total, tokens = self.accelerator.reduce(counts, "sum").tolist()
        mode = "train" if self.model.training else "eval"
        self._total_train_tokens += tokens if mode == "train" else 0
        self._metrics[mode]["mean_token_accuracy"].append(right / total)
        self._metrics[mode]["num_tokens"] = [self._total_train_tokens]
        return (loss, outputs) if return_outputs else loss

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        args = self.args
        if args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        global_batch = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        return GroupedOrder(list(self.train_dataset["length"]), global_batch, args.sample_seed)

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is not None:
            return self.optimizer
        optimizer = super().create_optimizer(model)
        tower = set(self.core.get_submodule(self.core.renderer.family.tower).parameters())
        for group in list(optimizer.param_groups):
            if vision := [parameter for parameter in group["params"] if parameter in tower]:
                group["params"] = [parameter for parameter in group["params"] if parameter not in tower]
                optimizer.add_param_group({**group, "params": vision, "lr": self.args.vision_learning_rate})
        return optimizer

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        super()._save(output_dir, state_dict)
        if self.args.should_save and isinstance(self.model, PeftModel):  # PEFT writes the adapter alone
            self.core.save_recipe(Path(output_dir or self.args.output_dir))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        if isinstance(self.model, PeftModel):
            check_adapter(self.model, Path(resume_from_checkpoint))
        super()._load_from_checkpoint(resume_from_checkpoint, model)

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """TRL's card shows a text-generation pipeline, which does not fit. The run writes ours."""
