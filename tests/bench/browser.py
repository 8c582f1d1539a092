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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--tirlab", type=Path, help="the command that builds; a fresh release build by default")
    parser.add_argument("--chromium", default="chromium")
    parser.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    tirlab, packages = options.tirlab or process.release_build(), process.ROOT / "target/bench"
    subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", packages, PEER], check=True)

    times = {}
    for name in options.models or MODELS:
        print(f"timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            site, model = Path(scratch), MODELS[name]()
            onnx.save(model.proto, site / "model.onnx")
            for at, data in enumerate(model.feed.values()):
                data.tofile(site / f"input{at}.bin")
            process.run([tirlab, "build", site / "model.onnx", "-o", site / "model.wasm"])
            shutil.copy(Path(__file__).with_suffix(".html"), site)
            (site / "ort").symlink_to(packages / "node_modules/onnxruntime-web/dist")
            times[name] = visit(options.chromium, site)
    browser = " ".join(process.run([options.chromium, "--version"]).output.split()[:2])
    table, _ = page.comparison(["Run in the browser, ms", "tirlab", "onnxruntime-web"], times)
    print(report := f"Measured on {page.machine()}, in {browser}, beside {PEER}.\n\n{table}")
    if options.write:
        page.replace_section("browser", report)


if __name__ == "__main__":
    main()
