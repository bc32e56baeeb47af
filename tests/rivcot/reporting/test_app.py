"""The app, in Chromium."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

from ...commands import WITHOUT_US, rivcot
from ...servers import closed_port
from ...stripes import OPTIONS, RECORDS

MARKUP = "<img src=x onerror=alert(1)><b>${7*7} {{7*7}}</b>"
expect.set_options(timeout=60_000)


@contextmanager
def serving(*arguments, cwd=None):
    with closed_port() as url:
        environment = {**os.environ, "GRADIO_SERVER_PORT": url.rpartition(":")[2], "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(url in line for line in process.stdout)  # on loopback, though no host was named
            yield url
        finally:
            process.kill()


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
