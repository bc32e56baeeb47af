"""Running a task of lmms-eval, in a process of its own since it may live in another environment."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from modeling_rivcot.limits import InputError

from ..outputs.writing import write_lines

NOT_INSTALLED = "lmms-eval is not installed"
RESULTS = "results.json"
_NO_MODULE = re.compile(r"No module named '?lmms_eval'?$", re.MULTILINE)
# One traceback that passes through the loading of a dataset and ends in an error about reaching it.
_NOT_FETCHED = re.compile(
    r"in load_(?:dataset|from_disk)\n(?:[ \t].*\n)*(?:\w+\.)*((?:ConnectionError|ConnectError|ConnectTimeout"
    r"|OfflineModeIsEnabled|GatedRepoError|(?:Dataset|DataFiles|File|LocalEntry|LocalToken|Repository)NotFoundError)\b.*)"
)
_ERROR = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception): .*)", re.MULTILINE)
_NO_VERDICT = re.compile(r"failed to get a score|All \d+ attempts failed")  # from MM-Vet's and HallusionBench's scorers


class AbsentError(Exception):
    """What a run needs is not there, which is no failure of the run."""


@dataclass(frozen=True)
class TaskResults:
    metrics: dict[str, object]  # as the harness names them, such as `exact_match,none`
    errors: int  # questions that could not be asked
    unjudged: int

    def value(self, metric: str) -> float | None:
        """`metric` may name its filter after a comma."""
        value = self.metrics.get(metric if "," in metric else f"{metric},none")
        return float(value) if isinstance(value, int | float) else None


def installed(command: Sequence[str]) -> list[str]:
    """The command with the path of its program, which may lie in our own environment though that is not on PATH."""
    program = shutil.which(command[0]) or shutil.which(command[0], path=Path(sys.executable).parent)
    if not program:
        raise AbsentError(f"{NOT_INSTALLED}: there is no command {command[0]}")
    return [program, *command[1:]]


def model_flags(settings: Mapping[str, object]) -> list[str]:
    """The plugin's flags for these keywords of `predict`."""
    own = {"pretrained" if key == "model" else key: value for key, value in settings.items()}
    batch_size = own.pop("batch_size", None)
    for key, value in own.items():
        if re.search(r"""[,"'{}\[\]]""", str(value)):
            raise InputError(f"lmms-eval cannot take {key}={value}, which has a comma, a quote or a bracket")
    arguments = ",".join(f"{key}={value}" for key, value in own.items())
    return ["--model", "rivcot", "--model_args", arguments, *(["--batch_size", str(batch_size)] if batch_size else [])]


def _logged(command: Sequence[str], log: Path) -> int:
    """Its output goes to the log and, as progress, to standard error."""
    with (
        log.open("w", encoding="utf-8") as file,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as process,
    ):
        try:
            for line in process.stdout or ():
                file.write(line)
                sys.stderr.write(line)
        except BaseException:
            process.kill()
            raise
    return process.returncode


def _faults(output: Path) -> list[str | None]:
    """For each question, why it could not be asked."""
    faults = []
    for path in output.rglob("*_samples_*.jsonl"):
        with path.open(encoding="utf-8") as file:
            for line in file:
                counts = json.loads(line).get("token_counts") or [None]
                faults.append((counts[0] or {}).get("trace", {}).get("error"))
    return faults


def run_task(command: Sequence[str], task: str, folder: Path) -> None:
    """Leaves the file that `stored_results` reads."""
    output, log = folder / "harness", folder / "harness.log"
    shutil.rmtree(output, ignore_errors=True)  # a scorer would take up the verdicts of an unfinished run
    code = _logged([*command, "--tasks", task, "--log_samples", "--output_path", str(output)], log)
    text, found = log.read_text(encoding="utf-8"), sorted(output.glob("*/*_results.json"))
    if code or not found:  # the harness exits with 0 after most errors
        if _NO_MODULE.search(text):
            raise AbsentError(f"{NOT_INSTALLED} for {command[0]}")
        if unfetched := _NOT_FETCHED.search(text):
            raise AbsentError(f"lmms-eval cannot fetch the dataset of {task} ({unfetched[1]:.300})")
        errors = [error for error in _ERROR.findall(text) if not error.startswith("RetryError")]
        cause = errors[-1] if errors else f"it wrote no results, and its exit code is {code}"
        raise InputError(f"lmms-eval failed on {task}: {cause:.300}; see {log}")
    faults = _faults(output)
    if faults and all(faults):
        raise InputError(f"no question of {task} could be asked: {faults[0]}")
    metrics = json.loads(found[-1].read_text(encoding="utf-8"))["results"].get(task, {})
    results = TaskResults(metrics, sum(map(bool, faults)), len(_NO_VERDICT.findall(text)))
    write_lines(folder / RESULTS, [json.dumps(vars(results), indent=2)])


def stored_results(folder: Path) -> TaskResults:
    try:
        return TaskResults(**json.loads((folder / RESULTS).read_text(encoding="utf-8")))
    except (TypeError, ValueError):
        raise InputError(f"{folder / RESULTS} is damaged; delete it to run the task again") from None
