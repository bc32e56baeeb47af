"""Against the real models' configs, processors and chat templates, where a copy of them lies beside the checkout."""

import json

import pytest
from transformers import AutoConfig, AutoImageProcessor
from transformers.utils.chat_template_utils import render_jinja_template

from modeling_rivcot.chat_template import chat_template
from modeling_rivcot.families import FAMILIES

from ..commands import SHARED
from ..stripes import noise

HUB_FILES = SHARED.with_name("hub_files")
TEMPLATES = ("Qwen2.5-VL-3B-Instruct", "Qwen3-VL-4B-Instruct", "Qwen3.5-0.8B", "gemma-4-E2B-it")
ASKED = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Which?"}]}
pytestmark = pytest.mark.skipif(not HUB_FILES.is_dir(), reason="needs the Hub's files in ../shared/hub_files")


def family_of(folder):
    config = AutoConfig.from_pretrained(folder)
    return FAMILIES[config.model_type](config)


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("chat", [[ASKED], [{"role": "system", "content": "Be brief."}, ASKED]], ids=["user", "system"])
def test_our_template_opens_a_chat_as_the_models_own(name, chat):
    [file] = (HUB_FILES / name).glob("chat_template.*")
    real = json.loads(file.read_text())["chat_template"] if file.suffix == ".json" else file.read_text()
    theirs, ours = (
        render_jinja_template([chat], chat_template=own, add_generation_prompt=True, bos_token="<bos>")[0]
        for own in (real, chat_template(family_of(HUB_FILES / name)))
    )
    assert ours == theirs


@pytest.mark.parametrize("name", TEMPLATES[:3])
@pytest.mark.parametrize("size", [(120, 40), (20, 20), (640, 480)], ids=str)
def test_a_scene_gets_the_tokens_of_qwens_processor(name, size):
    grid = AutoImageProcessor.from_pretrained(HUB_FILES / name)(noise(*size))["image_grid_thw"][0]
    assert family_of(HUB_FILES / name).native_shape(size).tokens == grid.prod() // 4


def test_lfm2_is_resized_as_its_processor_does():
    folder = HUB_FILES / "LFM2-VL-450M"
    assert family_of(folder).resampling == json.loads((folder / "preprocessor_config.json").read_text())["resample"]


@pytest.mark.parametrize("name", [*TEMPLATES, "LFM2-VL-450M", "llava-onevision-qwen2-7b-ov-hf"])
def test_a_tiny_model_has_the_real_ones_tiles_and_files(name, stock):
    real = family_of(HUB_FILES / name)
    tiny = stock(real.config.model_type, hub_tiles=True)
    assert (family_of(tiny).token_side, family_of(tiny).default_size) == (real.token_side, real.default_size)
    assert {path.name for path in (HUB_FILES / name).glob("*processor_config.json")} <= {p.name for p in tiny.iterdir()}
