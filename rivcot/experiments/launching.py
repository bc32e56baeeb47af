"""Starting an experiment's trainings on the devices that there are."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from modeling_rivcot.limits import InputError

from ..resources import resource
from .schedule import Schedule


def visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def processes(schedule: Schedule) -> int:
    """Of one training: as many as the config wants and the machine has, and among which every batch can be shared."""
    most = min(schedule.devices_per_run, len(visible_gpus()) or schedule.devices_per_run) if schedule.launcher else 1
    batches = [own for run in schedule.runs if isinstance(own := run.training.get("global_batch_size"), int)]
    return max(count for count in range(1, most + 1) if not any(batch % count for batch in batches))


def device_groups(schedule: Schedule) -> list[str]:
    """The GPUs of each run that can go on beside the others. A config that chooses its own devices gets no groups."""
    launches_as_given = schedule.launcher and not any("{processes}" in word for word in schedule.launcher)
    if launches_as_given or any(run.device not in (None, "cuda") for run in schedule.runs):
        return []
    gpus, size = visible_gpus(), processes(schedule)
    return [",".join(gpus[first : first + size]) for first in range(0, len(gpus) - size + 1, size)]


def launch(schedule: Schedule, module: str, arguments: Sequence[str]) -> int:
    """Run a module under the launcher, and give its exit code."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        values = {
            "{configs}": resource("configs"),
            "{processes}": processes(schedule),
            "{port}": holder.getsockname()[1],
        }
    words = list(schedule.launcher)
    for name, value in values.items():
        words = [word.replace(name, str(value)) for word in words]
    # Its program lies beside ours, though that environment may not be active.
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    try:
        return subprocess.run([*words, "-m", module, *arguments], stdout=2, env={**os.environ, "PATH": path}).returncode
    except OSError as error:
        raise InputError(f"the launcher {words[0]} cannot be started: {error.strerror}") from None
