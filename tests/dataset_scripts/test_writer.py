import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from PIL import Image

from dataset_scripts import shards, stored_pictures, writer
from dataset_scripts.messages import message_row
from dataset_scripts.reader import open_split
from dataset_scripts.solution import Solution
from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from rivcot.data.builds import write_built
from tests.dataset_scripts.raw import build_drivingvqa

from ..commands import records_of, rivcot, save_dataset, write_rows
from ..stripes import RECORDS, encoded, noise
from .raw import item, write_source


def test_records_come_back_whole_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "ROW_GROUP", 3)
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    split = open_split(str(save_dataset(tmp_path / "data", train=RECORDS)), "train")
    assert (len(split.files), len(split), list(split.records())) == (3, 8, RECORDS)


@pytest.mark.parametrize("config", ["default", "rivcot"])
def test_a_rebuilt_or_moved_dataset_gives_the_new_rows_with_their_pictures(tmp_path, config):
    for name in ("old", "new"):
        build_drivingvqa(write_source(tmp_path / "raw", train={name: item()}), tmp_path / "data")
        assert load_dataset(str(tmp_path / "data"), config)["train"][0]["id"] == name
    build_drivingvqa(write_source(tmp_path / "raw", train={"moved": item()}), tmp_path / "third")
    shutil.rmtree(tmp_path / "raw")
    moved = shutil.move(tmp_path / "third", tmp_path / "elsewhere" / "data")
    row = load_dataset(str(moved), config)["train"][0]
    assert (row["id"], (row.get("image") or row["images"][0]).size) == ("moved", (200, 100))


def test_every_format_is_a_config_and_a_picture_is_stored_once_for_all(tmp_path):
    records = [replace(record, image=encoded(noise(200, 200, i))) for i, record in enumerate(RECORDS[3:])]
    records[-1] = replace(records[-1], solution=Solution(("A",)))  # with no explanation, it is only in `direct`
    written = write_built(tmp_path / "data", {"train": records}, "scenes.md", {}, seed=0)
    assert sum(written.splits["train"].partial.values()) == 1
    for name in FORMATS:
        expected = [message_row(record, Recipe(name)) for record in (records if name == "direct" else records[:-1])]
        streamed = name == "crops"
        rows = list(load_dataset(str(tmp_path / "data"), name, streaming=streamed)["train"])
        assert [(row["id"], row["messages"]) for row in rows] == [(row["id"], row["messages"]) for row in expected]
        for row, own in zip(rows, expected, strict=True):
            assert row.keys() == own.keys()
            assert [image.tobytes() for image in row["images"]] == [load_picture(i).tobytes() for i in own["images"]]
    [stored] = (tmp_path / "data" / "conversations").iterdir()
    assert stored.stat().st_size < 1.2 * sum(len(record.image) for record in records)


def test_rows_on_one_picture_decode_store_and_read_it_once(tmp_path, monkeypatch):
    noise(500, 500).save(photo := tmp_path / "a.png")
    decoded = []
    for module in (stored_pictures, writer):
        monkeypatch.setattr(module, "load_picture", lambda image: decoded.append(1) or load_picture(image))
    rows = [{"image": "a.png", "question": "Q", "answer": "x", "entities": [[n, 2, 4, 4]]} for n in range(100)]
    table = write_rows(tmp_path / "t.jsonl", rows)
    assert rivcot("build", "table", table, "--boxes", "pixel-xywh", "--out", tmp_path / "data") == 0
    assert len(decoded) == 2  # to check it, and to crop it
    assert sum(path.stat().st_size for path in tmp_path.glob("data/*/*")) < 3.5 * photo.stat().st_size
    records = records_of(tmp_path / "data")
    assert records[0].image == photo.read_bytes() and all(record.image is records[0].image for record in records)
    monkeypatch.setattr(Image, "open", None)
    predictions = write_rows(tmp_path / "p.jsonl", [{"id": "1", "text": "Answer: x"}])
    assert rivcot("score", predictions, "--dataset", tmp_path / "data", "--split", "train") == 0


def test_a_row_group_ends_at_its_bytes(tmp_path, monkeypatch):
    records = [replace(RECORDS[0], id=str(n), image=encoded(noise(100, 100, n))) for n in range(6)]
    monkeypatch.setattr(shards, "GROUP_BYTES", len(records[0].image) // 2)
    split = open_split(str(save_dataset(tmp_path / "data", train=records)), "train")
    assert (pq.read_metadata(*split.files).num_row_groups, list(split.records())) == (3, records)


def test_a_row_group_ends_before_its_copies_of_one_picture_outgrow_a_reader(tmp_path, monkeypatch):
    records = [replace(RECORDS[0], id=str(n), image=encoded(noise(200, 200))) for n in range(6)]
    monkeypatch.setattr(writer, "_RECORD_COPIES", 2.5 * len(records[0].image))
    monkeypatch.setattr(writer, "_CONVERSATION_COPIES", len(records[0].image))
    files = sorted(save_dataset(tmp_path / "data", train=records).glob("*/*.parquet"))
    assert [pq.read_metadata(path).num_row_groups for path in files] == [6, 6, 2]


def test_a_missing_explanation_is_a_fault_only_once_labelling_has_been_tried(tmp_path, capsys):
    noise(20, 20).save(tmp_path / "a.png")
    table = write_rows(tmp_path / "t.jsonl", [{"image": "a.png", "question": "Q", "answer": "x"}])
    assert rivcot("build", "table", table, "--out", tmp_path / "data") == 0
    printed = capsys.readouterr().out
    assert "rivcot label" in printed and "no explanation" not in printed and "notices" not in printed
    tried = records_of(tmp_path / "data")[0].made_by(locate="a detector")
    facts = write_built(tmp_path / "labelled", {"train": [tried]}, "scenes.md", {}, seed=0).splits["train"]
    assert "no explanation" in facts.notices[0].reason and not facts.repairs


def test_what_is_not_our_dataset_is_refused(tmp_path):
    folder = save_dataset(tmp_path / "data", train=RECORDS)
    for dataset, split, cause in (
        (folder, "test", "it has train"),
        (tmp_path, "train", "not a built"),
        ("gone", "train", "no dataset"),
    ):
        with pytest.raises(InputError, match=cause):
            open_split(str(dataset), split)
    [path] = open_split(str(folder), "train").files
    pq.write_table(pa.table({"format_version": [2]}), path)
    with pytest.raises(InputError, match="upgrade"):
        open_split(str(folder), "train")
