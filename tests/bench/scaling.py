#!/usr/bin/env python3
"""Checks that compiling is linear: ten times the chained operators take at most 13 times the time and memory."""

import argparse
import json
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import page
import process
from models import Graph

SHORT, LONG, LIMIT = 1_000, 10_000, 13
ROUNDS = 5
# In Relax, Relay and ONNX, and whether the chain's input is a second operand.
OPERATORS = [
    ("R.add", "add", "Add", True),
    ("R.multiply", "multiply", "Mul", True),
    ("R.nn.relu", "nn.relu", "Relu", False),
    ("R.tanh", "tanh", "Tanh", False),
]


def chain(length: int) -> list[tuple[str, str, str, bool]]:
    """A random order, since a repeating one would fuse into a single kernel that compiles once."""
    return random.Random(1).choices(OPERATORS, k=length)


def relax(length: int) -> bytes:
    lines = ["@R.function", 'def main(v0: R.Tensor((4, 32), "float32")):', "    with R.dataflow():"]
    for at, (name, _, _, binary) in enumerate(chain(length)):
        lines.append(f"        v{at + 1} = {name}(v{at}{', v0' * binary})")
    return "\n".join([*lines, f"        R.output(v{length})", f"    return v{length}\n"]).encode()


def relay(length: int) -> bytes:
    lines = ['#[version = "0.0.5"]', "def @main(%x: Tensor[(4, 32), float32]) {", "  %0 = negative(%x);"]
    for at, (_, name, _, binary) in enumerate(chain(length)):
        lines.append(f"  %{at + 1} = {name}(%{at}{', %x' * binary});")
    return "\n".join([*lines, f"  %{length}", "}\n"]).encode()


def onnx(length: int) -> bytes:
    graph = Graph()
    value = start = graph.rows(4, 32)
    for _, _, name, binary in chain(length):
        value = graph.apply(name, value, *[start] * binary)
    return bytes(graph.model(value).proto.SerializeToString())


LANGUAGES: dict[str, Callable[[int], bytes]] = {"TVMScript": relax, "Relay": relay, "ONNX": onnx}


def measure(tirlab: Path, program: bytes) -> tuple[float, float]:
    """Milliseconds from the file's bytes to machine code, and the peak megabytes of compiling and running."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(program)
        report = process.run([tirlab, "bench", file.name, "--threads", "1", "--json"]).output
        return json.loads(report)["compile_ms"], process.run([tirlab, "run", file.name]).peak_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tirlab", type=Path, help="the command to time; a fresh release build by default")
    parser.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    options = parser.parse_args()
    tirlab = options.tirlab or process.release_build()

    rows, worst = [], 0.0
    for language, write in LANGUAGES.items():
        cells = [language]
        # A short run can fall between two noisy spells and a long one cannot, so each length gets the same time.
        runs: dict[int, list[tuple[float, float]]] = {SHORT: [], LONG: []}
        for length in [SHORT, LONG] * ROUNDS:
            runs[length] += [measure(tirlab, write(length)) for _ in range(LONG // length)]
        for figure in range(2):
            short, long = (statistics.mean(run[figure] for run in runs[length]) for length in (SHORT, LONG))
            cells += [f"{short:.0f}", f"{long:.0f}", f"{long / short:.1f}"]
            worst = max(worst, long / short)
        rows.append(cells)
    header = ["Language", f"{SHORT:,}, ms", f"{LONG:,}, ms", "Growth", f"{SHORT:,}, MB", f"{LONG:,}, MB", "Growth"]
    print(report := f"Measured on {page.machine()}.\n\n{page.table(header, rows)}")
    if options.write:
        page.replace_section("scaling", report)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
