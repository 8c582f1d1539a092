#!/usr/bin/env python3
"""Benchmarks tirlab on published models, beside the faster of ONNX Runtime and OpenVINO on each."""

import argparse
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import folders
import numpy as np
import onnx
import page
import process
from peers import PEER, Best
from published import PUBLISHED

PEERS = ("onnxruntime", "openvino")


def measure(folder: Path, tirlab: Path, threads: int, rounds: int) -> dict[str, Best]:
    """The three take turns. tirlab's answer must be about as near to ONNX Runtime's as OpenVINO's is."""
    options: list[str | Path] = [folder / "model.onnx", "--inputs", folder / "inputs.npz", "--threads", str(threads)]
    best = {side: Best() for side in ("tirlab", *PEERS)}
    for _ in range(rounds):
        for peer in PEERS:
            best[peer].add(process.run([sys.executable, PEER, peer, folder, str(threads)]))
        best["tirlab"].add(process.run([tirlab, "bench", *options, "--json"]))
    process.run([tirlab, "run", *options, "--out", folder / "tirlab.npz"])
    expected = np.load(folder / "onnxruntime.npy")
    found = np.load(folder / "tirlab.npz")["arr_0"]
    # A sum that rounds differently can move a narrow activation by a whole step, so the peers' own gap is the scale.
    gap = float(np.abs(np.load(folder / "openvino.npy") - expected).max())
    # The peers keep float32 between operators of float16, where tirlab rounds as the model says.
    weights = onnx.load(folder / "model.onnx", load_external_data=False).graph.initializer
    share = 1e-2 if any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in weights) else 1e-3
    np.testing.assert_allclose(found, expected, rtol=0, atol=max(3 * gap, share * float(np.abs(expected).max())))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"any of {', '.join(PUBLISHED)}, or a folder with model.onnx and inputs.npz; all the names by default"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=choices)
    parser.add_argument("--tirlab", type=Path, help="the command to time; a fresh release build by default")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    options = parser.parse_args()
    for name in options.models:
        if name not in PUBLISHED and not Path(name).is_dir():
            parser.error(f"{name} is neither a model's name nor a folder")
    tirlab = options.tirlab or process.release_build()

    pairs = {}
    for name in options.models or PUBLISHED:
        print(f"timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if name in PUBLISHED:
                folders.write(PUBLISHED[name](), folder)
            else:
                folders.copy(Path(name), folder)
            best = measure(folder, tirlab, options.threads, options.rounds)
        pairs[Path(name).name] = (best["tirlab"].run_ms, min(best[peer].run_ms for peer in PEERS))

    peers = f"ONNX Runtime {version('onnxruntime')} and OpenVINO {version('openvino')}"
    label = f"Run on {options.threads} thread{'s' * (options.threads > 1)}, ms"
    table, _ = page.comparison([label, "tirlab", "The faster peer"], pairs)
    print(report := f"Measured on {page.machine()}, beside {peers}.\n\n{table}")
    if options.write:
        page.replace_section("shipped", report)


if __name__ == "__main__":
    main()
