"""The notation `tool`: a box is a call of the zoom tool, whose response brings the crop."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .boxes import Box
from .limits import InputError
from .notation import BRACKETED, CALL, Notation, WrittenBox, numbers_in
from .notation_qwen import QwenNotation

if TYPE_CHECKING:
    from .families import Family
    from .tiles import TileShape

_TOOL_NAME = "image_zoom_in_tool"
ZOOM_TOOL = {
    "type": "function",
    "function": {
        "name": _TOOL_NAME,
        "description": "Shows a region of one of the user's images enlarged. Use it for whatever is too small to see.",
        "parameters": {
            "type": "object",
            "properties": {
                "bbox_2d": {
                    "type": "array",
                    "items": {"type": "number"},
                    "description": "[x1, y1, x2, y2], from 0 at the image's top left to 1000 at its bottom right.",
                },
                "label": {"type": "string", "description": "What is in the region."},
                "img_idx": {"type": "number", "description": "Which of the user's images, from 0."},
            },
            "required": ["bbox_2d", "label", "img_idx"],
        },
    },
}


@dataclass(frozen=True)
class ToolNotation(QwenNotation):
    """A call of Qwen3-VL's zoom tool: as JSON or, for Qwen3.5, as elements. Either is read, and neither is constrained.

    >>> call = ToolNotation().mention("I zoom in.", "sign", (0.1, 0.1, 0.2, 0.25))
    >>> call.splitlines()[2]
    '{"name": "image_zoom_in_tool", "arguments": {"bbox_2d": [100, 100, 200, 250], "label": "sign", "img_idx": 0}}'
    >>> ToolNotation().find(call).corners
    (0.1, 0.1, 0.2, 0.25)
    """

    as_elements: bool = False

    pattern = re.compile(CALL)
    opener, closers = "<tool_call>", ("</tool_call>",)  # type: ignore[assignment]
    tags = (opener, *closers)  # type: ignore[assignment]
    crop_tokens = 16  # as Qwen's own zoom tool gives
    is_call, response = True, ("<tool_response>\n", "\n</tool_response>")

    @classmethod
    def of(cls, digits: int, family: "Family | None" = None, scene: "TileShape | None" = None) -> Notation:
        return cls(as_elements=bool(family and family.tool_calls == "elements"))

    def first_user(self, family: "Family", tokenizer: Any) -> str:
        """The model's own template offers the tool."""
        offered, chat = "", [{"role": "user", "content": "\0"}]
        if family.tool_calls and tokenizer.chat_template:
            offered = str(tokenizer.apply_chat_template(chat, [ZOOM_TOOL], tokenize=False)).partition("\0")[0]
        if "<tools>" not in offered:
            raise InputError("the notation tool needs Qwen3-VL or Qwen3.5, with its own chat template")
        return offered

    @property
    def scale(self) -> str:
        return ""  # the tool's description has it

    @property
    def request(self) -> str:
        return "zooming in on each thing that you need to see"

    def spoken(self, text: str) -> str:
        return re.sub(rf"\s*(?:{CALL}|<tool_call>.*)\s*", "\n", text).strip()

    def mention(self, text: str, label: str, box: Box) -> str:
        return self.after(text, self.write(box, label))

    def after(self, text: str, call: str) -> str:
        return (text.strip() + "\n" * (1 + self.as_elements) + call).lstrip()

    def write(self, box: Box, label: str = "") -> str:
        named = " ".join(label.replace("<", " ").split())[:200]
        return self.call(_TOOL_NAME, {"bbox_2d": self._on_grid(box), "label": named, "img_idx": 0})

    def call(self, name: object, arguments: Mapping[str, object]) -> str:
        call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
        if self.as_elements:
            parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
            call = f"<function={name}>\n{parameters}</function>"
        return f"<tool_call>\n{call.replace('tool_call>', '')[:1900]}\n</tool_call>"

    def find(self, text: str, start: int = 0) -> WrittenBox | None:
        """A call that cannot be read has corners that are no numbers."""
        if not (call := self.pattern.search(text, start)):
            return None
        box = re.search(rf"bbox_2d\W{{0,9}}?({BRACKETED})", call[0]) if _TOOL_NAME in call[0] else None
        picture = re.search(r"img_idx\W{0,9}?(-?\d{1,9})", call[0])
        corners = self._on_picture(numbers_in(box[1])) if box else (math.nan,) * 4
        return WrittenBox(call.start(), call.end(), corners, int(picture[1]) if picture else None)

    def snap(self, box: Box) -> Box:
        return QwenNotation().snap(box)

    def retag(self, text: str) -> str:
        return text
