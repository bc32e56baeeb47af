import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

from dataset_scripts import writer
from dataset_scripts.reader import open_split
from modeling_rivcot.limits import InputError
from rivcot.building import build_drivingvqa

from ..commands import save_dataset
from ..stripes import RECORDS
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
