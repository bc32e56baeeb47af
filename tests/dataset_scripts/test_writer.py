import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

from dataset_scripts import writer
from dataset_scripts.messages import message_row
from dataset_scripts.reader import open_split
from modeling_rivcot.configuration_rivcot import FORMATS, Recipe
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from modeling_rivcot.question import Solution
from rivcot.data.builds import build_drivingvqa, write_built

from ..commands import save_dataset
from ..stripes import RECORDS, encoded, noise
from .raw import item, write_source


def test_records_come_back_whole_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "ROW_GROUP", 3)
    monkeypatch.setattr(writer, "SHARD_BYTES", 1)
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
    assert [notice.id for notice in written.splits["train"].notices] == ["7"]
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
