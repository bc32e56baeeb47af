"""The peak memory of `rivcot build table` at some rows and at ten times as many, each row with a picture of its own."""

import argparse
import csv
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    rows = parser.parse_args().rows
    photo = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (150, 200, 3), dtype=np.uint8)).save(photo, "JPEG")
    with tempfile.TemporaryDirectory() as name:
        folder, peaks = Path(name), []
        for count in (rows, 10 * rows):
            with (folder / "table.csv").open("w", newline="") as file:
                table = csv.writer(file)
                table.writerow(["image", "question", "A", "B", "answer", "explanation", "entities"])
                for row in range(count):
                    (folder / f"{row}.jpg").write_bytes(photo.getvalue() + str(row).encode())
                    box = f'{{"sign": [{row % 150}, 20, 12, 12]}}'
                    table.writerow([f"{row}.jpg", f"Is it {row}?", "Yes", "No", "A", f"The sign shows {row}.", box])
            command = ["build", "table", f"{name}/table.csv", "--boxes", "pixel-xywh", "--out", f"{name}/built"]
            start, child = time.perf_counter(), subprocess.Popen([sys.executable, "-m", "rivcot", *command])
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise SystemExit("the build failed")
            peaks.append(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
            print(f"{count} rows: {time.perf_counter() - start:.0f} s, peak {peaks[-1]:.0f} MiB")
    print(f"ratio {peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    main()
