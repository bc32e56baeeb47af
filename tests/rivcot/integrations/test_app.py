"""The app, in Chromium."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from filelock import FileLock
from pillow_heif import register_heif_opener
from playwright.sync_api import expect

import rivcot as package
from modeling_rivcot.modeling_rivcot import RivCotModel
from rivcot.integrations.app.page import LAUNCH, build_app
from tests.commands import WITHOUT_US, rivcot
from tests.documents import LETTER, SHOP, pdf
from tests.servers import closed_port, completion, stand_in
from tests.stripes import OPTIONS, RECORDS, encoded, noise

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b>${7*7} {{7*7}}</b>"
expect.set_options(timeout=60_000)


@contextmanager
def serving(*arguments, cwd=None, end=signal.SIGKILL):
    with closed_port() as url:
        environment = {**os.environ, "GRADIO_SERVER_PORT": url.rpartition(":")[2], "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(url in line for line in process.stdout)  # on loopback, though no host was named
            yield url
        finally:
            process.send_signal(end)


def ask(page, question, options):
    page.get_by_label("Question").fill(question)
    page.get_by_label("Options").fill("\n".join(options))
    page.get_by_role("button", name="Ask").click()


def drop(page, picture):
    page.set_input_files("input[type=file]", {"name": "scene.png", "mimeType": "image/png", "buffer": picture})
    expect(page.locator("img[src*='scene.png']")).to_be_visible()


def test_drop_ask_and_watch(page, overfit):
    with serving("-m", "rivcot", "app", "--model", overfit) as url:
        page.goto(url)
        ask(page, "Which?", [])
        expect(page.locator("#trace")).to_contain_text("add a picture first")
        drop(page, RECORDS[5].image)
        ask(page, " ", [])
        expect(page.locator("#trace")).to_contain_text("the question is empty")

        ask(page, RECORDS[5].question.parts[0], OPTIONS)
        expect(page.locator("#conclusion")).to_contain_text("✓ (B) Up")
        assert page.locator(".rv-box").count() == page.locator(".rv-crops img").count() == 3

        ask(page, MARKUP, [MARKUP, "No"])
        expect(page.locator("#conclusion")).to_contain_text(f"(A) {MARKUP}")
        expect(page.locator(".rv-asked")).to_contain_text(MARKUP)
        assert page.locator("img[src=x]").count() == 0
        page.set_viewport_size({"width": 380, "height": 700})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 380")
    assert not page.faults


def test_the_same_file_is_a_space_without_this_package(page, overfit, tmp_path):
    assert rivcot("export", "space", "--model", overfit, "--out", tmp_path / "space") == 0
    assert re.search("sdk: gradio\napp_file: app.py", (tmp_path / "space" / "README.md").read_text())
    script = WITHOUT_US + "import runpy; runpy.run_path('app.py', run_name='__main__')"
    with serving("-c", script, cwd=tmp_path / "space") as url:
        page.goto(url)
        drop(page, RECORDS[0].image)
        ask(page, RECORDS[0].question.parts[0], OPTIONS)
        expect(page.locator("#conclusion")).to_contain_text("✓ (A) Flat")


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        (" ", []),
        ("Yes, if it is clear\n\n No ", ["Yes, if it is clear", "No"]),
        ("Yes, No", ["Yes", "No"]),
        ("yes/no", ["yes", "no"]),
        ("red, green, or blue", ["red", "green", "blue"]),
        ("left or right", ["left", "right"]),
        ("1, 2, 3 or more", ["1", "2", "3 or more"]),
        ("30,50,70", ["30", "50", "70"]),
        ("50,70,100", ["50", "70", "100"]),
        ("80,100,120", ["80", "100", "120"]),
        ("500,1,000", ["500", "1,000"]),
        ("1,500,2,500", ["1,500", "2,500"]),
        ("1,000, 2,500", ["1,000", "2,500"]),
        ("50 km/h,70 km/h", ["50 km/h", "70 km/h"]),
        ("50 km/h / 1/2 of it", ["50 km/h", "1/2 of it"]),
        ("Yes, slowly; No", ["Yes, slowly", "No"]),
        ("a bus | a van, or a car", ["a bus", "a van, or a car"]),
        ("(A) Yes, slowly (B) No (C) Plan A. only", ["Yes, slowly", "No", "Plan A. only"]),
        ("a) cat, b) dog or c) fox", ["cat", "dog", "fox"]),
        ("A.Yes B.No", ["Yes", "No"]),
        ("1. 3.5 t 2. 7.5 t", ["3.5 t", "7.5 t"]),
        ("1.5, 2.5", ["1.5", "2.5"]),
        ("A: Stop\nB: Go", ["Stop", "Go"]),
    ],
)
def test_options_as_people_type_them(typed, options):
    assert list(RivCotModel.typed_question("Which?", typed).options) == options


@pytest.fixture
def phone(page, model):
    """The app at a phone's size. Its model starts on a question when the event that this gives is set."""
    allowed = threading.Event()

    def watch(*question):
        allowed.wait()
        yield from model.watch(*question, max_new_tokens=4)

    app = build_app(
        SimpleNamespace(
            watch=watch, recipe=model.recipe, typed_question=model.typed_question, load_picture=model.load_picture
        ),
        "tiny",
    )
    with closed_port() as url:
        port = int(url.rpartition(":")[2])
    app.launch(server_port=port, prevent_thread_lock=True, quiet=True, **LAUNCH)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(url)
    yield allowed
    allowed.set()
    page.goto("about:blank")
    app.close(verbose=False)
    assert not page.faults


def test_a_phone_shows_that_it_is_working(phone, page):
    drop(page, RECORDS[0].image)
    working = page.locator("#status").get_by_text("Working")
    ask(page, "Which?", ["Flat, Up"])
    expect(working).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport()
    phone.set()
    expect(page.locator("#conclusion")).to_contain_text(re.compile(r"\(A\) Flat[^,]*\(B\) Up"))
    expect(page.locator(".rv-scene")).to_be_in_viewport(ratio=1)
    expect(working).to_have_count(0)

    phone.clear()
    ask(page, "And now?", [])
    expect(working).to_be_in_viewport(ratio=1)
    expect(page.locator("#conclusion")).to_have_count(0)  # the old answer is not taken for the new one
    page.get_by_role("button", name="Stop").click()
    expect(working).to_have_count(0)


@pytest.mark.parametrize("stopped", [True, False], ids=["after Stop", "during a run"])
def test_a_second_ask_is_answered_and_the_first_is_not(phone, page, stopped):
    drop(page, RECORDS[0].image)
    working = page.locator("#status").get_by_text("Working")
    with page.expect_response("**/queue/join*"):
        ask(page, "The first?", ["Flat", "Up"])
    if stopped:
        page.get_by_role("button", name="Stop").click()
        expect(working).to_have_count(0)
    with page.expect_response("**/queue/join*"):
        ask(page, "The second?", ["Left", "Right"])
    phone.set()
    expect(page.locator("#conclusion")).to_contain_text("Left")
    expect(working).to_have_count(0)
    assert "The second?" in page.inner_text("#trace") and "The first?" not in page.inner_text("#trace")


def test_a_tall_heic_photo_has_a_preview_and_its_answer_is_on_the_screen(phone, page):
    phone.set(), register_heif_opener()
    photo = {"name": "tall.heic", "mimeType": "image/heic", "buffer": encoded(noise(300, 1200), "HEIF")}
    page.set_input_files("input[type=file]", photo)
    page.wait_for_function("() => [...document.images].some(image => image.naturalHeight == 1200)")
    ask(page, "Which?", ["Flat, Up"])
    expect(page.locator("#conclusion")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Remove Image").click()
    expect(page.locator("#conclusion")).to_have_count(0)


def test_it_says_why_a_picture_is_refused(phone, page):
    phone.set()
    drawing = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    for name, kind, data, cause in (
        ("notes.png", "image/png", b"no picture", "save it as JPEG or PNG"),
        ("cut.jpg", "image/jpeg", encoded(noise(200, 200), "JPEG")[:3000], "truncated"),
        ("drawing.svg", "image/svg+xml", drawing, "no picture"),
        ("huge.ppm", "image/x-portable-pixmap", b"P6 30000 30000 255\n", "megapixels"),
    ):
        page.reload()
        page.set_input_files("input[type=file]", {"name": name, "mimeType": kind, "buffer": data})
        expect(page.get_by_role("button", name="Remove Image")).to_be_visible()
        ask(page, "Which?", [])
        refusal = page.locator("#trace [role=alert]")
        expect(refusal).to_contain_text(cause)
        expect(refusal).to_be_in_viewport()
    ask(page, "Which?", ["Yes No"])
    expect(page.locator("#trace")).to_contain_text("only one option")
    page.reload()
    page.set_input_files("input[type=file]", {"name": "scan.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"})
    expect(page.get_by_text("Invalid file type")).to_be_in_viewport()


def test_uploads_are_cleared_with_the_app_and_after_a_killed_one(page, stock, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    for folder in ("rivcot-uploads-killed", "rivcot-uploads-running", "another-program"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "photo.png").touch()
    with (
        FileLock(tmp_path / "rivcot-uploads-running.lock"),
        serving("-m", "rivcot", "app", "--model", stock(), end=signal.SIGTERM) as url,
    ):
        page.goto(url)
        drop(page, RECORDS[0].image)
        [upload] = tmp_path.glob("rivcot-uploads-*/*/scene.png")
        with pytest.raises(TimeoutError):  # so the next app to start leaves it alone
            FileLock(f"{upload.parents[1]}.lock").acquire(blocking=False)
    assert not list(tmp_path.glob(f"{upload.parents[1].name}*"))
    assert {path.parent.name for path in tmp_path.rglob("*.png")} == {"rivcot-uploads-running", "another-program"}


def test_a_pdf_is_asked_about_through_a_server(page):
    with stand_in(lambda _: completion("26.60"), models=["big"]) as server:
        running = package.app(base_url=server, locator="text")
        try:
            page.goto(running.url)
            for file, shown in ((b"%PDF-1.4", "[role=alert]"), (pdf(LETTER, SHOP), "img[src*='first-page']")):
                with page.expect_file_chooser() as choosing:
                    page.get_by_role("button", name="Or a PDF").click()
                choosing.value.set_files({"name": "a.pdf", "mimeType": "application/pdf", "buffer": file})
                expect(page.locator(shown)).to_be_visible()
            ask(page, "What is the total?", [])
            expect(page.locator("#conclusion")).to_contain_text(re.compile("26.60.*100 tokens read"))
            expect(page.locator("#trace")).to_contain_text("Page 2")
        finally:
            running.close()
