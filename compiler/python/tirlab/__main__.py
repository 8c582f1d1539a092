"""The `tirlab` command, with `trace`, which only Python can do."""

import argparse
import os
import runpy
import signal
import sys
from pathlib import Path

from . import _native
from ._errors import Error
from ._playground import site_folder
from ._trace import trace


def main() -> int:
    if sys.argv[1:2] == ["trace"]:
        return _trace_script(sys.argv[2:])
    os.environ["TIRLAB_SITE"] = str(site_folder())
    # Python's handler would only note a Ctrl-C, for bytecode that never runs.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["tirlab", *sys.argv[1:]])


def _trace_script(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "tirlab trace",
        description="Run an unchanged script, and record every stage of what TVM compiles in it.",
        epilog="The script's own arguments go after `--`.",
    )
    parser.add_argument("script", type=Path, metavar="SCRIPT.py")
    parser.add_argument("-o", "--out", type=Path, default="trace", metavar="FOLDER", help="default: trace")
    own_count = arguments.index("--") if "--" in arguments else len(arguments)
    parsed = parser.parse_args(arguments[:own_count])
    if not parsed.script.is_file():
        parser.error(f"there is no file {parsed.script}")
    sys.argv = [str(parsed.script), *arguments[own_count + 1 :]]
    sys.path[0] = str(parsed.script.resolve().parent)
    try:
        with trace(parsed.out):
            # Said first, since a crash leaves no chance to.
            print(f"Recording. Afterwards, run: tirlab bisect {parsed.out}", file=sys.stderr)
            runpy.run_path(str(parsed.script), run_name="__main__")
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
