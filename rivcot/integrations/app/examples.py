"""The pictures and questions on which the app opens. We draw them, so they are nobody else's."""

import io
from random import Random

from PIL import Image, ImageDraw, ImageFont

from dataset_scripts.sources.scenes import scene_record

Example = tuple[bytes, str, str]  # a JPEG file, a question, and its options, one a line
_BOUGHT = {
    "Rye bread": 3.40,
    "Oat milk 1 l": 2.15,
    "Tomatoes 500 g": 2.89,
    "Olive oil": 8.75,
    "Lentils": 1.96,
    "Coffee beans": 7.45,
}
_TOWNS = "Alder Birchby Coldwell Dunmoor Elmstead Fernhill Glenport Harwick Ivydale Kestrel Larkfield Millbrook"


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _print(draw: ImageDraw.ImageDraw, rows: list[list[str]], columns: list[int], top: int, colour: str) -> None:
    for index, row in enumerate(rows):
        for text, left in zip(row, columns, strict=False):
            draw.text((left, top + 32 * index), text, colour, ImageFont.load_default(20))


def receipt() -> bytes:
    """Small print on a large table. Its total is 26.60."""
    picture, total = Image.new("RGB", (2000, 1500), "#8a6a4a"), sum(_BOUGHT.values())
    draw = ImageDraw.Draw(picture)
    draw.rectangle((1100, 420, 1480, 1080), "#fbfaf5")
    rows = [["CORNER GROCERY"], ["12 Mill Lane"], ["Date", "14/03/2026"], []]
    rows += [[name, f"{price:.2f}"] for name, price in _BOUGHT.items()]
    rows += [
        [],
        ["TOTAL", f"{total:.2f}"],
        ["Cash", "30.00"],
        ["Change", f"{30 - total:.2f}"],
        [],
        ["Served by Till 4"],
    ]
    _print(draw, rows, [1130, 1350], 470, "#222222")
    return _jpeg(picture)


def departures() -> bytes:
    picture, rng = Image.new("RGB", (2000, 1300), "#b9bcc2"), Random(0)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 1000, 2000, 1300), "#74777d")
    draw.rectangle((260, 160, 800, 680), "#10204a")
    rows = [["DEPARTURES"], []]
    for index, town in enumerate(_TOWNS.split()):
        rows.append(
            [f"{9 + index // 4:02}:{15 * (index % 4) + rng.randint(0, 9):02}", town, f"Platform {rng.randint(1, 19)}"]
        )
    _print(draw, rows, [300, 410, 620], 195, "#ffe27a")
    return _jpeg(picture)


def examples(*, any_picture: bool) -> list[Example]:
    """A trained model is offered the road scene alone, which the starter knows."""
    road = scene_record(1, "test", 0)
    signs = (road.image, road.question.parts[0], "\n".join(road.question.options))
    if not any_picture:
        return [signs]
    return [
        (receipt(), "What is the total?", ""),
        (departures(), "From which platform does the Harwick train leave?", ""),
        signs,
    ]
