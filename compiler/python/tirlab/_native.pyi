import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

# A dtype's name, a shape, and what holds the bytes.
_Array: TypeAlias = tuple[str, Sequence[int], Any]
_Named: TypeAlias = Sequence[tuple[str, _Array]]
_Port: TypeAlias = tuple[str, str | None, list[str | None] | None]

VERSION: str

class Source:
    @staticmethod
    def of_path(path: str | os.PathLike[str], options: str) -> Source: ...
    @staticmethod
    def of_bytes(name: str, contents: bytes, options: str) -> Source: ...
    def to_address(self, base: str, without_weights: bool) -> str: ...
    def to_file(self, without_weights: bool) -> bytes: ...

class Model:
    inputs: list[_Port]
    outputs: list[_Port]
    warnings: list[str]
    def __init__(
        self, source: Source, engine: str, threads: int | None, max_memory: int | None, only_for: _Named | None
    ) -> None: ...
    def run(self, arrays: _Named) -> list[_Array]: ...

def main(arguments: Sequence[str]) -> int: ...
def bisect(
    source: Source,
    inputs: _Named | None,
    built: Callable[[int, str, list[_Array]], list[_Array] | str | None],
    base: str | None,
) -> tuple[str, str, str | None]: ...
def compare(first: Source, second: Source, inputs: _Named | None) -> tuple[bool | None, str, str, list[str]]: ...
def reduce(source: Source, judge: Callable[[str], bool]) -> str: ...
