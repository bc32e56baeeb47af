from random import Random

import pytest
import torch
from transformers import AutoModel

from rivcot import InputError, Translator
from rivcot.counterfactual.cobra.programs import is_valid
from rivcot.counterfactual.coct.settings import LOSSES
from rivcot.counterfactual.coct.translator import TranslatorConfig
from rivcot.counterfactual.coct.translator_training import exact_share, train_translator, with_thumbnails
from tests.commands import records_of, rivcot
from tests.stripes import noise


@pytest.mark.parametrize("seed", range(6))
def test_even_a_random_model_writes_valid_programs(seed):
    torch.manual_seed(seed)
    model, rng = Translator(TranslatorConfig(["car", "red", "how"], width=16)).eval(), Random(seed)
    model.gate.bias.data.fill_(seed - 2)
    model.tokens.weight.data[4 + seed] *= 30  # it would write one function for ever
    questions = [
        "",
        "?" * 500,
        *(" ".join(rng.choices(["car", "red", "zebra", "é", "<b>", "7"], k=n)) for n in range(10)),
    ]
    assert all(map(is_valid, model.translate([noise(30, 20, n) for n in range(12)], questions)))


@pytest.mark.slow
def test_it_learns_its_pairs_and_each_loss_can_be_switched_off(pairs):
    some = with_thumbnails(records_of(pairs), "pairs")[:6]
    assert exact_share(train_translator(some, 50), some) == 1
    weights = [
        train_translator(some, 5, [name for name in LOSSES if name != off]).tokens.weight for off in ("", *LOSSES)
    ]
    assert all(not torch.equal(weights[0], own) for own in weights[1:])
    assert torch.equal(weights[0], train_translator(some, 5).tokens.weight)


def test_it_saves_and_loads_the_hugging_face_way(pairs, tmp_path, capsys, stripes):
    assert rivcot("translator", pairs, "--out", tmp_path / "t", "--steps", 3, "--without", "denoising") == 0
    assert "Exact programs on test" in capsys.readouterr().out
    first = Translator.from_pretrained(tmp_path / "t")
    first.save_pretrained(tmp_path / "again")
    second, asked = AutoModel.from_pretrained(tmp_path / "again"), ([noise(9, 9)], ["How many zebras are there?"])
    assert all(torch.equal(value, second.state_dict()[name]) for name, value in first.state_dict().items())
    with pytest.raises(InputError, match="as many questions"):
        first.translate(asked[0], "One?")
    assert first.translate(*asked) == second.translate(*asked)
    assert (
        rivcot("translator", stripes, "--out", tmp_path / "t") == 1 and "does not hold pairs" in capsys.readouterr().err
    )


def test_a_translator_reads_words_in_the_forms_that_it_learnt():
    stored = Translator(TranslatorConfig.from_dict({"words": ["doe", "thi", "canva", "knife", "lens"], "width": 16}))
    new = Translator(TranslatorConfig(["canvas", "gas", "knife"], width=16, word_forms="dictionary"))
    assert stored.question_tokens("Does this canvas knives lens")[1] == {}
    assert list(new.question_tokens("Canvases gas knives scarves")[1]) == ["scarf"]
