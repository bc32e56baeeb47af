"""The time from `rivcot ask` to its first word and to its answer, here and in a checkout of another commit."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

_QUESTION = ("Can I drive at 70 km/h?", "--option", "Yes", "--option", "No")


def ask(checkout: Path, picture: Path, flags: tuple[str, ...]) -> tuple[float, float, float]:
    """Seconds until the first byte of output, until the last, and until the process has ended."""
    command = [sys.executable, "-m", "rivcot", "ask", str(picture.resolve()), *_QUESTION, "--model=starter", *flags]
    started, printed = time.perf_counter(), []
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE, bufsize=0) as process:
        while process.stdout and process.stdout.read(4096):
            printed.append(time.perf_counter() - started)
    if process.returncode:
        raise SystemExit(f"`rivcot ask` failed in {checkout}")
    return printed[0], printed[-1], time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--other", type=Path, required=True, help="the other checkout, which asks its own starter")
    parser.add_argument("--rounds", type=int, default=5, help="after one that is not counted")
    args = parser.parse_args()
    here = Path(__file__).parent.parent
    runs = {
        "the other checkout": (args.other, ()),
        "this one": (here, ()),
        "this one, --fast": (here, ("--fast",)),
    }
    rounds = [[ask(folder, args.picture, flags) for folder, flags in runs.values()] for _ in range(args.rounds + 1)]
    medians = [[median(times) for times in zip(*own, strict=True)] for own in zip(*rounds[1:], strict=True)]
    for name, (word, answer, end) in zip(runs, medians, strict=True):
        ratio = answer / medians[0][1]
        print(f"{name}: first word {word:.1f} s, answer {answer:.1f} s, exit {end:.1f} s; ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
