"""Checkpoints and signals, which must both fall between two steps."""

import contextlib
import errno
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from onmoe.cli import terminal

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_PATIENCE = 2.0  # Seconds after which a second signal ends the process at once.
_GRACE = 1.0  # Seconds that a signal leaves the reader of the predictions to take the last ones.
_SIGPIPE = getattr(signal, "SIGPIPE", 13)  # Windows has none.


class Stopped(BaseException):
    pass


class Guard:
    """Calls `save` every so often, even while a pipe is silent, and turns signals into a stop."""

    def __init__(self, save: Callable[[], None] | None, seconds: float) -> None:
        self.signal: int | None = None
        self._asked_at = math.inf
        self._save, self._seconds = save, seconds
        self._lock, self._done = threading.Lock(), threading.Event()
        self._interruptible = self._unsaved = False
        self._failure: Exception | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        # A signal that is ignored, as under nohup, stays so.
        caught = [n for n in _SIGNALS if signal.getsignal(n) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._on_signal) for number in caught}
        timer = threading.Thread(target=self._keep_saving)
        if self._save:
            timer.start()
        try:
            yield
        finally:
            self._done.set()
            if self._save:
                timer.join()
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, _: Any) -> None:
        if self.signal is None:
            self.signal, self._asked_at = number, time.monotonic()
        elif time.monotonic() > self._asked_at + _PATIENCE:  # Stuck.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if self._interruptible:
            self._interruptible = False
            raise Stopped

    def between_steps(self, batches: Iterator[Any]) -> Iterator[Any]:
        """The batches until a signal comes. Only the wait for a batch is ever cut short."""
        with contextlib.suppress(Stopped):
            while True:
                try:
                    self._interruptible = True
                    batch = None if self.signal else next(batches, None)
                finally:
                    self._interruptible = False
                if batch is None:
                    return
                yield batch

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Change the model. If that fails halfway, the last checkpoint is the one that stays."""
        with self._lock:
            if self._failure:
                raise self._failure
            self._unsaved = False
            yield
            self._unsaved = True

    def deliver(self, write: Callable[[], None]) -> None:
        """Write to another program. If that stalls, checkpoints and signals still work."""
        failures: list[Exception] = []

        def attempt() -> None:
            try:
                write()
            except Exception as error:
                failures.append(error)

        writer = threading.Thread(target=attempt, daemon=True)
        writer.start()
        while writer.is_alive() and time.monotonic() < self._asked_at + _GRACE:
            writer.join(0.05)
        if writer.is_alive():
            terminal.say("the reader of the predictions has stalled, and lacks the last of them")
        for error in failures:
            if getattr(error, "errno", None) not in (errno.EPIPE, errno.EINVAL):  # Windows' EPIPE
                raise error
            self.signal = self.signal or _SIGPIPE  # The reader has left, as `head` does.

    def save(self) -> None:
        with self._lock:
            if self._save and self._unsaved:
                self._save()
                self._unsaved = False

    def _keep_saving(self) -> None:
        while not self._done.wait(self._seconds):
            try:
                self.save()
            except Exception as error:
                self._failure = error
