"""Replies made from the wordings in `wordings/`. As a module, given one of those files, this counts them.

A file has sections `## KIND MEANING`, each with one wording a line, in which ⏎ breaks the line. @L and @T are the right
letter and its text, @M and @N a second right one, @X and @W a wrong one, and @Y another wrong letter. @F and @G are the
right free answer and a wrong one, @R is reasoning, and @E and @I are all the options, on lines and on one line.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from random import Random

from modeling_rivcot.question import Question
from rivcot.scoring.replies import parse_answer

WORDINGS = Path(__file__).with_name("wordings")
OPTIONS = [
    ("20 mph", "40 mph", "60 mph", "80 mph"),
    ("A horse", "A goat", "An ox", "A donkey"),
    ("orange", "purple", "white", "teal", "brown"),
    ("Give way to the left", "Sound the horn", "Keep going", "Pull over and wait"),
    ("2", "3", "12", "25"),
    ("$4.50", "$14.00", "$7.25", "$0.99"),
    ("I slow down", "I overtake", "I keep my speed", "I turn back"),
    ("the top shelf", "the drawer", "the floor", "the window sill"),
]
FREE = [
    ("17.80", "11.30"),
    ("Harbour Road", "Station Road"),
    ("7", "4"),
    ("yellow", "grey"),
    ("fire hydrant", "post box"),
    ("$23.10", "$28.10"),
    ("10:45", "16:45"),
    ("O'Neill's Bakery", "Corner Cafe"),
    ("35%", "85%"),
    ("B12", "D17"),
]
REASONS = [
    "The close-up makes the detail easy to see.",
    "A label near the edge of the frame settles it.",
    "I zoomed in on the part that the question asks about.",
    "The object is small, but it is not hidden.",
    "Step 1: find the object.\nStep 2: compare it with what is asked.",
    "The region [0.21, 0.33, 0.40, 0.52] holds what we need.",
    "There is some glare, which does not cover anything important.",
]


def sections(path):
    kinds = {}
    for section in re.split(r"(?m)^## (?=[a-z-]+ [a-z-]+$)", path.read_text(encoding="utf-8"))[1:]:
        title, *lines = section.strip().splitlines()
        kind, meaning = title.split()
        kinds.setdefault(kind, []).extend((meaning, line) for line in lines)
    return kinds


def reply(meaning, wording, rng):
    """The text, the options, and what a careful reader takes the answer to be."""
    options, (free, wrong) = rng.choice(OPTIONS), rng.choice(FREE)
    texts = dict(zip("ABCDE", options, strict=False))
    right, second, other, another = rng.sample(list(texts), 4)
    right, second = sorted((right, second)) if meaning == "two" else (right, second)
    style = rng.choice(["{}. {}", "({}) {}", "{}) {}", "{}: {}"])
    listed = [style.format(*item) for item in texts.items()]
    values = {"L": right, "T": texts[right], "M": second, "N": texts[second], "X": other, "W": texts[other]}
    values.update(Y=another, F=free, G=wrong, R=rng.choice(REASONS), E="\n".join(listed), I=", ".join(listed))
    text = re.sub("@([A-Z])", lambda name: values[name[1]], wording).replace("⏎", "\n")
    if meaning in ("yes", "no", "neither"):
        options = rng.choice([(), ("Yes", "No"), ("No", "Yes"), ("yes", "no", "cannot tell")][meaning == "neither" :])
        letters = ["ABC"[place] for place, option in enumerate(options) if option.lower() == meaning]
        return text, options, (letters or None) if options else meaning
    if meaning in ("free", "free-none"):
        return text, (), free if meaning == "free" else None
    return text, options, {"one": [right], "two": [right, second], "none": None}[meaning]


def readings(path, count=250):
    """The outcome (right, unread or wrong), wording, text and reading of each reply. The kinds take turns."""
    rng, kinds = Random(0), list(sections(path).values())
    for index in range(count):
        meaning, wording = rng.choice(kinds[index % len(kinds)])
        text, options, expected = reply(meaning, wording, rng)
        asked = "Is it there?" if meaning in ("yes", "no", "neither") else "Which?"
        read = parse_answer(text, Question((asked,), options), trained=False)
        same = read == expected or (meaning in ("yes", "no") and str(read).lower() == expected)
        yield "right" if same else "unread" if read is None else "wrong", wording, text, read


if __name__ == "__main__":
    results = list(readings(Path(sys.argv[1])))
    for (outcome, _), (text, read) in sorted({own[:2]: own[2:] for own in results if own[0] != "right"}.items()):
        print(f"{outcome}: {text!r} -> {read!r}")
    print(dict(Counter(own[0] for own in results)))
