import shutil
import zipfile

from .commands import ROOT, python


def test_the_wheel_holds_everything_and_only_three_import_names(tmp_path):
    ignored = shutil.ignore_patterns(".*", "demo", "runs", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    python("-c", "from setuptools.build_meta import build_wheel; build_wheel('..')", cwd=source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed := tmp_path / "installed")
    code = ["dataset_scripts", "modeling_rivcot", "rivcot"]
    assert sorted(path.name for path in installed.iterdir() if path.suffix != ".dist-info") == code

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    for name in code:
        assert files(source / name) <= files(installed / name)
    for name in ("cards", "configs", "evaluate_metrics"):
        assert files(source / name) == files(installed / "rivcot" / name)
    script = "from rivcot.resources import resource; print(resource('cards'))"
    assert python("-c", script, cwd=installed).strip() == str(installed / "rivcot" / "cards")
