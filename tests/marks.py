"""Pictures with coloured squares at random places, which a pointer has to find on pictures that it has not seen."""

from random import Random

from PIL import Image

from dataset_scripts.record import Record
from dataset_scripts.solution import Passage, Solution
from modeling_rivcot.question import Entity, Question

from .stripes import encoded

SIZE = (96, 64)
KINDS = ("left", "right", "all", "none")


def record(index):
    """Two red squares and a blue one. `all` asks for every red one, and every other such picture has just one."""
    rng, kind = Random(index), KINDS[index % len(KINDS)]
    picture, boxes = Image.new("RGB", SIZE, "white"), []
    colours = ["red", "blue", "white" if index % 8 == 2 else "red"]
    rng.shuffle(colours)
    for third, colour in enumerate(colours):
        x, y = 32 * third + rng.randint(2, 14), rng.randint(0, 48)
        picture.paste(colour, (x, y, x + 16, y + 16))
        boxes += [(x / 96, y / 64, (x + 16) / 96, (y + 16) / 64)] * (colour == "red")
    boxes = {"left": boxes[:1], "right": boxes[-1:], "all": boxes, "none": []}[kind]
    steps = [Passage(", and the mark" if i else f"The {kind} mark", i) for i in range(len(boxes))]
    steps.append(Passage(" is plain." if boxes else "It is plain."))
    entities = tuple(Entity("mark", box) for box in boxes)
    solution = Solution(("A",), "".join(step.text for step in steps), entities, tuple(steps))
    return Record(str(index), encoded(picture), Question((f"Which {kind}?",), ("Flat", "Up")), solution, kind)
