"""`tirlab.compile`, and calling what it gives."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
import tvm

import tirlab
import tirlab.backend

ADD = """
@R.function
def main(x: R.Tensor(("n", 3), "float32"), y: R.Tensor((3,), "float32")):
    return R.add(x, y), R.sum(x)
"""

SCALE = """
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8,), "int32"), k: T.int32, B: T.Buffer((8,), "int32")):
    for i in range(8):
        with T.sblock("B"):
            v = T.axis.spatial(8, i)
            B[v] = A[v] // k
"""

ENDLESS = """
@T.prim_func
def main(A: T.Buffer((2,), "float32")):
    while A[0] < 1.0:
        A[1] = A[1] + 1.0
"""

MODEL = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["": 18]>
net (float[batch, 2] pixels) => (float[batch, 2] scores) { scores = Relu(pixels) }
""")

X = np.arange(6, dtype="float32").reshape(2, 3)
Y = np.array([1, 2, 3], "float32")


@pytest.mark.parametrize("engine", ["native", "interp"])
def test_arrays_pass_by_position_or_by_name(engine):
    model = tirlab.compile(ADD, engine=engine)
    for added, total in [model(X, Y), model(X, y=Y), model(y=Y, x=X)]:
        np.testing.assert_array_equal(added, X + Y, strict=True)
        np.testing.assert_array_equal(total, X.sum(), strict=True)


def test_any_layout_gives_the_same_result():
    model = tirlab.compile(ADD)
    for x in [np.asfortranarray(X), X[::-1], X.astype(">f4"), np.broadcast_to(Y, (2, 3)), X[:0], tvm.runtime.tensor(X)]:
        plain = x.numpy() if hasattr(x, "numpy") else x
        np.testing.assert_array_equal(model(x, Y)[0], plain + Y)


def test_results_are_the_callers_own():
    model = tirlab.compile(ADD)
    first = model(X, Y)[0]
    first += 100
    second = model(X, Y)[0]
    del model
    np.testing.assert_array_equal(first, X + Y + 100)
    np.testing.assert_array_equal(second, X + Y)


def test_a_kernel_gives_its_buffers_and_copies_no_input():
    a, b = np.arange(8, dtype="int32"), np.ones(8, "int32")
    model = tirlab.compile(SCALE)
    for same, halved in [model(a, 2, b), model(a, 2)]:
        assert np.shares_memory(same, a)
        np.testing.assert_array_equal(halved, a // 2)
    assert b.all()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64", "bfloat16"])
def test_every_dtype_passes(dtype):
    x = np.array([1, 0, 1]).astype(getattr(ml_dtypes, dtype, dtype))
    model = tirlab.compile(f'@R.function\ndef main(x: R.Tensor((3,), "{dtype}")):\n    return R.concat([x, x])')
    np.testing.assert_array_equal(model(x)[0], np.tile(x, 2), strict=True)


def test_it_takes_what_users_hold(tmp_path):
    kernel = tvm.script.from_source(SCALE)
    schedule = tvm.s_tir.Schedule(kernel)
    schedule.split(schedule.get_loops("B")[0], [2, 4])
    path = tmp_path / "scale (1).py"
    path.write_text(SCALE)
    packed = tirlab.share(SCALE, tmp_path / "scale.tirlab")
    a = np.arange(8, dtype="int32")
    for program in [kernel, tvm.IRModule({"main": kernel}), schedule, path, str(path), tirlab.share(kernel), packed]:
        np.testing.assert_array_equal(tirlab.compile(program)(a, 3)[1], a // 3)


def test_a_model_keeps_its_names_and_shapes():
    model = tirlab.compile(MODEL)
    assert model.inputs == (tirlab.Port("pixels", "float32", ("batch", 2)),)
    assert model.outputs == (tirlab.Port("scores", "float32", ("batch", 2)),)
    assert model(pixels=np.array([[-1, 2]], "float32"))[0].tolist() == [[0, 2]]


def test_an_error_has_its_message_and_place():
    with pytest.raises(tirlab.Error, match="R.addd") as raised:
        tirlab.compile(ADD.replace("R.add", "R.addd"))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.file, error.line) == ("<text>", 4)


def test_a_trap_is_an_error_at_its_line():
    with pytest.raises(tirlab.Error, match="zero") as raised:
        tirlab.compile(SCALE)(np.ones(8, "int32"), 0)
    assert (raised.value.kind, raised.value.line) == ("trap", 7)


@pytest.mark.parametrize(
    "arguments", [(X,), (X, Y, Y), (X.astype("float64"), Y), (X.T, Y), (None, Y), ("text", Y), (X + 1j, Y)]
)
def test_wrong_arguments_are_errors(arguments):
    with pytest.raises(tirlab.Error):
        tirlab.compile(ADD)(*arguments)


@pytest.mark.parametrize("program", ["missing.py", b"\x00\xff", "(" * 100_000, "https://example.org/#v1.broken"])
def test_what_is_no_program_is_an_error(program):
    with pytest.raises(tirlab.Error):
        tirlab.compile(program)


def test_threads_call_one_model_at_once():
    model = tirlab.compile(ADD)
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda n: model(np.ones((n, 3), "float32"), Y)[1], range(200)))
    assert totals == [3 * n for n in range(200)]


@pytest.mark.parametrize("engine", ["native", "interp"])
def test_ctrl_c_interrupts_while_other_threads_run(engine):
    model = tirlab.compile(ENDLESS, engine=engine)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model(np.zeros(2, "float32"))
    assert model(np.ones(2, "float32"))[0].tolist() == [1, 1]


def test_a_fault_between_two_modules_fails_with_a_link():
    tirlab.testing.assert_same_results(ADD, ADD.replace("R.add(x, y)", "R.add(y, x)"))
    with pytest.raises(AssertionError, match="The results differ") as raised:
        tirlab.testing.assert_same_results(ADD, ADD.replace("R.add", "R.subtract"))
    link = str(raised.value).splitlines()[-1]
    np.testing.assert_array_equal(tirlab.compile(link, program=2)(X, Y)[0], X - Y)


def test_the_backend_runs_models_and_nodes():
    x = np.array([[-1, 2]], "float32")
    assert tirlab.backend.prepare(MODEL).run([x])["scores"].tolist() == [[0, 2]]
    node = onnx.helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    for axis in (0, 1):
        (total,) = tirlab.backend.run_node(node, [X, np.array([axis])], opset_version=18)
        np.testing.assert_array_equal(total, X.sum(axis))
