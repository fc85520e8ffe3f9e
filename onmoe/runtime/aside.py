"""Work on a model as it is now, without holding up whoever goes on changing it."""

import contextlib
import gc
import os
import pickle
import signal
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

Result = TypeVar("Result")
_NICENESS = 10  # Behind the requests, yet not starved on a busy machine.


def start(work: Callable[[], Result]) -> Callable[[], Result]:
    """Run `work` in a fork, which shares memory until it is written; return what waits for it.

    Where there is no fork, the work is done at once.
    """
    if not hasattr(os, "fork"):
        result = work()
        return lambda: result
    reading, writing = os.pipe()
    try:
        with warnings.catch_warnings(action="ignore"):  # Other threads only wait for the disk.
            child = os.fork()
        if not child:
            _work(work, writing)
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)

    def wait() -> Result:
        with open(reading, "rb") as pipe:
            data = pipe.read()
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            raise ChildProcessError(f"a helper process ended with {status}; memory may be short")
        result, error = pickle.loads(data)
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    return wait


def _give_way() -> None:
    """Even a nice process gets whole time slices, behind which requests pile up."""
    os.nice(_NICENESS)
    if hasattr(os, "SCHED_IDLE") and os.getloadavg()[0] < len(os.sched_getaffinity(0)):
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _work(work: Callable[[], Any], pipe: int) -> NoReturn:
    status = 1
    try:
        gc.disable()  # It would copy the pages that it searches, and close what is closed below.
        with contextlib.suppress(ValueError):
            signal.set_wakeup_fd(-1)
        # Should the parent be killed, its successor needs the port and the lock.
        os.closerange(3, pipe)
        os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
        _give_way()
        try:
            outcome: tuple[Any, Exception | None] = work(), None
        except Exception as error:
            outcome = None, error
        with open(pipe, "wb") as file:
            pickle.dump(outcome, file)
        status = 0
    finally:
        os._exit(status)
