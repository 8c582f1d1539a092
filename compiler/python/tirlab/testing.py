"""Assertions for the tests of a pass."""

from typing import Any, Unpack

from . import _native
from ._arrays import Inputs, lend_all
from ._errors import Error
from ._playground import DEFAULT_BASE, share
from ._sources import Options, open_source


def assert_same_results(
    before: Any, after: Any, inputs: Inputs | None = None, *, base: str = DEFAULT_BASE, **options: Unpack[Options]
) -> None:
    """Runs two programs as they are written, and fails with the first difference and a link to both.

    It also fails if nothing can be said, as when the results are NaN on every input. `inputs` are tried beside
    made-up ones, and symbolic sizes at several values.
    """
    __tracebackhide__ = True
    sources = [open_source(program, options) for program in (before, after)]
    are_same, finding, diff, texts = _native.compare(sources[0], sources[1], lend_all(inputs))
    if not are_same:
        raise AssertionError(f"{finding}\n\n{diff}\n{_link(texts, base)}")


def _link(texts: list[str], base: str) -> str:
    """The page offers both programs of one text, and compares them."""
    both = "".join(
        f"{title}\n\n```python\n{text}\n```\n\n" for title, text in zip(("Before", "After"), texts, strict=True)
    )
    try:
        return share(both, base=base)
    except Error as error:
        return f"There is no link: {error.message}"
