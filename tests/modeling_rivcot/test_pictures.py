import base64
import io
import struct
import threading
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from datasets import Dataset
from datasets import Image as ImageFeature
from PIL import Image

from dataset_scripts.stored_pictures import stored_picture
from modeling_rivcot import pictures
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture

from ..servers import closed_port
from ..stripes import encoded, noise


def test_a_turned_photo_is_upright_exactly_once(tmp_path):
    upright, exif = noise(30, 20), Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / "phone.png"
    upright.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    rows = Dataset.from_dict({"image": [str(path)]})
    sources = [path, str(path), path.read_bytes(), Image.open(path), load_picture(path)]
    sources += [rows.cast_column("image", ImageFeature(decode=decode))[0]["image"] for decode in (True, False)]
    for source in sources:
        assert load_picture(source).tobytes() == upright.tobytes()


def exif_with(*tags):
    """Each tag's number, type, count and value, as they are given."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


TURNED = (0x0112, 3, 1, b"\x06")


@pytest.mark.filterwarnings("ignore:.*(EXIF|Metadata|Truncated)")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_tag_of_any_type_leaves_the_photo_upright_here_and_once_stored(kind):
    values = [
        (1, 1, b"\x06"),
        (2, 2, b"6"),
        (3, 1, b"\x06"),
        (4, 1, b"\x06"),
        (7, 1, b"6"),
        (11, 1, struct.pack("<f", 6)),
    ]
    tags = [[(0x0112, *value)] for value in values]
    for number in (0x010F, 0x011A, 0x0128, 0x0132, 0x0213, 0x8769, 0x8825):
        tags += [[TURNED, (number, *value)] for value in values]
    for own in tags:
        photo = encoded(noise(20, 30), kind, exif=exif_with(*own))
        stored = {"bytes": stored_picture(photo, "a")[0], "path": None}
        assert load_picture(load_picture(photo)).size == ImageFeature().decode_example(stored).size == (30, 20), own


def test_heic_is_turned_once_and_without_its_decoder_is_named(monkeypatch):
    load_picture(noise(8, 8))  # which registers the format
    exif = Image.Exif()
    exif[0x0112] = 6
    assert load_picture(encoded(noise(64, 32), "HEIF", exif=exif.tobytes())).size == (32, 64)
    monkeypatch.setattr(pictures, "_reads_heic", lambda: False)
    with pytest.raises(InputError, match="extra `heic`"):
        load_picture(b"in no format that is registered")


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (4, 4), 90), "PNG", (90, 90, 90)),
        (Image.new("1", (4, 4), 1), "PNG", (255, 255, 255)),
        (Image.new("RGB", (4, 4), (255, 0, 0)).quantize(), "GIF", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (4, 4), (0, 128)), "PNG", (127, 127, 127)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.fromarray(np.full((4, 4), 90 * 257, np.uint16)), "PNG", (90, 90, 90)),
        (Image.new("F", (4, 4), 0.4), "TIFF", (102, 102, 102)),
    ],
)
def test_read_as_they_look(image, kind, colour):
    picture = load_picture(encoded(image, kind))
    assert (picture.mode, picture.getpixel((1, 1))) == ("RGB", colour)


def test_a_transparent_palette_colour_is_white():
    assert load_picture(encoded(Image.new("P", (4, 4), 0), transparency=0)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("nowhere.jpg", "'nowhere.jpg' does not exist"),
        (b"not a picture", "corrupt"),
        (encoded(noise(200, 200), "JPEG")[:2000], "truncated"),
        (Image.new("RGB", (0, 5)), "no pixels"),
        (7, "not int"),
    ],
    ids=range(5),
)
def test_unreadable(source, cause):
    with pytest.raises(InputError, match=cause):
        load_picture(source)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_100, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    png = io.BytesIO(encoded(noise(1, 1)))
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png.seek(12)
    png.write(header + struct.pack(">I", zlib.crc32(header)))
    with pytest.raises(InputError, match="170 megapixels"):
        load_picture(png.getvalue())


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values,
        lambda values: values / 255,
        lambda values: values.astype(np.float32),
        lambda values: values.astype(np.int64),
        lambda values: values.astype(np.uint16) * 257,
        lambda values: values.transpose(2, 0, 1),
        lambda values: (torch.tensor(values).permute(2, 0, 1) / 255).requires_grad_(),
    ],
)
def test_an_array_is_its_picture(convert):
    picture = noise(20, 10)
    assert load_picture(convert(np.array(picture))).tobytes() == picture.tobytes()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 9, 9, 3)), "up to 4 channels"),
        (np.zeros((0, 9)), "up to 4 channels"),
        (np.full((9, 9, 3), -1.0), "undo any normalisation"),
        (np.full((9, 9), np.nan), "undo any normalisation"),
    ],
)
def test_an_array_that_is_no_picture(array, cause):
    with pytest.raises(InputError, match=cause):
        load_picture(array)


def test_a_url_is_fetched_within_a_limit(tmp_path, monkeypatch):
    picture = noise(20, 10)
    picture.save(tmp_path / "a.png")
    (tmp_path / "page.html").write_text("<p>No picture</p>")
    inline = "data:image/png;base64," + base64.b64encode((tmp_path / "a.png").read_bytes()).decode()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert load_picture(f"{url}/a.png").tobytes() == load_picture(inline).tobytes() == picture.tobytes()
        for other in (
            (tmp_path / "a.png").as_uri(),
            inline.replace("image/png", "image"),
            inline.replace("image/png", ""),
        ):
            assert load_picture(other).tobytes() == picture.tobytes()
        for name, cause in (("gone.png", "404"), ("page.html", "corrupt")):
            with pytest.raises(InputError, match=f"{name}.*{cause}"):
                load_picture(f"{url}/{name}")
        monkeypatch.setattr(pictures, "MAX_DOWNLOAD_BYTES", 100)
        with pytest.raises(InputError, match="past the limit"):
            load_picture(f"{url}/a.png")
        server.shutdown()
    with closed_port() as url, pytest.raises(InputError, match="cannot be read"):
        load_picture(f"{url}/a.png")
