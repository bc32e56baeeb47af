"""The processor, which hands `generate` the original pictures, since crops are cut from them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import (
    AutoConfig,
    AutoProcessor,
    BatchFeature,
    GenerationConfig,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)

from .checkpoints import ENTRY_MODULE, HUB_ARGUMENTS
from .configuration_rivcot import Decoding
from .conversation import read_question
from .jobs import Job, Message, job_of, joined_text, read_chat
from .limits import InputError
from .pictures import PictureSource, load_picture
from .renderer import Renderer

if TYPE_CHECKING:
    from .families import Family


@dataclass(frozen=True)
class Questions:
    """The questions of a batch, with their pictures. It travels among the tensors, and stays where it is."""

    jobs: tuple[Job, ...]

    def to(self, *args: object, **kwargs: object) -> "Questions":
        return self


def jobs_in(questions: Questions | Sequence[Questions]) -> list[Job]:
    """A pipeline that batches its inputs gives a list."""
    batches = questions if isinstance(questions, Sequence) else [questions]
    return [job for batch in batches for job in batch.jobs]


class RivCotProcessor(ProcessorMixin):
    """Adds `questions` to the model's inputs wherever each chat is one question about pictures.

    All else is left to the stock processor, which is loaded when it is first needed.
    """

    renderer: Renderer
    _source: tuple[str, Mapping[str, object]]

    def __init__(self, tokenizer: PreTrainedTokenizerBase, chat_template: str | None = None) -> None:
        super().__init__(tokenizer, chat_template=chat_template)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **kwargs: object) -> "RivCotProcessor":
        source = str(pretrained_model_name_or_path)
        hub = {key: kwargs[key] for key in HUB_ARGUMENTS if kwargs.get(key) is not None}
        renderer = Renderer.from_pretrained(source, AutoConfig.from_pretrained(source, **hub), **hub)
        processor = cls(renderer.tokenizer, renderer.chat_template)
        processor.renderer, processor._source = renderer, (source, {**kwargs, "trust_remote_code": False})
        return processor

    def save_pretrained(self, save_directory: str | Path, **kwargs: object) -> None:
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        self.renderer.save_pretrained(Path(save_directory))
        if not Path(save_directory, f"{ENTRY_MODULE}.py").exists():  # the model's own has all that this needs
            self.renderer.save_code(Path(save_directory))

    @cached_property
    def stock(self) -> ProcessorMixin:
        source, arguments = self._source
        processor = AutoProcessor.from_pretrained(source, **arguments)
        processor.tokenizer = self.tokenizer  # so that a change such as `padding_side` holds for both
        return processor

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name in ("stock", "renderer") or "_source" not in vars(self):
            raise AttributeError(name)
        try:
            return getattr(self.stock, name)
        except (ImportError, ValueError) as error:  # callers probe for attributes, and need no stock processor for that
            raise AttributeError(f"{name} belongs to the stock processor, which cannot be loaded: {error}") from None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.renderer.recipe})"

    def apply_chat_template(self, conversation: Sequence[Any], *args: object, **kwargs: Any) -> object:
        if not kwargs.get("tokenize"):
            return super().apply_chat_template(conversation, *args, **kwargs)
        chats: Sequence[Sequence[Message]] = [conversation] if isinstance(conversation[0], Mapping) else conversation
        asked = [found for chat in chats if (found := read_chat(chat))]
        own_template = not args and not kwargs.get("chat_template")
        if len(asked) < len(chats) or not own_template or not kwargs.get("add_generation_prompt"):
            return self.stock.apply_chat_template(conversation, *args, **kwargs)
        if stray := sorted(kwargs.keys() & {*GenerationConfig().to_dict(), *Decoding.__dataclass_fields__}):
            # A pipeline hands its unknown keywords to the processor.
            warnings.warn(f"{', '.join(stray)} will be ignored: a pipeline takes them in generate_kwargs", stacklevel=2)
        tensor_type = kwargs.get("return_tensors") or (kwargs.get("processor_kwargs") or {}).get("return_tensors")
        inputs = self._inputs([self._job(pictures, text) for pictures, text in asked], tensor_type)
        return inputs if kwargs.get("return_dict") else inputs["input_ids"]

    def __call__(self, images: object = None, text: str | Sequence[str] | None = None, **kwargs: Any) -> BatchFeature:
        """`text` is what the chat template wrote, or else the question itself."""
        family, pictures = self.renderer.family, _flat(images)
        texts = [text] if isinstance(text, str) else list(text or ())
        if pictures and texts and not any(family.placeholder in own or family.end in own for own in texts):
            groups = _groups(images, len(texts))
            jobs = [self._job(group, own) for group, own in zip(groups, texts, strict=True)]
            return self._inputs(jobs, kwargs.get("return_tensors"))

        inputs = self.stock(images=images, text=text, **kwargs)
        asked = [found for own in texts if (found := read_rendered(own, family))]
        if asked and len(asked) == len(texts) and sum(count for count, _ in asked) == len(pictures):
            remaining = iter(pictures)
            jobs = [self._job(list(islice(remaining, count)), own) for count, own in asked]
            inputs["questions"] = Questions(tuple(jobs))
        return inputs

    def _job(self, sources: Sequence[PictureSource], text: str) -> Job:
        renderer = self.renderer
        if renderer.recipe.layout.given:
            raise InputError(f"the format {renderer.recipe.format} needs gold entities: give `reason` a dataset row")
        job = job_of({"images": sources, "question": text})
        first, *more = (load_picture(source) for source in (job.picture, *job.more_pictures))
        question = read_question(text, renderer.recipe, renderer.notation(first.size))
        return Job(first, question, more_pictures=tuple(more))

    def _inputs(self, jobs: Sequence[Job], tensor_type: str | None) -> BatchFeature:
        """The prompts, padded on the left."""
        prompts = [self.renderer.first_turn_of(job)[0] for job in jobs]
        longest, padding = max(map(len, prompts)), padding_id(self.renderer)
        tensors = {
            "input_ids": [[padding] * (longest - len(ids)) + ids for ids in prompts],
            "attention_mask": [[0] * (longest - len(ids)) + [1] * len(ids) for ids in prompts],
        }
        inputs = BatchFeature(tensors, tensor_type=tensor_type)
        inputs["questions"] = Questions(tuple(jobs))
        return inputs


def padding_id(renderer: Renderer) -> int:
    own = renderer.tokenizer.pad_token_id
    return renderer.end_id if own is None else int(own)


def _flat(images: Any) -> list[PictureSource]:
    if isinstance(images, list | tuple):
        return [picture for entry in images for picture in _flat(entry)]
    return [] if images is None else [images]


def _groups(images: object, questions: int) -> list[list[PictureSource]]:
    """The pictures of each question."""
    if questions == 1:
        return [_flat(images)]
    if not isinstance(images, list | tuple) or len(images) != questions:
        raise InputError(f"give one picture, or one list of pictures, for each of the {questions} texts")
    return [_flat(entry) for entry in images]


def read_rendered(text: str, family: "Family") -> tuple[int, str] | None:
    """The same for a text with placeholders, bare or after the saved chat template. It gives the pictures' number."""
    ending = family.user_end + family.assistant
    if text.endswith(ending) and (start := next(filter(text.startswith, (family.first_user, family.system)), None)):
        text = text.removeprefix(start).removesuffix(ending)
    system, _, user = text.rpartition(family.user_end + family.next_user)
    if family.placeholder in system or family.end in system + user:
        return None
    first, *later = user.split(family.placeholder)
    asked = joined_text([first, *(piece for after in later for piece in (None, after))])
    return (len(later), joined_text([system, asked])) if later and asked else None
