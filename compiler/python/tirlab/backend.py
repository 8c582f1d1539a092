"""tirlab as an ONNX backend, for `onnx.backend.test` and whatever else drives one. It needs the package onnx."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.backend.base import Backend, BackendRep, namedtupledict

from . import _native
from ._arrays import lend_all
from ._errors import Error
from ._model import Model
from ._sources import open_source


class TirlabRep(BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._source = open_source(model, {})
        self._results = namedtupledict("Outputs", [output.name for output in model.graph.output])
        self._model: Model | None = None
        try:
            self._model = Model(_native.Model(self._source, "native", None, None, None))
        except Error as error:
            # An input may give axes or a rank, which only a run tells. If that is not the cause, the run raises too.
            if error.kind != "unsupported":
                raise

    def run(self, inputs: Any, **kwargs: Any) -> tuple[NDArray[Any], ...]:
        """Takes a list of arrays, a dictionary of them by name, or one array."""
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        model = self._model or Model(_native.Model(self._source, "native", None, None, lend_all(inputs)))
        results = model(**inputs) if isinstance(inputs, Mapping) else model(*inputs)
        named: tuple[NDArray[Any], ...] = self._results(*results)
        return named


class TirlabBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TirlabRep:
        if not cls.supports_device(device):
            raise Error(f"the device {device} is not supported", "unsupported")
        return TirlabRep(model)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[NDArray[Any], ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        params = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", params, results), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)


# ONNX's runner also takes a module that has these.
is_compatible = TirlabBackend.is_compatible
prepare = TirlabBackend.prepare
run_model = TirlabBackend.run_model
run_node = TirlabBackend.run_node
supports_device = TirlabBackend.supports_device
