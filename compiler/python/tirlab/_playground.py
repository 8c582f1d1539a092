"""Links to the playground, and the playground itself as one page that needs no server."""

import base64
import gzip
import html
import json
import os
import sys
import tempfile
import webbrowser
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from ._errors import Error
from ._sources import Options, open_source

# Where `tirlab serve` puts the playground.
DEFAULT_BASE = "http://localhost:8080/"
DEFAULT_HEIGHT = 640


def site_folder() -> Path:
    return Path(os.environ.get("TIRLAB_SITE") or Path(__file__).parent / "site")


def share(
    program: Any,
    /,
    file: str | os.PathLike[str] | None = None,
    *,
    base: str = DEFAULT_BASE,
    without_weights: bool = False,
    **options: Unpack[Options],
) -> str:
    """Gives a link that holds the program. With `file`, it writes the same there, at any size, and gives that path."""
    source = open_source(program, options)
    if file is None:
        return source.to_address(base, without_weights)
    Path(file).write_bytes(source.to_file(without_weights))
    return os.fspath(file)


def show(program: Any, /, *, height: int = DEFAULT_HEIGHT, **options: Unpack[Options]) -> None:
    """Opens the playground on the program: under the cell in a notebook, and else in the browser."""
    packed = open_source(program, options).to_file(False)
    if _is_in_notebook():
        from IPython.display import display

        document = html.escape(page(packed, is_embedded=True))
        style = f"width: 100%; height: {int(height)}px; border: 0"
        frame = f'<iframe title="tirlab" style="{style}" allow="clipboard-write" srcdoc="{document}"></iframe>'
        display({"text/html": frame, "text/plain": "<the tirlab playground>"}, raw=True)
        return
    # The browser reads the file after this process may have ended, so it stays.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="tirlab-", suffix=".html", delete=False) as file:
        file.write(page(packed, is_embedded=False))
    address = Path(file.name).as_uri()
    if not webbrowser.open(address):
        print(f"Open this file in a browser: {address}", file=sys.stderr)


def page(packed: bytes, *, is_embedded: bool) -> str:
    """HTML that holds the whole site and the program. A remote kernel has no other way to reach the browser."""
    contents = {"files": _site_files(site_folder()), "program": _base64(packed), "isEmbedded": is_embedded}
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    # Names and base64 hold no `<`, so nothing in them can end the script's element.
    return template.replace("CONTENTS", json.dumps(contents))


@cache
def _site_files(folder: Path) -> dict[str, str]:
    if not (folder / "index.html").is_file():
        raise Error("this build of tirlab does not hold the playground: build it with `./dev wheel`", "unsupported")
    files = (path for path in folder.iterdir() if path.suffix in (".js", ".css", ".wasm", ".json"))
    return {path.name: _base64(gzip.compress(path.read_bytes(), compresslevel=6)) for path in files}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
