"""A Compiler Explorer for tensor compilers: run, show, share and bisect TVM programs and ONNX models."""

from . import testing
from ._errors import Error
from ._model import Model, Port, compile
from ._native import VERSION as __version__
from ._playground import share, show
from ._trace import Trace, trace
from ._verdicts import Stage, Verdicts, bisect

__all__ = [
    "Error",
    "Model",
    "Port",
    "Stage",
    "Trace",
    "Verdicts",
    "__version__",
    "bisect",
    "compile",
    "share",
    "show",
    "testing",
    "trace",
]
