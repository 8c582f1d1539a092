"""Runs TVM in a copy of this process. A miscompiled module may crash or hang, and the copy has the user's own passes."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

T = TypeVar("T")


class IsolatedFailure(Exception):
    """The work raised, crashed or took too long. The message says which."""


def isolated(work: Callable[[], T], timeout: float) -> T:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings():
        # The copy uses no lock of the threads that it leaves behind.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        _work_and_exit(work, sender)
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise IsolatedFailure(f"it did not end within {timeout:g} seconds")
        has_ended_well, answer = receiver.recv()
    except EOFError:
        has_ended_well, answer = False, None
    finally:
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        receiver.close()
    if not has_ended_well:
        raise IsolatedFailure(answer or _describe_crash(status))
    result: T = answer
    return result


def _work_and_exit(work: Callable[[], T], sender: Connection) -> None:
    def answer() -> None:
        try:
            sender.send((True, work()))
        except Exception as error:  # noqa: BLE001  Whatever TVM raises is the answer.
            sender.send((False, describe_error(error)))

    try:
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        # TVM keeps a pool of workers for each thread, and those of this thread did not survive the fork.
        threading.stack_size(256 << 20)
        thread = threading.Thread(target=answer)
        thread.start()
        thread.join()
    finally:
        os._exit(1)


def describe_error(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"it raised {type(error).__name__}: {first_line}"


def _describe_crash(status: int) -> str:
    return f"it crashed with {signal.Signals(-status).name}" if status < 0 else "it ended the process"
