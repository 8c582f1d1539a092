#!/usr/bin/env python3
"""Benchmarks tirlab beside ONNX Runtime and TVM. A ratio above 1 means that tirlab is faster."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from math import inf
from pathlib import Path

import folders
import numpy as np
import page
import process
from chart import chart
from models import MODELS

PEER = Path(__file__).with_name("peer.py")


@dataclass
class Best:
    compile_ms: float = inf
    run_ms: float = inf
    peak_mb: float = inf

    def add(self, finished: process.Finished) -> None:
        report = json.loads(finished.output)
        self.compile_ms = min(self.compile_ms, report["compile_ms"])
        self.run_ms = min(self.run_ms, report["run_ms"])
        self.peak_mb = min(self.peak_mb, finished.peak_mb)


@dataclass
class Result:
    tirlab: Best
    onnxruntime: Best


def measure(folder: Path, tirlab: Path, threads: int, rounds: int) -> Result:
    """The two take turns, so that a busy spell on the machine slows both."""
    result = Result(Best(), Best())
    options: list[str | Path] = [folder / "model.onnx", "--inputs", folder / "inputs.npz", "--threads", str(threads)]
    for _ in range(rounds):
        result.onnxruntime.add(process.run([sys.executable, PEER, "onnxruntime", folder, str(threads)]))
        result.tirlab.add(process.run([tirlab, "bench", *options, "--json"]))
    # The peak of `bench` would include the buffers that it measures the machine with.
    result.tirlab.peak_mb = process.run([tirlab, "run", *options, "--out", folder / "tirlab.npz"]).peak_mb
    expected = np.load(folder / "onnxruntime.npy")
    tolerance = 1e-4 * float(np.abs(expected).max())
    np.testing.assert_allclose(np.load(folder / "tirlab.npz")["arr_0"], expected, rtol=1e-3, atol=tolerance)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--tirlab", type=Path, help="the command to time; a fresh release build by default")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-tvm", action="store_true", help="leave out compile times, which take minutes")
    parser.add_argument("--write", action="store_true", help="put the figures and the chart in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    tirlab = options.tirlab or process.release_build()

    results: dict[int, dict[str, Result]] = {threads: {} for threads in options.threads}
    first, tvm = results[options.threads[0]], {}
    for name in options.models or MODELS:
        print(f"timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            folder, model = Path(scratch), MODELS[name]()
            folders.write(model, folder)
            for threads, by_name in results.items():
                by_name[name] = measure(folder, tirlab, threads, options.rounds)
            if not options.no_tvm:
                tvm[name] = Best()
                tvm[name].add(process.run([sys.executable, PEER, "tvm", folder, str(options.threads[0])]))

    peers = f"ONNX Runtime {version('onnxruntime')}" + (f" and TVM {version('apache-tvm')}" if tvm else "")
    sections, panels = [f"Measured on {page.machine()}, beside {peers}."], {}
    for threads, by_name in results.items():
        label = f"{threads} thread{'s' * (threads > 1)}"
        pairs = {name: (result.tirlab.run_ms, result.onnxruntime.run_ms) for name, result in by_name.items()}
        text, panels[f"Running on {label}, against ONNX Runtime"] = page.comparison(
            [f"Run on {label}, ms", "tirlab", "ONNX Runtime"], pairs
        )
        sections.append(text)
    if tvm:
        pairs = {name: (first[name].tirlab.compile_ms, best.compile_ms) for name, best in tvm.items()}
        text, panels["Compiling, against TVM"] = page.comparison(["Compile, ms", "tirlab", "TVM"], pairs)
        pairs = {name: (first[name].tirlab.run_ms, best.run_ms) for name, best in tvm.items()}
        sections += [text, page.comparison(["Run, ms", "tirlab", "TVM, untuned"], pairs)[0]]
    pairs = {name: (result.tirlab.peak_mb, result.onnxruntime.peak_mb) for name, result in first.items()}
    sections.append(page.comparison(["Peak memory, MB", "tirlab", "ONNX Runtime in Python"], pairs)[0])
    print(report := "\n\n".join(sections))
    if options.write:
        page.replace_section("peers", report)
        page.PAGE.with_suffix(".svg").write_text(chart(panels))


if __name__ == "__main__":
    main()
