"""`rivcot experiment`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .common import one_process, printable, quiet_libraries


def register(commands: Any) -> None:
    parser = commands.add_parser("experiment", help="train, predict, score and compare formats by seeds; resumes")
    parser.add_argument("config", metavar="CONFIG", help="a YAML file, or laptop, table1, table2, oracle or anyres")
    parser.add_argument("--dataset", help="in place of the config's dataset")
    parser.add_argument("--out", type=Path, metavar="DIR", help="in place of the config's output_dir")
    parser.add_argument(
        "--dry-run", action="store_true", help="list the runs and their state, check the settings, and do nothing"
    )
    parser.set_defaults(run=_experiment)


def _experiment(args: argparse.Namespace) -> None:
    from ..experiments.schedule import read_schedule

    one_process("set `launcher` in the config to train with several")
    plan = read_schedule(args.config, args.dataset, args.out)
    if args.dry_run:
        width = max(len(run.name) for run in plan.runs)
        for run in plan.runs:
            print(printable(f"{run.name:<{width}}  seed {run.seed}  {run.state:<10}  {run.folder}"))
        print(f"{len(plan.runs)} runs, {sum(run.state != 'finished' for run in plan.runs)} to do.")
        if Path(plan.dataset).is_dir():
            from ..experiments.runner import checked

            checked(plan)
        else:
            print(printable(f"The settings are not checked, since there is no folder {plan.dataset}."), file=sys.stderr)
        return
    from ..experiments.runner import run_experiment

    quiet_libraries()
    print(printable(run_experiment(plan)))
