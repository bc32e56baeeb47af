"""A reply as the decoder writes it, cut at the client's limit of tokens or at one of its stop strings."""

from collections.abc import Sequence

from modeling_rivcot.conversation import read_ending
from modeling_rivcot.question import Question
from modeling_rivcot.renderer import Renderer
from modeling_rivcot.trace import Crop, Step, Trace


class Reply:
    def __init__(self, renderer: Renderer, limit: int | None, stops: Sequence[str]) -> None:
        self._renderer, self._limit, self._stops = renderer, limit, stops
        self.cut: str | None = None  # OpenAI's finish reason, once the client's limit is reached
        self._sent = 0
        self._restart()

    def _restart(self) -> None:
        self._text, self._steps, self._crops = "", list[Step](), list[Crop]()

    @property
    def tokens(self) -> int:
        """Of the text, so the digits of a pointer's box count too."""
        return len(self._renderer.encode(self._text.rstrip()))

    def take(self, event: str | Step | None) -> str:
        """Gives the text that can now be sent. After None the decoder writes the same again, which is sent once."""
        if event is None:
            self._restart()
        elif isinstance(event, Step):
            self._steps.append(event)
            self._crops += event.crops(len(self._text))
        else:
            self._add(event)
        # What may turn out to start a stop string is held back.
        begun = (n for stop in self._stops for n in range(1, len(stop)) if self._text.endswith(stop[:n]))
        return self._send(self._text[: len(self._text) - max(begun, default=0)])

    def rest(self) -> str:
        return self._send(self._text)

    def trace(self, question: Question) -> Trace:
        """Of a reply that was cut."""
        text, reason = self._text.rstrip(), "max_tokens" if self.cut == "length" else "stop"
        return Trace(text, read_ending(text, question), tuple(self._steps), reason, crops=tuple(self._crops))

    def _add(self, piece: str) -> None:
        self._text = (self._text + piece).lstrip()
        if places := [self._text.index(stop) for stop in self._stops if stop in self._text]:
            self._text, self.cut = self._text[: min(places)], "stop"
        if self._limit and self.tokens > self._limit:
            kept = self._renderer.decode(self._renderer.encode(self._text)[: self._limit])
            self._text, self.cut = kept.rstrip("\ufffd"), "length"

    def _send(self, text: str) -> str:
        new = text.rstrip()[self._sent :]  # a trace's text ends in no space
        self._sent += len(new)
        return new
