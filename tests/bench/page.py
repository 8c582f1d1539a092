"""Keeps the figures of docs/performance.md current."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from process import ROOT

PAGE = ROOT / "docs/performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def comparison(header: list[str], pairs: dict[str, tuple[float, float]]) -> tuple[str, dict[str, float]]:
    """Each pair is tirlab's figure and the peer's."""
    ratios = {name: theirs / ours for name, (ours, theirs) in pairs.items()}
    rows = [[name, f"{ours:.2f}", f"{theirs:.2f}", f"{ratios[name]:.2f}"] for name, (ours, theirs) in pairs.items()]
    rows.append(["**geometric mean**", "", "", f"**{geometric_mean(ratios.values()):.2f}**"])
    return table([*header, "Ratio"], rows), ratios


def machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{named[1] if named else 'an unknown processor'} with {os.cpu_count()} cores"


def replace_section(name: str, text: str) -> None:
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    before, _, rest = PAGE.read_text().partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{PAGE} has no section between {start} and {end}")
    PAGE.write_text(f"{before}{start}\n{text}\n{end}{after}")
