"""Draws speed-ups as bars that grow from 1× on a logarithmic axis, so that losses show as plainly as wins."""

from collections.abc import Mapping
from math import ceil, floor, log2
from xml.sax.saxutils import escape

LABELS, PANEL, GAP, ROW, TOP = 110, 300, 60, 22, 44
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #24292f } .title { font-weight: 600 } .tick { fill: #6e7781 }
line { stroke: #d0d7de } .even { stroke: #6e7781 } .win { fill: #2f6fde } .loss { fill: #cf5a24 }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .tick { fill: #9198a1 } line { stroke: #3d444d } }
"""


def panel(title: str, ratios: Mapping[str, float], left: int) -> list[str]:
    least, most = floor(log2(min(1, *ratios.values()))), ceil(log2(max(2, *ratios.values())))
    bottom = TOP + ROW * len(ratios)

    def place(ratio: float) -> float:
        return round(left + PANEL * (log2(ratio) - least) / (most - least), 1)

    parts = [f'<text class="title" x="{left}" y="22">{escape(title)}</text>']
    for tick in (2.0**power for power in range(least, most + 1)):
        x, kind = place(tick), "even" if tick == 1 else "grid"
        parts.append(f'<line class="{kind}" x1="{x}" x2="{x}" y1="{TOP - 6}" y2="{bottom}"/>')
        parts.append(f'<text class="tick" x="{x}" y="{bottom + 16}" text-anchor="middle">{tick:g}×</text>')
    for row, ratio in enumerate(ratios.values()):
        y, (start, end) = TOP + ROW * row, sorted((place(1), place(ratio)))
        kind = "win" if ratio >= 1 else "loss"
        parts.append(f'<rect class="{kind}" x="{start}" y="{y}" width="{end - start:.1f}" height="14" rx="2"/>')
        parts.append(f'<text x="{end + 5:.1f}" y="{y + 11}">{ratio:.{2 if ratio < 10 else 0}f}×</text>')
    return parts


def chart(panels: Mapping[str, Mapping[str, float]]) -> str:
    """Every panel has the same rows."""
    names = list(next(iter(panels.values())))
    size = f"{LABELS + len(panels) * (PANEL + GAP)} {TOP + ROW * len(names) + 28}"
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" role="img">', f"<style>{STYLE}</style>"]
    parts.append(f"<title>{escape('; '.join(panels))}</title>")
    for row, name in enumerate(names):
        parts.append(f'<text x="{LABELS - 16}" y="{TOP + ROW * row + 11}" text-anchor="end">{escape(name)}</text>')
    for column, (title, ratios) in enumerate(panels.items()):
        parts += panel(title, ratios, LABELS + column * (PANEL + GAP))
    return "\n".join([*parts, "</svg>\n"])
