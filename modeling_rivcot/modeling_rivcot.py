"""The model class: a stock architecture, plus its recipe, its renderer, `reason` and a `generate` with crops."""

import json
import logging
import os
import shutil
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
import transformers
from torch import Tensor
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.conversion_mapping import (
    get_checkpoint_conversion_mapping,
    get_model_conversion_mapping,
    register_checkpoint_conversion_mapping,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from .backends import AttentionSwitch, Backend
from .checkpoints import (
    ADAPTER_CONFIG,
    BASE_DIGEST,
    ENTRY_MODULE,
    HUB_ARGUMENTS,
    Hub,
    base_digest,
    find_file,
    holder_of,
    lineage,
    merge_adapter,
    refuse_loose_adapter,
    save_with_adapters,
)
from .configuration_rivcot import LOCATORS, Decoding, Recipe
from .decoder import Decoder
from .families import FAMILIES
from .generation import generate
from .jobs import Job, read_jobs, recall, recall_at, watch
from .limits import InputError
from .locator import Locator
from .parts import part
from .pictures import first_page
from .processing_rivcot import Questions, jobs_in
from .processing_rivcot import RivCotProcessor as RivCotProcessor  # `auto_map` names it here
from .question import Question
from .renderer import Renderer, recipe_of
from .tiles import BatchTile, TileEncoder, tile_inputs
from .trace import Step, Trace

if TYPE_CHECKING:  # at run time, `model_class` supplies the stock model
    from transformers import PreTrainedModel as _Stock
else:
    _Stock = object

logger = logging.getLogger(__name__)
_RECENT_PICTURES = 8
_NO_CROPS = (
    "`generate` was given stock tensors alone, so it stops at the first box and no crop will come. For the whole "
    "reasoning, load the processor with trust_remote_code=True, give it a chat of one question about pictures, and "
    "pass on all that it returns; or call `model.reason`."
)


def _take_tiles(backbone: PreTrainedModel, args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> object:
    """Turn the collator's `tiles`, or the processor's `questions`, into stock arguments.

    It is a hook on the backbone, because TRL's fused loss calls that and not the model's `forward`.
    """
    tiles, questions = kwargs.pop("tiles", None), kwargs.pop("questions", None)
    if questions is not None and kwargs.get("pixel_values") is None:
        shown = [tile for job in jobs_in(questions) for tile in backbone.renderer.first_turn_of(job)[1]]
        tiles = [BatchTile(key=str(i), shape=tile.shape, pixels=tile.pixels) for i, tile in enumerate(shown)]
    if tiles:
        pending = (kwargs.pop("mm_encoder_outputs", None) or {}).get("image")
        if meet := getattr(pending, "meet", None):  # of `CropCollator`, which checks that this is its model
            meet(backbone)
        ids = args[0] if args else kwargs["input_ids"]
        kwargs.update(tile_inputs(backbone, ids, kwargs.get("attention_mask"), tiles))
    return args, kwargs


def _stored_recipe(source: str, hub: Hub) -> dict[str, object] | None:
    found = find_file(source, "config.json", **hub)
    return json.loads(found.read_text(encoding="utf-8")).get("rivcot") if found else None


class RivCotModel(_Stock):
    """What RIV-CoT adds to a stock model, whose layers and `forward` stay as they are."""

    # Of a stock model that was loaded with recipe keys, those keys. Training applies them to other defaults.
    stock_recipe_keys: Mapping[str, object] | None = None
    # `Trainer` resumes without renaming keys, so it would load nothing from weights under the Hub's older names.
    saves_hub_names = False
    master_weights = True  # see `train`
    source_folders: tuple[Path, ...] = ()  # where its weights came from: a checkpoint, and an adapter's bases
    # `rivcot.load_model` sets these: quicker ways to decode, the locator of a call that names none, and the maker of
    # the locators that need no training.
    own_backend: Callable[["RivCotModel", int], Backend[Any]] | None = None
    decoder_class = Decoder
    default_locator: str | None = None
    more_locators: Callable[[str, "RivCotModel", TileEncoder], Locator] | None = None

    def __init__(self, config: PreTrainedConfig, *args: object, **kwargs: object) -> None:
        super().__init__(config, *args, **kwargs)
        self.add_parts()

    def fit_heads(self, recipe: Recipe) -> None:
        """Have the module that the recipe's locator needs, and no other's. A new one is untrained."""
        for name in LOCATORS.keys() - recipe.heads:
            self._modules.pop(name, None)
        for name in recipe.heads - self._modules.keys():
            patches = FAMILIES[self.config.model_type](self.config).patch_features
            with torch.random.fork_rng(devices=[]):  # every process starts from the same weights
                torch.default_generator.manual_seed(0)
                self.add_module(name, head := LOCATORS[name].head(patches, self.config.get_text_config().hidden_size))
            if (device := self.lm_head.weight.device).type != "meta":
                head.to(device, torch.float32)

    def add_parts(self) -> None:
        self.fit_heads(recipe_of(self.config))
        self.model.register_forward_pre_hook(_take_tiles, with_kwargs=True, prepend=True)
        self.model.tower_kernels = nullcontext  # gives the block within which the vision tower runs
        self.attention_switch = AttentionSwitch()
        self._warned_of_no_crops = False
        # Held so that a notebook can show a trace whose picture nobody else holds.
        self._recent_pictures: deque[object] = deque(maxlen=_RECENT_PICTURES)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "peft_config":  # PEFT has wrapped this model, and will save the adapter without asking it
            save_with_adapters(self.peft_config.values(), self.save_recipe)

    def train(self, mode: bool = True) -> Self:
        """A full fine-tune gets float32 weights, since small steps would be rounded away in 16 bits."""
        if mode and self.master_weights:
            self.master_weights = False  # once, since DeepSpeed keeps its own and casts these back
            weight = self.lm_head.weight
            is_whole = not hasattr(self, "peft_config") and not hasattr(weight, "ds_id")
            if (
                is_whole
                and weight.dtype in (torch.float16, torch.bfloat16)
                and not getattr(self, "is_quantized", False)
            ):
                logger.warning("Training float32 weights. `model.master_weights = False` would keep them in 16 bits.")
                self.float()
        return super().train(mode)

    @property
    def renderer(self) -> Renderer:
        renderer: Renderer = self.model.renderer
        return renderer

    @renderer.setter
    def renderer(self, renderer: Renderer) -> None:
        self.model.renderer = renderer  # where the backbone's hook finds it

    @property
    def recipe(self) -> Recipe:
        return self.renderer.recipe

    def locator_for(self, decoding: Decoding, tiles: TileEncoder) -> Locator:
        name = decoding.locator_for(self.recipe, self.default_locator)
        if self.more_locators:
            return self.more_locators(name, self, tiles)
        if self.recipe.crop_text:
            raise InputError(
                "this model was trained on crops with their recognised text, so it needs a recogniser: "
                "install the package rivcot, and load it with `rivcot.load_model`"
            )
        if name != self.recipe.own_locator:
            raise InputError(
                f"this model's locator is {self.recipe.own_locator}; for {name!r}, load it with `rivcot.load_model`"
            )
        return self.own_locator()

    def own_locator(self) -> Locator:
        return LOCATORS[self.recipe.locator](self) if self.recipe.heads else Locator()

    def reason(
        self,
        image: object,
        question: object = None,
        options: object = None,
        *,
        stream: Callable[[str | Step], object] | None = None,
        **decoding: Any,
    ) -> Trace | list[Trace]:
        """Answer a question about a picture, reading the crop of each box that is written on the way.

        Args:
            image: A path, a URL, a PIL image, an array or bytes. A PDF or a TIFF is its pages. Or, with no
                `question`, a row, a list of rows or a dataset. For several pictures in one question, give a row whose
                `images` is a list.
            question: The question's text.
            options: The texts of the options, lettered from A. Without them the answer is free text.
            stream: For one question: called with each new piece of text, and with each `Step` that ends on a box.
            **decoding: `crops`, `max_crops`, `max_new_tokens`, `constrained`, `batch_size`, `samples`,
                `temperature`, `seed`, `shift`, `blind` and `locator`.

        Returns:
            A `Trace`. If any argument is a list, a list of traces, with the other arguments shared by all.
            In a list, a picture that cannot be read gives a trace whose `error` says why; alone, it raises.
        """
        known = [field.name for field in fields(Decoding)]
        if unknown := sorted(set(decoding) - set(known)):
            raise InputError(f"unknown setting {unknown[0]}; the settings are {', '.join(known)}")
        settings = Decoding(**decoding)
        if settings.crops == "other":
            raise InputError("another picture's crops are drawn from a split: use `rivcot predict --crops other`")
        jobs = read_jobs(image, question, options, oracle=settings.crops == "oracle" or self.recipe.layout.given)
        if stream and (settings.samples > 1 or not isinstance(jobs, Job)):
            raise InputError("only one sample of one question can be streamed")
        if isinstance(jobs, Job | list):
            self._recent_pictures.extend(job.picture for job in (jobs if isinstance(jobs, list) else [jobs]))
        if isinstance(jobs, Job):
            listener = (lambda event: event is None or stream(event)) if stream else None
            trace = dict(self.decoder_class(self, settings).run([replace(jobs, listener=listener)]))[0]
            if trace.error:
                raise InputError(trace.error)
            return trace.about(recall(jobs))
        traces = dict(self.decoder_class(self, settings).run(jobs))
        for index, trace in traces.items():
            if trace.error:
                logger.warning("Question %d was not answered: %s", index, trace.error)
        return [traces[index].about(recall_at(image, jobs, index)) for index in range(len(traces))]

    # For a web page that has the model's code alone.
    load_picture = staticmethod(first_page)

    @staticmethod
    def typed_question(text: str, options: str = "") -> Question:
        return part("typed_options.typed_question", "typed options")(text, options)

    def watch(
        self, image: object, question: object = None, options: object = None, **decoding: object
    ) -> Iterator[Trace]:
        """`reason` about one question, and yield its trace as it grows. Until the last, `stop_reason` is "writing"."""
        return watch(self.reason, image, question, options, **decoding)

    def generate(self, *args: Tensor, questions: Questions | None = None, **kwargs: Any) -> object:
        """With the inputs of our processor, write the whole reasoning and take its crops. Otherwise as stock."""
        if questions is None:
            if self.recipe.layout.crops and not self._warned_of_no_crops:
                self._warned_of_no_crops = True
                warnings.warn(_NO_CROPS, stacklevel=2)
            return super().generate(*args, **kwargs)
        ids = args[0] if args else kwargs.pop("input_ids" if "input_ids" in kwargs else "inputs")
        try:
            return generate(self, jobs_in(questions), ids, **kwargs)
        finally:
            if streamer := kwargs.get("streamer"):  # after an error too, or its reader would wait for ever
                streamer.end()

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: object, **kwargs: Any
    ) -> Any:
        """Load a full checkpoint, or an adapter merged into its base, with its tokenizer and recipe."""
        source = str(pretrained_model_name_or_path)
        hub = {key: kwargs.pop(key) for key in HUB_ARGUMENTS if key in kwargs}
        wants_info = kwargs.pop("output_loading_info", False)
        kwargs.pop("adapter_kwargs", None)
        # On a GPU, transformers would fetch compiled kernels from the Hub, and fail on a machine without a network.
        kwargs.setdefault("use_kernels", False)
        if kwargs.get("config") is None:
            holder, holder_hub = holder_of("config.json", source, hub)
            kwargs["config"] = AutoConfig.from_pretrained(holder, trust_remote_code=False, **holder_hub)
        renderer = Renderer.from_pretrained(source, kwargs["config"], **hub)

        *adapters, (base, base_hub) = lineage(source, hub)
        # Each set of weights is loaded in its own recipe, which says whether a pointer is among them.
        stored = getattr(kwargs["config"], "rivcot", None)
        kwargs["config"] = deepcopy(kwargs["config"])
        kwargs["config"].rivcot = _stored_recipe(base, base_hub)
        model, info = super().from_pretrained(base, *args, output_loading_info=True, **base_hub, **kwargs)
        if missing := sorted(info["missing_keys"]):
            raise InputError(f"{base} lacks {len(missing)} of the model's weights, such as {missing[0]}")
        for name, own_hub in reversed(adapters):
            if own := _stored_recipe(name, own_hub):
                model.fit_heads(Recipe.from_dict(own))
            merge_adapter(model, name, own_hub)
        model.config.rivcot = stored
        if stored is None:
            del model.config.rivcot
        model.fit_heads(renderer.recipe)
        # A new adapter names this as its base, and must find these very weights from any directory.
        model.name_or_path = str(Path(source).resolve()) if Path(source).is_dir() else source
        model.source_folders = tuple(Path(name).resolve() for name, _ in [*adapters, (base, base_hub)])
        renderer.family.config = model.config  # transformers has copied it
        model.renderer = renderer
        return (model, info) if wants_info else model

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: object, **kwargs: object) -> None:
        """Write a folder that reasons by itself: weights, tokenizer, recipe and this code."""
        refuse_loose_adapter(self)
        if kwargs.setdefault("save_original_format", self.saves_hub_names):
            # transformers reverts only the renamings that loading used, and a checkpoint of a run needs none.
            self._weight_conversions = get_model_conversion_mapping(self, add_legacy=False)
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            self.save_recipe(Path(save_directory))

    def save_recipe(self, folder: Path) -> None:
        """Write all but the weights."""
        config = json.loads(self.config.to_json_string())
        own = model_class(self.config.model_type)  # FSDP gives `self` a class of its own
        entry = f"{ENTRY_MODULE}.{own.__name__}"
        config["auto_map"] = {"AutoModel": entry, "AutoModelForImageTextToText": entry}
        config["architectures"] = [own.__bases__[-1].__name__]  # servers pick their implementation by this
        config.pop(BASE_DIGEST, None)
        if (folder / ADAPTER_CONFIG).exists():
            config.pop("quantization_config", None)  # an adapter trained by QLoRA is merged into the unquantised base
            config[BASE_DIGEST] = base_digest(folder)
        config["rivcot"] = self.recipe.changed({"format": "direct"} if self.recipe.layout.plain else {}).to_dict()
        (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n", encoding="utf-8")
        self.renderer.save_pretrained(folder)
        for weights in folder.glob("*.safetensors"):  # safetensors leaves them readable by their owner alone
            shutil.copymode(folder / "config.json", weights)
        self.renderer.save_code(folder)


@cache
def model_class(model_type: str) -> type[RivCotModel]:
    """The stock class of a `model_type` with ours mixed in. No other architecture is imported."""
    stock = getattr(transformers, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES[model_type])
    name = "RivCot" + stock.config_class.__name__.removesuffix("Config")
    globals()[name] = own = type(name, (RivCotModel, stock), {"__module__": __name__})  # where `auto_map` looks
    # transformers skips key renaming for classes from outside the library, which would leave weights random.
    if mapping := get_checkpoint_conversion_mapping(stock.__name__) or get_checkpoint_conversion_mapping(model_type):
        register_checkpoint_conversion_mapping(name, mapping, overwrite=True)
    # A pipeline logs an error for a class that is not registered. Under a config of its own it displaces no stock one.
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.register(type(f"{name}Config", (PreTrainedConfig,), {}), own)
    return own
