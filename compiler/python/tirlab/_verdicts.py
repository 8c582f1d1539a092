"""Finding the first pass that changes the answer."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, Unpack

from . import _native
from ._arrays import Inputs, Lent, lend_all
from ._sources import Options, open_source

# Given a program's number, an entry and its inputs: the results, how the call failed, or None if nothing was built.
BuiltModule: TypeAlias = Callable[[int, str, list[Lent]], list[Lent] | str | None]


@dataclass(frozen=True)
class Stage:
    """`outcome` is "reference", "passed", "skipped" or "failed"."""

    name: str
    outcome: str
    reason: str | None


@dataclass(frozen=True)
class Verdicts:
    """What came of each stage. It prints as `tirlab bisect` does.

    `first_bad` is also None if there are several `suspects`, or if nothing could be compared: only `agree` says that
    the stages were found sound.
    """

    first_bad: str | None
    function: str | None
    suspects: tuple[str, ...]
    agree: bool
    summary: str
    stages: tuple[Stage, ...] = field(repr=False)
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def bisect(program: Any, /, inputs: Inputs | None = None, **options: Unpack[Options]) -> Verdicts:
    """Checks TVM's stages in a dump, a trace or a log. For one program, it checks tirlab's own passes."""
    verdicts, _ = check(open_source(program, options), inputs)
    return verdicts


def check(
    source: _native.Source, inputs: Inputs | None, built: BuiltModule = lambda *_: None, base: str | None = None
) -> tuple[Verdicts, str | None]:
    """Given the playground's address as `base`, it also writes the report."""
    stored, text, report = _native.bisect(source, lend_all(inputs), built, base)
    found = json.loads(stored)
    stages = tuple(Stage(stage["name"], stage["outcome"], stage.get("reason")) for stage in found["stages"])
    verdicts = Verdicts(
        first_bad=found.get("first_bad"),
        function=found.get("function"),
        suspects=tuple(found.get("suspects", ())),
        agree=found["is_conclusive"] and all(stage.outcome != "failed" for stage in stages),
        summary=found["summary"],
        stages=stages,
        text=text,
    )
    return verdicts, report
