from pathlib import Path

import pytest

from rivcot import InputError
from rivcot.storage.resume_guard import ResumeGuard


@pytest.fixture
def guard(tmp_path):
    guard = ResumeGuard(tmp_path / "work" / "settings.json", "a run")
    guard.record({"seed": 0, "sizes": (1, 2), "model": Path("m"), "retired": True})
    return guard


def test_settings_that_came_or_went_with_a_release_are_no_change(guard):
    guard.refuse_other_settings({"seed": 0, "sizes": (1, 2), "model": Path("m"), "new": 5})
    with pytest.raises(InputError, match=r"holds a run with other settings \(seed, sizes\);"):
        guard.refuse_other_settings({"seed": 1, "sizes": (2, 1), "model": Path("m"), "new": 5})


def test_an_optional_setting_changes_by_coming_or_going(guard):
    settings = {"seed": 0, "sizes": (1, 2), "model": Path("m"), "new": 5, "unset": None}
    with pytest.raises(InputError, match=r"\(new, retired\)"):
        guard.refuse_other_settings(settings, optional=lambda name: True)


def test_only_settings_that_matter_are_named(guard):
    with pytest.raises(InputError, match=r"\(model\)"):
        guard.refuse_other_settings({"seed": 1, "model": "other"}, matters=lambda name: name != "seed")


@pytest.mark.parametrize("text", ["", "{", "5"])
def test_a_damaged_record_is_named(guard, text):
    guard.file.write_text(text)
    with pytest.raises(InputError, match=r"settings\.json is missing or damaged"):
        guard.refuse_other_settings({"seed": 0})


def test_a_folder_without_the_record_must_be_empty(guard):
    guard.refuse_foreign_files()
    guard.file.rename(guard.file.with_name("notes.txt"))
    with pytest.raises(InputError, match="not empty and does not hold a run"):
        guard.refuse_foreign_files()
