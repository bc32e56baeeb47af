"""A small source in DrivingVQA's raw format."""

import json

from rivcot.data.sources import DrivingVqaSettings

from ..stripes import noise


def item(**changes):
    return {
        "img_filename": "images/a.jpg",
        "img_size": [200, 100],
        "exam_type": "motorcycle",
        "questions": "May I pass?",
        "has_multiple_questions": False,
        "possible_answers": {"A": "70", "B": "No"},
        "true_answers": ["A"],
        "explanation": "The sign allows it.",
        "interleaved_explanation": "The **sign** [20, 10, 20, 10] allows it.",
        "relevant_entities": [{"sign": [20, 10, 20, 10]}],
        **changes,
    }


def write_source(folder, **splits):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    noise(200, 100).save(folder / "images" / "a.jpg")
    for split, items in splits.items():
        (folder / f"{split}.json").write_text(json.dumps(items))
    return folder


def build_drivingvqa(source, out, **settings):
    return DrivingVqaSettings(source=source, out=out, **settings).build()
