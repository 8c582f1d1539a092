"""Compiling a program, and calling it on NumPy arrays."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import lend, take
from ._errors import Error
from ._sources import Options, open_source

MOST_THREADS = 1024


@dataclass(frozen=True)
class Port:
    """An input or a result. An extent is a number, a symbolic size such as "batch", or None if it is not known."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None


class Model:
    """A compiled function, as `compile` gives it. Any number of threads may call it at once."""

    def __init__(self, compiled: _native.Model) -> None:
        self._compiled = compiled
        self.inputs: tuple[Port, ...] = tuple(_port(*port) for port in compiled.inputs)
        self.outputs: tuple[Port, ...] = tuple(_port(*port) for port in compiled.outputs)
        names = [port.name for port in self.inputs]
        are_distinct = len(set(names)) == len(names)
        self._keys = names if are_distinct else [f"arr_{position}" for position in range(len(names))]

    def __call__(self, /, *by_position: ArrayLike, **by_name: ArrayLike) -> tuple[NDArray[Any], ...]:
        """Gives a graph's results, or all the buffers of a TIR function. The arguments are never changed."""
        if len(by_position) > len(self._keys):
            raise Error(f"the function takes {len(self._keys)} inputs, got {len(by_position)}")
        arrays = [(key, lend(value)) for key, value in zip(self._keys, by_position, strict=False)]
        arrays += [(name, lend(value)) for name, value in by_name.items()]
        return tuple(map(take, self._compiled.run(arrays)))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(_describe, ports)) for ports in (self.inputs, self.outputs))
        return f"<tirlab.Model ({inputs}) -> ({outputs})>"


def compile(
    program: Any,
    /,
    *,
    engine: Literal["native", "interp"] = "native",
    threads: int | None = None,
    max_memory: int | None = None,
    **options: Unpack[Options],
) -> Model:
    """Compiles an IRModule, a PrimFunc, a Schedule, an onnx.ModelProto, a path, a link or text."""
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS}")
    compiled = _native.Model(open_source(program, options), engine, threads, max_memory, None)
    for warning in compiled.warnings:
        warnings.warn(warning, stacklevel=2)
    return Model(compiled)


def _port(name: str, dtype: str | None, extents: list[str | None] | None) -> Port:
    if extents is None:
        return Port(name, dtype, None)
    return Port(name, dtype, tuple(int(text) if text and text.isdigit() else text for text in extents))


def _describe(port: Port) -> str:
    shape = "..." if port.shape is None else ", ".join("?" if size is None else str(size) for size in port.shape)
    return f"{port.name}: {port.dtype or '?'}[{shape}]"
