"""A job on disk: its model file, which one process at a time may write, and its journal."""

import contextlib
import glob
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Self

import filelock

import onmoe
from onmoe import atomic
from onmoe.errors import LimitError
from onmoe.runtime import aside, journal
from onmoe.runtime.answers import Wanted
from onmoe.runtime.job import Estimator, Job, notes_of, task_of
from onmoe.runtime.journal import Segment
from onmoe.runtime.requests import Refused, Requests

_PATIENCE = 0.5  # Seconds, for a process that was just killed to be gone.


class Store:
    """Holds the lock while it is entered."""

    def __init__(self, path: Path) -> None:
        self.name, self.path = path, Path(os.path.realpath(path))
        self._lock = filelock.FileLock(self.path.with_name(f".{self.path.name[:200]}.lock"))
        self.journal: journal.Writer | None = None
        self._next: Segment | None = None
        #: The requests that `load` took from the journal, and the files whose end was not whole.
        self.n_recovered = self.n_torn = 0

    def __enter__(self) -> Self:
        try:
            self._lock.acquire(_PATIENCE)
        except filelock.Timeout:
            raise ValueError(
                f"another process is learning into {self.name}; stop it, or save elsewhere"
            ) from None
        self._remove_drafts()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.journal:
                self.journal.close()
        finally:
            self._lock.release()

    def load(self, ready: Callable[[Estimator], object] = lambda _: None) -> Estimator | None:
        """The model that is there, with its journal's requests. `ready` is shown it first."""
        model = onmoe.load(self.name) if self.path.exists() else None
        if mark := notes_of(model).get("journal"):
            self._next = Segment(*mark)
        unread = self._unread_segments()
        if model:
            ready(model)
        if model and unread:
            job = Job(model, Wanted.everything(task_of(model)))
            requests = Requests(job)
            for segment in unread:
                for record in journal.read(segment.path(self.path)):
                    self.n_recovered += record is not None
                    self.n_torn += record is None
                    with contextlib.suppress(LimitError, Refused):  # It met that limit before.
                        record and requests.reply(*record)
            job.take_notes()
        return model

    def _unread_segments(self) -> list[Segment]:
        unread = []
        for segment in journal.segments(self.path):
            if segment == self._next:
                unread.append(segment)
                self._next = segment._replace(number=segment.number + 1)
            elif not (self._next and segment.token == self._next.token and segment < self._next):
                raise ValueError(
                    f"{segment.path(self.path)} holds requests for another model or checkpoint "
                    f"than {self.name}; put that one back, or delete the file to give them up"
                )
        return unread

    def keep_journal(self, job: Job) -> None:
        """Begin to write requests down."""
        if self._next is None:
            self._next = Segment(secrets.token_hex(4), 0)
            self.save(job)  # The token must be in the file before anything depends on it.
        self._begin_segment()

    def _begin_segment(self) -> None:
        assert self._next
        self.journal = journal.Writer(self._next.path(self.path))
        self._next = self._next._replace(number=self._next.number + 1)

    def save(self, job: Job) -> None:
        """Save now, and end any journal."""
        if self.journal:
            self.journal.close()
        self.journal = None
        self._mark(job)
        job.save(self.name)
        self._trim(None)

    def start_saving(self, job: Job) -> Callable[[], None]:
        """Begin a checkpoint that requests need not wait for; return what ends it."""
        earlier, first = self.journal, self._mark(job)
        assert earlier
        earlier.flush()
        self._begin_segment()
        with contextlib.ExitStack() as steps:
            steps.callback(earlier.close)
            # Only this process moves the draft into place, so an orphan can replace nothing.
            draft = steps.enter_context(atomic.replacing(self.path))
            wait = aside.start(lambda: job.save(draft.name))
            rest = steps.pop_all()

        def finish() -> None:
            with rest:
                try:
                    earlier.close()
                finally:
                    wait()
            self._trim(first)

        return finish

    def _mark(self, job: Job) -> Segment | None:
        """Note in the model where the journal goes on after it."""
        job.model.notes.setdefault("run", {})["journal"] = self._next
        return self._next

    def _remove_drafts(self) -> None:
        """What a process that was killed while it saved has left, as `atomic` names it."""
        draft = f".{glob.escape(self.path.name)}.{'[0-9a-f]' * 8}.tmp"
        for leftover in *self.path.parent.glob(draft), *self.path.parent.glob(f".{draft}.*.tmp"):
            leftover.unlink(missing_ok=True)

    def _trim(self, first_kept: Segment | None) -> None:
        self._remove_drafts()  # A killed server's fork may have ended its draft since the start.
        for segment in journal.segments(self.path):
            if first_kept is None or segment < first_kept:
                segment.path(self.path).unlink(missing_ok=True)
