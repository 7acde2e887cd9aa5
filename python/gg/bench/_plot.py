"""Results as a bar chart in SVG, which needs no plotting library."""

import itertools
import math
import statistics
import xml.etree.ElementTree as ET

from gg._errors import ArgumentError
from gg.bench._results import Result, by_kind, contestants_of, describe_baseline, speed_ups

WIDTH, MARGIN, BAR, GAP = 820, 24, 15, 14
# What a letter of the 13 px font takes at most, on average.
LETTER = 7.4
# Up to this many results are drawn one by one.
FEW = 12

INK, FAINT, GRID = "#1f2328", "#59636e", "#e4e8ec"
COLOURS = {"gg": "#2f6fdf", "bmm": "#b4bdc7", "loop": "#f0b866"}
OTHER_COLOURS = ("#3aa981", "#a371d6", "#e0709c", "#49b3cf")
LEGENDS = {"bmm": "bmm on even groups (the dense ceiling)", "loop": "a loop of dense products"}


def _add(parent: ET.Element, tag: str, text: str = "", **attributes: float | str) -> ET.Element:
    written = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
        for name, value in attributes.items()
    }
    element = ET.SubElement(parent, tag, written)
    element.text = text
    element.tail = "\n"
    return element


def _ticks(largest: float) -> list[float]:
    """Round steps from 0 to past the largest value."""
    power = 10 ** math.floor(math.log10(largest / 8))
    step = next(power * factor for factor in (1, 2, 5, 10) if largest <= 8 * power * factor)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


class Chart:
    """For each kind of product, each contestant's speed-up: a bar for the mean, a dot for each."""

    def __init__(self, results: list[Result]) -> None:
        self.results = results
        self.rows = by_kind(results)
        if len(results) <= FEW:
            self.rows = {}
            for result in results:
                self.rows.setdefault(f"{result.name}, {result.kind()}", []).append(result)
        names = [name for name in contestants_of(results) if speed_ups(results, name)]
        if not names:
            raise ArgumentError("there is nothing to plot: no time has a baseline beside it")
        others = itertools.cycle(OTHER_COLOURS)
        self.colours = {
            name: COLOURS.get(name) or next(others)
            for name in sorted(names, key=lambda name: (name != "gg", name in COLOURS, name))
        }
        self.ticks = _ticks(max(1.0, *(max(speed_ups(results, name)) for name in names)))
        self.left = MARGIN + 10 + min(LETTER * max(map(len, self.rows)), WIDTH / 2)
        self.right = WIDTH - MARGIN - 56
        self.svg = ET.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")

    def x(self, ratio: float) -> float:
        return self.left + (self.right - self.left) * ratio / self.ticks[-1]

    def draw(self) -> str:
        title = f"Speed relative to {describe_baseline(self.results)}"
        _add(self.svg, "title", title)
        # A card of its own keeps it legible on a dark page.
        card = _add(self.svg, "rect", x=0.5, y=0.5, width=WIDTH - 1, rx=8, fill="#fff", stroke=GRID)
        top = self._heading(title)
        grid = _add(self.svg, "g", stroke=GRID)
        y = top + GAP / 2
        for label, members in self.rows.items():
            y = self._row(label, members, y) + GAP
        bottom = y - GAP / 2
        self._axis(grid, top, bottom)
        height = round(bottom + 36)
        card.set("height", str(height - 1))
        self.svg.attrib |= {
            "width": str(WIDTH),
            "height": str(height),
            "viewBox": f"0 0 {WIDTH} {height}",
            "font-family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif",
            "font-size": "13",
            "fill": INK,
        }
        return ET.tostring(self.svg, encoding="unicode") + "\n"

    def _heading(self, title: str) -> float:
        y = 36.0
        _add(self.svg, "text", title, x=MARGIN, y=y, font_size=17, font_weight=600)
        lines = list(dict.fromkeys(result.machine for result in self.results if result.machine))
        if any(len(members) > 1 for members in self.rows.values()):
            lines.append(
                "Bars are geometric means, and dots are workloads. The dashed line is torch."
            )
        if any(result.format != "bf16" for result in self.results):
            lines.append("Where a format is named, gg runs on it and torch on bf16.")
        for line in lines:
            y += 19
            _add(self.svg, "text", line, x=MARGIN, y=y, fill=FAINT)
        x, y = float(MARGIN), y + 28
        for name, colour in self.colours.items():
            legend = LEGENDS.get(name, name)
            width = 40 + 0.9 * LETTER * len(legend)
            if x + width > WIDTH:
                x, y = MARGIN, y + 20
            _add(self.svg, "rect", x=x, y=y - 10, width=12, height=12, rx=2, fill=colour)
            _add(self.svg, "text", legend, x=x + 18, y=y)
            x += width
        return y + 18

    def _row(self, label: str, members: list[Result], top: float) -> float:
        y = top
        for name, colour in self.colours.items():
            # A product in bf16 is no ceiling for a quantized one.
            if members[0].format != "bf16" and name in LEGENDS:
                continue
            if ratios := speed_ups(members, name):
                self._bar(name, colour, ratios, y)
                y += BAR + 2
        y = max(y, top + BAR)
        _add(self.svg, "text", label, x=self.left - 10, y=(top + y) / 2 + 3.5, text_anchor="end")
        return y

    def _bar(self, name: str, colour: str, ratios: list[float], y: float) -> None:
        mean = statistics.geometric_mean(ratios)
        width = self.x(mean) - self.left
        _add(self.svg, "rect", x=self.left, y=y, width=width, height=BAR, rx=2, fill=colour)
        for ratio in ratios if len(ratios) > 1 else ():
            _add(self.svg, "circle", cx=self.x(ratio), cy=y + BAR / 2, r=2.2, fill_opacity=0.55)
        style = {"font_weight": "700", "fill": colour} if name == "gg" else {"fill": FAINT}
        figure = f"{mean:.2f}\N{MULTIPLICATION SIGN}"
        _add(self.svg, "text", figure, x=WIDTH - MARGIN, y=y + BAR - 3, text_anchor="end", **style)

    def _axis(self, grid: ET.Element, top: float, bottom: float) -> None:
        for tick in self.ticks:
            x = self.x(tick)
            _add(grid, "line", x1=x, x2=x, y1=top, y2=bottom)
            _add(
                self.svg, "text", f"{tick:g}", x=x, y=bottom + 17, text_anchor="middle", fill=FAINT
            )
        x = self.x(1)
        _add(self.svg, "line", x1=x, x2=x, y1=top, y2=bottom, stroke=INK, stroke_dasharray="4 3")
