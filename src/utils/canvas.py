"""A window onto a map, drawn on in map units with smooth edges."""

import textwrap
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

WIDTH = 640  # pixels, as are all sizes here unless they say otherwise
HEADER, FOOTER = 64, 30
PAPER, INK, FAINT, GREY, SAND = "#ffffff", "#1c2126", "#555e66", "#aab0b7", "#f6e6d8"
BLUE, RED, GREEN, SKY, YELLOW = "#0072b2", "#d55e00", "#2ca02c", "#56b4e9", "#f0c000"
INKS = (RED, GREEN, SKY, YELLOW, INK, FAINT, GREY, SAND)

_FIELD, _GRID = "#f4f5f7", "#e2e5e9"
BACKGROUNDS = (PAPER, _FIELD, _GRID)
_HEIGHTS = (240, 440)  # the least and the most that the map takes
_LINE = 88  # characters of the subtitle
_FINE = 2  # drawn this much larger, then shrunk

Point = NDArray[np.float64]  # east and north, in map units
Legend = list[tuple[str, str, str]]  # each a shape, a colour and their meaning


class Canvas:
    """Shows at least the rectangle from `low` to `high`, at one scale on both axes."""

    def __init__(self, low: Point, high: Point) -> None:
        span = high - low
        self._height = int(np.clip(WIDTH * span[1] / span[0], *_HEIGHTS))
        self.scale = float(min(WIDTH / span[0], self._height / span[1]))  # pixels per map unit
        self._centre = (low + high) / 2
        self._bottom = HEADER + self._height
        size = WIDTH * _FINE, (self._bottom + FOOTER) * _FINE
        self._image = Image.new("RGB", size, PAPER)
        self._draw = ImageDraw.Draw(self._image)
        self._draw.rectangle([0, HEADER * _FINE, size[0], self._bottom * _FINE], _FIELD)
        self._backdrop = self._image.copy()

    def grid(self, low: Point, high: Point, spacing: float) -> None:
        for x in np.arange(low[0], high[0] + 1e-6, spacing):
            self.line(np.array([x, low[1]]), np.array([x, high[1]]), _GRID, 1)
        for y in np.arange(low[1], high[1] + 1e-6, spacing):
            self.line(np.array([low[0], y]), np.array([high[0], y]), _GRID, 1)

    def frame_with(self, title: str, subtitle: str, legend: Legend) -> None:
        """Add the fixed words, and keep all so far as the backdrop of every frame."""
        right, bottom = self._image.size
        self._draw.rectangle([0, 0, right, HEADER * _FINE], PAPER)
        self._draw.rectangle([0, self._bottom * _FINE, right, bottom], PAPER)
        self._write(10, 16, title, 16, INK, room=WIDTH - 170)
        for number, line in enumerate(textwrap.wrap(subtitle, _LINE, max_lines=2)):
            self._write(10, 36 + 16 * number, line, 13, FAINT, room=WIDTH - 20)
        x, y = 16.0, self._bottom + FOOTER / 2
        for shape, colour, meaning in legend:
            self._shape(x * _FINE, y * _FINE, 5.5 * _FINE, shape, colour)
            x += 28 + self._write(x + 11, y, meaning, 12, FAINT) if meaning else 14
        self._backdrop = self._image.copy()

    def take(self, status: str) -> Image.Image:
        """The finished frame. The canvas goes back to its backdrop."""
        self._write(WIDTH - 10, 16, status, 16, INK, anchor="rm")
        frame = self._image.reduce(_FINE)
        self._image.paste(self._backdrop)
        return frame

    def line(self, start: Point, stop: Point, colour: str, width: float) -> None:
        self._draw.line([self._pixel(start), self._pixel(stop)], colour, round(width * _FINE))

    def mark(self, at: Point, radius: float, shape: str, colour: str, letter: str = "") -> None:
        """A disc, square, ring, cross or dash. `radius` is in map units."""
        x, y = self._pixel(at)
        size = radius * self.scale * _FINE
        self._shape(x, y, size, shape, colour)
        if letter and size > 5 * _FINE:
            self._draw.text((x, y), letter, PAPER, _font(round(1.2 * size)), anchor="mm")

    def box(self, low: Point, high: Point, colour: str) -> None:
        (left, bottom), (right, top) = self._pixel(low), self._pixel(high)
        self._draw.rectangle([left, top, right, bottom], colour)

    def bar(self, above: Point, radius: float, share: float, colour: str, tier: int = 0) -> None:
        """A gauge over a unit of this radius."""
        x, y = self._pixel(above)
        half = radius * self.scale * _FINE
        y -= half + (6 + 4 * tier) * _FINE
        edge = [x - half - _FINE, y - _FINE, x + half + _FINE, y + 4 * _FINE]
        self._draw.rectangle(edge, PAPER, FAINT, _FINE)
        if share > 0:
            self._draw.rectangle([x - half, y, x + half * (2 * share - 1), y + 3 * _FINE], colour)

    def _pixel(self, point: Point) -> tuple[float, float]:
        east, north = (point - self._centre) * self.scale
        return (WIDTH / 2 + east) * _FINE, (HEADER + self._height / 2 - north) * _FINE

    def _shape(self, x: float, y: float, size: float, shape: str, colour: str) -> None:
        box = [x - size, y - size, x + size, y + size]
        if shape == "disc":
            self._draw.ellipse(box, colour)
        elif shape == "square":
            self._draw.rounded_rectangle(box, size / 2, colour)
        elif shape == "ring":
            self._draw.ellipse(box, outline=colour, width=2 * _FINE)
        elif shape == "cross":
            self._draw.line(box, colour, 2 * _FINE)
            self._draw.line([x - size, y + size, x + size, y - size], colour, 2 * _FINE)
        else:
            self._draw.line([x - size, y, x + size, y], colour, 2 * _FINE)

    def _write(
        self,
        x: float,
        y: float,
        text: str,
        size: int,
        ink: str,
        room: int = WIDTH,
        anchor: str = "lm",
    ) -> float:
        """Returns the text's width. What does not fit the room is cut from the middle."""
        font = _font(size * _FINE)
        keep, shown = min(len(text) // 2, room), text
        while font.getlength(shown) > room * _FINE:
            keep -= 1
            shown = f"{text[:keep]}...{text[-keep:]}"
        self._draw.text((x * _FINE, y * _FINE), shown, ink, font, anchor=anchor)
        return font.getlength(shown) / _FINE


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    from matplotlib import get_data_path  # slow to import

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)
