"""Draws a race as SVG bars: graph-opt's time as a share of the faster peer's."""

from collections.abc import Mapping
from xml.sax.saxutils import escape

LABEL_WIDTH, UNIT, ROW, TOP, MARGIN = 200, 420, 22, 44, 60
INK, BAR = "#7d8590", "#2f81f7"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def svg(ratios: Mapping[str, float], title: str) -> str:
    width = LABEL_WIDTH + round(UNIT * max(1, *ratios.values())) + MARGIN
    height = TOP + ROW * len(ratios) + 8
    parts = [text(8, 16, title), text(LABEL_WIDTH + UNIT, TOP - 8, "the faster peer", "middle")]
    for row, (model, ratio) in enumerate(sorted(ratios.items(), key=lambda item: item[1])):
        y = TOP + ROW * row
        parts.append(text(LABEL_WIDTH - 8, y + 13, model, "end"))
        parts.append(f'<rect x="{LABEL_WIDTH}" y="{y}" width="{UNIT * ratio:.0f}" height="{ROW - 5}" fill="{BAR}"/>')
        parts.append(text(LABEL_WIDTH + UNIT * ratio + 6, y + 13, f"{ratio:.2f}"))
    parts.append(f'<path d="M{LABEL_WIDTH + UNIT} {TOP - 4}V{height}" stroke="{INK}" stroke-dasharray="4 3"/>')
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
