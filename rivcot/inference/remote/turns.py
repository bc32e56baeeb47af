"""Writing for the retrieval loop through a server, which writes a whole turn at once."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dataset_scripts.turns import in_order
from modeling_rivcot.conversation import ANSWER_MARK
from modeling_rivcot.limits import ANSWER_TOKENS
from modeling_rivcot.notation_tool import ZOOM_TOOL, ToolNotation
from modeling_rivcot.retrieval import Cutting, Retrieval, Stretch
from modeling_rivcot.trace import Trace

from ...client.chat_replies import Reply
from ...scoring.replies import as_prose
from ...scoring.written_boxes import without_boxes
from .exchange import Exchange, NoReplyError
from .parts import Message, Part, message

_ANSWER_NOW = f'Give only your answer, after "{ANSWER_MARK}".'
_FOLLOWS = "The region follows."


@dataclass
class Turns:
    """One attempt's conversation."""

    retrieval: Retrieval
    exchange: Exchange
    crop: Callable[[Cutting], Part]
    knows_template: bool  # then calls go back as the model wrote them, since a server may drop the text beside one

    def write(self, first: Message) -> Trace:
        """The loop gets each turn box by box."""
        retrieval, temperature = self.retrieval, self.retrieval.decoding.sampling_temperature or 0
        tools, is_call = [ZOOM_TOOL] * retrieval.notation.is_call, retrieval.notation.is_call
        messages, uncalled = [first], [first]  # the second has no trace of the tool
        loop, budget = retrieval.loop(), retrieval.decoding.max_new_tokens
        order, said, unread, reply = next(loop), "", None, Reply("")
        try:
            while True:
                if order.answer:  # a chat server cannot be made to continue a turn, so it is asked in a new one
                    last = [_said(said, is_call), message("user", _ANSWER_NOW)]
                    reply = self.exchange.complete([*uncalled, *last], ANSWER_TOKENS, temperature)
                    stretch = Stretch("\n" + (without_boxes(reply.text) if is_call else reply.text))
                else:
                    if order.crops:
                        shown = in_order(order.note, [self.crop(crop) for crop in order.crops])
                        uncalled += (turns := [_said(said, is_call), message("user", *shown)])
                        messages += self._called(reply, said, shown) if is_call else turns
                    if order.crops or unread is None:
                        reply = self.exchange.complete(messages, budget, temperature, *tools)
                        said, unread = "", _restored(reply, retrieval)
                        budget -= _kept_tokens(unread, reply.text_tokens, retrieval)
                    stretch = _next_stretch(retrieval, unread or "", reply.cut_short, budget > 0)
                    said, unread = said + stretch.text, (unread or "")[len(stretch.text) :]
                retrieval.tell(stretch.text)
                order = loop.send(stretch)
        except StopIteration as finished:
            trace: Trace = finished.value
        trace = as_prose(trace, retrieval.job.question, retrieval.recipe)
        # Any one line passes for a free answer, which a line of thinking must not.
        stated = trace.answer and (retrieval.job.question.options or "answer" in reply.text.lower())
        if reply.from_thinking and not stated and not retrieval.job.prompt:
            raise NoReplyError("no reply: the server put all in its reasoning field, and that states no answer")
        return trace

    def _called(self, reply: Reply, said: str, shown: Sequence[Part | str]) -> list[Message]:
        """The model's first call, and its result."""
        if self.knows_template or not reply.calls or "<tool_call>" in reply.text:
            before, after = self.retrieval.notation.response
            return [message("assistant", said), message("user", before, *shown, after)]
        call = {**reply.calls[0], "id": reply.calls[0].get("id") or f"call{self.retrieval.turn:05}", "type": "function"}
        call["function"] = {**call["function"], "arguments": json.dumps(_arguments(call))}
        called = {"role": "assistant", "content": reply.text.strip(), "tool_calls": [call]}
        faults = [part for part in shown if isinstance(part, str)]
        result = {"role": "tool", "tool_call_id": call["id"], "content": "".join(faults) or _FOLLOWS}
        return (
            [called, result] if faults else [called, result, message("user", *shown)]
        )  # OpenAI's results hold no picture


def _said(text: str, is_call: bool) -> Message:
    return message("assistant", (without_boxes(text).partition("<tool_call>")[0].strip() or "...") if is_call else text)


def _arguments(call: dict[str, Any]) -> dict[str, object]:
    """Those that are no JSON are left out, since a server refuses a chat that holds them."""
    given = call["function"].get("arguments")
    try:
        given = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        return {}
    return given if isinstance(given, dict) else {}


def _restored(reply: Reply, retrieval: Retrieval) -> str:
    """Servers take calls and tags out of the text, and some strip the space with which a turn resumes."""
    text, notation = reply.text, retrieval.notation
    if isinstance(notation, ToolNotation):
        calls = [notation.call(own["function"].get("name"), _arguments(own)) for own in reply.calls[:1]]
        return notation.after(text, *calls) if calls else text
    resumes = retrieval.recipe.layout.crop_after_each_box and retrieval.steps and text[:1].isalnum()
    return retrieval.notation.retag(" " + text if resumes else text)


def _kept_tokens(turn: str, tokens: int, retrieval: Retrieval) -> int:
    """A turn's tokens, less the share of its text that follows a box and is thrown away for the box's crop."""
    box = retrieval.notation.find(turn) if retrieval.recipe.layout.crop_after_each_box else None
    return max(tokens * box.end // len(turn) if box else tokens, 1)


def _next_stretch(retrieval: Retrieval, unread: str, cut_short: bool, has_tokens: bool) -> Stretch:
    box = retrieval.notation.find(unread) if retrieval.takes_boxes else None
    if box and retrieval.out_of_crops:
        return Stretch(unread[: box.start].rstrip(" "), None, "max_crops", has_tokens)
    if box:
        starved = retrieval.recipe.layout.crop_after_each_box and not has_tokens
        return Stretch(
            unread[: box.end], box.corners, "max_new_tokens" if starved else None, has_tokens, None, box.picture
        )
    starved = bool(retrieval.waiting) and not has_tokens and ANSWER_MARK not in retrieval.turn_text + unread
    return Stretch(unread, None, "max_new_tokens" if cut_short or starved else None, has_tokens)
