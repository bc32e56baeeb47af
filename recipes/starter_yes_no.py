"""Writes the table of the starter's dataset `yes_no`: questions with one part, whose answer is Yes as often as No.

    python recipes/starter_yes_no.py COCO_ROOT road_exam

Those about COCO's photos take no crop. Their answers are the base's own, so they are model-labelled and may be wrong.
The others ask whether a speed is allowed, which `road_exam` only ever asks about two speeds at once.
"""

import re
import sys
from pathlib import Path
from random import Random

from starter_data import BASE, EXPLANATION, coco_photos, saved, write_table

import rivcot
from dataset_scripts.reader import open_split

ABOUT_A_PHOTO = (
    "Is there a {0}?",
    "Does the picture show a {0}?",
    "Does the picture show a {1}?",
    "Is the {0} clean?",
    "Is the {0} moving?",
    "Is the {0} in the middle of the image?",
    "Is the {0} larger than a {1}?",
    "Is there more than one {0}?",
    "Could a child lift the {0}?",
    "Does the {0} look expensive?",
    "Has the {0} been damaged?",
    "Was this photo taken in daylight?",
    "Are there any plants here?",
    "Would this be a good place to rest?",
    "Is anyone looking at the camera?",
    "Do the things in this scene belong together?",
)
ABOUT_A_SPEED = (
    "Can I drive at {} km/h?",
    "May I go {} km/h here?",
    "Is {} km/h allowed on this road?",
    "I am doing {} km/h. Is that legal?",
)
SPEED_QUESTIONS = 140


def about_photos(coco: Path) -> list[dict[str, object]]:
    rng, rows = Random(2), []
    photos, names = coco_photos(coco)
    for path, things in photos.items():
        absent = rng.choice([name for name in names if name not in things])
        asked = (text.format(things[0], absent) for text in rng.sample(ABOUT_A_PHOTO, 3))
        rows += [{"image": str(path.resolve()), "question": text} for text in asked]
    traces = rivcot.load_model(BASE, format="direct").reason(rows, max_new_tokens=4)
    said: dict[str, list[dict[str, object]]] = {"Yes": [], "No": []}
    for row, trace in zip(rows, traces, strict=True):
        if word := re.match(r"(Yes|No)\b", str(trace.answer)):
            said[word[1]].append({**row, "answer": word[1], "explanation": EXPLANATION})
    each = min(map(len, said.values()))
    return [row for own in said.values() for row in rng.sample(own, each)]


def about_speeds(road_exam: str, folder: Path) -> list[dict[str, object]]:
    rng, rows = Random(3), []
    limits = [
        (record, int(limit[1]))
        for record in open_split(road_exam, "train").records()
        if len(record.solution.entities) == 1 and (limit := re.search(r"shows (\d+)", record.solution.explanation))
    ]
    for number, (record, limit) in enumerate(rng.sample(limits, SPEED_QUESTIONS)):
        [sign], allowed, start = record.solution.entities, number % 2 == 0, limit // 10 * 10
        speed = max(start - rng.choice((0, 10, 10, 20, 30)), 5) if allowed else start + rng.choice((10, 10, 20, 30))
        verdict = f"{speed} km/h is {'within' if allowed else 'above'} the limit."
        row = {
            "image": saved(record.image, folder),
            "question": rng.choice(ABOUT_A_SPEED).format(speed),
            "options": ["Yes", "No"],
            "answer": "A" if allowed else "B",
            "explanation": f"The {sign.label} shows {limit}. {verdict}",
            "entities": [{"label": sign.label, "box": sign.box}],
        }
        rows.append(row)
    return rows


def main(coco: str, road_exam: str) -> None:
    folder = Path("yes_no-files")
    folder.mkdir(exist_ok=True)
    write_table(about_speeds(road_exam, folder) + about_photos(Path(coco)), folder, "yes_no")


if __name__ == "__main__":
    main(*sys.argv[1:])
