import pytest

from recipes.reference import FILES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_it_is_what_the_settings_give(path):
    assert path.read_text(encoding="utf-8") == FILES[path](), "run `make reference`"
