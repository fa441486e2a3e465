"""A bar chart as SVG, readable on a light or a dark page."""

from collections.abc import Mapping, Sequence
from html import escape

WIDTH, LEFT, RIGHT, TOP = 760, 100, 90, 62
BAR, GAP = 14, 14
COLOURS = ("#1a7f37", "#8250df", "#0969da", "#bc4c00", "#6e7781")


def text(x: float, y: float, content: str, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {extra}>{escape(content)}</text>'


def bars(title: str, series: Sequence[str], groups: Mapping[str, Mapping[str, float]]) -> str:
    """Times in milliseconds. Each group has its own linear scale, so every bar has its figure."""
    height = TOP + len(groups) * (len(series) * BAR + GAP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="11" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        text(12, 22, title, 'font-size="14" font-weight="bold"'),
    ]
    for index, name in enumerate(series):
        x = LEFT + index * 130
        parts.append(f'<rect x="{x}" y="35" width="10" height="10" fill="{COLOURS[index]}"/>')
        parts.append(text(x + 14, 44, name))

    y = TOP
    for group, values in groups.items():
        middle = y + len(series) * BAR / 2 + 3
        parts.append(text(LEFT - 10, middle, group, 'text-anchor="end" font-size="13"'))
        for index, name in enumerate(series):
            length = max(1.0, values[name] / max(values.values()) * (WIDTH - LEFT - RIGHT))
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR - 2}" '
                f'fill="{COLOURS[index]}"/>'
            )
            parts.append(text(LEFT + length + 5, y + BAR - 4, f"{values[name]:,.0f} ms"))
            y += BAR
        y += GAP
    return "\n".join([*parts, "</svg>\n"])
