"""Runs a command, and measures its peak memory."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A child starts from its parent's peak, so the command is started by a small process that reports on it.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Finished:
    output: str
    peak_mb: float


def run(command: Sequence[str | Path]) -> Finished:
    printed = subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *command], text=True)
    output, _, kilobytes = printed.rstrip().rpartition("\n")
    return Finished(output, int(kilobytes) / 1024)


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--release", "-p", "tirlab"], cwd=ROOT, check=True)
    return ROOT / "target/release/tirlab"
