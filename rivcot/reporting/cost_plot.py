"""An experiment's scores against the seconds that a question takes, as SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..scoring.results import CostComparison
from ..scoring.tables import TITLES, timing_note

_WIDTH, _HEIGHT = 720, 440
_LEFT, _TOP, _RIGHT, _BOTTOM = 64, 20, 28, 72  # the margins around the axes
_FONT, _LINE = 14, 18  # a label's size, and its height
_DOT, _GAP = 6, 10  # the room that a point takes around its centre, and the way from there to its label


@dataclass(frozen=True)
class _Area:
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "_Area") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


@dataclass(frozen=True)
class _Point:
    """A system, in pixels."""

    name: str
    x: float
    y: float
    top: float  # of its interval
    bottom: float

    @property
    def area(self) -> _Area:
        return _Area(self.x - _DOT, min(self.top, self.y - _DOT), self.x + _DOT, max(self.bottom, self.y + _DOT))


def _ticks(low: float, high: float) -> list[float]:
    """Round values that span the range."""
    span = high - low or 0.1
    unit = 10.0 ** math.floor(math.log10(span / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 7)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    if first == last:
        first, last = (first - 1, last) if last > 0 else (first, last + 1)
    return [round(index * step, 10) for index in range(first, last + 1)]


def _scaled(value: float, ticks: Sequence[float], start: float, end: float) -> float:
    return start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0])


def _text_width(text: str) -> float:
    """On the wide side, since the reader's font is not known."""
    ems = (1.0 if letter in "mwMW" or not letter.isascii() else 0.8 if letter.isupper() else 0.64 for letter in text)
    return _FONT * sum(ems)


def _places(point: _Point, frame: _Area) -> Iterator[_Area]:
    """Where a point's label may stand, nearest first. The last resort is a line of its own under the plot."""
    width = _text_width(point.name)
    near = []
    for column in range(8):
        gap = _GAP + 2 * _GAP * column
        for rise in range(-_HEIGHT, _HEIGHT, _LINE // 4):
            top = point.y + rise - _LINE / 2
            distance = math.hypot(gap, 2 * rise)  # a steep line to a label is lost among the intervals
            for left in (point.x + gap, point.x - gap - width):
                near.append((distance, _Area(left, top, left + width, top + _LINE)))
    for _, area in sorted(near, key=lambda place: place[0]):
        if frame.left <= area.left and area.right <= frame.right and frame.top <= area.top <= frame.bottom - _LINE:
            yield area
    for top in count(_HEIGHT, _LINE):
        yield _Area(frame.left, top, frame.left + width, top + _LINE)


def _labels(points: Sequence[_Point], frame: _Area) -> list[_Area]:
    """An area for each point's label, clear of all points, intervals and other labels."""
    taken = [point.area for point in points]
    for point in points:
        taken.append(next(area for area in _places(point, frame) if not any(map(area.overlaps, taken))))
    return taken[len(points) :]


def cost_plot(result: CostComparison) -> str:
    """One labelled point, with its interval, for each system that was timed. There must be one."""
    timed = {}
    for system in result.systems:
        score, seconds = system.scores[result.metric], result.costs[system.name].seconds
        if score.mean is not None and seconds is not None:
            low, high = score.interval or (score.mean, score.mean)
            timed[system.name] = (seconds, score.mean, high, low)
    scores = [value for _, *values in timed.values() for value in values]
    x_ticks = _ticks(0, 1.1 * max(seconds for seconds, *_ in timed.values()))
    y_ticks = _ticks(min(scores), max(scores))
    width = max(_WIDTH, _LEFT + math.ceil(max(map(_text_width, timed))) + _RIGHT)
    frame = _Area(_LEFT, _TOP, width - _RIGHT, _HEIGHT - _BOTTOM)

    def x(seconds: float) -> float:
        return _scaled(seconds, x_ticks, frame.left, frame.right)

    def y(score: float) -> float:
        return _scaled(score, y_ticks, frame.bottom - _LINE, frame.top + _LINE)

    points = [_Point(name, x(seconds), *map(y, values)) for name, (seconds, *values) in timed.items()]
    labels = _labels(points, frame)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: f"{value:.1f}" if isinstance(value, float) else value,
    )
    return templates.get_template("cost_plot.svg").render(
        width=width,
        height=max(_HEIGHT, *(label.bottom + _GAP for label in labels)),
        font=_FONT,
        frame=frame,
        score=TITLES[result.metric],
        note=timing_note(result),
        x_ticks={f"{tick:g}": x(tick) for tick in x_ticks},
        y_ticks={f"{tick:g}": y(tick) for tick in y_ticks},
        systems=list(zip(points, labels, strict=True)),
    )
