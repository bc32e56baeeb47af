"""Who answers the questions: a model in this process, or a server."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from modeling_rivcot.configuration_rivcot import PLAIN, UNTRAINED, Decoding, Recipe
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import InputError
from modeling_rivcot.prompting import example_shape
from modeling_rivcot.trace import Trace

from ..locators import kind_of
from ..locators.supply import Supply, check_locator, locator_of
from ..locators.untrained import Means
from ..resources import model_identity, model_source
from .settings import EngineSettings
from .stock_recipes import asked_as

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.renderer import Renderer
    from modeling_rivcot.tiles import TileEncoder

    from ..client.chat_calls import ChatClient
    from .remote.model import RemoteModel


def _without_secrets(url: str) -> str:
    try:
        address = urlsplit(url)
    except ValueError:
        raise InputError("--base-url must be an address such as http://127.0.0.1:8000/v1") from None
    return f"{address.scheme}://{address.netloc.rpartition('@')[2].lower()}{address.path.rstrip('/')}"


@dataclass(frozen=True)
class Engine(EngineSettings):
    """Loads its model when it is first needed, and keeps it from run to run."""

    model: str | None = None
    written_answer: bool = False  # a stock model is then asked in the format direct, and not plainly
    keeps_merged: bool = False  # for short runs, of which merging an adapter would be a large part

    @cached_property
    def _source(self) -> str | None:
        """A server's model that we know only by name has no files here."""
        return None if self.base_url and not self.model else model_source(self.model)

    @property
    def _given_name(self) -> str | None:
        return self.served_model or self.model if self.base_url else None

    @property
    def identity(self) -> dict[str, object]:
        """All that the answers depend on, apart from the questions and the decoding."""
        model = self._source and model_identity(self._source)
        server = {"base_url": self.base_url and _without_secrets(self.base_url), "served_model": self.served_name}
        fast = {"fast": True} if self.fast and not self.base_url else {}
        plain = {"format": PLAIN} if self.recipe.layout.plain else {}
        return {"model": model, **server, "dtype": self.dtype, **fast, **self._asking, **plain}

    @property
    def _asking(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("format", "notation", "scene_size", "crop_size", "prompt")}

    @property
    def is_trained(self) -> bool:
        """Whether the model has a recipe of its own."""
        from .loading import load_config

        return bool(self._source and getattr(load_config(self._source), "rivcot", None))

    @property
    def own_device(self) -> str | None:
        """Under torchrun, each process has a GPU of its own."""
        from ..devices import pick_device

        if self.device in (None, "cuda") and pick_device(self.device).type == "cuda":
            return f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        return self.device

    @cached_property
    def _config(self) -> "PreTrainedConfig":
        from .loading import load_config, set_recipe

        config = load_config(str(self._source))
        set_recipe(config, self._asking, self._stock_format)
        return config

    @property
    def _stock_format(self) -> str:
        return UNTRAINED.format if self.written_answer else PLAIN

    @property
    def recipe(self) -> Recipe:
        if not self._source:
            return asked_as(UNTRAINED, self._asking, self._stock_format)
        from modeling_rivcot.renderer import recipe_of

        return recipe_of(self._config)

    @cached_property
    def loaded(self) -> tuple["RivCotModel", "TileEncoder"]:
        from modeling_rivcot.tiles import TileEncoder

        from ..devices import pick_device
        from .loading import load_onto
        from .merged_copies import load_merged
        from .speed.choice import load_fast

        device = self.own_device
        place = pick_device(None if device == "auto" else device)

        def load(dtype: str | None) -> "RivCotModel":
            onto = partial(load_onto, config=self._config, device=device, dtype=dtype)
            # In 16 bits, a copy's pointer would load with less precision than its adapter's.
            keeps = self.keeps_merged and place.type == "cpu" and dtype in (None, "float32")
            return load_merged(str(self._source), onto) if keeps else onto(str(self._source))

        model = load_fast(load, self._config, place) if self.fast else load(self.dtype)
        model.more_locators = self._locators
        return model, TileEncoder(model, Counter())

    @cached_property
    def _locators(self) -> Supply:
        device = self.own_device if self.device != "auto" and not self.base_url else self.device
        return Supply(self.detector, self.threshold, None if device == "auto" else device)

    def locating(self, decoding: Decoding) -> dict[str, object]:
        """What the answers owe to a locator other than the model's own. One that cannot serve it is refused."""
        name = decoding.locator_for(self.recipe)
        check_locator(name, self.recipe, remote=bool(self.base_url))
        helper = {"locator_model": model_identity(model_source(self.locator_model))} if self.locator_model else {}
        return {
            "locator": None if name == self.recipe.own_locator else name,
            **kind_of(name).identity(self._locators),
            **helper,
        }

    def refuse_oracle(self, asker: str) -> None:
        if self.recipe.layout.given:
            raise InputError(f"a model in the format {self.recipe.format} needs gold entities, which {asker} gives")

    @cached_property
    def renderer(self) -> "Renderer | None":
        """None for a server's model that we know only by name."""
        if not self._source:
            return None
        from modeling_rivcot.renderer import Renderer

        return Renderer.from_pretrained(self._source, self._config)

    def refusal(self, job: Job, decoding: Decoding) -> str | None:
        """Why the job's prompt does not fit, if it does not. A server has to be asked the question."""
        if self.base_url or not self.renderer:
            from .remote.runs import RemoteRun

            return RemoteRun(self.remote(decoding)).refusal(job)
        if job.examples:
            example_shape(self.renderer, job.examples)  # raises for a size that the model cannot read
        try:
            ids, _ = self.renderer.first_turn_of(job)
        except InputError:  # an unreadable picture is reported when its question is answered
            return None
        room = self.renderer.room
        return None if len(ids) < room else f"it takes {len(ids)} tokens, and the model has room for {room}"

    def run(self, jobs: Iterable[Job], decoding: Decoding, *, retrying: bool = False) -> Iterable[tuple[int, Trace]]:
        """`retrying` says that these jobs have failed before, on a server that answered others."""
        if not self.base_url:
            from .decoder import Decoder

            model, tiles = self.loaded
            return Decoder(model, decoding, tiles).run(jobs)
        from .remote.runs import RemoteRun

        return RemoteRun(self.remote(decoding)).run(jobs, retrying=retrying)

    def _client(self) -> "ChatClient":
        from ..client.connection import connect

        return connect(self.base_url, self.timeout, self.retries, self.api_key_env)

    @cached_property
    def served_name(self) -> str | None:
        """The name that was given, or else that of the server's only model."""
        if self._given_name or not self.base_url:
            return self._given_name
        from ..client.chat_calls import CallError

        with closing(self._client()) as client:
            try:
                names = client.models()
            except CallError as error:
                raise InputError(f"--served-model is not given, and the server at {client.host} {error}") from None
        if len(names) != 1:
            listed = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
            raise InputError(f"name the model with --served-model; the server has {listed or 'none'}")
        return names[0]

    @cached_property
    def _helper(self) -> "Engine":
        """The small model that places a server's crops."""
        return Engine(self.locator_model, device=self.device, dtype=self.dtype, fast=self.fast)

    def remote(self, decoding: Decoding, *, any_model: bool = False) -> "RemoteModel":
        """With `any_model`, the name may be left to each request."""
        from .remote.model import RemoteModel, check_servable

        check_servable(self.recipe, self.renderer)
        name = str(self.locating(decoding)["locator"] or self.recipe.own_locator)
        scene_size = self.renderer.scene_size if self.renderer else self.scene_size
        locator = locator_of(name, Means(self._locators, self.recipe, lambda: self._helper.loaded, scene_size, None))
        served = self._given_name if any_model else self.served_name
        return RemoteModel(self._client(), served, self.recipe, self.renderer, decoding, locator)
