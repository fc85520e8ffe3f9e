"""A job that answers requests, writes each down first, and is saved while it goes on.

All of it runs in the event loop's thread, so requests have one order: the journal's. What takes
long, a checkpoint or a report, is done aside.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from onmoe.errors import LimitError
from onmoe.report import results
from onmoe.runtime import aside
from onmoe.runtime.job import Job
from onmoe.runtime.journal import Writer
from onmoe.runtime.requests import Requests
from onmoe.runtime.store import Store

SYNC_SECONDS = 1.0
REFRESH_SECONDS = 10  # A summary or a report is made no more often, and only when it is asked for.
Result = TypeVar("Result")


class Service:
    """`say` is told what an operator should know."""

    def __init__(self, job: Job, store: Store, seconds: float, say: Callable[[str], None]) -> None:
        self.job, self.requests, self.say = job, Requests(job), say
        self._store, self._seconds = store, seconds
        job.record(every_row=False)
        store.keep_journal(job)
        self.n_changes, self._n_saved = store.n_recovered, 0
        self.n_checkpoints, self.saved_at = 0, time.time()
        #: What is wrong with the disk, by the work that it has stopped.
        self.troubles: dict[str, str] = {}
        self.summary, self.page = _View(self, job.model.summary), _View(self, self._render)

    async def reply(self, kind: int, request: bytes) -> Any:
        """Raises what `Requests.reply` does, or `OSError` while the journal cannot be written."""
        journal = self._store.journal
        assert journal
        if journal.is_stuck:
            journal.flush()
        try:
            reply = self.requests.reply(kind, request)
        except LimitError:  # Part of it may have been done.
            self._write_down(journal, kind, request)
            raise
        self._write_down(journal, kind, request)
        await asyncio.sleep(0)  # The other requests that are ready share this one's write.
        journal.flush()
        return reply

    def _write_down(self, journal: Writer, kind: int, request: bytes) -> None:
        journal.append(kind, request)
        self.n_changes += 1

    def _render(self) -> bytes:
        from onmoe.report import page

        return page.render(self._store.name.name, results.of(self.job), self.job, REFRESH_SECONDS)

    async def keep_safe(self, stop: asyncio.Event) -> None:
        """Sync the journal and make checkpoints until told to stop."""
        await asyncio.gather(
            self._every(SYNC_SECONDS, "journal", self._sync, stop),
            self._every(self._seconds, "checkpoint", self._checkpoint, stop),
        )

    async def _every(self, seconds: float, name: str, work: Any, stop: asyncio.Event) -> None:
        stopping = asyncio.ensure_future(stop.wait())
        while not (await asyncio.wait([stopping], timeout=seconds))[0]:
            try:
                await work()
            except Exception as error:  # Whatever has failed, the next try may not.
                if name not in self.troubles:
                    self.say(f"the {name} cannot be written: {error}")
                self.troubles[name] = str(error)
            else:
                if self.troubles.pop(name, None):
                    self.say(f"the {name} is written again")

    async def _sync(self) -> None:
        assert self._store.journal
        self._store.journal.flush()
        await asyncio.to_thread(self._store.journal.sync)

    async def _checkpoint(self) -> None:
        n_changes, began = self.n_changes, time.time()
        if n_changes > self._n_saved:
            await asyncio.to_thread(self._store.start_saving(self.job))
            self._n_saved, self.n_checkpoints = n_changes, self.n_checkpoints + 1
        self.saved_at = began

    def close(self) -> None:
        """Save the model, which then needs no journal."""
        self._store.save(self.job)


class _View(Generic[Result]):
    """Something that is worked out from the job, aside, and kept until it is stale."""

    def __init__(self, service: Service, work: Callable[[], Result]) -> None:
        self._service, self._work, self._turn = service, work, asyncio.Lock()
        self._n_changes, self._stale_at = -1, -math.inf

    async def get(self) -> Result:
        async with self._turn:
            n_changes = self._service.n_changes
            # A model that has had few requests changes much with each.
            is_due = time.monotonic() >= self._stale_at or n_changes > 2 * self._n_changes
            if n_changes != self._n_changes and is_due:
                stale_at = time.monotonic() + REFRESH_SECONDS
                self._result: Result = await asyncio.to_thread(aside.start(self._work))
                self._n_changes, self._stale_at = n_changes, stale_at
            return self._result
