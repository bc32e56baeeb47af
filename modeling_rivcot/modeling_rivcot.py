"""The model classes: each stock architecture, plus its recipe, its renderer and `reason`."""

import json
import logging
import shutil
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from transformers import (
    AutoConfig,
    Idefics3ForConditionalGeneration,
    LlavaOnevisionForConditionalGeneration,
    Qwen2_5_VLForConditionalGeneration,
    Qwen3VLForConditionalGeneration,
)
from transformers.conversion_mapping import get_checkpoint_conversion_mapping, register_checkpoint_conversion_mapping
from transformers.dynamic_module_utils import get_relative_import_files

from .adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, adapter_base, merge_adapter
from .configuration_rivcot import Recipe
from .decoder import Decoder
from .inputs import read_jobs, recall, recall_at
from .limits import InputError
from .processing_rivcot import Renderer, find_file
from .retrieval import Decoding, Job, Listener
from .streaming import watch
from .trace import Trace

logger = logging.getLogger(__name__)
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "token", "revision", "subfolder")


class RivCotModel:
    """What RIV-CoT adds to a stock model. `forward` and `generate` stay as they are."""

    config: Any
    renderer: Renderer

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # transformers skips key renaming for classes from outside the library, which would leave weights random.
        stock: Any = cls.__bases__[-1]
        for name in (stock.__name__, stock.config_class.model_type):
            if (mapping := get_checkpoint_conversion_mapping(name)) is not None:
                register_checkpoint_conversion_mapping(cls.__name__, mapping, overwrite=True)
                break

    @property
    def recipe(self) -> Recipe:
        return self.renderer.recipe

    def reason(
        self, image: Any, question: Any = None, options: Any = None, *, stream: Listener | None = None, **decoding: Any
    ) -> Trace | list[Trace]:
        """Answer a question about a picture, reading the crop of each box that is written on the way.

        Args:
            image: A path, a PIL image or bytes. Or, with no `question`, a dataset row, a list of rows or a dataset.
            question: The question's text.
            options: The texts of the options, lettered from A. Without them the answer is free text.
            stream: For one question: called with each new piece of text, and with each `Step` that ends on a box.
            **decoding: `crops`, `max_crops`, `max_new_tokens`, `constrained`, `batch_size`, `samples`,
                `temperature`, `seed`, `shift` and `blind`.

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
        if isinstance(jobs, Job):
            [(_, trace)] = Decoder(self, settings).run([replace(jobs, listener=stream)])
            if trace.error:
                raise InputError(trace.error)
            return trace.about(recall(jobs))
        traces = dict(Decoder(self, settings).run(jobs))
        for index, trace in traces.items():
            if trace.error:
                logger.warning("Question %d was not answered: %s", index, trace.error)
        return [traces[index].about(recall_at(image, jobs, index)) for index in range(len(traces))]

    def watch(self, image: Any, question: Any = None, options: Any = None, **decoding: Any) -> Iterator[Trace]:
        """`reason` about one question, and yield its trace as it grows. Until the last, `stop_reason` is "writing"."""
        return watch(self, image, question, options, **decoding)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a full checkpoint, or an adapter merged into its base, with its tokenizer and recipe."""
        source = str(pretrained_model_name_or_path)
        hub = {key: kwargs.pop(key) for key in _HUB_ARGUMENTS if key in kwargs}
        wants_info = kwargs.pop("output_loading_info", False)
        kwargs.pop("adapter_kwargs", None)
        if kwargs.get("config") is None:
            kwargs["config"] = AutoConfig.from_pretrained(source, trust_remote_code=False, **hub)
        renderer = Renderer.from_pretrained(source, kwargs["config"], **hub)

        base, base_hub = source, hub
        if adapter := find_file(source, ADAPTER_CONFIG, **hub):
            find_file(source, ADAPTER_WEIGHTS, **hub)
            base, base_hub = adapter_base(adapter.parent, hub)
        stock: Any = super()
        model, info = stock.from_pretrained(base, *args, output_loading_info=True, **base_hub, **kwargs)
        if missing := sorted(info["missing_keys"]):
            raise InputError(f"{base} lacks {len(missing)} of the model's weights, such as {missing[0]}")
        if adapter:
            merge_adapter(model, adapter.parent)
        model.renderer = renderer
        return (model, info) if wants_info else model

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        """Write a folder that reasons by itself: weights, tokenizer, recipe and this code."""
        # `Trainer` resumes without renaming keys, so it would load nothing from weights under their older names.
        kwargs.setdefault("save_original_format", False)
        stock: Any = super()
        stock.save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            self.save_recipe(Path(save_directory))

    def save_recipe(self, folder: Path) -> None:
        """Write all but the weights."""
        config = json.loads(self.config.to_json_string())
        own = MODEL_CLASSES[self.config.model_type]  # FSDP gives `self` a class of its own
        entry = f"{Path(__file__).stem}.{own.__name__}"
        config["auto_map"] = {"AutoModel": entry, "AutoModelForImageTextToText": entry}
        config["architectures"] = [own.__bases__[-1].__name__]  # servers pick their implementation by this
        if (folder / ADAPTER_CONFIG).exists():  # an adapter trained by QLoRA is merged into the unquantised base
            config.pop("quantization_config", None)
        config["rivcot"] = self.recipe.to_dict()
        (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n", encoding="utf-8")
        self.renderer.save_pretrained(folder)
        for weights in folder.glob("*.safetensors"):  # safetensors leaves them readable by their owner alone
            shutil.copymode(folder / "config.json", weights)
        for file in {__file__, *get_relative_import_files(__file__)}:
            shutil.copyfile(file, folder / Path(file).name)


class RivCotSmolVlm(RivCotModel, Idefics3ForConditionalGeneration):
    pass


class RivCotLlavaOnevision(RivCotModel, LlavaOnevisionForConditionalGeneration):
    pass


class RivCotQwen25Vl(RivCotModel, Qwen2_5_VLForConditionalGeneration):
    pass


class RivCotQwen3Vl(RivCotModel, Qwen3VLForConditionalGeneration):
    pass


MODEL_CLASSES: dict[str, Any] = {
    "idefics3": RivCotSmolVlm,
    "llava_onevision": RivCotLlavaOnevision,
    "qwen2_5_vl": RivCotQwen25Vl,
    "qwen3_vl": RivCotQwen3Vl,
}
