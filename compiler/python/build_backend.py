"""Builds the package with maturin, once the playground has been built and put inside it."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

PACKAGE = Path(__file__).resolve().parent / "tirlab"
REPOSITORY = PACKAGE.parents[2]


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    """`TIRLAB_SITE` names a site that is already built."""
    site = os.environ.get("TIRLAB_SITE")
    if site is None:
        subprocess.run([REPOSITORY / "dev", "dist"], check=True)
    shutil.rmtree(PACKAGE / "site", ignore_errors=True)
    shutil.copytree(site or REPOSITORY / "dist", PACKAGE / "site")
    name: str = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    return name
