from functools import cache

import pytest

from ...tiny import without_recipe


@pytest.fixture(scope="session")
def untrained(stock, tmp_path_factory):
    """Gives the folder of a tiny model of a family, without a recipe."""
    return cache(lambda family="idefics3": without_recipe(stock(family), tmp_path_factory.mktemp("stock") / family))
