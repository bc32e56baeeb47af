"""Make the dataset `receipts` from SROIE: the total and the date of 256 scanned receipts, split by shop.

    git clone https://github.com/zzzDavid/ICDAR-2019-SROIE
    python recipes/receipts.py ICDAR-2019-SROIE/data scans

`scans/questions.csv` has the questions and answers alone. `scans/boxed.jsonl` also has the box of a transcribed line
that gives each answer. Scans, transcriptions and answers are SROIE's (Huang et al., ICDAR 2019; CC BY 4.0).
"""

import argparse
import csv
import json
import re
from pathlib import Path
from typing import NamedTuple

from PIL import Image

SPLITS = {
    "train": """
        000 005 006 007 011 019 021 022 023 024 025 026 030 031 032 035 036 039 042 054 060 063 071 072 077 078 080
        081 082 084 085 086 089 090 091 092 093 094 095 096 097 098 105 108 109 110 112 131 132 133 134 135 136 137
        138 146 147 149 151 156 157 160 165 171 172 176 177 178 179 180 183 184 187 198 199 209 211 212 213 214 215
        216 219 220 224 226 227 228 231 233 234 235 236 237 240 241 244 245 247 254 257 258 261 263 265 269 270 271
        272 277 278 280 281 293 298 299 301 312 315 316 317 319 324 327 351 383 386 393 396 400 404 408 410 411 412
        414 416 417 419 423 434 435 452 458 460 462 464 469 470 471 472 505 506 507 516 517 528 529 541 561 563 564
        571 589 592 595 596 597 598 600 610 612 616
    """,
    "validation": """
        003 004 012 015 020 027 065 079 083 143 154 161 166 188 190 191 229 230 238 239 242 243 248 264 328 329 330
        331 409 454 455 456 521 524 538 581 585 593
    """,
    "test": """
        008 010 029 034 040 041 049 064 073 074 075 076 104 107 150 169 182 202 249 250 256 260 290 306 313 323 325
        382 395 407 413 433 463 467 468 531 534 542 582 583 586 590 591 624 625
    """,
}
LONGEST_SIDE = 1600
TOTAL = re.compile(r"^(?!.*(SUB|EXCL|QTY)).*TOTAL", re.IGNORECASE)


class Line(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    text: str


def read_lines(file: Path) -> list[Line]:
    """Each line of the file has four corners and then the text, which may hold commas."""
    lines = []
    for *corners, text in (row.split(",", 8) for row in file.read_text(encoding="utf-8").splitlines() if row):
        x, y = list(map(int, corners[0::2])), list(map(int, corners[1::2]))
        lines.append(Line(min(x), min(y), max(x), max(y), text))
    return lines


def lines_with(kind: str, answer: str, lines: list[Line]) -> list[Line]:
    """The first line with the answer. For a total it is the first that is labelled as one, with that label."""
    holding = sorted((line for line in lines if answer in line.text), key=lambda line: line.top)
    for value in holding if kind == "total" else ():
        row = [line for line in lines if line.top <= (value.top + value.bottom) / 2 <= line.bottom]
        if labels := [line for line in row if TOTAL.search(line.text) and line.left <= value.left]:
            return [labels[0], value]
    return holding[:1]


def rows_of(scan: str, split: str, data: Path, out: Path) -> list[dict[str, object]]:
    with Image.open(data / "img" / f"{scan}.jpg") as original:
        scale = min(LONGEST_SIDE / max(original.size), 1)
        size = round(original.width * scale), round(original.height * scale)
        original.convert("L").resize(size, Image.Resampling.LANCZOS).save(out / "images" / f"{scan}.jpg", quality=70)
    key = json.loads((data / "key" / f"{scan}.json").read_text(encoding="utf-8"))
    answers = {"total": re.sub(r"^(RM|\$) ?", "", key["total"]), "date": key["date"]}
    rows: list[dict[str, object]] = []
    for kind, answer in answers.items():
        left, top, right, bottom, _ = zip(
            *lines_with(kind, answer, read_lines(data / "box" / f"{scan}.csv")), strict=True
        )
        box = [round(scale * edge) for edge in (min(left), min(top), max(right), max(bottom))]
        rows.append(
            {
                "id": f"{scan}-{kind}",
                "image": f"images/{scan}.jpg",
                "split": split,
                "question": f"What is the {kind} on this receipt?",
                "answer": answer,
                "explanation": f"The {kind} reads {answer}.",
                "entities": [{"label": kind, "box": box}],
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds img, box and key")
    parser.add_argument("out", type=Path, help="a new folder")
    args = parser.parse_args()
    if missing := [name for name in ("img", "box", "key") if not (args.data / name).is_dir()]:
        parser.error(f"{args.data} has no folder {missing[0]}")
    if args.out.exists():
        parser.error(f"{args.out} exists already")
    (args.out / "images").mkdir(parents=True)
    scans = sorted((scan, split) for split, listed in SPLITS.items() for scan in listed.split())
    rows = [row for scan, split in scans for row in rows_of(scan, split, args.data, args.out)]
    (args.out / "boxed.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    with (args.out / "questions.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["id", "image", "split", "question", "answer"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    print(f"Wrote {len(rows)} questions on {len(scans)} scans to {args.out}.")


if __name__ == "__main__":
    main()
