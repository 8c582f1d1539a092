"""A recording of real TVM's stages, and what can be asked of it."""

import importlib.util
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Unpack

from . import _native, _playground
from ._arrays import Inputs, Lent
from ._built import call_built
from ._errors import Error
from ._isolation import IsolatedFailure, describe_error, isolated
from ._recorder import Program, Recorder
from ._sources import Options, open_source, script_of
from ._stages import StageWriter, stage_files
from ._verdicts import Verdicts, check

# The name under which the library checks what TVM has built.
BUILT_MODULE = "built module"


class Trace(os.PathLike[str]):
    """The stages that TVM went through. It stands for its folder, which every call and command opens."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder: Path = Path(folder or tempfile.mkdtemp(prefix="tirlab-trace-")).absolute()
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._recorder = Recorder(StageWriter(self.folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<tirlab.Trace of {len(self.stages)} stages in {self.folder}>"

    @property
    def stages(self) -> list[str]:
        """The names of the stages, in order."""
        return [path.stem for path in stage_files(self.folder)]

    @property
    def text(self) -> str:
        """The first program, as it was handed to TVM."""
        self._require_stages()
        return script_of(self._recorder.programs[0].module)

    def bisect(self, inputs: Inputs | None = None, **options: Unpack[Options]) -> Verdicts:
        """Finds the first pass that changes the answer. What TVM built is the last stage."""
        verdicts, _ = self._check(inputs, options)
        return verdicts

    def report(
        self,
        file: str | os.PathLike[str] | None = None,
        inputs: Inputs | None = None,
        *,
        base: str = _playground.DEFAULT_BASE,
        **options: Unpack[Options],
    ) -> str:
        """Gives a bug report in Markdown, with a script that reproduces the fault, and writes it to `file`."""
        _, report = self._check(inputs, options, base)
        if file is not None:
            Path(file).write_text(report or "", encoding="utf-8")
        return report or ""

    def share(self, file: str | os.PathLike[str] | None = None, **settings: Any) -> str:
        """As `tirlab.share`: a link to the stages, with their verdict."""
        return _playground.share(self, file, **settings)

    def show(self, **settings: Any) -> None:
        """As `tirlab.show`."""
        _playground.show(self, **settings)

    def reduce(self, *, timeout: float = 120) -> "Trace":
        """Shrinks the program for as long as TVM goes wrong on it in the same way, and gives the small one's trace.

        TVM repeats the recorded passes and builds on each candidate, for at most `timeout` seconds.
        """
        verdicts = self.bisect()
        program = self._program_at_fault(verdicts)
        fault = _fault(verdicts, program.error)
        if fault is None:
            raise Error(f"there is no fault to keep. {verdicts.summary}")

        def has_fault(text: str) -> bool:
            try:
                return isolated(lambda: _fault_of_repeat(program, text), timeout) == fault
            except IsolatedFailure:
                return False

        small = _native.reduce(open_source(script_of(program.module), {}), has_fault)
        return _repeat(program, small)

    def _require_stages(self) -> None:
        if not self._recorder.programs:
            raise Error("TVM ran no pass inside `tirlab.trace()`")

    def _check(self, inputs: Inputs | None, options: Options, base: str | None = None) -> tuple[Verdicts, str | None]:
        def built(program: int, entry: str, arrays: list[Lent]) -> list[Lent] | str | None:
            return call_built(self._recorder.programs[program], entry, arrays)

        self._require_stages()
        return check(open_source(self, options), inputs, built, base)

    def _program_at_fault(self, verdicts: Verdicts) -> Program:
        programs = self._recorder.programs
        if verdicts.first_bad is None:
            return next((program for program in programs if program.error), programs[-1])
        last_stage = sum(stage.name != BUILT_MODULE for stage in verdicts.stages) - 1
        return [program for program in programs if program.first_stage <= last_stage][-1]


@contextmanager
def trace(folder: str | os.PathLike[str] | None = None) -> Iterator[Trace]:
    """Records every stage of whatever TVM compiles in this thread.

    Without a `folder`, the stages last as long as the trace object. With one, they are there even after a crash.
    """
    if importlib.util.find_spec("tvm") is None:
        raise Error("a trace records real TVM, which is not installed: `pip install apache-tvm`")
    recording = Trace(folder)
    with recording._recorder.listening():
        yield recording


def _repeat(program: Program, text: str) -> Trace:
    """Does to the module in `text` what was done to `program`."""
    import tvm

    module = tvm.script.from_source(text)
    if isinstance(program.module, tvm.IRModule) and not isinstance(module, tvm.IRModule):
        module = tvm.IRModule.from_expr(module)
    # The trace keeps the error, which may be the very fault.
    with trace() as recording, suppress(Exception):
        for step in program.steps:
            module = step.repeat(recording._recorder, module)
    return recording


def _fault_of_repeat(program: Program, text: str) -> str | None:
    recording = _repeat(program, text)
    try:
        error = recording._recorder.programs[0].error
        return _fault(recording.bisect(), error)
    finally:
        # An isolated process ends without running finalizers.
        shutil.rmtree(recording.folder)


def _fault(verdicts: Verdicts, error: Exception | None) -> str | None:
    """What a smaller program must share with the first: the pass at fault, or else TVM's error but for its numbers."""
    if verdicts.first_bad is not None:
        return re.sub(r"^\d+_", "", verdicts.first_bad)
    return None if error is None else re.sub(r"\d+", "N", describe_error(error))
