"""A report of 1,000 questions: its size, and how long it takes to write, to open and to filter in Chromium."""

import argparse
import io
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from playwright.sync_api import sync_playwright

from dataset_scripts.reader import open_split
from dataset_scripts.record import Record
from dataset_scripts.turns import write_turns
from dataset_scripts.writer import write_dataset
from modeling_rivcot.configuration_rivcot import Recipe
from modeling_rivcot.pictures import load_picture
from rivcot.cli import main as rivcot


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - start:.2f} s")


def distinct(record: Record, index: int) -> Record:
    """With a picture of its own, since the report stores a shared one only once."""
    picture, encoded = load_picture(record.image), io.BytesIO()
    picture.paste((index % 256, index // 256 * 50, 0), (0, 0, 16, 16))
    picture.save(encoded, "JPEG", quality=90)
    return replace(record, id=f"q{index}", image=encoded.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", default="train")
    args = parser.parse_args()
    records = list(map(distinct, cycle(open_split(args.dataset, args.split).records()), range(1000)))
    texts = {r.id: "".join(turn.text for turn in write_turns(r.question, r.solution, Recipe())) for r in records}

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        rows, out = Path(name) / "rows.jsonl", Path(name) / "report.html"
        write_dataset(Path(name), {"test": records})
        rows.write_text("".join(json.dumps({"id": id_, "text": text}) + "\n" for id_, text in texts.items()))
        with timed("writing two runs side by side"):
            rivcot(["report", f"a={rows}", f"b={rows}", "--dataset", name, "--split", "test", "--out", str(out)])
        print(f"size: {out.stat().st_size / 1e6:.0f} MB")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with timed("opening"):
            page.goto(out.as_uri())
            page.wait_for_selector("article")
        with timed("turning a page"):
            page.click("#next")
        with timed("searching"):
            page.fill("#search", "q999")
            page.wait_for_selector("text=1–1 of 1")  # noqa: RUF001 (the page's own dash)


if __name__ == "__main__":
    main()
