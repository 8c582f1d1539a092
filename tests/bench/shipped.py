#!/usr/bin/env python3
"""Benchmarks tirlab on published models, beside the faster of ONNX Runtime and OpenVINO on each."""

import argparse
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import page
import process
from peers import PEER, Best
from published import PUBLISHED

PEERS = ("onnxruntime", "openvino")


def measure(folder: Path, tirlab: Path, threads: int, rounds: int, tolerance: float) -> dict[str, Best]:
    """The three take turns. tirlab's answer must be within `tolerance` of the largest value of ONNX Runtime's."""
    options: list[str | Path] = [folder / "model.onnx", "--inputs", folder / "inputs.npz", "--threads", str(threads)]
    best = {side: Best() for side in ("tirlab", *PEERS)}
    for _ in range(rounds):
        for peer in PEERS:
            best[peer].add(process.run([sys.executable, PEER, peer, folder, str(threads)]))
        best["tirlab"].add(process.run([tirlab, "bench", *options, "--json"]))
    process.run([tirlab, "run", *options, "--out", folder / "tirlab.npz"])
    expected = np.load(folder / "onnxruntime.npy")
    found = np.load(folder / "tirlab.npz")["arr_0"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * float(np.abs(expected).max()))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(PUBLISHED)}; all by default")
    parser.add_argument("--tirlab", type=Path, help="the command to time; a fresh release build by default")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.models) - set(PUBLISHED):
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    tirlab = options.tirlab or process.release_build()

    pairs = {}
    for name in options.models or PUBLISHED:
        print(f"timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            folder, model = Path(scratch), PUBLISHED[name]()
            onnx.save(model.proto, folder / "model.onnx")
            np.savez(folder / "inputs.npz", allow_pickle=False, **model.feed)
            # A sum that rounds differently can move a quantized activation by a whole step.
            tolerance = 1e-1 if name.endswith("_int8") else 1e-3
            best = measure(folder, tirlab, options.threads, options.rounds, tolerance)
        pairs[name] = (best["tirlab"].run_ms, min(best[peer].run_ms for peer in PEERS))

    peers = f"ONNX Runtime {version('onnxruntime')} and OpenVINO {version('openvino')}"
    label = f"Run on {options.threads} thread{'s' * (options.threads > 1)}, ms"
    table, _ = page.comparison([label, "tirlab", "The faster peer"], pairs)
    print(report := f"Measured on {page.machine()}, beside {peers}.\n\n{table}")
    if options.write:
        page.replace_section("shipped", report)


if __name__ == "__main__":
    main()
