"""One training run, from its settings to a folder that reasons."""

import hashlib
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import torch
from datasets import Dataset, concatenate_datasets
from peft import PeftModel
from safetensors.torch import load_file, save_file

from modeling_rivcot.checkpoints import ADAPTER_WEIGHTS
from modeling_rivcot.limits import InputError
from modeling_rivcot.modeling_rivcot import RivCotModel

from ..hub.cards import origin_of, write_card
from ..hub.uploads import prepare, push, repository_name
from ..outputs.bases import bases_of
from ..outputs.claims import refuse_sources
from ..outputs.resuming import OccupiedError, WorkFolder, empty, entries
from ..outputs.writing import writing_weights
from ..resources import model_identity, model_source, public_name
from .arguments import DataArguments, Settings, sample_seed
from .checkpoints import Run, abandoned, describe, finished_result, named_checkpoint, record_run, starting_point
from .collator import CorpusCollator
from .corpus import Corpus
from .estimate import TimeEstimate, grpo_plan, plan
from .features import FeatureCache
from .fitting import fit_to_data
from .grpo.arguments import GrpoTrainConfig
from .model_setup import prepare_model
from .rows import refuse_test_split
from .samples import Augmentation
from .sources import OpenedSplit, open_rows
from .trainer import RivCotTrainer

if TYPE_CHECKING:
    from .grpo.trainer import RivCotGRPOTrainer

logger = logging.getLogger(__name__)
SCRATCH = "_cache"
Splits = list[OpenedSplit]
Trainer: TypeAlias = "RivCotTrainer | RivCotGRPOTrainer"


@dataclass(frozen=True)
class TrainResult:
    """What a finished run left."""

    output_dir: Path  # `load_model` opens it
    steps: int
    loss: float | None  # the last training loss that was logged, or the mean of a run too short to log one
    samples: int  # in an epoch
    skipped: int  # rows that could not be used
    # With `metric_for_best_model`: its best value, and the checkpoint that has it.
    best_metric: float | None = None
    best_checkpoint: Path | None = None


def _digest(splits: Splits) -> str:
    digest = hashlib.sha256()
    for split in splits:
        digest.update(split.digest().encode())
    return digest.hexdigest()


def _feature_cache(settings: Settings, model: RivCotModel | PeftModel, scratch: Path) -> FeatureCache | None:
    args, options, renderer = settings.training, settings.model, model.renderer
    if args.vision_learning_rate > 0 or not args.cache_features:
        return None
    if not args.features_dir:
        return FeatureCache(scratch / "features")
    tower = model_identity(model_source(options.model_name_or_path)), options.model_revision, model.dtype
    depth = renderer.recipe.pointer_depth
    shared = repr((tower, args.bf16, args.fp16, renderer.scene_size, renderer.crop_size, depth))
    return FeatureCache(Path(args.features_dir) / hashlib.sha256(shared.encode()).hexdigest()[:16])


def _joined(splits: Splits, scratch: Path) -> Dataset:
    sources = [split.source(scratch) for split in splits]
    return concatenate_datasets([source.table for source in sources for _ in range(source.copies)])


def _grpo_trainer(
    args: GrpoTrainConfig, model: RivCotModel | PeftModel, train_splits: Splits, eval_splits: Splits, scratch: Path
) -> "RivCotGRPOTrainer":
    from .grpo.trainer import RivCotGRPOTrainer  # which takes seconds that a supervised run need not spend

    with args.main_process_first(desc="reading the datasets"):
        rows, eval_rows = _joined(train_splits, scratch), _joined(eval_splits, scratch) if eval_splits else None
    return RivCotGRPOTrainer(
        model,
        args.rewards(),
        args,
        train_dataset=rows,
        eval_dataset=eval_rows,
        max_crops=args.max_crops,
        fallback_weight=args.fallback_weight,
    )


def build_trainer(settings: Settings, model: RivCotModel | PeftModel, train_splits: Splits, scratch: Path) -> Trainer:
    data, args = settings.data, settings.training
    evaluated = [split.name for split in train_splits] if args.eval_strategy != "no" else []
    eval_splits = [
        OpenedSplit(name, open_rows(name, data.dataset_config, data.dataset_test_split)) for name in evaluated
    ]
    if isinstance(args, GrpoTrainConfig):
        return _grpo_trainer(args, model, train_splits, eval_splits, scratch)
    assert isinstance(data, DataArguments)
    corpus = Corpus(model.renderer, sample_seed(args), args.max_length)
    with args.main_process_first(desc="reading the datasets"):
        rows = corpus.add([split.source(scratch) for split in train_splits], data)
        eval_sources = [split.source(scratch) for split in eval_splits]
        eval_rows = corpus.add(eval_sources, Augmentation()) if eval_sources else None
    return RivCotTrainer(
        model,
        args,
        train_dataset=rows,
        eval_dataset=eval_rows,
        data_collator=CorpusCollator(corpus, _feature_cache(settings, model, scratch), args.box_guidance),
        vision_learning_rate=args.vision_learning_rate,
        pointer_steps=args.pointer_steps,
    )


def _work_folder(settings: Settings) -> WorkFolder:
    args = settings.training
    model = Path(model_source(settings.model.model_name_or_path))
    models = [model, *bases_of(model)]
    refuse_sources(Path(args.output_dir), models)
    named = [*(settings.data.dataset_name or []), *models, settings.config, args.resume_from_checkpoint]
    return WorkFolder(Path(args.output_dir), [Path(str(name)) for name in named if name], args.overwrite)


def _open_splits(settings: Settings) -> Splits:
    data, args = settings.data, settings.training
    refuse_test_split(data.dataset_train_split)
    sources = zip(data.dataset_name or [], data.copies or [], strict=True)
    with args.main_process_first(desc="opening the datasets"):
        splits = [
            OpenedSplit(name, open_rows(name, data.dataset_config, data.dataset_train_split), n) for name, n in sources
        ]
    if isinstance(data, DataArguments) and data.fit_to_data:
        fit_to_data(settings, splits)
    if all(isinstance(split.rows, Dataset) for split in splits):
        wished = [name for name, value in vars(data).items() if value and name in vars(Augmentation())]
        if idle := [name for name in wished if not settings.is_built_in(name)]:
            raise InputError(f"{idle[0]} changes a dataset's records, and would do nothing to conversations")
    return splits


def _prepare(settings: Settings, work: WorkFolder, splits: Splits, run: Run) -> tuple[Trainer, Path | None]:
    """The trainer, and the checkpoint that it starts from."""
    args, folder = settings.training, work.path
    conversations = [split.rows for split in splits if isinstance(split.rows, Dataset)]
    with args.main_process_first(desc="opening the output folder"):
        try:
            checkpoint, occupied = starting_point(folder, run), False
        except OccupiedError as error:
            work.refuse_emptying(error)
            checkpoint, occupied = named_checkpoint(run), True
    # The model and every row are checked before anything is deleted.
    model, scratch = prepare_model(settings, checkpoint, conversations), folder / SCRATCH
    is_new = args.should_save and not scratch.exists()
    with args.main_process_first(desc="recording the run"):
        if args.should_save and not entries(folder):
            record_run(folder, run)
    try:
        trainer = build_trainer(settings, model, splits, scratch)
    except InputError:
        if is_new:
            shutil.rmtree(scratch, ignore_errors=True)
        raise
    with args.main_process_first(desc="clearing the output folder"):
        if args.should_save:
            if occupied:
                empty(folder, spared=scratch)
            for later in abandoned(folder, checkpoint, run):
                shutil.rmtree(later)
            if checkpoint is None or run["resume_from_checkpoint"]:  # they may be another model's
                shutil.rmtree(scratch / "features", ignore_errors=True)
            record_run(folder, run)
    return trainer, checkpoint


def run_training(settings: Settings) -> TrainResult:
    work = _work_folder(settings)
    args, publishes = settings.training, settings.training.push_to_hub and settings.training.should_save
    repo_id = publishes and repository_name(args.hub_model_id or work.path.resolve().name, args.hub_token)
    args.push_to_hub = False  # `Trainer` would make a public repository, and send all that lies in the folder
    with work.held(), writing_weights(work.path):
        splits = _open_splits(settings)
        run = describe(settings, _digest(splits))
        result = _finished(settings, run) or _train(settings, *_prepare(settings, work, splits, run), run)
    if repo_id:
        logger.info(
            "Pushed to %s.", push(prepare(work.path, repo_id), args.hub_private_repo is False, args.hub_token)[0]
        )
    return result


def _finished(settings: Settings, run: Run) -> TrainResult | None:
    folder = Path(settings.training.output_dir)
    if not (noted := finished_result(folder, run)):
        return None
    logger.info("%s holds this run, finished.", folder)
    settings.training.distributed_state.destroy_process_group()
    best = noted["best_checkpoint"]
    return TrainResult(**{**noted, "output_dir": folder, "best_checkpoint": best and folder / best})


def _train(settings: Settings, trainer: Trainer, checkpoint: Path | None, run: Run) -> TrainResult:
    args, skipped = settings.training, trainer.skipped
    if args.should_log and isinstance(args, GrpoTrainConfig):
        logger.info(grpo_plan(args, len(trainer.train_dataset), skipped))
    elif args.should_log:
        logger.info(plan(trainer.core, args, trainer.train_dataset, skipped))
        trainer.add_callback(TimeEstimate(trainer))
    if checkpoint:
        logger.info("Resuming from %s.", checkpoint)
    output = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if {entry["crops"] for entry in trainer.state.log_history if "crops" in entry} == {0}:
        logger.warning(
            "No rollout took a crop, so none could be rewarded for it: start from a model that looks closer."
        )
    trainer.core.saves_hub_names = True  # servers read those, and no run resumes from the final folder
    final = Path(args.output_dir, SCRATCH, "model")  # apart, so that it is known which files are the model's
    trainer.save_model(str(final), _internal_call=True)
    trainer.accelerator.wait_for_everyone()
    result = _result(trainer, skipped, output.training_loss)
    if args.should_save:
        _finish(final, result, settings, trainer)
        names = [path.replace(result.output_dir / path.name).name for path in sorted(final.iterdir()) if path.is_file()]
        shutil.rmtree(result.output_dir / SCRATCH)
        best = result.best_checkpoint and result.best_checkpoint.name
        record_run(result.output_dir, run, names, {**vars(result), "output_dir": None, "best_checkpoint": best})
    trainer.end()
    return result


def _result(trainer: Trainer, skipped: int, mean_loss: float) -> TrainResult:
    state = trainer.state
    losses = [entry["loss"] for entry in state.log_history if "loss" in entry]
    return TrainResult(
        output_dir=Path(trainer.args.output_dir),
        steps=state.global_step,
        loss=losses[-1] if losses else mean_loss or None,  # the mean is 0 if no step was left to take
        samples=len(trainer.train_dataset),
        skipped=skipped,
        best_metric=state.best_metric,
        best_checkpoint=Path(state.best_model_checkpoint) if state.best_model_checkpoint else None,
    )


def _finish(folder: Path, result: TrainResult, settings: Settings, trainer: Trainer) -> None:
    args, base = settings.training, settings.model.model_name_or_path
    if args.adapter_dtype and settings.model.use_peft:
        dtype = getattr(torch, args.adapter_dtype)
        weights = {key: value.to(dtype) for key, value in load_file(folder / ADAPTER_WEIGHTS).items()}
        save_file(weights, folder / ADAPTER_WEIGHTS, {"format": "pt"})
        shutil.copymode(folder / "config.json", folder / ADAPTER_WEIGHTS)
    method = "grpo" if isinstance(args, GrpoTrainConfig) else "sft"
    metadata = {"library_name": "transformers", "pipeline_tag": "image-text-to-text", "tags": ["rivcot", "trl", method]}
    local = Path(base).exists() or base == "starter"
    write_card(
        folder,
        "model.md",
        metadata if local else {**metadata, "base_model": base},
        name=result.output_dir.resolve().name,
        base=public_name(base),
        lora=settings.model.use_peft,
        recipe=trainer.core.recipe.to_dict(),
        datasets={
            public_name(name): "" if Path(name).is_file() else origin_of(name)[0]
            for name in settings.data.dataset_name or []
        },
        samples=result.samples,
        skipped=result.skipped,
        steps=result.steps,
        loss=result.loss if method == "sft" else None,  # GRPO's says nothing about the model
        rewards=getattr(args, "reward_funcs", None),
        kept=result.best_checkpoint.name if args.load_best_model_at_end and result.best_checkpoint else None,
        metric=args.metric_for_best_model,
        best=result.best_metric,
    )
