"""Painting a laid-out scene. Every thing fills its box exactly."""

from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw, ImageFont

from .layout import CROSSING_SIGN, LIGHT, LIGHT_COLOURS, SPEED_SIGN, STOP_SIGN, VEHICLES, SceneLayout, Thing

COLOURS = {
    "red": "#d21f26",
    "amber": "#ffb000",
    "green": "#17b350",
    "blue": "#1c55c0",
    "yellow": "#f5d820",
    "white": "#f6f6f2",
    "black": "#151515",
    "glass": "#a9c4d4",
    "unlit": "#3a3a3a",
}


class _Pen:
    """Draws inside a thing's box, in coordinates from 0 to 1."""

    def __init__(self, canvas: ImageDraw.ImageDraw, thing: Thing) -> None:
        self.canvas = canvas
        self.left, self.top, right, bottom = thing.box
        self.width, self.height = right - self.left - 1, bottom - self.top - 1

    def _points(self, *xy: float) -> list[tuple[float, float]]:
        return [
            (self.left + x * self.width, self.top + y * self.height) for x, y in zip(xy[::2], xy[1::2], strict=True)
        ]

    def oval(self, colour: str, *xy: float) -> None:
        self.canvas.ellipse(self._points(*xy), COLOURS[colour])

    def block(self, colour: str, *xy: float) -> None:
        self.canvas.rectangle(self._points(*xy), COLOURS[colour])

    def shape(self, colour: str, *xy: float) -> None:
        self.canvas.polygon(self._points(*xy), COLOURS[colour])

    def text(self, colour: str, text: str, size: float) -> None:
        font = ImageFont.load_default(max(size * self.width, 1))
        bold = round(size * self.width / 36)
        self.canvas.text(self._points(0.5, 0.5)[0], text, COLOURS[colour], font, anchor="mm", stroke_width=bold)


def _speed_sign(pen: _Pen, value: str) -> None:
    pen.oval("red", 0, 0, 1, 1)
    pen.oval("white", 0.11, 0.11, 0.89, 0.89)
    pen.text("black", value, 0.5 if len(value) < 3 else 0.39)


def _stop_sign(pen: _Pen, _: str) -> None:
    pen.shape("red", 0.3, 0, 0.7, 0, 1, 0.3, 1, 0.7, 0.7, 1, 0.3, 1, 0, 0.7, 0, 0.3)
    pen.text("white", "STOP", 0.33)


def _crossing_sign(pen: _Pen, _: str) -> None:
    pen.block("blue", 0, 0, 1, 1)
    pen.shape("white", 0.5, 0.08, 0.94, 0.88, 0.06, 0.88)
    pen.oval("black", 0.46, 0.3, 0.57, 0.41)
    pen.shape("black", 0.45, 0.43, 0.56, 0.43, 0.56, 0.6, 0.67, 0.79, 0.6, 0.79, 0.5, 0.64, 0.4, 0.79, 0.33, 0.79)
    for left in (0.2, 0.43, 0.66):
        pen.block("black", left, 0.81, left + 0.14, 0.85)


def _light(pen: _Pen, value: str) -> None:
    pen.block("black", 0, 0, 1, 1)
    for i, colour in enumerate(LIGHT_COLOURS):
        pen.oval(colour if colour == value else "unlit", 0.15, 0.04 + 0.325 * i, 0.85, 0.31 + 0.325 * i)


def _warning_sign(pen: _Pen, _: str) -> None:
    pen.shape("red", 0.5, 0, 1, 1, 0, 1)
    pen.shape("white", 0.5, 0.22, 0.84, 0.9, 0.16, 0.9)
    pen.block("black", 0.46, 0.45, 0.54, 0.7)
    pen.oval("black", 0.45, 0.75, 0.55, 0.85)


def _no_parking_sign(pen: _Pen, _: str) -> None:
    pen.oval("red", 0, 0, 1, 1)
    pen.oval("blue", 0.12, 0.12, 0.88, 0.88)
    pen.shape("red", 0.16, 0.24, 0.24, 0.16, 0.84, 0.76, 0.76, 0.84)


def _distance_plate(pen: _Pen, value: str) -> None:
    pen.block("black", 0, 0, 1, 1)
    pen.block("white", 0.03, 0.06, 0.97, 0.94)
    pen.text("black", f"{value} m", 0.28)


def _wheels(pen: _Pen) -> None:
    pen.block("black", 0.06, 0.8, 0.24, 1)
    pen.block("black", 0.76, 0.8, 0.94, 1)


def _car(pen: _Pen, paint: str) -> None:
    _wheels(pen)
    pen.shape(paint, 0.2, 0, 0.8, 0, 0.93, 0.38, 1, 0.45, 1, 0.86, 0, 0.86, 0, 0.45, 0.07, 0.38)
    pen.shape("glass", 0.25, 0.07, 0.75, 0.07, 0.84, 0.36, 0.16, 0.36)
    pen.block("white", 0.38, 0.62, 0.62, 0.72)


def _truck(pen: _Pen, paint: str) -> None:
    _wheels(pen)
    pen.block(paint, 0, 0, 1, 0.76)
    pen.block("unlit", 0.49, 0.03, 0.51, 0.76)
    pen.block("unlit", 0.02, 0.76, 0.98, 0.86)


def _bus(pen: _Pen, paint: str) -> None:
    _wheels(pen)
    pen.block(paint, 0, 0, 1, 0.9)
    pen.block("black", 0.25, 0.03, 0.75, 0.1)
    pen.block("glass", 0.07, 0.14, 0.93, 0.5)
    pen.oval("amber", 0.07, 0.7, 0.19, 0.8)
    pen.oval("amber", 0.81, 0.7, 0.93, 0.8)


_PAINTERS: dict[str, Callable[[_Pen, str], None]] = {
    SPEED_SIGN: _speed_sign,
    STOP_SIGN: _stop_sign,
    CROSSING_SIGN: _crossing_sign,
    LIGHT: _light,
    "warning sign": _warning_sign,
    "no parking sign": _no_parking_sign,
    "distance plate": _distance_plate,
    "car": _car,
    "truck": _truck,
    "bus": _bus,
}


def _backdrop(canvas: ImageDraw.ImageDraw, scene: SceneLayout, rng: Random) -> None:
    (width, height), horizon = scene.size, scene.horizon

    def near(*rgb: int) -> tuple[int, ...]:
        shade = rng.randint(-30, 30)
        return tuple(channel + shade + rng.randint(-10, 10) for channel in rgb)

    canvas.rectangle((0, 0, width, horizon), near(*rng.choice(((135, 180, 215), (185, 190, 198)))))
    for _ in range(rng.randint(5, 12)):
        x, w, h = rng.uniform(-0.1, 1) * width, rng.uniform(0.06, 0.2) * width, rng.uniform(0.1, 0.7) * horizon
        if rng.random() < 0.5:
            canvas.ellipse((x, horizon - h, x + w, horizon + h / 4), near(60, 100, 55))
            continue
        canvas.rectangle((x, horizon - h, x + w, horizon), near(160, 148, 135))
        window = near(80, 90, 105)
        for top in range(round(horizon - h) + 16, horizon - 30, 48):
            for left in range(round(x) + 12, round(x + w) - 26, 36):
                canvas.rectangle((left, top, left + 16, top + 24), window)
    canvas.rectangle((0, horizon, width, height), near(100, 125, 75))
    centre = rng.uniform(0.35, 0.65) * width
    road = [(centre - width / 5, horizon), (centre + width / 5, horizon), (2 * width, height), (-width, height)]
    canvas.polygon(road, near(105, 105, 108))
    for dash in range(5):
        y = horizon + (height - horizon) * dash / 5
        canvas.rectangle((centre - 2 - dash, y, centre + 2 + dash, y + (height - horizon) / 10), "#e8e8e0")


def draw(scene: SceneLayout, rng: Random) -> Image.Image:
    image = Image.new("RGB", scene.size)
    canvas = ImageDraw.Draw(image)
    _backdrop(canvas, scene, rng)
    for thing in scene.things:
        if thing.kind not in VEHICLES:
            x1, _, x2, y2 = thing.box
            canvas.line(((x1 + x2) / 2, y2 - 4, (x1 + x2) / 2, scene.horizon + 20), "#606468", 7)
    for thing in scene.things:
        _PAINTERS[thing.kind](_Pen(canvas, thing), thing.value)
    return image
