"""Opens whatever a user holds. TVM and ONNX are never imported here: their objects are told by their methods."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ._native import Source

LINK_STARTS = ("http://", "https://", "#")


class Options(TypedDict, total=False):
    """The choices that `compile`, `share`, `show` and `bisect` all take. The command has a flag for each."""

    entry: str
    target: str
    program: int
    passes: Sequence[str]
    dims: Mapping[str, int]
    define: Mapping[str, Any]
    seed: int
    auto_schedule: bool
    random_constants: bool


def open_source(program: Any, options: Options) -> Source:
    stored = json.dumps(_as_stored(options))
    if isinstance(program, os.PathLike) or (isinstance(program, str) and _is_path(program)):
        return Source.of_path(program, stored)
    if isinstance(program, str):
        return Source.of_bytes("<text>", program.encode(), stored)
    if isinstance(program, bytes | bytearray | memoryview):
        return Source.of_bytes("<bytes>", bytes(program), stored)
    if hasattr(program, "SerializeToString"):
        return Source.of_bytes("model.onnx", program.SerializeToString(), stored)
    return Source.of_bytes("<module>", script_of(program).encode(), stored)


def script_of(program: Any) -> str:
    """The text of an IRModule, a function or a schedule's module, with its constants."""
    if hasattr(program, "mod") and hasattr(program, "trace"):
        program = program.mod
    if not hasattr(program, "script"):
        raise TypeError(
            "expected an IRModule, a PrimFunc, a Schedule, an onnx.ModelProto, a path, a link or text, "
            f"but got {type(program).__name__}"
        )
    text: str = program.script(show_meta=True)
    return text


def _is_path(text: str) -> bool:
    """A program in one line still has a parenthesis, which few paths have."""
    if "\n" in text or text.startswith(LINK_STARTS):
        return False
    return os.path.exists(text) or "(" not in text


def _as_stored(options: Options) -> dict[str, Any]:
    """The options as links store them."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    stored: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if "program" in stored:
        if stored["program"] < 1:
            raise ValueError("programs are counted from 1")
        stored["program"] -= 1
    if "auto_schedule" in stored:
        stored["no_auto_schedule"] = not stored.pop("auto_schedule")
    if "define" in stored:
        stored["definitions"] = {name: str(value) for name, value in stored.pop("define").items()}
    if "dims" in stored:
        stored["dims"] = {name: int(size) for name, size in stored["dims"].items()}
    return stored
