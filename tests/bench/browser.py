#!/usr/bin/env python3
"""Benchmarks tirlab's Wasm modules beside onnxruntime-web, in headless Chromium on one thread. Needs npm."""

import argparse
import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import folders
import numpy as np
import onnx
import page
import process
from models import MODELS

PEER = "onnxruntime-web@1.22.0"
PATIENCE_SECONDS = 600
REPORTS: queue.Queue[dict[str, Any]] = queue.Queue()


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        # Only an isolated page gets a clock finer than 0.1 ms.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def do_POST(self) -> None:
        report = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()
        REPORTS.put(report)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def visit(chromium: str, site: Path) -> tuple[float, float]:
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(site))) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ["--headless", "--disable-background-networking", f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        address = f"http://127.0.0.1:{server.server_port}/browser.html"
        with subprocess.Popen([chromium, *flags, address], stderr=subprocess.DEVNULL) as browser:
            try:
                report = REPORTS.get(timeout=PATIENCE_SECONDS)
            finally:
                browser.terminate()
                server.shutdown()
    if "error" in report:
        raise SystemExit(report["error"])
    return report["tirlab"], report["peer"]


def write_inputs(site: Path) -> None:
    """Writes each input's bytes, and a list of them with the distance allowed between the two answers."""
    inputs = []
    for at, (name, array) in enumerate(np.load(site / "inputs.npz").items()):
        array.tofile(site / f"input{at}.bin")
        inputs.append({"name": name, "dtype": array.dtype.name, "shape": array.shape})
    nodes = onnx.load(site / "model.onnx").graph.node
    # A sum that rounds differently can move a quantized activation by a whole step. On MiniLM that puts ONNX Runtime
    # and OpenVINO 8% of the largest value apart.
    share = 0.1 if any("Quantize" in node.op_type for node in nodes) else 1e-4
    (site / "case.json").write_text(json.dumps({"inputs": inputs, "share": share}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"any of {', '.join(MODELS)}, or a folder with model.onnx and inputs.npz; all the names by default"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=choices)
    parser.add_argument("--tirlab", type=Path, help="the command that builds; a fresh release build by default")
    parser.add_argument("--chromium", default="chromium")
    parser.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    options = parser.parse_args()
    for name in options.models:
        if name not in MODELS and not Path(name).is_dir():
            parser.error(f"{name} is neither a model's name nor a folder")
    tirlab, packages = options.tirlab or process.release_build(), process.ROOT / "target/bench"
    subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", packages, PEER], check=True)

    times = {}
    for name in options.models or MODELS:
        print(f"timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            site = Path(scratch)
            if name in MODELS:
                folders.write(MODELS[name](), site)
            else:
                folders.copy(Path(name), site)
            write_inputs(site)
            process.run([tirlab, "build", site / "model.onnx", "-o", site / "model.wasm"])
            shutil.copy(Path(__file__).with_suffix(".html"), site)
            (site / "ort").symlink_to(packages / "node_modules/onnxruntime-web/dist")
            times[name if name in MODELS else f"{Path(name).name}, as shipped"] = visit(options.chromium, site)
    browser = " ".join(process.run([options.chromium, "--version"]).output.split()[:2])
    table, _ = page.comparison(["Run in the browser, ms", "tirlab", "onnxruntime-web"], times)
    print(report := f"Measured on {page.machine()}, in {browser}, beside {PEER}.\n\n{table}")
    if options.write:
        page.replace_section("browser", report)


if __name__ == "__main__":
    main()
