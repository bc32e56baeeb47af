"""`SFTTrainer` for conversations with crops."""

import shutil
import uuid
import weakref
from pathlib import Path

import torch
from datasets import Dataset
from peft import PeftConfig, PeftModel
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Sampler
from transformers import PreTrainedModel, TrainerCallback
from transformers.trainer_utils import EvalLoopOutput, TrainOutput
from trl import SFTConfig, SFTTrainer

from modeling_rivcot.limits import InputError
from modeling_rivcot.renderer import IGNORED

from .arguments import fit_to_crops, sample_seed, wants_exam_score
from .collator import Batch, CorpusCollator, CropCollator
from .conversations import fitted
from .corpus import Corpus, Source, undecoded
from .features import FeatureCache
from .loss import supervised_loss
from .model_setup import fitted_adapter, frozen_parts
from .pointer_practice import default_steps, exercises_of, practise
from .recipes import formats_open_to, with_recipe
from .rows import is_conversation, refuse_test_split
from .sampler import GroupedOrder
from .samples import Augmentation
from .sharding import (
    CompleteOptimizerState,
    choose_fsdp_units,
    keep_to_one_gpu,
    root_gathered,
    tower_is_in_root,
    whole_pointer,
)
from .shared_trainer import SharedTrainer, trainable_core
from .validation import exam_score


class RivCotTrainer(SharedTrainer, SFTTrainer):
    """An `SFTTrainer` that takes conversations or the rows of a built dataset, and whose checkpoints reason.

    It checks every row before it starts, encodes each picture once, and computes logits only where there is a loss.
    With `metric_for_best_model="exam_score"`, each evaluation also answers the questions of `eval_dataset`.

    Args:
        model: A supported model, loaded in any way. It is trained in its own recipe, or else in the paper's.
        args: TRL's settings. Nothing is truncated: a `max_length` that you set refuses longer rows.
        train_dataset: A split of `load_dataset(NAME)`, or rows with `messages` and `images`.
        eval_dataset: Another.
        peft_config: For LoRA.
        data_collator: Not needed. `CropCollator(model, ...)` can be given to set keys of the recipe.
        processing_class: Accepted, and not used: the model's own tokenizer and recipe make the batches.
        vision_learning_rate: The vision tower's rate. 0 freezes it.
        cache_features: Keep a frozen tower's output in `output_dir` while training lasts.
        pointer_steps: With `locator="pointer"`: how many steps the pointer takes alone, after the language model's.
        callbacks: As in `SFTTrainer`.
        optimizers: As in `SFTTrainer`.
    """

    args: SFTConfig
    optimizer: Optimizer | None

    def __init__(
        self,
        model: PreTrainedModel | PeftModel,
        args: SFTConfig,
        *,
        train_dataset: Dataset,
        eval_dataset: Dataset | None = None,
        peft_config: PeftConfig | None = None,
        data_collator: CropCollator | CorpusCollator | None = None,
        processing_class: object = None,
        vision_learning_rate: float = 0.0,
        cache_features: bool = True,
        pointer_steps: int | None = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Optimizer | None, LRScheduler | None] = (None, None),
    ) -> None:
        if not isinstance(args, SFTConfig):
            raise InputError(f"args must be TRL's SFTConfig, not {type(args).__name__}")
        if not isinstance(data_collator, CropCollator | CorpusCollator | None):
            raise InputError("RivCotTrainer collates by itself; for a collator of your own, use SFTTrainer")
        if vision_learning_rate < 0:
            raise InputError("vision_learning_rate must not be negative")
        if pointer_steps is not None and pointer_steps < 0:
            raise InputError("pointer_steps must not be negative")
        fit_to_crops(args)
        if isinstance(train_dataset, Dataset) and is_conversation(train_dataset.column_names):
            formats = data_collator.formats if isinstance(data_collator, CropCollator) else formats_open_to(model, {})
            recipe = fitted(with_recipe(model, {}).recipe, undecoded(train_dataset), formats)
            with_recipe(model, {"format": recipe.format, "own_wording": recipe.own_wording})
        self.core = trainable_core(model, args, adapted=bool(peft_config))
        if pointer_steps and not self.core.recipe.heads and not isinstance(data_collator, CorpusCollator):
            raise InputError('pointer_steps would do nothing without locator="pointer"')
        self._vision_learning_rate, self._pointer_steps = vision_learning_rate, pointer_steps
        self._scratch = Path(args.output_dir) / f"_cache-{uuid.uuid4().hex}"  # of its own, so never another model's
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)

        if isinstance(data_collator, CorpusCollator):  # `rivcot train` has made the rows, with its augmentation
            self.corpus, self._collator = data_collator.corpus, data_collator
        else:
            refuse_test_split(getattr(train_dataset, "split", None))
            # TRL's default is no wish of the user's. A 1024 that they have typed is another object.
            max_length = None if args.max_length is SFTConfig.max_length else args.max_length
            self.corpus = Corpus(self.core.renderer, sample_seed(args), max_length)
            cache = FeatureCache(self._scratch) if cache_features and not vision_learning_rate else None
            self._collator = CorpusCollator(self.corpus, cache)
            train_dataset = self._rows(train_dataset, "train_dataset")
            eval_dataset = None if eval_dataset is None else self._rows(eval_dataset, "eval_dataset")

        if wants_exam_score(args) and any(is_conversation(table.column_names) for table in self.corpus.tables):
            raise InputError("exam_score needs a dataset's records, and conversations have no answers to score")
        if args.ddp_find_unused_parameters is None:  # a tower's last layers can lie past the features that are read
            args.ddp_find_unused_parameters = vision_learning_rate > 0
        if len(set(getattr(self.core, "hf_device_map", {}).values())) < 2:  # or else the model spans the GPUs
            keep_to_one_gpu(args)
        frozen = frozen_parts(self.core, tower_learns=vision_learning_rate > 0)
        super().__init__(
            model,
            args,
            data_collator=self._collator,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=self.core.renderer.tokenizer,
            callbacks=callbacks,
            optimizers=optimizers,
            peft_config=peft_config and fitted_adapter(peft_config, self.core, frozen),
        )
        for part in frozen:
            self.core.get_submodule(part).requires_grad_(False)
        self.model_accepts_loss_kwargs = True
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            self._prepare_sharding()

    @property
    def skipped(self) -> int:
        return self.corpus.skipped

    def _rows(self, table: Dataset, name: str) -> Dataset:
        if not isinstance(table, Dataset):
            raise InputError(f'{name} must be one split, such as `load_dataset(NAME)["train"]`, and not streamed')
        return self.corpus.add([Source(name, table)], Augmentation())

    def _prepare_sharding(self) -> None:
        """Ranks gather sharded weights together, so each must call a sharded module equally often."""
        self._collator.cache = None
        renderer = self.core.renderer
        takes_any_shape = False
        if self.is_fsdp_enabled:
            plugin = self.accelerator.state.fsdp_plugin
            choose_fsdp_units(plugin, self.core.get_submodule(renderer.family.language))
            takes_any_shape = tower_is_in_root(plugin, self.core.get_submodule(renderer.family.tower))
            self.add_callback(CompleteOptimizerState())
        if renderer.recipe.heads and not (takes_any_shape and plugin.fsdp_version == 2):
            raise InputError("the pointer trains with DDP or with configs/accelerate/fsdp.yaml, and not with DeepSpeed")
        varied = renderer.recipe.keep_aspect or renderer.scene_size != renderer.crop_size or self.corpus.small_scenes
        if varied and not takes_any_shape:
            raise InputError(
                "with DeepSpeed, or an FSDP config that wraps the tower's layers, all tiles must have one shape: set "
                "keep_aspect to false, make scene_size and crop_size equal and drop small_scenes, or use "
                "configs/accelerate/fsdp.yaml"
            )

    def practice_steps(self, model_steps: int) -> int:
        if not self.core.recipe.heads:
            return 0
        return default_steps(model_steps) if self._pointer_steps is None else self._pointer_steps

    def train(self, *args: object, **kwargs: object) -> TrainOutput:
        try:
            output = super().train(*args, **kwargs)
            if steps := self.practice_steps(self.state.global_step):
                cache = self._collator.cache or FeatureCache(self._scratch)
                with root_gathered(self.model):
                    exercises = exercises_of(self.core, self.corpus, self.train_dataset, cache, steps, self.accelerator)
                with whole_pointer(self.core) as pointer:
                    confidence = practise(
                        pointer, exercises, self.core, cache, steps, self.corpus.seed, self.accelerator
                    )
                self.core.renderer.recipe = self.core.recipe.changed(confidence)
                self.core.config.rivcot = self.core.recipe.to_dict()
            return output
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def evaluate(self, eval_dataset: Dataset | None = None, *args: object, **kwargs: object) -> dict[str, float]:
        if eval_dataset is not None and eval_dataset is not self.eval_dataset:
            eval_dataset = self._rows(eval_dataset, "eval_dataset")
        return dict(super().evaluate(eval_dataset, *args, **kwargs))

    def evaluation_loop(
        self, dataloader: DataLoader[object], *args: object, metric_key_prefix: str = "eval", **kwargs: object
    ) -> EvalLoopOutput:
        output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        if wants_exam_score(self.args):
            rows: Dataset = dataloader.dataset
            tables = [self.corpus.tables[index] for index in sorted(set(rows["table"]))]
            output.metrics[f"{metric_key_prefix}_exam_score"] = exam_score(self.core, tables, self.accelerator)
        return output

    def compute_loss(
        self, model: nn.Module, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Tensor | None = None
    ) -> Tensor | tuple[Tensor, dict[str, Tensor]]:
        """In place of TRL's fused loss, which on a CPU computes logits at every position."""
        with self.accelerator.autocast():  # to fill the cache, the tower runs outside the wrapped model
            outputs = supervised_loss(self.core, self._collator.cache, **inputs, wrapped=model)
        supervised = (inputs["labels"] != IGNORED).sum()
        loss = outputs["loss"] / (supervised if num_items_in_batch is None else num_items_in_batch)
        if num_items_in_batch is not None and self.args.average_tokens_across_devices:
            loss = loss * self.accelerator.num_processes  # the count covers all ranks, and DDP averages over them

        counts = torch.stack([outputs["right"], supervised, inputs["attention_mask"].sum()])
        right, total, tokens = self.accelerator.reduce(counts, "sum").tolist()
        mode = "train" if self.model.training else "eval"
        self._total_train_tokens += tokens if mode == "train" else 0
        self._metrics[mode]["mean_token_accuracy"].append(right / total)
        self._metrics[mode]["num_tokens"] = [self._total_train_tokens]
        return (loss, outputs) if return_outputs else loss

    def _get_train_sampler(self, train_dataset: Dataset | None = None) -> Sampler[int] | None:
        args = self.args
        if args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        global_batch = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        return GroupedOrder(list(self.train_dataset["length"]), global_batch, sample_seed(args))

    def create_optimizer(self, model: nn.Module | None = None) -> Optimizer:
        if self.optimizer is not None:
            return self.optimizer
        optimizer: Optimizer = super().create_optimizer(model)
        tower = set(self.core.get_submodule(self.core.renderer.family.tower).parameters())
        for group in list(optimizer.param_groups):
            if vision := [parameter for parameter in group["params"] if parameter in tower]:
                group["params"] = [parameter for parameter in group["params"] if parameter not in tower]
                optimizer.add_param_group({**group, "params": vision, "lr": self._vision_learning_rate})
        return optimizer
