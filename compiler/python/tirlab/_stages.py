"""Writes a trace's folder. Each file is whole before TVM goes on, so a crash loses nothing."""

import hashlib
import re
from pathlib import Path

from ._errors import Error

INPUT_MARK = "# tirlab trace v1: input\n"
STAGE_FILE = re.compile(r"(\d+)_.*\.py")
CONSTANTS = "constants"
HASH_DIGITS = 16

# A string of the metadata's JSON that is long enough to be worth a file. TVM escapes its quotes and slashes.
LONG_BASE64 = re.compile(r'(?<=\\")[A-Za-z0-9+/=\\]{256,}(?=\\")')


def stage_files(folder: Path) -> list[Path]:
    numbered = [(int(found[1]), path) for path in folder.iterdir() if (found := STAGE_FILE.fullmatch(path.name))]
    return [path for _, path in sorted(numbered)]


class StageWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_old_trace(folder)
        self._folder = folder
        self._count = 0

    def without_constants(self, text: str) -> str:
        """Stores each constant that is new, and gives the text with a placeholder for each."""
        return LONG_BASE64.sub(lambda found: self._store(found[0].replace("\\", "")), text)

    def write(self, name: str, text: str) -> None:
        safe_name = re.sub(r"[^\w.-]", "_", name)[-100:]
        self._write_whole(self._folder / f"{self._count:03}_{safe_name}.py", text)
        self._count += 1

    def _store(self, constant: str) -> str:
        digest = hashlib.sha256(constant.encode()).hexdigest()[:HASH_DIGITS]
        path = self._folder / CONSTANTS / f"{digest}.b64"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self._write_whole(path, constant)
        return f"@constant:{digest}"

    @staticmethod
    def _write_whole(path: Path, text: str) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)


def _remove_old_trace(folder: Path) -> None:
    """Two traces in one folder would read as one. Numbered files that are no trace are the user's, and stay."""
    stages = stage_files(folder)
    if not stages:
        return
    if not stages[0].read_text(encoding="utf-8", errors="replace").startswith(INPUT_MARK):
        raise Error(f"{folder} holds {stages[0].name}, which is not from a trace: choose another folder")
    for path in [*stages, *folder.glob(f"{CONSTANTS}/{'?' * HASH_DIGITS}.b64")]:
        path.unlink()
