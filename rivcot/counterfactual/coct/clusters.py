"""Choosing questions that are unlike each other, as Auto-CoT does."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np
from scipy.cluster.vq import kmeans2

_MOST_QUESTIONS = 2000
_MOST_WORDS = 500


def representatives(questions: Sequence[str], count: int, seed: int) -> list[int]:
    """The places of `count` different questions: for each k-means cluster of their TF-IDF vectors, the most central."""
    places = list({question: place for place, question in enumerate(questions)}.values())
    places = Random(seed).sample(places, min(len(places), _MOST_QUESTIONS))
    words = [Counter(re.findall(r"\w+|$", questions[place].lower())) for place in places]  # none is without a word
    common = Counter(word for own in words for word in own).most_common(_MOST_WORDS)
    vectors = np.array([[own[word] * np.log(1 + len(words) / seen) for word, seen in common] for own in words])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its centre, which serves as well
        centres, _ = kmeans2(vectors, count, minit="++", rng=np.random.default_rng(abs(seed)))
    chosen: list[int] = []
    for centre in centres:
        nearest = (places[at] for at in np.linalg.norm(vectors - centre, axis=1).argsort(kind="stable"))
        chosen.append(next(place for place in nearest if place not in chosen))
    return chosen
