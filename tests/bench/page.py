"""Keeps the figures of docs/performance.md current."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from process import ROOT

PAGE = ROOT / "docs/performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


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
