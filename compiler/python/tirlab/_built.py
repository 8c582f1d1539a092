"""Calls what TVM has built, so that a fault in LLVM or the runtime shows too."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Lent, lend, take
from ._isolation import IsolatedFailure, isolated
from ._recorder import Program

# LLVM compiles a large module to machine code on its first call.
CALL_SECONDS = 600

# The kinds of runtime module that need no device and no C compiler.
HOST_KINDS = ("llvm", "relax.VMExecutable", "const_loader")

# Where TVM's types stand, which depends on the release.
TYPE_ATTRIBUTES = ("ty", "struct_info")


def call_built(program: Program, entry: str, inputs: list[Lent]) -> list[Lent] | str | None:
    """The results, or how the call failed. None if nothing was built that this machine's CPU runs."""
    if program.built is None or not _runs_here(program.built):
        return None
    arrays = [take(given) for given in inputs]
    try:
        results = isolated(lambda: _call(program, entry, arrays), CALL_SECONDS)
    except IsolatedFailure as failure:
        return str(failure)
    return None if results is None else [lend(result) for result in results]


def _runs_here(built: Any) -> bool:
    modules = [getattr(built, "mod", built)]
    for module in modules:
        modules += module.imports
    return all(module.kind in HOST_KINDS and not _is_cross_compiled(module) for module in modules)


def _is_cross_compiled(module: Any) -> bool:
    import tvm

    if module.kind != "llvm":
        return False
    architecture = tvm.target.codegen.llvm_get_system_triple().partition("-")[0]
    target = str(module["_get_target_string"]())
    return "mtriple" in target and architecture not in target


def _call(program: Program, entry: str, arrays: list[NDArray[Any]]) -> list[NDArray[Any]] | None:
    import tvm

    function = _function_called(program.module, entry)
    if function is None:
        return None
    leaves = iter(arrays)
    if isinstance(function, tvm.relax.Function):
        arguments = [_argument(_type_of(param), leaves) for param in function.params]
        return _leaves(tvm.relax.VirtualMachine(program.built, tvm.cpu())[entry](*arguments))
    arguments = [_kernel_argument(function, param, next(leaves)) for param in function.params]
    program.built[_symbol(function, entry)](*arguments)
    return [argument.numpy() for argument in arguments if hasattr(argument, "numpy")]


def _function_called(module: Any, name: str) -> Any:
    if not hasattr(module, "functions"):
        return module
    return next((function for var, function in module.functions.items() if var.name_hint == name), None)


def _symbol(kernel: Any, entry: str) -> str:
    return str(kernel.attrs["global_symbol"]) if kernel.attrs and "global_symbol" in kernel.attrs else entry


def _kernel_argument(kernel: Any, param: Any, array: NDArray[Any]) -> Any:
    import tvm

    is_buffer = hasattr(param, "shape") or param in getattr(kernel, "buffer_map", ())
    return tvm.runtime.tensor(array) if is_buffer else array.item()


def _type_of(param: Any) -> Any:
    return next(getattr(param, name) for name in TYPE_ATTRIBUTES if hasattr(param, name))


def _argument(type_: Any, leaves: Iterator[NDArray[Any]]) -> Any:
    import tvm

    kind = type(type_).__name__
    if kind.startswith("Tuple"):
        return tuple(_argument(field, leaves) for field in type_.fields)
    if kind.startswith("Shape"):
        return tvm.runtime.ShapeTuple(next(leaves).tolist())
    if kind.startswith("Prim"):
        return next(leaves).item()
    return tvm.runtime.tensor(next(leaves))


def _leaves(value: Any) -> list[NDArray[Any]]:
    import tvm

    if hasattr(value, "numpy"):
        return [value.numpy()]
    if isinstance(value, tvm.runtime.ShapeTuple):
        return [np.array(list(value), "int64")]
    if isinstance(value, int | float):
        return [np.array(value)]
    return [leaf for field in value or () for leaf in _leaves(field)]
