"""Drop a picture, ask, and see the answer with its crops.

`rivcot app` builds this page. As a Hugging Face Space the file runs by itself, beside a folder `model`, so it imports
nothing of the package.
"""

import atexit
import json
import os
import shutil
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from html import escape
from pathlib import Path
from queue import SimpleQueue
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
Upload = Mapping[str, str | None] | None
_UPLOADS = "rivcot-uploads-"
_PREVIEW = ".first-page.jpg"  # after the name of such a file
_UNSHOWN = (".heic", ".heif", ".tif", ".tiff", ".pdf")  # as a picture, by most browsers
# These run in the browser, so that they show at once, also while the question waits behind another.
_SHOW_WORK = """() => {
    document.activeElement.blur();  // closes a phone's keyboard
    const parts = ["buttons", "status"].map((id) => document.getElementById(id));
    const [buttons, status] = parts.map((part) => part.getBoundingClientRect().top);
    if (status > buttons) parts[0].scrollIntoView();  // one column: the answer comes below the buttons
    else if (status < 0) parts[1].scrollIntoView();
    return ['<p role="status"><progress></progress> Working…</p>', ""];
}"""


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


def _picture(upload: Upload) -> bytes | str | Path:
    """The file as it was sent, or the data URL that a client of the API sent."""
    if not upload:
        raise ValueError("add a picture first")
    if (url := upload.get("url") or "").startswith("data:"):
        return url
    path = Path((upload.get("path") or "").removesuffix(_PREVIEW)).resolve()
    if not path.is_relative_to(_upload_folder()) or not path.is_file():
        raise ValueError("the picture is no longer on the server; add it again")
    return path if path.suffix.lower() in _UNSHOWN else path.read_bytes()


def _conclusion(trace: "Trace", options: Sequence[str]) -> str:
    if trace.stop_reason == "writing":
        return ""
    lines = [f"<b>{escape(trace.answer)}</b>"] if isinstance(trace.answer, str) else []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        chance = f" · {trace.probabilities[letter]:.0%}" if trace.probabilities else ""
        line = f"({letter}) {escape(option)}{chance}"
        lines.append(f"<b>✓ {line}</b>" if letter in (trace.answer or ()) else line)
    if trace.stop_reason == "no_match":
        lines.append("Nothing that matches the question was found, so nothing is cited.")
    elif trace.answer is None:
        lines.append("The model gave no answer that can be parsed.")
    if trace.stop_reason not in ("end", "no_match"):
        lines.append(f"The reasoning stopped early: {trace.stop_reason}.")
    if trace.tiled:
        lines.append("<small>From the whole picture, in the model's own tiles.</small>")
    if trace.usage and (whole := trace.usage.get("whole_prompt_tokens")):
        lines.append(f"<small>{trace.usage['prompt_tokens']:,} tokens read; whole, about {whole:,}.</small>")
    style = "margin:0 0 12px;font-size:1.3em;white-space:pre-wrap;overflow-wrap:anywhere"
    return f'<p id="conclusion" style="{style}">{"<br>".join(lines)}</p>'


def _introduction(name: str, stock: bool) -> str:
    does = (
        "It is shown the parts of your picture that bear on the question. A small model can misread or guess, "
        "and is weak at counting and arithmetic: check its answer against the crops."
        if stock
        else "It answers as it was trained to, and can be confidently wrong about any other kind of picture."
    )
    limits = "One picture a question, of up to 200 MB and 170 megapixels, or a PDF or TIFF of up to 100 pages."
    return f'<h1>rivcot</h1><p id="about">The model is <b>{escape(name)}</b>. {does} {limits}</p>'


def _example_rows(examples: Sequence[tuple[bytes, str, str]]) -> Iterator[list[str]]:
    for index, (picture, question, options) in enumerate(examples):
        (path := _upload_folder() / f"example-{index + 1}.jpg").write_bytes(picture)
        yield [str(path), question, options]


class _Answers:
    """The model answers one question at a time. A visitor's new question, or Stop, ends their earlier one."""

    def __init__(self, model: "RivCotModel") -> None:
        self._model, self._worker = model, ThreadPoolExecutor(1)
        self._wanted: dict[str | None, SimpleQueue[str | None]] = {}  # by visitor

    def _pages(self, picture: Upload, question: str, options: str) -> Generator[str, None, None]:
        try:
            source, asked = _picture(picture), self._model.typed_question(question, options)
            row = {"image": source, "questions": asked.parts, "options": asked.options}
            for trace in self._model.watch({**row, "option_counts": asked.option_counts}):
                yield _conclusion(trace, asked.options) + trace._repr_html_()
        except ValueError as error:
            yield f'<p role="alert">That cannot be answered: {escape(str(error))}.</p>'

    def ask(
        self, picture: Upload, question: str | None, options: str | None, request: gradio.Request
    ) -> Iterator[object]:
        visitor = request.session_hash
        self._wanted[visitor] = pages = SimpleQueue[str | None]()

        def work() -> None:
            with closing(self._pages(picture, str(question or ""), str(options or ""))) as written:
                while self._wanted.get(visitor) is pages and (page := next(written, None)):
                    pages.put(page)

        (done := self._worker.submit(work)).add_done_callback(lambda _: pages.put(None))
        try:
            for page in iter(pages.get, None):
                if self._wanted.get(visitor) is pages:
                    yield page
            done.result()
            if self._wanted.get(visitor) is not pages:
                yield gradio.skip()
        finally:
            if self._wanted.get(visitor) is pages:
                del self._wanted[visitor]

    def status(self, request: gradio.Request) -> object:
        return gradio.skip() if request.session_hash in self._wanted else ""

    def stop(self, request: gradio.Request) -> str:
        self._wanted.pop(request.session_hash, None)
        return ""

    def preview(self, picture: Upload) -> object:
        with suppress(ValueError):  # Ask says what is wrong with it
            if isinstance(source := _picture(picture), Path):
                return self._previewed(source)
        return gradio.skip()

    def _previewed(self, source: Path) -> str:
        self._model.load_picture(source).save(shown := f"{source}{_PREVIEW}", quality=95, subsampling=0)
        return shown

    def document(self, upload: Upload) -> tuple[object, object]:
        """Its first page stands for it."""
        try:
            source = _picture(upload)
            return (self._previewed(source) if isinstance(source, Path) else None), ""
        except ValueError as error:
            return gradio.skip(), f'<p role="alert">That cannot be read: {escape(str(error))}.</p>'


def build_app(model: "RivCotModel", name: str, examples: Sequence[tuple[bytes, str, str]] = ()) -> gradio.Blocks:
    """Each example is a JPEG file, a question and its options."""
    answers = _Answers(model)
    _upload_folder()
    with gradio.Blocks(title="rivcot", analytics_enabled=False, delete_cache=(600, 3600)) as app:
        gradio.HTML(_introduction(name, not model.recipe.trained))
        offered = gradio.Row()
        with gradio.Row():
            with gradio.Column(scale=2):
                picture = gradio.Image(sources=["upload", "clipboard"], label="Picture", height=280)
                document = gradio.UploadButton("Or a PDF", file_types=[".pdf"], size="sm", elem_id="document")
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
            answers.ask,
            [picture, question, options],
            shown,
            api_name="ask",
            preprocess=False,
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=None,
        )
        quiet = {"show_progress": "hidden", "api_visibility": "private", "trigger_mode": "multiple"}
        running.then(answers.status, None, status, **quiet)
        gradio.on([stop.click, picture.change], answers.stop, None, status, queue=False, **quiet)
        picture.change(None, None, shown, js="() => ''")
        picture.upload(answers.preview, picture, picture, preprocess=False, **quiet)
        document.upload(answers.document, document, [picture, shown], preprocess=False, **quiet)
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
