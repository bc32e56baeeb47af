"""A metric as a folder that `evaluate.load` reads, and that runs as a Space."""

import shutil
from pathlib import Path

from ..outputs.writing import new_folder
from ..resources import resource

# The judge stands alone with copies of these, which for that reason import nothing else of this package.
_CLIENT = ("cache.py", "chat_calls.py", "chat_replies.py", "judge_calls.py", "patience.py")


def export_metric(out: Path) -> None:
    metrics, client = resource("evaluate_metrics"), Path(__file__).parent.parent / "client"
    own = [path for path in (metrics / out.name).iterdir() if path.suffix in (".py", ".md", ".txt", ".json")]
    with new_folder(out) as folder:
        for path in (*own, metrics / "app.py", *(client / name for name in _CLIENT if out.name == "reasoning_judge")):
            shutil.copyfile(path, folder / path.name)
