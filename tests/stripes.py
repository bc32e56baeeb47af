"""Eight questions whose marks are too fine for the scene's tile: the answers of six are only in their crops."""

import io

import numpy as np
from PIL import Image

from dataset_scripts.record import Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.question import Entity, Question

OPTIONS = ("Flat", "Up")
_SIDE, _MARK = 512, 16
PICTURE = (_SIDE, _SIDE)
_SCENES = (("red", [(64, 64)]), ("blue", [(384, 128)]), ("green", [(128, 384), (256, 64), (384, 256)]), ("white", []))


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


def _record(index):
    (colour, corners), upright = _SCENES[index // 2], index % 2
    rows = np.tile(np.array([0, 255, 255, 0], np.uint8).repeat(2), 2)[:, None].repeat(_MARK, 1)
    picture = Image.new("RGB", (_SIDE, _SIDE), colour)
    for corner in corners:
        picture.paste(Image.fromarray(rows.T.copy() if upright else rows), corner)
    entities = tuple(
        Entity("mark", (x / _SIDE, y / _SIDE, (x + _MARK) / _SIDE, (y + _MARK) / _SIDE)) for x, y in corners
    )
    steps = [Passage(", and the mark" if i else "The sign", i) for i in range(len(corners))]
    steps.append(Passage((" stand up." if upright else " lie flat.") if corners else "It is plain."))
    wording = "Which way do they run?" if corners or upright else "Which option is right at the sign that you look at?"
    solution = Solution(("AB"[upright],), "".join(step.text for step in steps), entities, tuple(steps))
    return Record(str(index), encoded(picture), Question((wording,), OPTIONS), solution)


RECORDS = [_record(index) for index in range(8)]
ROWS = [record.to_row() for record in RECORDS]
