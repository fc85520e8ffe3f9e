"""Everything said to the person at the terminal. It goes to standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from onmoe.report.text import printable


def say(message: str) -> None:
    print(f"onmoe: {printable(message)}", file=sys.stderr, flush=True)


def compile_engine() -> None:
    """Load the kernels, and explain the wait if they are not in numba's cache."""
    import pyarrow
    from numba.core import event

    from onmoe.inputs.dicts import compiled as compiled_run

    class Notice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                say("compiling the engine, which takes about half a minute; later runs reuse it")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        compiled_run()
    pyarrow.array([0])  # Its first call imports pandas, which would be timed as learning.


@contextlib.contextmanager
def progress(total: int | None, stdout_busy: bool) -> Iterator[Callable[[int, str], None]]:
    """Gives a function that shows the rows done and a remark, if a terminal is watching."""
    if not sys.stderr.isatty() or (stdout_busy and sys.stdout.isatty()):
        yield lambda rows, remark: None
        return
    from rich import console, progress

    with progress.Progress(
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,} rows  {task.description}", markup=False),
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda rows, remark: bar.update(task, completed=rows, description=remark)
