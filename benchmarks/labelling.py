"""Boxes from `rivcot label`, with no language model, against the real ones; and its pictures a second."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dataset_scripts.box_conventions import Frame
from dataset_scripts.reader import open_split
from dataset_scripts.record import Record
from dataset_scripts.solution import Solution
from dataset_scripts.word_forms import plural
from modeling_rivcot.question import Entity, Question
from rivcot.labelling.settings import StageSettings as Labelling
from rivcot.labelling.stages.pipeline import Pipeline
from rivcot.locators import DEFAULT_DETECTOR


def coco_records(root: Path, split: str) -> Iterator[Record]:
    """COCO has no explanations. So each category in a photo is a row, which says whether there is one or several."""
    whole = json.loads((root / "annotations" / f"instances_{split}2017.json").read_bytes())
    for image in whole["images"]:
        data, size = (root / f"{split}2017" / image["file_name"]).read_bytes(), (image["width"], image["height"])
        own = [a for a in whole["annotations"] if a["image_id"] == image["id"] and not a.get("iscrowd")]
        for category in whole["categories"]:
            name = category["name"]
            boxes = [Frame(size).box(a["bbox"], "pixel-xywh") for a in own if a["category_id"] == category["id"]]
            if boxes:
                text = f"A {name} is in view." if len(boxes) == 1 else f"The {plural(name)} are in view."
                solution = Solution(("yes",), text, tuple(Entity(name, box) for box in boxes))
                yield Record(f"{image['id']}/{name}", data, Question(("Is it there?",)), solution)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--dataset", help="with boxes and explanations")
    source.add_argument("--coco", type=Path, help="a folder in COCO's layout")
    parser.add_argument("--split", required=True, help="of COCO: train or val")
    parser.add_argument("--detector", default=DEFAULT_DETECTOR)
    parser.add_argument("--thresholds", type=float, nargs="+", default=[None], help="compare them on train only")
    args = parser.parse_args()
    records = list(coco_records(args.coco, args.split) if args.coco else open_split(args.dataset, args.split).records())
    with tempfile.TemporaryDirectory() as cache:
        for threshold in args.thresholds:
            pipeline = Pipeline(Labelling(detector=args.detector, threshold=threshold, relabel=True, cache=Path(cache)))
            rows = sum(isinstance(item, Record) for item in pipeline.run(records))
            counts = [len(record.solution.entities) for record in records]
            best = sum(min(count, pipeline.settings.keep) for count in counts) / sum(counts)
            print(
                json.dumps({"threshold": threshold, "rows": rows, "best_recall": best, **pipeline.summary()}),
                flush=True,
            )


if __name__ == "__main__":
    main()
