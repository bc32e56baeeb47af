import pytest

from ..commands import rivcot


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """24 drawn pairs in train and 6 in test."""
    folder = tmp_path_factory.mktemp("data") / "pairs"
    assert rivcot("build", "cobra", "--pairs", 30, "--out", folder) == 0
    return folder
