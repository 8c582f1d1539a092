"""Times one peer on one model, in a process of its own: `peer.py onnxruntime|openvino|tvm FOLDER THREADS`.

It prints the same JSON as `tirlab bench`, and leaves the answer in FOLDER/PEER.npy.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Prepared = tuple[float, Callable[[], Any]]


def prepare_onnxruntime(model: Path, feed: dict[str, Any], threads: int) -> Prepared:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    started = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options)
    return time.perf_counter() - started, lambda: session.run(None, feed)[0]


def prepare_openvino(model: Path, feed: dict[str, Any], threads: int) -> Prepared:
    """In float32: on a processor with bfloat16 instructions, OpenVINO would otherwise round to those."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report the run.
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    started = time.perf_counter()
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return time.perf_counter() - started, lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def prepare_tvm(model: Path, feed: dict[str, Any], threads: int) -> Prepared:
    """The default CPU pipeline with LLVM, untuned. Importing the model is not counted."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    module = from_onnx(onnx.load(model))
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    arguments = [tvm.runtime.tensor(data) for data in feed.values()]
    started = time.perf_counter()
    library = tvm.relax.build(module, target, relax_pipeline=tvm.relax.get_default_pipeline(target))
    main = tvm.relax.VirtualMachine(library, tvm.cpu())["main"]
    return time.perf_counter() - started, lambda: main(*arguments)


def main(peer: str, folder: Path, threads: int) -> None:
    prepare = {"onnxruntime": prepare_onnxruntime, "openvino": prepare_openvino, "tvm": prepare_tvm}[peer]
    compile_seconds, call = prepare(folder / "model.onnx", dict(np.load(folder / "inputs.npz")), threads)
    answer = call()
    np.save(folder / f"{peer}.npy", answer if isinstance(answer, np.ndarray) else answer.numpy())
    best, deadline = float("inf"), time.perf_counter() + 0.5
    while (started := time.perf_counter()) < deadline:
        call()
        best = min(best, time.perf_counter() - started)
    print(json.dumps({"compile_ms": compile_seconds * 1e3, "run_ms": best * 1e3}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
