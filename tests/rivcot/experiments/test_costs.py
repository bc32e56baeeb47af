from dataclasses import replace

import pytest

from dataset_scripts.reader import open_split
from modeling_rivcot import tiles as tile_encoder
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from modeling_rivcot.pictures import load_picture
from rivcot.experiments.costs import picture_tokens, store_timing, stored_timing, timed_jobs
from rivcot.experiments.schedule import Run
from rivcot.inference.decoder import Decoder
from rivcot.inference.loading import load_config, load_onto

from ...commands import save_dataset
from ...stripes import RECORDS


@pytest.mark.parametrize(
    ("family", "recipe", "decoding"),
    [
        ("llava_onevision", {"format": "direct"}, {}),
        ("llava_onevision", {"format": "oracle-crops", "anyres": True}, {}),
        ("llava_onevision", {"format": "oracle-crops"}, {"blind": True}),
        ("qwen2_vl", {"format": "oracle-crops", "keep_aspect": True}, {}),
        ("qwen2_vl", {"format": "oracle-crops", "keep_aspect": True}, {"crops": "blank"}),
    ],
    ids=str,
)
def test_the_picture_tokens_of_a_row_are_those_that_the_model_read(stock, family, recipe, decoding):
    config, decoding = load_config(str(stock(family))), Decoding(max_new_tokens=2, **decoding)
    config.rivcot = {**config.rivcot, **recipe}
    model = load_onto(str(stock(family)), config, "cpu", None)
    picture = load_picture(RECORDS[0].image).resize((300, 120))
    job = Job(picture, RECORDS[0].question, RECORDS[0].solution.entities)
    _, trace = next(Decoder(model, decoding).run([job]))
    read = trace.tokens.count(model.renderer.image_id)
    assert bool(read) != decoding.blind
    assert picture_tokens(model.renderer, picture.size, trace.to_dict(), decoding.blind) == read


@pytest.mark.parametrize(
    ("pictures", "questions", "chosen"),
    [
        ([0, 1, 2, 3, 4, 5, 6, 7], 1, [0]),
        ([0, 1, 2, 3, 4, 5, 6, 7], 4, [0, 2, 4, 6]),
        ([0, 0, 0, 1, 1, 2, 3, 3], 4, [0, 1, 2, 3]),
        ([0, 0, 1], 16, [0, 1]),
    ],
)
def test_timed_questions_are_spread_over_the_split_and_share_no_picture(tmp_path, pictures, questions, chosen):
    records = [replace(RECORDS[picture], id=str(place)) for place, picture in enumerate(pictures)]
    split = open_split(str(save_dataset(tmp_path / "data", test=records)), "test")
    assert [job.picture for job in timed_jobs(split, questions)] == [RECORDS[picture].image for picture in chosen]
    assert all(job.other.picture != job.picture for job in timed_jobs(split, questions, strangers=True))


def test_the_warm_up_leaves_no_timed_picture_encoded(stock, stripes, tmp_path, monkeypatch, caplog):
    run = Run("any", 0, tmp_path, {}, Decoding(max_new_tokens=1), "cpu", None)
    split, encode, batches = open_split(str(stripes), "train"), tile_encoder.encode_images, []
    store_timing(run, split, 3)
    assert stored_timing(run, 3) is None and "seconds of any, seed 0, are left blank" in caplog.text

    def counted(backbone, pixels, shapes):
        batches.append(len(pixels))
        return encode(backbone, pixels, shapes)

    monkeypatch.setattr(tile_encoder, "encode_images", counted)
    run.model.symlink_to(stock())
    store_timing(run, split, 3)
    assert batches == [1] * 4 and stored_timing(run, 3).questions == 3
