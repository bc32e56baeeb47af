"""Writes the table of the starter's dataset `everyday`: questions as people put them to any vision-language model.

    python recipes/starter_data.py COCO_ROOT road_exam

Most need no crop. Training on them keeps what the base model can do, and teaches when not to look. Their free answers
are the base's own, so they are model-labelled and may be wrong; those with options come from COCO's annotations.
The rest ask about the signs of `road_exam` in other words than that set's, and take a crop.
"""

import hashlib
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from random import Random

import rivcot
from dataset_scripts.reader import open_split

BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"
EXPLANATION = "No closer look is needed."
ROAD_PHOTOS = 15  # so that the question decides whether to look, and not the kind of picture
ABOUT_A_PICTURE = (
    "What is in this picture?",
    "What is the main subject of the photo?",
    "Where was this taken?",
    "What is the weather like?",
    "Is it day or night?",
    "Which season is it?",
    "Is this indoors or outdoors?",
    "What is in the background?",
    "What is on the left side of the image?",
    "Which colour stands out most?",
    "How many people are there?",
    "What is happening here?",
    "Give this picture a title.",
    "Name one thing that you can see.",
    "What kind of place is this?",
    "Which country could this be?",
    "What does the text in the image say?",
    "Who would take a photo like this?",
    "Does anything here look dangerous?",
    "I want to post this online. Which word describes it best?",
)
ABOUT_A_THING = (
    "What colour is the {0}?",
    "How many of the objects are a {0}?",
    "Where is the {0}?",
    "What is next to the {0}?",
    "What is behind the {0}?",
    "Is there a {0} in the picture?",
    "Can you see a {1}?",
    "Is the {0} on the left or on the right?",
    "Which is bigger, the {0} or a {1}?",
    "What is the {0} made of?",
    "What is the {0} used for?",
    "What kind of {0} is this?",
    "What is the {0} doing?",
    "Why is the {0} here?",
    "Is the {0} old or new?",
    "How much would this {0} cost?",
    "What is written on or near the {0}?",
    "If the {0} were taken away, what would be left?",
    "What shape does the {0} have?",
    "Should I touch the {0}?",
)
WITH_OPTIONS = ("What is in the photo?", "Which of these does the picture show?", "What can be seen here?")
REWORDED = 110
ABOUT_A_LIMIT = (
    "What does the sign say?",
    "What number is on the sign?",
    "Read the road sign.",
    "How fast can I go?",
    "What's the maximum speed on this road?",
    "what is the speed limit",
    "Tell me the limit that applies here.",
    "Which speed does the round sign show?",
)
ABOUT_A_SIGN = ("Which road sign is this?", "What kind of sign is ahead?", "Which traffic sign can you see?")


def saved(picture: bytes, folder: Path) -> str:
    path = folder / f"{hashlib.sha256(picture).hexdigest()[:12]}.jpg"
    path.write_bytes(picture)
    return str(path.resolve())


def reworded(road_exam: str, folder: Path) -> list[dict[str, object]]:
    rng, rows = Random(1), []
    records = [record for record in open_split(road_exam, "train").records() if len(record.solution.entities) == 1]
    for record in rng.sample(records, REWORDED):
        [sign], limit = record.solution.entities, re.search(r"shows (\d+)", record.solution.explanation)
        if limit:
            asked = {"question": rng.choice(ABOUT_A_LIMIT), "answer": f"{limit[1]} km/h"}
            asked["explanation"] = f"The {sign.label} shows {limit[1]}."
        else:
            asked = {"question": rng.choice(ABOUT_A_SIGN), "answer": f"A {sign.label}"}
            asked["explanation"] = f"A {sign.label} is in view."
        entities = [{"label": sign.label, "box": sign.box}]
        rows.append({"image": saved(record.image, folder), **asked, "entities": entities})
    return rows


def coco_photos(root: Path) -> tuple[dict[Path, list[str]], list[str]]:
    """Each photo with the names of its things, largest first; and all names."""
    photos: dict[Path, list[str]] = defaultdict(list)
    for split in ("train2017", "val2017"):
        data = json.loads((root / "annotations" / f"instances_{split}.json").read_bytes())
        names = {category["id"]: category["name"] for category in data["categories"]}
        files = {image["id"]: root / split / image["file_name"] for image in data["images"]}
        for thing in sorted(data["annotations"], key=lambda thing: -thing["bbox"][2] * thing["bbox"][3]):
            photos[files[thing["image_id"]]].append(names[thing["category_id"]])
    return dict(sorted(photos.items())), sorted(names.values())


def ordinary(coco: Path, road_exam: str, folder: Path) -> list[dict[str, object]]:
    rng, rows = Random(0), []
    photos, names = coco_photos(coco)
    for path, things in photos.items():
        absent = rng.sample([name for name in names if name not in things], 3)
        asked = [
            rng.choice(ABOUT_A_PICTURE),
            *(text.format(things[0], absent[0]) for text in rng.sample(ABOUT_A_THING, 2)),
        ]
        rows += [{"image": str(path.resolve()), "question": text} for text in asked]
        if rng.random() < 0.5:
            options = rng.sample([things[0], *absent], 4)
            chosen = {"options": options, "answer": "ABCD"[options.index(things[0])]}
            rows.append({"image": str(path.resolve()), "question": rng.choice(WITH_OPTIONS), **chosen})
    roads = sorted({record.image for record in open_split(road_exam, "train").records()})
    for picture in rng.sample(roads, ROAD_PHOTOS):
        rows += [{"image": saved(picture, folder), "question": text} for text in rng.sample(ABOUT_A_PICTURE, 3)]
    return rows


def write_table(rows: list[dict[str, object]], folder: Path, name: str) -> None:
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(f"Now run: rivcot build table {folder / 'questions.jsonl'} --boxes normalised-xyxy --out {name}")


def main(coco: str, road_exam: str) -> None:
    folder = Path("everyday-files")
    folder.mkdir(exist_ok=True)
    rows = ordinary(Path(coco), road_exam, folder)
    free = [row for row in rows if "answer" not in row]
    for row, trace in zip(free, rivcot.load_model(BASE, format="direct").reason(free, max_new_tokens=24), strict=True):
        row["answer"] = trace.answer if trace.stop_reason == "end" else None
    kept = [{**row, "explanation": EXPLANATION} for row in rows if row["answer"]] + reworded(road_exam, folder)
    write_table(kept, folder, "everyday")


if __name__ == "__main__":
    main(*sys.argv[1:])
