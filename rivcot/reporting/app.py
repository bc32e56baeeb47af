"""Drop a picture, ask, and watch the boxes and crops arrive.

`rivcot app` builds this page. As a Hugging Face Space the file runs by itself, beside a folder `model`, so it imports
nothing of the package.
"""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import gradio

if TYPE_CHECKING:
    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.trace import Trace

LAUNCH = {
    "theme": gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),  # no web fonts
    "max_file_size": "200mb",
}


def _conclusion(trace: "Trace", options: list[str]) -> str:
    if trace.stop_reason == "writing":
        return ""
    lines = [f"<b>{escape(trace.answer)}</b>"] if isinstance(trace.answer, str) else []
    for letter, option in zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", options, strict=False):
        chance = f" · {trace.probabilities[letter]:.0%}" if trace.probabilities else ""
        line = f"({letter}) {escape(option)}{chance}"
        lines.append(f"<b>✓ {line}</b>" if letter in (trace.answer or ()) else line)
    if trace.answer is None:
        lines.append("The model gave no answer that can be parsed.")
    if trace.stop_reason != "end":
        lines.append(f"The reasoning stopped early: {trace.stop_reason}.")
    return f'<p id="conclusion" style="margin-top:12px;overflow-wrap:anywhere">{"<br>".join(lines)}</p>'


def build_app(model: "RivCotModel") -> gradio.Blocks:
    def answer(picture: str | None, question: str | None, options: str | None) -> Iterator[str]:
        listed = [line.strip() for line in (options or "").splitlines() if line.strip()]
        try:
            if not picture:
                raise ValueError("add a picture first")
            for trace in model.watch(Path(picture).read_bytes(), question or "", listed):
                yield trace._repr_html_() + _conclusion(trace, listed)
        except ValueError as error:
            yield f'<p role="alert">That cannot be answered: {escape(str(error))}.</p>'

    with gradio.Blocks(title="rivcot", analytics_enabled=False, delete_cache=(3600, 3600)) as app:
        gradio.Markdown("# rivcot\nThe model writes a box, is handed that crop of your picture, and carries on.")
        with gradio.Row():
            with gradio.Column(scale=2):
                # With no mode, the file is passed on as it is, at its full size.
                picture = gradio.Image(
                    type="filepath", image_mode=None, sources=["upload", "clipboard"], label="Picture", height=280
                )
                question = gradio.Textbox(label="Question", placeholder="Can I drive at 70 km/h?")
                options = gradio.Textbox(label="Options", info="One a line. Without any, the answer is free.", lines=3)
                with gradio.Row():
                    ask, stop = gradio.Button("Ask", variant="primary"), gradio.Button("Stop")
            with gradio.Column(scale=3):
                shown = gradio.HTML(elem_id="trace")
        running = gradio.on([ask.click, question.submit], answer, [picture, question, options], shown, api_name="ask")
        stop.click(None, cancels=[running])
    return app


if __name__ == "__main__":
    import torch
    from transformers import AutoModel

    loaded = AutoModel.from_pretrained(str(Path(__file__).with_name("model")), trust_remote_code=True)
    build_app(loaded.cuda() if torch.cuda.is_available() else loaded.float()).launch(**LAUNCH)
