"""A token, a home path, a GPS tag and a stray file, from the first table to the Hub."""

import io
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from dataset_scripts.stored_pictures import untagged
from modeling_rivcot.pictures import load_picture

from ...commands import flags, rivcot, write_rows
from ...hub import TOKEN
from ...stripes import encoded, noise

USER, PLACE, NOTE = "ann-example", "Secret Lane", "a private note"


def tagged(kind, orientation=1):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags.get_ifd(ExifTags.IFD.GPSInfo).update({ExifTags.GPS.GPSLatitude: (46, 31, 0), ExifTags.GPS.GPSMapDatum: PLACE})
    (text := PngImagePlugin.PngInfo()).add_text("Comment", PLACE)
    tags[ExifTags.Base.ImageDescription] = PLACE  # Pillow writes no GPS tags into a TIFF
    more = {"PNG": {"pnginfo": text}, "JPEG": {"comment": PLACE, "xmp": PLACE.encode()}}.get(kind, {})
    return encoded(noise(64, 48), kind, exif=tags, **more) + PLACE.encode() * (kind == "JPEG")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_picture_without_its_tags_looks_the_same(kind, orientation):
    photo = tagged(kind, orientation)
    assert PLACE.encode() in photo and PLACE.encode() not in (bare := untagged(photo))
    assert load_picture(bare).tobytes() == load_picture(photo).tobytes() and untagged(bare) == bare


def readable(name, data):
    """Parquet is compressed, so its values are taken out."""
    return repr(pq.read_table(io.BytesIO(data)).to_pylist()).encode() if name.endswith(".parquet") else data


def test_none_arrives(hub, stock, tiny_detector, tmp_path, monkeypatch, capsys):
    (home := tmp_path / "home" / USER).mkdir(parents=True)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    Path("base").symlink_to(stock())
    Path("a.jpg").write_bytes(tagged("JPEG", 6)), Path("b.png").write_bytes(tagged("PNG"))
    row = {"question": "What is it?", "answer": "noise", "explanation": "A sign shows it."}
    write_rows(Path("t.jsonl"), [{**row, "image": str(home / name)} for name in ("a.jpg", "b.png", "lost.jpg")])

    assert rivcot("build", "table", home / "t.jsonl", "--images", home, "--out", home / "data") == 0
    found = flags(detector=tiny_detector(), cache=home / "cache", out=home / "labelled")
    assert rivcot("label", home / "data", *found) == 0
    run = flags(model_name_or_path=home / "base", dataset_name=home / "labelled", max_steps=1, hub_token=TOKEN)
    run += flags(model_init_kwargs=f'{{"token": "{TOKEN}"}}', format="cot", features_dir=home / "features")
    assert rivcot("train", *run, "--output_dir", home / "adapter", "--use_peft") == 0
    assert rivcot("export", "model", "--model", home / "adapter", "--out", home / "merged") == 0
    assert rivcot("export", "space", "--model", home / "merged", "--out", home / "space") == 0
    assert rivcot("train", *run, "--output_dir", home / "run", "--push_to_hub") == 0

    for folder in ("data", "labelled", "merged", "space", "run"):
        for stray in ("notes.txt", "train.log", "wandb/config.json", "data/mine.parquet.txt"):
            Path(folder, stray).parent.mkdir(exist_ok=True)
            Path(folder, stray).write_text(NOTE)
        assert rivcot("push", home / folder, f"me/{folder}") == 0
        assert "notes.txt" in capsys.readouterr().out.partition("Left behind")[2]
    assert len(hub.repos) == 5 and all(repo.private and len(repo.files) > 3 for repo in hub.repos.values())
    arrived = {
        (repo, name): readable(name, data) for repo, own in hub.repos.items() for name, data in own.files.items()
    }
    for secret in (TOKEN, USER, PLACE, NOTE, os.fspath(tmp_path.parent)):
        assert [file for file, data in arrived.items() if secret.encode() in data] == [], secret
    assert not [path for path in home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
