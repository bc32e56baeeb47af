import pytest

from dataset_scripts.word_forms import plural, singular

NOUNS = """
canvas canvases, gas gases, bus buses, glass glasses, lens lenses, ski skis, series series, person people,
knife knives, cactus cactuses, leaf leaves, scarf scarves, policeman policemen, tomato tomatoes, toe toes,
movie movies, sheep sheep, shorts shorts, cola colas, tv tvs, t-shirt t-shirts, microwave microwaves,
luggage luggages, broccoli broccolis
"""


@pytest.mark.parametrize(("one", "many"), [pair.split() for pair in NOUNS.split(",")])
def test_both_forms_are_found_from_either(one, many):
    for word in (one, many):
        assert (singular(f"old {word}"), plural(f"old {word}")) == (f"old {one}", f"old {many}")


@pytest.mark.parametrize("word", ["", "s", "50", "1950s", "km/h", "men's", "tennis", "angus", "graffiti", "日本"])
def test_what_is_no_plural_stays(word):
    assert singular(word) == word
