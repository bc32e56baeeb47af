"""`lmms-eval --model rivcot`: the harness's prompts as jobs of the decoder, and their answers back."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

from lmms_eval.api.instance import GenerationResult, Instance, TokenCounts
from lmms_eval.api.model import lmms
from tqdm import tqdm

from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.conversation import read_question
from modeling_rivcot.generation_state import Warper, narrowing
from modeling_rivcot.jobs import Job
from modeling_rivcot.limits import MAX_PICTURES, InputError
from modeling_rivcot.pictures import blank, load_picture
from modeling_rivcot.trace import Trace, failed

from ...counterfactual.coct.settings import PromptingSettings
from ...inference.decoder import Decoder
from ...settings import validated

logger = logging.getLogger(__name__)


@dataclass
class _CountsAndTrace(TokenCounts):
    """The one part of a result that goes into the sample log and never to a task's filters or scorer."""

    trace: Mapping[str, object] = field(default_factory=dict)

    def to_dict(self) -> dict[str, object]:
        return {**super().to_dict(), "trace": self.trace}


class _Generation(NamedTuple):
    """A task's `generation_kwargs`."""

    limit: int | None
    stops: tuple[str, ...]
    temperature: float | None
    top_p: float | None

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "_Generation":
        if given.get("num_beams", 1) != 1:
            raise InputError("rivcot takes no crops in a beam search: pass --gen_kwargs num_beams=1")
        until, samples = given.get("until") or (), given.get("do_sample", bool(given.get("temperature")))
        stops = (until,) if isinstance(until, str) else tuple(until)
        temperature = given.get("temperature", 1.0) if samples else None
        return cls(given.get("max_new_tokens"), stops, temperature, given.get("top_p"))


class HarnessModel(lmms):
    def __init__(self, pretrained: str | None = None, batch_size: int | str = 1, **arguments: object) -> None:
        super().__init__()
        arguments.pop("max_batch_size", None)  # the decoder halves its batch by itself when memory is short
        # The harness's own default is the number 1, and what a user types arrives as text.
        if batch_size != 1 and not str(batch_size).startswith("auto"):
            arguments["batch_size"] = batch_size
        settings = validated(PromptingSettings, {"model": pretrained and str(pretrained), **arguments}, "--model_args")
        engine, self.decoding = settings.engine(), settings.decoding()
        if unusable := settings.changed().keys() & {"base_url", "samples", "temperature", "blind"}:
            raise InputError(f"a task of lmms-eval takes no {min(unusable)}")
        engine.refuse_oracle("no task")
        engine.locating(self.decoding)
        self.method = settings.method_for()
        self.model, self._tiles = engine.loaded
        self.renderer, self.device = self.model.renderer, self.model.device

    def generate_until(self, requests: Sequence[Instance]) -> list[GenerationResult]:
        alike = defaultdict[_Generation, list[int]](list)
        for index, request in enumerate(requests):
            alike[_Generation.read(request.args[1])].append(index)
        results: dict[int, GenerationResult] = {}
        with tqdm(total=len(requests), desc="Answering", disable=self.rank != 0 or None) as progress:
            for generation, indices in alike.items():
                for index, trace in self._traces({index: requests[index] for index in indices}, generation):
                    if trace.error:
                        own = requests[index]
                        logger.warning("Row %s of %s was not answered: %s", own.doc_id, own.task_name, trace.error)
                    noted = self.method.noted(str(index)) if self.method and not trace.error else {}
                    results[index] = self._result(trace, generation, noted)
                    progress.update()
        return [results[index] for index in range(len(requests))]

    def _job(self, index: int, request: Instance) -> tuple[Job, bool]:
        """The job, and whether it has no picture."""
        text, _, visuals_of, doc_id, task, split = request.args
        visuals = visuals_of(self.task_dict[task][split][doc_id]) or []
        if len(visuals) > MAX_PICTURES:
            raise InputError(f"it has {len(visuals)} pictures; the limit is {MAX_PICTURES}")
        first, *more = [load_picture(visual) for visual in visuals] or [blank()]
        question = read_question(text, self.renderer.recipe, self.renderer.notation(first.size))
        return Job(first, question, more_pictures=tuple(more), draw=index), not visuals

    def _traces(self, requests: Mapping[int, Instance], generation: _Generation) -> Iterator[tuple[int, Trace]]:
        decoding = replace(self.decoding, temperature=generation.temperature)
        if generation.limit and not self.renderer.recipe.layout.explains:  # all that it writes is its answer
            decoding = replace(decoding, max_new_tokens=min(generation.limit, 2**15))
        unseeing, faults, warper = dict[int, Job](), dict[int, Trace](), narrowing(top_p=generation.top_p)

        def jobs() -> Iterator[tuple[int, Job]]:
            """Read as the decoder needs them, since a benchmark's pictures do not fit in memory."""
            for index, request in requests.items():
                try:
                    job, blind = self._job(index, request)
                except InputError as error:
                    faults[index] = failed(error)
                    continue
                if blind:
                    unseeing[index] = job
                else:
                    yield index, job

        if self.method:
            self.method.prepare((str(index), job) for part in (jobs(), unseeing.items()) for index, job in part)
        yield from self._answers(jobs(), decoding, warper)
        yield from self._answers(unseeing.items(), replace(decoding, blind=True), warper)
        yield from faults.items()

    def _answers(
        self, jobs: Iterable[tuple[int, Job]], decoding: Decoding, warper: Warper
    ) -> Iterator[tuple[int, Trace]]:
        started: list[int] = []

        def named() -> Iterator[tuple[str, Job]]:
            for index, job in jobs:
                started.append(index)
                yield str(index), job

        def run(own: Iterable[Job], settings: Decoding) -> Iterator[tuple[int, Trace]]:
            return Decoder(self.model, settings, self._tiles, warper).run(own)

        traces = self.method.answers(named(), run, decoding) if self.method else run((j for _, j in named()), decoding)
        return ((started[at], trace) for at, trace in traces)

    def _result(self, trace: Trace, generation: _Generation, noted: Mapping[str, object]) -> GenerationResult:
        """The answer alone, within the task's limit and before its stop strings."""
        answer = ", ".join(trace.answer) if isinstance(trace.answer, list) else trace.answer or ""
        if not answer and not self.renderer.recipe.trained:  # the task's own filter may find one in its prose
            answer = trace.text
        for stop in filter(None, generation.stops):
            answer = answer.partition(stop)[0]
        answer = self.renderer.decode(self.renderer.encode(answer)[: generation.limit])
        written = len(self.renderer.encode(trace.text))
        return GenerationResult(answer, _CountsAndTrace(output_tokens=written, trace={**trace.to_dict(), **noted}))

    def loglikelihood(self, requests: Sequence[Instance]) -> NoReturn:
        raise InputError("rivcot has to write in order to take its crops, so it runs only tasks of type generate_until")

    generate_until_multi_round = loglikelihood
