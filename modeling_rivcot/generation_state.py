"""One conversation as it is written: its constraints, its limits and the choice of each token. It runs no model."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from transformers import LogitsProcessorList, TopKLogitsWarper, TopPLogitsWarper

from .configuration_rivcot import Decoding
from .conversation import ANOTHER, ANSWER_MARK, NOT_FOUND, REASONING_MARK, first_mark, read_ending
from .jobs import Job
from .limits import ANSWER_TOKENS, MAX_CROP_TEXT, InputError
from .locator import Region
from .notation import WrittenBox
from .question import Question
from .renderer import Renderer
from .retrieval import Cutting, Retrieval, Stretch
from .tiles import Tile, digest
from .trace import Trace

Warper = Callable[[Tensor], Tensor]  # narrows one row's scores before sampling, as top-k does
# The token, with the probabilities of those that a constraint allowed, or with its own in the format `plain`.
Choice = tuple[int, dict[int, float]]


def answer_continuations(written: str, question: Question) -> list[str]:
    """Continue what follows `Answer(s):` towards letters in order, at least one for each part, and a full stop.

    >>> answer_continuations(" A,", Question(("One?", "Two?"), ("Yes", "No", "Yes", "No")))
    [' B', ' C', ' D']
    """
    groups = question.letter_groups
    if not written:
        return [f" {letter}" for letter in groups[0]]
    if written.endswith("."):
        return []
    last = written.rstrip(",")[-1]
    part = next(i for i, group in enumerate(groups) if last in group)
    later = groups[part].partition(last)[2] + "".join(groups[part + 1 : part + 2])
    if written.endswith(","):
        return [f" {letter}" for letter in later]
    return [","] * bool(later) + ["."] * (part == len(groups) - 1)


class OptionProbabilities:
    """For each letter, the probability that the model writes it first for its part, or after the letters it did write.

    Where a question has one answer this is the softmax over its letters.
    """

    def __init__(self, question: Question) -> None:
        self.values = dict.fromkeys(question.letters, 0.0)
        self._groups = question.letter_groups
        self._part: int | None = None
        self._reach = 1.0

    def observe(self, chances: dict[str, float], chosen: str) -> None:
        """Take in one decision between letters, or between the comma and the full stop."""
        if chosen in self.values and (part := self._part_of(chosen)) != self._part:
            self._add(chances)
            total = sum(p for letter, p in chances.items() if self._part_of(letter) == part)
            chances = {letter: p / total for letter, p in chances.items() if self._part_of(letter) == part}
            self._part, self._reach = part, 1.0
        self._add(chances)
        self._reach *= chances[chosen]

    def _part_of(self, letter: str) -> int | None:
        return next((i for i, group in enumerate(self._groups) if letter in group), None)

    def _add(self, chances: dict[str, float]) -> None:
        for letter, chance in chances.items():
            if letter in self.values and self._part_of(letter) == self._part:
                self.values[letter] += self._reach * chance


class GenerationState:
    """Turns tokens into the stretches that the retrieval loop takes, and its orders into tokens.

    `ids` grows by the model's choices and by every token that needs no choice. `trace` is set at the end.
    """

    def __init__(self, renderer: Renderer, retrieval: Retrieval, scene_of: Callable[[int], Tile], placed: bool) -> None:
        """If its boxes are `placed`, the model only opens each, and `place` completes it."""
        self.renderer, self.retrieval, self.notation = renderer, retrieval, retrieval.notation
        self.question, self.layout = retrieval.job.question, renderer.recipe.layout
        self.ids, self.tiles = renderer.first_turn(retrieval, scene_of)  # `tiles` wait to be encoded
        self.prompt_length, self.all_tiles = len(self.ids), list(self.tiles)
        self.answer_at: int | None = None  # where in `ids` the answer starts, after its mark
        self.trace: Trace | None = None
        self.wants_box = False  # the last token has opened a box, and the locator comes next
        self.wants_options = retrieval.plain and bool(self.question.options)  # they are scored, and nothing is written
        self._placed = placed
        self._room = renderer.room
        if len(self.ids) >= self._room:
            raise InputError(f"the question takes {len(self.ids)} tokens, and the model has room for {self._room}")

        self._constrained = retrieval.decoding.constrained and not (retrieval.plain or retrieval.is_free)
        self._confidence = 1.0
        self._written = 0
        self._turn: list[int] = []
        self.text = ""  # of the turn so far
        self._shown = 0  # how much of it the listener has had
        self._reported = 0  # and how much the loop
        self._mark_from = 0  # where in it to look for the answer mark
        self._answer_from: int | None = None
        self._deadline = retrieval.decoding.max_new_tokens
        self._choices: dict[str, list[int]] = {}  # each open continuation, with its remaining tokens
        self._probabilities = OptionProbabilities(self.question)
        self._loop = retrieval.loop()
        next(self._loop)
        if self._constrained:
            self._offer([renderer.family.reply_lead + first_mark(renderer.recipe)])
        self._settle()

    @property
    def allowed(self) -> list[int]:
        """The tokens to choose from; empty where any text may follow."""
        return sorted({tokens[0] for tokens in self._choices.values()})

    @property
    def may_end(self) -> bool:
        return self._answer_from is None or read_ending(self.text, self.question) is not None

    def accept(self, token: int, chances: Mapping[int, float]) -> None:
        """Take the model's choice. `chances` are the probabilities of the allowed tokens, or else of this one."""
        self._confidence = min(self._confidence, chances.get(token, 1.0))
        self._push(token, chances)
        self._settle()

    def end_on(self, letters: Sequence[str], probabilities: dict[str, float]) -> None:
        """End on options that were chosen for the model, written as a trained one would write them."""
        self._probabilities.values, self._confidence = probabilities, min(probabilities[x] for x in letters)
        self._append(self.renderer.encode(f"{self.renderer.family.reply_lead}{ANSWER_MARK} {', '.join(letters)}."))
        self._report()

    def place(self, found: Region) -> None:
        """Take the locator's box. Its digits go into the text and not into `ids`, so they cost the model nothing."""
        self.wants_box, start = False, len(self.text) - len(self.notation.opener)
        self.text = self.text[:start] + self.notation.write(found.box)
        self._report(self.notation.find(self.text, start), found=found)
        self._settle()

    def give_up(self) -> None:
        """End without a box or an answer, since the locator has found nothing."""
        self.wants_box = False
        self._append(self.renderer.encode(f"{NOT_FOUND}{self.notation.closers[0]}."))
        self._report(limit="no_match")

    def _offer(self, texts: list[str]) -> None:
        self._choices = {text: self.renderer.encode_reply(text) for text in texts}

    def _settle(self) -> None:
        """Go on until there is a real choice."""
        while self.trace is None and not self.wants_box:
            if not self._choices:
                self._consult()
            allowed = self.allowed
            if self.trace is not None or len(allowed) != 1:
                break
            self._push(allowed[0], {allowed[0]: 1.0})
        # A character of several bytes decodes as U+FFFD until its last token has come.
        self._tell(len(self.text.rstrip("\ufffd")))

    def _consult(self) -> None:
        """Apply the constraints and the limits to the text so far."""
        _, opener, in_box = self.text[self._reported :].partition(self.notation.opener)
        if self._answer_from is not None:
            self._consult_on_answer(self.text[self._answer_from :])
        elif self._constrained and opener and self.retrieval.takes_boxes and not self.notation.is_call:
            self._offer(self._box_continuations(in_box, self.renderer.digits_in_a_token))
            if self._choices.keys() & self.notation.closers and not self.layout.crop_after_each_box:
                self._choices = self.renderer.box_closers
        elif self._written >= self._deadline:
            self._report(limit="max_new_tokens")
        elif len(self.ids) >= self._room:
            self._report(limit="context")

    def _box_continuations(self, written: str, digits: int) -> list[str]:
        """The notation's, with up to `digits` digits joined, so that they are the tokens that were trained on."""
        joined = []
        for piece in self.notation.continuations(written):
            following = self._box_continuations(written + piece, digits - 1) if digits > 1 and piece.isdigit() else []
            joined += [piece + more for more in following if more.isdigit()] or [piece]
        return joined

    def _consult_on_answer(self, answer: str) -> None:
        if self.question.options:
            self._offer(answer_continuations(answer, self.question))
            if not self._choices:
                self._report()
            elif self._choices.keys() == {",", "."}:
                # A model that was not trained on the full stop would otherwise be pushed to list more letters.
                self._choices["end"] = [self.renderer.end_id]
        elif "\n" in answer.lstrip() and not self.renderer.recipe.trained:  # it was never taught to end here
            self._report()
        elif self._written >= self._deadline:
            self._report(limit="max_new_tokens")

    def _push(self, token: int, chances: Mapping[int, float]) -> None:
        if self._answer_from is not None and self._choices:
            ripe = {text.strip(): chances[ids[0]] for text, ids in self._choices.items() if len(ids) == 1}
            if chosen := next((text for text, ids in self._choices.items() if ids == [token]), None):
                self._probabilities.observe(ripe, chosen.strip())
        self._choices = {text: ids[1:] for text, ids in self._choices.items() if ids[0] == token and ids[1:]}
        if token == self.renderer.end_id:
            early = self._constrained and self._answer_from is None and not self.retrieval.waiting
            self._report(limit="early_end" if early else None)
            return

        before = len(self.text)
        self._written += 1
        self._append([token])
        if self._answer_from is not None:
            return
        mark = self.text.find(ANSWER_MARK, self._mark_from) if self._constrained else -1
        if mark >= 0:
            self._trim(before, mark + len(ANSWER_MARK))
            self._answer_from, self.answer_at = len(self.text), len(self.ids)
            within_context = min(self._deadline, self._written + self._room - len(self.ids))
            self._deadline = max(within_context, self._written + ANSWER_TOKENS)
        elif self.retrieval.takes_boxes:
            self._watch_for_box(before)

    def _watch_for_box(self, before: int) -> None:
        """Look at the text of the last token, which starts at `before`."""
        notation, retrieval = self.notation, self.retrieval
        opened = self.text.find(notation.opener, before)
        if opened >= 0:
            if limit := self._box_limit():
                self._trim(before, len(self.text[:opened].rstrip(" ")))
                self._report(limit=limit)
                return
            self.wants_box = self._placed
            if self._constrained or self.wants_box:
                self._trim(before, opened + len(notation.opener))
        closed = any(closer in self.text[before:] for closer in notation.closers)
        if box := notation.find(self.text, self._reported) if closed else None:
            if self.layout.crop_after_each_box:
                self._trim(before, box.end)
            # A box in a notation's second spelling has no opener at which a limit could have stopped it.
            if not self.text.startswith(notation.opener, box.start) and (limit := self._box_limit()):
                self._report(limit=limit)
                return
            self._report(box)
        line_end = self.text.find("\n", before)
        if retrieval.waiting and self._constrained and line_end >= 0:
            self._trim(before, line_end)  # the list is one line, and its crops come before the explanation
            self._report()

    def _box_limit(self) -> str | None:
        """The limit that leaves no room for one more box, if any."""
        if self.retrieval.out_of_crops:
            return "max_crops"
        crops = len(self.retrieval.waiting) + 1 if self.layout.crops else 0
        return None if self._fits(crops) else "context"

    def _fits(self, crops: int) -> bool:
        renderer, note = self.renderer, self.retrieval.note + ANOTHER * self._placed
        turn = renderer.crop_turn([renderer.largest_crop] * crops, note) if crops else []
        return len(self.ids) + len(turn) + MAX_CROP_TEXT * renderer.recipe.crop_text < self._room

    def _report(self, box: WrittenBox | None = None, limit: str | None = None, found: Region | None = None) -> None:
        """Hand the loop the text up to a box, or all of it, and do what it orders."""
        end = box.end if box else len(self.text)
        self._tell(end)
        room = not limit or self._fits(len(self.retrieval.waiting))
        stretch = Stretch(
            self.text[self._reported : end],
            box.corners if box else None,
            limit,
            room,
            found,
            box.picture if box else None,
        )
        self._reported = end
        try:
            order = self._loop.send(stretch)
        except StopIteration as finished:
            self._finish(finished.value)
            return
        if order.crops:
            self._start_turn(order.crops, order.note + ANOTHER * bool(found and found.more))
        elif order.answer and self._answer_from is not None:  # it has had its tokens for an answer
            self._report()
        elif order.answer:
            self._constrained, self._mark_from = True, len(self.text)
            self._offer([ANSWER_MARK if self.text.endswith("\n") else "\n" + ANSWER_MARK])

    def _start_turn(self, crops: Sequence[Cutting], note: str) -> None:
        tiles = [self.renderer.crop_tile(crop()) for crop in crops]
        self.tiles += tiles
        self.all_tiles += tiles
        self.ids += self.renderer.crop_turn([tile.shape for tile in tiles], note)
        self._turn, self.text, self._shown, self._reported = [], "", 0, 0
        if self.layout.crops_after_list and self._constrained:
            self._offer([REASONING_MARK])

    def _append(self, tokens: list[int]) -> None:
        self.ids += tokens
        self._turn += tokens
        self.text = self.renderer.decode(self._turn)

    def _trim(self, start: int, end: int) -> None:
        """Cut the last token, whose text begins at `start`, if it runs past `end`, as one can past a box."""
        if end < len(self.text):
            kept = self.renderer.encode(self.text[start:end])
            del self.ids[-1], self._turn[-1]
            self._append(kept)

    def _finish(self, trace: Trace) -> None:
        known = self.wants_options or (self._answer_from is not None and self.question.options)
        probabilities = self._probabilities.values if known else None
        tokens, confidence = (*self.ids, self.renderer.end_id), self._confidence if self.retrieval.plain else None
        self.trace = replace(trace, probabilities=probabilities, tokens=tokens, confidence=confidence)

    def _tell(self, end: int) -> None:
        if end > self._shown:
            self.retrieval.tell(self.text[self._shown : end])
            self._shown = end


def narrowing(top_k: int | None = None, top_p: float | None = None) -> Warper:
    warpers = LogitsProcessorList()
    if top_k:
        warpers.append(TopKLogitsWarper(top_k))
    if top_p is not None:
        warpers.append(TopPLogitsWarper(top_p))
    return lambda scores: warpers(None, scores[None])[0]


def seeded_generator(decoding: Decoding, job: Job, scene: Tile, sample: int) -> torch.Generator | None:
    """Seeded by the question itself, so its place in a batch, a shard or a resumed run does not matter."""
    if not decoding.sampling_temperature:
        return None
    name = digest(scene) + repr((decoding.seed + job.draw, sample, job.question)).encode()
    return torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(name).digest()[:7], "big"))


def draw(chances: Tensor, generators: Sequence[torch.Generator | None]) -> list[int]:
    """A column for each row of `chances`, as `torch.multinomial` draws it, but from the row's own generator."""
    noise = torch.stack([torch.empty(chances.shape[1]).exponential_(generator=own) for own in generators])
    return (chances / noise.to(chances.device)).argmax(1).tolist()


def choose(
    renderer: Renderer,
    states: Sequence[GenerationState],
    generators: Sequence[torch.Generator | None],
    logits: Tensor,
    warpers: Sequence[Warper | None],
) -> list[Choice]:
    """A row without a generator is decoded greedily. `logits`, [rows, vocabulary], is changed in place."""
    logits.index_fill_(1, renderer.banned(logits.shape[1], logits.device), -torch.inf)
    if unfinished := [i for i, state in enumerate(states) if not state.may_end]:
        logits[unfinished, renderer.end_id] = -torch.inf
    greedy = logits.argmax(dim=1).tolist()

    # One transfer from the device serves all constrained rows.
    allowed = [state.allowed for state in states]
    rows = [i for i, tokens in enumerate(allowed) for _ in tokens]
    columns = [token for tokens in allowed for token in tokens]
    constrained = (logits[rows, columns].cpu() if rows else torch.empty(0)).split([len(tokens) for tokens in allowed])

    def sampled(scores: Tensor, rows: list[int]) -> list[int]:
        tempered = scores / scores.new_tensor([[states[i].retrieval.decoding.sampling_temperature] for i in rows])
        for own, i in zip(tempered, rows, strict=True):
            if warper := warpers[i]:
                own.copy_(warper(own))
        return draw(tempered.softmax(1), [generators[i] for i in rows])

    choices: list[Choice] = [(token, {}) for token in greedy]
    if free := [i for i, generator in enumerate(generators) if generator and not allowed[i]]:
        for i, token in zip(free, sampled(logits[free], free), strict=True):
            choices[i] = token, {}
    if plain := [i for i, state in enumerate(states) if state.retrieval.plain]:
        chosen = [choices[i][0] for i in plain]
        for i, token, chance in zip(plain, chosen, logits[plain].softmax(1)[range(len(plain)), chosen], strict=True):
            choices[i] = token, {token: float(chance)}
    for i, (tokens, scores) in enumerate(zip(allowed, constrained, strict=True)):
        if tokens:
            place = sampled(scores[None], [i])[0] if generators[i] else int(scores.argmax())
            choices[i] = tokens[place], dict(zip(tokens, scores.double().softmax(0).tolist(), strict=True))
    return choices
