"""The settings of a run. The dataclasses give both the flags and the keys of a YAML config."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import torch
import yaml
from transformers import TrainingArguments
from transformers.integrations import is_deepspeed_available
from trl import ModelConfig, SFTConfig, TrlParser

from modeling_rivcot.configuration_rivcot import FORMATS, LOCATORS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import NOTATIONS

from ..resources import find_config, resource
from ..settings import paths_as_text, setting
from ..wording import Wording
from .grpo.arguments import GrpoTrainConfig
from .samples import Augmentation
from .shared_arguments import DatasetArguments, RunConfig, uses_deepspeed, uses_fsdp


@dataclass
class DataArguments(Augmentation, DatasetArguments):
    fit_to_data: bool = setting(False, "For the pointer: fit the settings that are not given to the boxes and the CPU.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, high in (
            ("zoom", 0.9),
            ("crop_jitter", 0.5),
            ("shuffle_options", 1),
            ("drop_options", 1),
            ("box_drills", 100),
            ("small_scenes", 1),
        ):
            if not 0 <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from 0 to {high}, not {getattr(self, name)}")


@dataclass
class RecipeArguments:
    """What is left unset comes from the model's own recipe, or else from the paper."""

    format: str | None = setting(None, f"The conversation format: {', '.join(FORMATS)}.")
    prompt: str | None = setting(None, "The prompt, with {question} and perhaps {context} and {instruction}.")
    question_prompt: str | None = setting(None, "A question with options: {text}, {options} and perhaps {number}.")
    entities_mark: str | None = setting(None, "The words before a list of entities.")
    crops_prompt: str | None = setting(None, "In the format crops, the turn that brings the labelled {crops}.")
    wording: str | None = setting(None, "A YAML file that sets the last four, in place of the config's.")
    box_digits: int | None = setting(None, "Decimals of a written coordinate.")
    crop_growth: float | None = setting(None, "A crop reaches past its box by this share of the box, on each side.")
    min_crop: float | None = setting(None, "A crop covers at least this share of the picture's width and height.")
    scene_size: int | None = setting(None, "Pixels a side of the scene's tile.")
    crop_size: int | None = setting(None, "Pixels a side of a crop's tile.")
    anyres: bool | None = setting(None, "Show the scene's four quarters after it, as tiles of crop_size.")
    keep_aspect: bool | None = setting(None, "A tile has its picture's shape, in at most the tokens of the square.")
    notation: str | None = setting(None, f"How a box is written: {' or '.join(NOTATIONS)}.")
    locator: str | None = setting(None, f"Who places a box: {' or '.join(LOCATORS)}.")
    pointer_size: int | None = setting(None, "The pointer sees the picture with the area of a square of this side.")
    second_look: int | None = setting(None, "The same for its second look, around its own box. 0: there is none.")
    pointer_depth: float | None = setting(None, "The share of the tower's layers through which those views go.")
    crop_text: bool | None = setting(None, "Give each crop's recognised text with it. The model then needs rivcot.")

    def over(self, recipe: Recipe) -> Recipe:
        return recipe.changed({name: value for name, value in vars(self).items() if name != "wording"})


_METRICS = ("exam_score", "loss", "mean_token_accuracy")
_OTHER_LOGS = ("num_tokens", "runtime", "samples_per_second", "steps_per_second")


def wants_exam_score(args: TrainingArguments) -> bool:
    return args.metric_for_best_model in ("exam_score", "eval_exam_score")


def _check_metric(args: TrainingArguments) -> None:
    """`Trainer` itself would find a wrong name only at the first evaluation."""
    name = args.metric_for_best_model
    if name and name.removeprefix("eval_") not in _METRICS + _OTHER_LOGS:
        raise InputError(f"unknown metric_for_best_model {name!r}; choose from {', '.join(_METRICS)}")
    if wants_exam_score(args) and args.eval_strategy == "no":
        raise InputError("exam_score is measured at each evaluation: set eval_strategy to epoch or steps")
    if wants_exam_score(args) and (uses_fsdp(args) or uses_deepspeed(args)):
        raise InputError(
            "exam_score needs the whole model on each device, so not FSDP or DeepSpeed: "
            "choose by loss, or score the checkpoints afterwards"
        )


def fit_to_crops(args: SFTConfig) -> None:
    """Refuse what conversations with crops cannot have, and set what they need."""
    for name in ("packing", "padding_free", "use_liger_kernel", "label_smoothing_factor", "chat_template_path"):
        if getattr(args, name, None):
            raise InputError(f"{name} is not supported for conversations with crops")
    if args.loss_type != "nll":
        raise InputError("the only supported loss_type is nll")
    _check_metric(args)
    args.remove_unused_columns = False
    args.prediction_loss_only = True
    args.label_names = ["labels"]
    args.dataset_kwargs = {"skip_prepare_dataset": True}


def sample_seed(args: TrainingArguments) -> int:
    return int(args.seed if args.data_seed is None else args.data_seed)


@dataclass
class TrainConfig(RunConfig, SFTConfig):
    """`SFTConfig`, with the defaults that conversations with crops need."""

    max_length: int | None = setting(
        None, "Refuse rows of more tokens; by default the model's context. Nothing is cut."
    )
    global_batch_size: int | None = setting(
        None, "The samples of a step, over all devices. It sets gradient_accumulation_steps to fit their number."
    )
    train_sampling_strategy: str = setting("group_by_length", "group_by_length, random or sequential.")
    dataloader_num_workers: int = setting(-1, "Processes that cut crops; by default 4 beside a GPU, else none.")
    vision_learning_rate: float = setting(0.0, "The vision tower's learning rate. 0 freezes it.")
    pointer_steps: int | None = setting(
        None, "Steps of the pointer alone, after the language model's. By default five times as many, up to 4,000."
    )
    box_guidance: bool = setting(False, "Add losses that teach SmolVLM to place boxes from few samples.")
    cache_features: bool = setting(True, "With a frozen tower, keep its output on disk from epoch to epoch.")
    features_dir: str | None = setting(None, "Keep that output here instead, for other runs to share.")

    if TYPE_CHECKING:  # inherited
        per_device_train_batch_size: int = 8
        gradient_accumulation_steps: int = 1

    def __post_init__(self) -> None:
        fit_to_crops(self)
        self._fit_batch(int(os.environ.get("WORLD_SIZE", "1")))
        if self.vision_learning_rate < 0:
            raise InputError("vision_learning_rate must not be negative")
        if uses_deepspeed(self) and not is_deepspeed_available():
            raise InputError("DeepSpeed is not installed: install the extra `deepspeed`")
        if self.dataloader_num_workers < 0:
            self.dataloader_num_workers = 4 if torch.cuda.is_available() and not self.use_cpu else 0
        if self.ddp_find_unused_parameters is None:  # a tower's last layers can lie past the features that are read
            self.ddp_find_unused_parameters = self.vision_learning_rate > 0
        super().__post_init__()

    def _fit_batch(self, processes: int) -> None:
        each, steps = self.per_device_train_batch_size, self.gradient_accumulation_steps
        if (whole := self.global_batch_size) is None:
            self.global_batch_size = each * steps * processes
            return
        if whole < 1 or whole % processes:
            raise InputError(f"a global_batch_size of {whole} cannot be shared equally among {processes} processes")
        share = whole // processes
        if steps != 1 and each * steps != share:
            raise InputError(
                f"{processes} processes with {each} samples each and {steps} gradient_accumulation_steps do not make "
                f"the global_batch_size of {whole}: leave the steps out, or change that size"
            )
        self.per_device_train_batch_size = max(size for size in range(1, max(each, 1) + 1) if share % size == 0)
        self.gradient_accumulation_steps = share // self.per_device_train_batch_size


@dataclass
class MethodArguments:
    method: str = setting("sft", "sft, or grpo for reinforcement learning, whose flags `--method grpo --help` lists.")


_METHODS = {"sft": (DataArguments, TrainConfig), "grpo": (DatasetArguments, GrpoTrainConfig)}


@dataclass(frozen=True)
class Settings:
    data: DatasetArguments
    recipe: RecipeArguments
    training: TrainConfig | GrpoTrainConfig
    model: ModelConfig
    config: Path | None = None  # the file that they came from
    typed: frozenset[str] = frozenset()  # the names of those that were given as flags or keywords
    configured: frozenset[str] = frozenset()  # and of those in the config

    def is_built_in(self, name: str) -> bool:
        """Whether a setting's value is that of one of our configs, and so no wish of the user's."""
        ours = self.config is not None and self.config.parent == resource("configs")
        return ours and name in self.configured - self.typed

    def refuse_idle(self, names: Iterable[str], switch: str, needs: str) -> None:
        """Refuse settings that do nothing while `switch` is off. A config that names it serves both ways."""
        given = self.typed | (frozenset() if switch in self.configured else self.configured)
        if idle := sorted(given.intersection(names)):
            raise InputError(f"{idle[0]} would do nothing without {needs}")


class _Parser(TrlParser):
    """TRL's parser, which also takes Python keywords. They stand between the config and the flags."""

    def __init__(self, method: str, keywords: Mapping[str, object]) -> None:
        data, training = _METHODS[method]
        configs = sorted(path.stem for path in resource("configs").glob("*.yaml"))
        super().__init__(
            (MethodArguments, data, RecipeArguments, training, ModelConfig),
            prog="rivcot train",
            usage="%(prog)s --config FILE_OR_NAME [--setting VALUE ...]",
            description=f"Fine-tune a model. The built-in configs are {', '.join(configs)}. Flags override a config. "
            "Of TRL's own flags below, those that conversations with crops cannot have, such as packing, are refused.",
            allow_abbrev=False,
        )
        self.keywords = {key: paths_as_text(value) for key, value in keywords.items()}
        self.refuse_unknown(self.keywords, "train() got")
        self.set_defaults_with_config()

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def refuse_unknown(self, keys: Iterable[str], lead: str, *also: str) -> None:
        known = [*also, *(action.dest for action in self._actions)]
        for key in keys:
            if key not in known:
                hint = "".join(f"; did you mean {near}?" for near in get_close_matches(key, known, n=1))
                raise InputError(f"{lead} an unknown setting, {key}{hint}")

    def set_defaults_with_config(self, **config: object) -> list[str]:
        self.refuse_unknown(config, "the config has")
        return list(super().set_defaults_with_config(**{**config, **self.keywords}))

    def parse_args_into_dataclasses(self, **options: object) -> tuple[object, ...]:
        # It would look for a file named after the running script, and an interactive session has no script.
        return tuple(super().parse_args_into_dataclasses(**options, look_for_args_file=False))


def _method(args: Sequence[str], keywords: Mapping[str, object]) -> str:
    """It decides which other settings there are, so it is read before them."""
    method = keywords.get("method", "sft")
    for flag, value in pairwise(args):
        method = value if flag == "--method" else method
    if not isinstance(method, str) or method not in _METHODS:
        raise InputError(f"method must be {' or '.join(_METHODS)}, not {method!r}")
    return method


def parse_settings(argv: Sequence[str], keywords: Mapping[str, object] | None = None) -> Settings:
    """Read `--config FILE`, and the keywords and flags that override it."""
    early = ("--config=", "--method=")
    args = [part for arg in argv for part in (arg.split("=", 1) if arg.startswith(early) else [arg])]
    config = None
    if "--config" in args:
        at = args.index("--config") + 1
        config = find_config("".join(args[at : at + 1]))
        args[at : at + 1] = [str(config)]
    try:
        loaded, keywords = config and yaml.safe_load(config.read_text(encoding="utf-8")), keywords or {}
        stored = loaded if isinstance(loaded, dict) else {}
        parser = _Parser(_method(args, {**stored, **keywords}), keywords)
        flags = {arg[2:].partition("=")[0].replace("-", "_") for arg in args if arg.startswith("--")}
        parser.refuse_unknown(sorted(own.removeprefix("no_") for own in flags), "the command has", "config")
        _, data, recipe, training, model = parser.parse_args_and_config(args)
        typed, configured = ({name for name, own in given.items() if own is not None} for given in (keywords, stored))
        settings = Settings(data, recipe, training, model, config, frozenset(flags | typed), frozenset(configured))
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(str(error)) from None
    worded = Wording.read(recipe.wording).recipe_keys(recipe.format or Recipe.format)
    if twice := sorted(settings.typed & worded.keys()):
        raise InputError(f"{twice[0]} is given both by itself and in {recipe.wording}")
    vars(recipe).update(worded)
    if not settings.model.model_name_or_path:
        raise InputError("set model_name_or_path to the model to fine-tune")
    if not model.use_peft:
        lora = [own.name for own in fields(ModelConfig) if "lora" in own.name or own.name == "use_dora"]
        settings.refuse_idle([*lora, "adapter_dtype"], "use_peft", "--use_peft true")
    return settings
