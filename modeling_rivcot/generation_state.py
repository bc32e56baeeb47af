"""One conversation as it is written token by token: its constraints, its crops and its limits. It runs no model."""

from collections.abc import Mapping

from torch import Tensor

from .conversation import ANSWER_MARK, REASONING_MARK, first_mark
from .grammar import OptionProbabilities, answer_continuations, box_continuations
from .limits import ANSWER_TOKENS, InputError
from .parsing import BOX, parse_answer
from .processing_rivcot import Renderer
from .retrieval import Retrieval
from .trace import Trace

RESERVE = 2 * ANSWER_TOKENS  # context that is kept free for closing a box and answering


class Writer:
    """`ids` grows by the model's choices and by every token that needs no choice. `trace` is set at the end."""

    def __init__(self, renderer: Renderer, retrieval: Retrieval, scene: Tensor, context: int) -> None:
        self.renderer, self.retrieval = renderer, retrieval
        self.question, self.decoding = retrieval.job.question, retrieval.decoding
        job = retrieval.job
        self.ids = renderer.opening(self.question, job.gold, blind=self.decoding.blind, examples=job.examples)
        beside = [renderer.pixels(picture, crop=True) for picture in retrieval.beside_scene()]
        self.tiles = [] if self.decoding.blind else [scene, *beside]  # pixels that wait to be encoded
        self.trace: Trace | None = None
        self._room = context - RESERVE
        if len(self.ids) >= self._room:
            raise InputError(f"the question takes {len(self.ids)} tokens, and the model has room for {self._room}")

        self._constrained = self.decoding.constrained
        self._stop_reason = "end"
        self._written = 0
        self._turn: list[int] = []
        self.text = ""  # of the turn so far
        self._shown = ""
        self._taken = 0  # where in the turn's text its last box ends
        self._mark_from = 0  # where in the turn's text to look for the answer mark
        self._answer_from: int | None = None
        self._deadline = self.decoding.max_new_tokens
        self._choices: dict[str, list[int]] = {}  # each open continuation, with its remaining tokens
        self._probabilities = OptionProbabilities(self.question)
        if self._constrained:
            self._offer([renderer.family.reply_lead + first_mark(renderer.recipe)])
        self._settle()

    @property
    def allowed(self) -> list[int]:
        """The tokens to choose from; empty where any text may follow."""
        return sorted({tokens[0] for tokens in self._choices.values()})

    @property
    def may_end(self) -> bool:
        return self._answer_from is None or parse_answer(self.text, self.question) is not None

    @property
    def _takes_boxes(self) -> bool:
        return self.retrieval.takes_boxes and self._stop_reason == "end"

    def accept(self, token: int, chances: Mapping[int, float]) -> None:
        """Take the model's choice. `chances` are the probabilities of the allowed tokens."""
        self._push(token, chances)
        self._settle()

    def _offer(self, texts: list[str]) -> None:
        self._choices = {text: self.renderer.encode(text) for text in texts}

    def _settle(self) -> None:
        """Go on until there is a real choice."""
        while self.trace is None:
            if not self._choices:
                self._consult()
            if self.trace is not None or len(allowed := self.allowed) != 1:
                break
            self._push(allowed[0], {allowed[0]: 1.0})
        self._tell()

    def _consult(self) -> None:
        recipe = self.renderer.recipe
        if self._answer_from is not None:
            if self.question.options:
                self._offer(answer_continuations(self.text[self._answer_from :], self.question))
                if not self._choices:
                    self._finish()
                elif self._choices.keys() == {",", "."}:
                    # A model that was not trained on the full stop would otherwise be pushed to list more letters.
                    self._choices["end"] = [self.renderer.end_id]
            elif "\n" in self.text[self._answer_from :].lstrip():  # a free answer is one line
                self._finish()
            elif self._written >= self._deadline:
                self._stop_reason = "max_new_tokens" if self._stop_reason == "end" else self._stop_reason
                self._finish()
        elif self._constrained and self._takes_boxes and "[" in self.text[self._taken :]:
            self._offer(box_continuations(self.text[self._taken :].partition("[")[2], recipe.box_digits))
            if "]" in self._choices and not recipe.layout.crop_after_each_box:
                self._choices = self.renderer.box_closers
        elif self._written >= self._deadline:
            self._stop("max_new_tokens")
        elif len(self.ids) >= self._room:
            self._stop("context")

    def _push(self, token: int, chances: Mapping[int, float]) -> None:
        if self._answer_from is not None and self._choices:
            ripe = {text.strip(): chances[ids[0]] for text, ids in self._choices.items() if len(ids) == 1}
            if chosen := next((text for text, ids in self._choices.items() if ids == [token]), None):
                self._probabilities.observe(ripe, chosen.strip())
        self._choices = {text: ids[1:] for text, ids in self._choices.items() if ids[0] == token and ids[1:]}
        if token == self.renderer.end_id:
            if self.retrieval.waiting and ANSWER_MARK not in self.text:
                self._hand_over()
            elif self._constrained and self._answer_from is None:
                self._stop("early_end")
            else:
                self._finish()
            return

        before = len(self.text)
        self._written += 1
        self._append([token])
        if self._answer_from is not None:
            return
        if self._constrained and (at := self.text.find(ANSWER_MARK, self._mark_from)) >= 0:
            self._trim(before, at + len(ANSWER_MARK))
            self._answer_from = len(self.text)
            self._deadline = max(
                min(self._deadline, self._written + self._room - len(self.ids)), self._written + ANSWER_TOKENS
            )
        elif self._takes_boxes:
            self._watch_for_box(before)

    def _watch_for_box(self, before: int) -> None:
        retrieval, layout = self.retrieval, self.renderer.recipe.layout
        if (opened := self.text.find("[", before)) >= 0:
            crop_turn = self.renderer.crop_turn(len(retrieval.waiting) + 1) if layout.crops else []
            if retrieval.out_of_crops or len(self.ids) + len(crop_turn) >= self._room:
                self._trim(before, len(self.text[:opened].rstrip(" ")))
                self._stop("max_crops" if retrieval.out_of_crops else "context")
                return
            if self._constrained:
                self._trim(before, opened + 1)
        if "]" in self.text[before:] and (box := BOX.search(self.text, self._taken)):
            if layout.crop_after_each_box:
                self._trim(before, box.end())
            self._tell(box.end())
            step = retrieval.take_box(self.text[self._taken : box.end()], box)
            self._taken = box.end()
            if listener := retrieval.job.listener:
                listener(step)
            if layout.crop_after_each_box:
                self._hand_over()
        if retrieval.waiting and self._constrained and (line_end := self.text.find("\n", before)) >= 0:
            self._trim(before, line_end)  # the list is one line, and its crops come before the explanation
            self._hand_over()

    def _hand_over(self) -> None:
        """End the turn, and start the next after the crops that wait."""
        listed = self.renderer.recipe.layout.crops_after_list
        self.text += "\n" if listed else ""  # between the two turns in the trace, and no token
        self._tell()
        crops = self.retrieval.hand_over(self.text[self._taken :])
        self.tiles += [self.renderer.pixels(crop, crop=True) for crop in crops]
        self.ids += self.renderer.crop_turn(len(crops))
        self._turn, self.text, self._shown, self._taken = [], "", "", 0
        if listed and self._constrained:
            self._offer([REASONING_MARK])

    def _append(self, tokens: list[int]) -> None:
        self.ids += tokens
        self._turn += tokens
        self.text = self.renderer.decode(self._turn)

    def _trim(self, start: int, end: int) -> None:
        """Cut the last token, whose text begins at `start`, if it runs past `end`, as `].` does past a box."""
        if end < len(self.text):
            kept = self.renderer.encode(self.text[start:end])
            del self.ids[-1], self._turn[-1]
            self._append(kept)

    def _stop(self, reason: str) -> None:
        """End the reasoning, and have the model answer now unless it has. A list of boxes still gets its crops."""
        self._stop_reason = reason
        fits = len(self.ids) + len(self.renderer.crop_turn(len(self.retrieval.waiting))) < self._room
        if self.retrieval.waiting and fits and ANSWER_MARK not in self.text:
            self._hand_over()
            return
        if not self._constrained and ANSWER_MARK in self.text and parse_answer(self.text, self.question):
            self._finish()
            return
        self._constrained, self._mark_from = True, len(self.text)
        self._offer([ANSWER_MARK if self.text.endswith("\n") else "\n" + ANSWER_MARK])

    def _finish(self) -> None:
        known = self._answer_from is not None and self.question.options
        self.trace = self.retrieval.trace(
            self.text[self._taken :],
            self._stop_reason,
            probabilities=self._probabilities.values if known else None,
            tokens=(*self.ids, self.renderer.end_id),
        )

    def _tell(self, end: int | None = None) -> None:
        # A character of several bytes decodes as U+FFFD until its last token has come.
        text = self.text if self.trace else self.text[:end].rstrip("\ufffd")
        if (listener := self.retrieval.job.listener) and len(text) > len(self._shown):
            listener(text[len(self._shown) :])
            self._shown = text
