import os

import pytest
import torch
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model

from modeling_rivcot import modeling_rivcot
from rivcot import InputError, load_model
from rivcot.inference import merged_copies
from rivcot.inference.engine import Engine


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets" / "rivcot" / "merged"


@pytest.fixture
def merges(monkeypatch):
    calls, merge = [], modeling_rivcot.merge_adapter
    monkeypatch.setattr(modeling_rivcot, "merge_adapter", lambda *args: calls.append(merge(*args)))
    return calls


def save_adapter(base, folder, seed=0):
    torch.manual_seed(seed)
    lora = LoraConfig(target_modules=["up_proj"], init_lora_weights=False)
    get_peft_model(load_model(base, device="cpu"), lora).save_pretrained(folder)
    return folder


def start(folder, **settings):
    return Engine(str(folder), device="cpu", keeps_merged=True, **settings).loaded[0]


def same_weights(one, other):
    ours, theirs = one.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_second_start_merges_nothing_and_has_the_same_model(stock, tmp_path, kept, merges):
    adapter = save_adapter(stock(), tmp_path / "adapter")
    first, second = start(adapter), start(adapter)
    assert len(merges) == 1 and same_weights(first, second) and first.recipe == second.recipe


def test_an_adapter_or_a_base_that_changes_is_merged_again(stock, tmp_path, kept, merges):
    base = load_model(stock(), device="cpu")
    base.save_pretrained(tmp_path / "base")
    adapter = save_adapter(tmp_path / "base", tmp_path / "adapter")
    start(adapter)
    save_adapter(tmp_path / "base", adapter, seed=1)
    assert same_weights(start(adapter), load_model(adapter, device="cpu"))
    base.lm_head.weight.data += 1
    base.save_pretrained(tmp_path / "base")
    with pytest.raises(InputError, match="other weights"):
        start(adapter)
    save_adapter(tmp_path / "base", adapter, seed=1)
    assert same_weights(start(adapter), load_model(adapter, device="cpu"))
    assert len(list(kept.iterdir())) == 2


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_text("{}")], ids=["gone", "overwritten"])
def test_a_damaged_copy_is_replaced(stock, tmp_path, kept, merges, name, damage):
    adapter = save_adapter(stock(), tmp_path / "adapter")
    first = start(adapter)
    damage(next(kept.glob(f"*/{name}")))
    assert same_weights(start(adapter), first) and same_weights(start(adapter), first) and len(merges) == 2


def test_a_copy_that_another_process_has_just_made_is_no_fault(stock, tmp_path, kept, caplog):
    adapter = save_adapter(stock(), tmp_path / "adapter")
    merged_copies.load_merged(str(adapter), lambda _: start(adapter))
    assert len(list(kept.iterdir())) == 1 and "could not be kept" not in caplog.text


def test_a_cache_that_cannot_be_written_only_warns(stock, tmp_path, kept, caplog):
    (tmp_path / "assets").write_text("in the way")
    adapter = save_adapter(stock(), tmp_path / "adapter")
    assert same_weights(start(adapter), load_model(adapter, device="cpu")) and "could not be kept" in caplog.text


def test_only_a_small_adapter_in_float32_is_kept(stock, tmp_path, kept, monkeypatch):
    adapter = save_adapter(stock(), tmp_path / "adapter")
    start(stock())
    start(adapter, dtype="bfloat16")
    monkeypatch.setattr(merged_copies, "_MOST_BYTES", 1000)
    start(adapter)
    assert not kept.exists()


def test_a_broken_adapter_is_refused_though_it_was_kept_once(stock, tmp_path, kept):
    adapter = save_adapter(stock(), tmp_path / "adapter")
    start(adapter)
    os.truncate(adapter / "adapter_model.safetensors", 100)
    with pytest.raises(InputError, match="cannot be read"):
        start(adapter)
