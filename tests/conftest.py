import gc
import os
import re
import shutil
import tempfile
from functools import cache

import pytest
from filelock import FileLock
from hypothesis import settings

# Before the libraries read them: each run has its own caches, apart from downloaded models.
_CACHES = tempfile.TemporaryDirectory()
for _name in ("HF_DATASETS_CACHE", "HF_MODULES_CACHE", "HF_METRICS_CACHE", "HF_ASSETS_CACHE", "GRADIO_TEMP_DIR"):
    os.environ[_name] = f"{_CACHES.name}/{_name}"
os.environ.update(HF_EVALUATE_OFFLINE="1", HF_UPDATE_DOWNLOAD_COUNTS="0", GRADIO_ANALYTICS_ENABLED="False")
os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
os.environ["DS_ACCELERATOR"] = "cpu"  # or DeepSpeed, which accelerate imports if it can, says so on standard output

for _name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):  # no test reaches a developer's own account
    os.environ.pop(_name, None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"overfit", "browser"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Every training run collects garbage, which takes a second if it has to visit all that the libraries hold."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    """Gives the folder of a tiny stock model of a family."""
    from .tiny import save_stock_model

    @cache
    def folder(family="llava_onevision", tied=False, hub_tiles=False):
        return save_stock_model(tmp_path_factory.mktemp(family), family, tied, hub_tiles)

    return folder


@pytest.fixture
def model(stock):
    from rivcot import load_model

    return load_model(stock(), dtype="float32")


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    from .commands import save_dataset
    from .stripes import RECORDS

    return save_dataset(tmp_path_factory.mktemp("data") / "stripes", train=RECORDS, validation=RECORDS[:2])


@pytest.fixture(scope="session")
def overfit(tmp_path_factory, stock, stripes):
    """A tiny untied LLaVA-OV that has learnt the eight striped questions through `train_sft.py`."""
    from .commands import ROOT, flags, python

    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "overfit"  # the workers train it once
    run = flags(
        model_name_or_path=stock(),
        dataset_name=stripes,
        output_dir=folder,
        prompt="{question}",
        box_digits=2,
        max_steps=260,
        per_device_train_batch_size=8,
        learning_rate=4e-3,
        warmup_steps=10,
        save_strategy="no",
        bf16=False,
    )
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "README.md").exists():
            python(ROOT / "train_sft.py", *run)
    return folder


@pytest.fixture
def judge_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "rivcot" / "judge"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def page(browser):
    """A page that may reach only files and loopback. `faults` lists its errors, its dialogs and what else it tried."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
    outside = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
    page.route(outside, lambda route: (page.faults.append(route.request.url), route.abort()))
    yield page
    page.close()


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    """Gives the folder of a tiny detector of a kind."""
    from .tiny_detectors import save_detector

    return cache(lambda kind="owlvit": save_detector(tmp_path_factory.mktemp("detectors") / f"tiny-{kind}", kind))


@pytest.fixture
def hub(monkeypatch):
    from .hub import stand_in_hub

    with stand_in_hub(monkeypatch) as running:
        yield running


@pytest.fixture(scope="session")
def untrained(stock, tmp_path_factory):
    """Gives the folder of a tiny model of a family, without a recipe."""
    from .tiny import without_recipe

    return cache(lambda family="idefics3": without_recipe(stock(family), tmp_path_factory.mktemp("stock") / family))
