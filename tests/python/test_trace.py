"""Recording real TVM, and what a trace then answers."""

import re
import subprocess
import sys

import numpy as np
import pytest
import tvm
from tvm import relax

import tirlab

# TVM 0.27's vectorizer loses the binding of `x`. The other statements are there for the reducer to remove.
MISCOMPILED = """
@T.prim_func
def main(A: T.Buffer((3,), "int32"), B: T.Buffer((4,), "int32"), C: T.Buffer((4,), "int32")):
    for j in range(4):
        C[j] = j * j
    for i in T.vectorized(4):
        x: T.let[T.int32] = T.if_then_else(i < 3, A[i], -1)
        B[i] = x * 2
"""

SYMBOLIC = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 4), "float32"), y: R.Tensor((4,), "float32")):
        with R.dataflow():
            a = R.tanh(x)
            b = R.add(a, y)
            c = R.exp(b)
            R.output(c)
        return c
"""


@tvm.transform.module_pass(opt_level=0, name="AddBecomesSubtract")
def faulty_pass(module, _context):
    return tvm.script.from_source(module.script().replace("R.add(", "R.subtract("))


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)


def test_a_miscompile_is_found_reduced_and_reported(tmp_path):
    with tirlab.trace() as trace:
        tvm.compile(tvm.script.from_source(MISCOMPILED), "llvm")
    assert trace.bisect().first_bad.endswith("VectorizeLoop")
    small = trace.reduce()
    assert "j * j" not in small.text
    assert small.bisect().first_bad.endswith("VectorizeLoop")
    small.report(tmp_path / "report.md")
    script = re.search(r"```python\n(.*?)```", (tmp_path / "report.md").read_text(), re.DOTALL)[1]
    (tmp_path / "reproduce.py").write_text(script)
    assert "Arrays are not equal" in run(tmp_path / "reproduce.py").stderr


def test_a_faulty_python_pass_is_named_and_kept_by_the_reducer():
    with tirlab.trace() as trace:
        module = tvm.transform.Sequential([relax.transform.CanonicalizeBindings(), faulty_pass])(
            tvm.script.from_source(SYMBOLIC)
        )
        relax.transform.LegalizeOps()(module)
    verdicts = trace.bisect()
    assert verdicts.first_bad.endswith("AddBecomesSubtract")
    assert not verdicts.agree
    assert tirlab.bisect(trace.share()).first_bad == verdicts.first_bad
    small = trace.reduce().text
    assert "R.add" in small
    assert "R.exp" not in small
    assert "R.tanh" not in small


def test_a_sound_build_agrees_down_to_the_built_module():
    with tirlab.trace() as trace:
        tvm.compile(tvm.script.from_source(SYMBOLIC), "llvm")
    verdicts = trace.bisect()
    assert verdicts.agree
    assert verdicts.stages[-1] == tirlab.Stage("built module", "passed", None)
    with pytest.raises(tirlab.Error, match="no fault"):
        trace.reduce()


def test_a_fault_after_the_last_pass_is_named(monkeypatch):
    def kernel(value):
        return tvm.script.from_source(f'@T.prim_func\ndef main(A: T.Buffer((4,), "int32")):\n    A[1] = {value}')

    wrong = tvm.compile(kernel(2), "llvm")
    build = tvm.compile
    monkeypatch.setattr(tvm, "compile", lambda module, target: (build(module, target), wrong)[1])
    with tirlab.trace() as trace:
        tvm.compile(kernel(1), "llvm")
    assert trace.bisect().first_bad == "built module"


def test_constants_are_stored_once():
    weights = np.random.default_rng(0).random((16, 16), "float32")
    builder, x = relax.BlockBuilder(), tvm.script.from_source(SYMBOLIC.replace("4", "16"))["main"].params[0]
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit(relax.op.matmul(x, relax.const(weights))))
    with tirlab.trace() as trace:
        relax.get_pipeline("zero")(builder.get())
    assert len(trace.stages) > 3
    assert len(list((trace.folder / "constants").iterdir())) == 1
    np.testing.assert_allclose(tirlab.compile(trace)(np.eye(16, dtype="float32"))[0], weights)


def test_the_users_instruments_stay_and_tvm_is_left_as_it_was():
    seen = []

    @tvm.ir.instrument.pass_instrument
    class Watcher:
        def run_before_pass(self, _module, info):
            seen.append(info.name)

    module, compile_before = tvm.script.from_source(SYMBOLIC), tvm.compile
    with tvm.transform.PassContext(instruments=[Watcher()]) as outer:
        with tirlab.trace() as trace:
            module = relax.transform.LegalizeOps()(module)
            with tvm.transform.PassContext(instruments=[Watcher()]):
                module = relax.transform.AnnotateTIROpPattern()(module)
        assert len(outer.instruments) == 1
    assert seen == ["LegalizeOps", "AnnotateTIROpPattern"]
    assert trace.stages == ["000_input", "001_LegalizeOps", "002_AnnotateTIROpPattern"]
    assert tvm.compile is compile_before


def test_an_unchanged_script_is_recorded_even_if_it_crashes(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import os, tvm\ntvm.compile(tvm.script.from_source({MISCOMPILED!r}), 'llvm')\nos.abort()\n")
    assert run("-m", "tirlab", "trace", script, "-o", tmp_path / "stages").returncode != 0
    assert "VectorizeLoop`" in run("-m", "tirlab", "bisect", tmp_path / "stages").stdout


def test_a_folder_of_the_users_own_files_is_left_alone(tmp_path):
    (tmp_path / "01_notes.py").write_text("mine")
    with pytest.raises(tirlab.Error, match="01_notes.py"), tirlab.trace(tmp_path):
        pass
    assert (tmp_path / "01_notes.py").read_text() == "mine"
