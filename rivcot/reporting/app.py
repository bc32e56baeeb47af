"""Drop a picture, ask, and see the answer with its crops.

`rivcot app` builds this page. As a Hugging Face Space the file runs by itself, beside a folder `model`, so it imports
nothing of the package.
"""

import atexit
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from html import escape
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING
from uuid import uuid4

import gradio
from filelock import FileLock

if TYPE_CHECKING:
    from modeling_rivcot.modeling_rivcot import RivCotModel
    from modeling_rivcot.trace import Trace

LAUNCH = {
    "theme": gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),  # no web fonts
    "max_file_size": "200mb",
    "run_history": False,  # which would keep each trace, with its picture, in the browser
    # The trace has room before it is filled, so that a phone can scroll to it.
    "css": "#trace { min-height: 80vh; } #status progress { all: revert; accent-color: var(--color-accent); }",
}
_UPLOADS = "rivcot-uploads-"
# A, (A), A) or A. before an option, and the same with numbers.
_MARKER = re.compile(r"(?<![^\s,;|/])(?:[(\[]([a-z]|\d+)[)\]]|([a-z]|\d+)(?:\)|[.:](?![\d.]|\w\.)))\s*", re.IGNORECASE)
# The first that a line has is its separator. The comma of "1,000" and the slash of "km/h" or "1/2" are none.
_SEPARATORS = (
    r"[|\t]",
    r"[;\uff1b]",
    r"\s/\s",
    r"(?:,(?!\d)|(?<!\d),|[\uff0c\u3001])\s*(?:or\s)?|\sor\s(?!(?:more|less|fewer)\b)",
    r"(?<=[^\W\d]{2})/(?=[^\W\d]{2})",
    r",(?!\d{3}\b)",
)
# These run in the browser, so that they show at once, also while the question waits behind another.
_SHOW_WORK = """() => {
    document.activeElement.blur();  // closes a phone's keyboard
    const parts = ["buttons", "status"].map((id) => document.getElementById(id));
    const [buttons, status] = parts.map((part) => part.getBoundingClientRect().top);
    if (status > buttons) parts[0].scrollIntoView();  // one column: the answer comes below the buttons
    else if (status < 0) parts[1].scrollIntoView();
    return ['<p role="status"><progress></progress> Working…</p>', ""];
}"""
_END_WORK = "() => ''"


def _without_markers(text: str) -> list[str]:
    """The options of a text that letters or numbers them in order from its start; otherwise none."""
    for names in (ascii_uppercase, [str(number) for number in range(1, 27)]):
        markers: list[re.Match[str]] = []
        for marker in _MARKER.finditer(text):
            if len(markers) < len(names) and (marker[1] or marker[2]).upper() == names[len(markers)]:
                markers.append(marker)
        if len(markers) > 1 and markers[0].start() == 0:
            ends = [marker.start() for marker in markers[1:]] + [len(text)]
            options = [text[marker.end() : end] for marker, end in zip(markers, ends, strict=True)]
            return [re.sub(r"[\s,;|/]+(?:or\s+)?$", "", option) for option in options]
    return []


def read_options(text: str) -> list[str]:
    """One a line, or all on one line."""
    text = text.strip()
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(marked := _without_markers(text)) >= len(lines):
        return marked
    if len(lines) > 1:
        return lines
    for separator in _SEPARATORS:
        options = [option.strip() for option in re.split(separator, text) if option.strip()]
        if len(options) > 1:
            return options
    raise ValueError("there is only one option; put each on a line of its own, or put commas between them")


def _clear(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)


@cache
def _upload_folder() -> Path:
    """A folder that ends with this process. Gradio's is shared, and is cleared only if the server stops in good order.

    Its lock tells a running app's folder from that of a killed one, which is cleared here.
    """
    root = Path(os.environ.get("GRADIO_TEMP_DIR") or tempfile.gettempdir()).resolve()
    for left in root.glob(f"{_UPLOADS}*/"):
        with suppress(OSError):  # it is in use, or another user's
            lock = FileLock(f"{left}.lock")
            lock.acquire(blocking=False)
            _clear(left, lock)
    folder = root / f"{_UPLOADS}{uuid4().hex}"
    lock = FileLock(f"{folder}.lock", thread_local=False)
    lock.acquire()
    folder.mkdir(mode=0o700)
    atexit.register(_clear, folder, lock)
    os.environ["GRADIO_TEMP_DIR"] = str(folder)
    return folder


def _picture(upload: Mapping[str, str | None] | None) -> bytes | str:
    """The file as it was sent, or the data URL that a client of the API sent."""
    if not upload:
        raise ValueError("add a picture first")
    if (url := upload.get("url") or "").startswith("data:"):
        return url
    path = Path(upload.get("path") or "").resolve()
    if not path.is_relative_to(_upload_folder()) or not path.is_file():
        raise ValueError("the picture is no longer on the server; add it again")
    return path.read_bytes()


def _conclusion(trace: "Trace", options: list[str]) -> str:
    if trace.stop_reason == "writing":
        return ""
    lines = [f"<b>{escape(trace.answer)}</b>"] if isinstance(trace.answer, str) else []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        chance = f" · {trace.probabilities[letter]:.0%}" if trace.probabilities else ""
        line = f"({letter}) {escape(option)}{chance}"
        lines.append(f"<b>✓ {line}</b>" if letter in (trace.answer or ()) else line)
    if trace.answer is None:
        lines.append("The model gave no answer that can be parsed.")
    if trace.stop_reason != "end":
        lines.append(f"The reasoning stopped early: {trace.stop_reason}.")
    if trace.tiled:
        lines.append("<small>From the whole picture, in the model's own tiles.</small>")
    style = "margin:0 0 12px;font-size:1.3em;white-space:pre-wrap;overflow-wrap:anywhere"
    return f'<p id="conclusion" style="{style}">{"<br>".join(lines)}</p>'


def _introduction(name: str, stock: bool) -> str:
    does = (
        "It is shown the parts of your picture that bear on the question. A small model can misread or guess, "
        "and is weak at counting and arithmetic: check its answer against the crops."
        if stock
        else "It answers as it was trained to, and can be confidently wrong about any other kind of picture."
    )
    limits = "One picture a question, of up to 200 MB and 170 megapixels."
    return f'<h1>rivcot</h1><p id="about">The model is <b>{escape(name)}</b>. {does} {limits}</p>'


def _example_rows(examples: Sequence[tuple[bytes, str, str]]) -> Iterator[list[str]]:
    for index, (picture, question, options) in enumerate(examples):
        (path := _upload_folder() / f"example-{index + 1}.jpg").write_bytes(picture)
        yield [str(path), question, options]


def build_app(model: "RivCotModel", name: str, examples: Sequence[tuple[bytes, str, str]] = ()) -> gradio.Blocks:
    """Each example is a JPEG file, a question and its options."""

    def answer(picture: Mapping[str, str | None] | None, question: str | None, options: str | None) -> Iterator[str]:
        try:
            source, listed = _picture(picture), read_options(str(options or ""))
            for trace in model.watch(source, str(question or ""), listed):
                yield _conclusion(trace, listed) + trace._repr_html_()
        except ValueError as error:
            yield f'<p role="alert">That cannot be answered: {escape(str(error))}.</p>'

    _upload_folder()
    with gradio.Blocks(title="rivcot", analytics_enabled=False, delete_cache=(600, 3600)) as app:
        gradio.HTML(_introduction(name, model.recipe.layout.plain))
        offered = gradio.Row()
        with gradio.Row():
            with gradio.Column(scale=2):
                picture = gradio.Image(sources=["upload", "clipboard"], label="Picture", height=280)
                question = gradio.Textbox(label="Question", placeholder="Ask about the picture")
                options = gradio.Textbox(
                    label="Options",
                    info="One a line, or with commas between. Without any, the answer is free.",
                    lines=3,
                )
                with gradio.Row(elem_id="buttons"):
                    ask = gradio.Button("Ask", variant="primary", min_width=100)
                    stop = gradio.Button("Stop", min_width=100)
            with gradio.Column(scale=3):
                status = gradio.HTML(elem_id="status")
                shown = gradio.HTML(elem_id="trace")
        if examples:
            with offered:
                rows = list(_example_rows(examples))
                gradio.Examples(
                    rows, [picture, question, options], label="Try one", elem_id="examples", cache_examples=False
                )
        gradio.on([ask.click, question.submit], None, None, [status, shown], js=_SHOW_WORK)
        # Gradio's preprocessing opens the picture, and says only "Error" of one that it cannot read.
        running = gradio.on(
            [ask.click, question.submit],
            answer,
            [picture, question, options],
            shown,
            api_name="ask",
            preprocess=False,
            show_progress="hidden",
        )
        running.then(None, None, status, js=_END_WORK)
        stop.click(None, None, status, js=_END_WORK, cancels=[running])
    return app


if __name__ == "__main__":
    import signal

    import torch
    from transformers import AutoModel

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are cleared
    loaded = AutoModel.from_pretrained(str(Path(__file__).with_name("model")), trust_remote_code=True)
    about = json.loads(Path(__file__).with_name("app.json").read_text(encoding="utf-8"))
    offer = [(Path(__file__).with_name(file).read_bytes(), asked, listed) for file, asked, listed in about["examples"]]
    build_app(loaded.cuda() if torch.cuda.is_available() else loaded.float(), about["name"], offer).launch(**LAUNCH)
