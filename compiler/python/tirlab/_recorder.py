"""Listens to real TVM: an instrument sees each pass, and wrappers see where a program starts and what is built."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from ._sources import script_of
from ._stages import INPUT_MARK, StageWriter

# The functions that build a module, as a path from `tvm`. Each release has some of them.
BUILDERS = ("compile", "build", "relax.build", "tirx.build", "tir.build")


@dataclass
class Step:
    """One pass or build that the user called, with the settings in force, so that it can be repeated."""

    apply: Callable[[Any], Any]
    context: Any
    target: Any

    def repeat(self, recorder: "Recorder", module: Any) -> Any:
        import tvm

        old = self.context
        context = tvm.transform.PassContext(
            opt_level=int(old.opt_level),
            required_pass=list(old.required_pass),
            disabled_pass=list(old.disabled_pass),
            config=dict(old.config),
        )
        with context, self.target or nullcontext():
            return recorder.run_step(self.apply, module)


@dataclass
class Program:
    """A module that the user handed to TVM, and what became of it."""

    module: Any
    first_stage: int
    steps: list[Step] = field(default_factory=list)
    built: Any = None
    error: Exception | None = None


class Recorder:
    def __init__(self, writer: StageWriter) -> None:
        self.programs: list[Program] = []
        self._writer = writer
        self._stages = 0
        self._thread: int | None = None
        self._is_in_step = False
        self._step_result: Any = None
        self._last_module: Any = None
        self._last_text = ""
        # For each pass that is running, how many stages there were when it began.
        self._running: list[int] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        import tvm

        self._instrument = self._make_instrument()
        with ExitStack() as undo:
            for owner, name in _builders(tvm):
                _replace(undo, owner, name, self._wrap_builder(getattr(owner, name)))
            pass_class, context_class = tvm.transform.Pass, tvm.transform.PassContext
            _replace(undo, pass_class, "__call__", self._wrap_pass(pass_class.__call__))
            _replace(undo, context_class, "__init__", self._wrap_context(context_class.__init__))
            self._undo = undo
            self._thread = threading.get_ident()
            try:
                yield
            finally:
                self._thread = None

    def _is_listening(self) -> bool:
        return self._thread == threading.get_ident()

    def _make_instrument(self) -> Any:
        from tvm.ir.instrument import pass_instrument

        recorder = self

        class Instrument:
            def run_before_pass(self, _module: Any, _info: Any) -> None:
                if recorder._is_listening():
                    recorder._running.append(recorder._stages)

            def run_after_pass(self, module: Any, info: Any) -> None:
                if recorder._is_listening():
                    recorder._after_pass(module, str(info.name))

        return pass_instrument(Instrument)()

    def _after_pass(self, module: Any, name: str) -> None:
        ran_others = bool(self._running) and self._running.pop() < self._stages
        # A sequence of passes is no stage of its own.
        if self.programs and not (ran_others and module.same_as(self._last_module)):
            self._write(name, module)

    def _write(self, name: str, module: Any, mark: str = "") -> None:
        if not module.same_as(self._last_module):
            self._last_text = self._writer.without_constants(script_of(module))
            self._last_module = module
        self._writer.write(name, mark + self._last_text)
        self._stages += 1

    def _wrap_context(self, initialize: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(initialize)
        def wrapper(
            context: Any,
            opt_level: int = 2,
            required_pass: Any = None,
            disabled_pass: Any = None,
            instruments: Any = None,
            *rest: Any,
            **named: Any,
        ) -> None:
            instruments = [*(instruments or ()), self._instrument]
            initialize(context, opt_level, required_pass, disabled_pass, instruments, *rest, **named)

        return wrapper

    def _wrap_pass(self, call: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        @functools.wraps(call)
        def wrapper(pass_: Any, mod: Any) -> Any:
            return self.run_step(lambda module: call(pass_, module), mod)

        return wrapper

    def _wrap_builder(self, build: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(build)
        def wrapper(mod: Any, *rest: Any, **named: Any) -> Any:
            return self.run_step(lambda module: build(module, *rest, **named), mod)

        return wrapper

    def run_step(self, apply: Callable[[Any], Any], module: Any) -> Any:
        """Runs a pass or a build. One that TVM calls in the middle of another is part of that."""
        import tvm

        if self._is_in_step or not self._is_listening() or not hasattr(module, "script"):
            return apply(module)
        if not module.same_as(self._step_result):
            self.programs.append(Program(module, self._stages))
            self._write("input", module, INPUT_MARK)
        program, context = self.programs[-1], tvm.transform.PassContext.current()
        program.steps.append(Step(apply, context, tvm.target.Target.current(allow_none=True)))
        self._join(context)
        self._is_in_step, self._step_result = True, None
        try:
            result = apply(module)
        except Exception as error:
            program.error = error
            raise
        finally:
            self._is_in_step = False
            self._running.clear()
        if isinstance(result, tvm.IRModule):
            self._step_result = result
        else:
            program.built = result
        return result

    def _join(self, context: Any) -> None:
        """Adds the instrument to a context that is older than the recording, beside the user's own."""
        own = list(context.instruments)
        if not any(instrument.same_as(self._instrument) for instrument in own):
            context.override_instruments([*own, self._instrument])
            self._undo.callback(context.override_instruments, own)


def _builders(tvm: Any) -> Iterator[tuple[Any, str]]:
    for path in BUILDERS:
        package, _, name = path.rpartition(".")
        owner = getattr(tvm, package, None) if package else tvm
        if hasattr(owner, name):
            yield owner, name


def _replace(undo: ExitStack, owner: Any, name: str, replacement: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, replacement)
