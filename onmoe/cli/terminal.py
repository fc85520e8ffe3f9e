"""What is said to the person at the terminal. All but a result goes to standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

from onmoe.report.text import printable

if TYPE_CHECKING:
    from onmoe.runtime.job import Estimator
    from onmoe.runtime.store import Store


def say(message: str) -> None:
    print(f"onmoe: {printable(message)}", file=sys.stderr, flush=True)


def compile_engine(model: "Estimator") -> None:
    """Load a model's kernels, and explain the wait if they are not in numba's cache."""
    import pyarrow
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                say("compiling the engine for this task; later runs reuse it")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        model.engine.compile()
    pyarrow.array([0])  # Its first call imports pandas, which would be timed as learning.


def recover(store: "Store") -> "Estimator | None":
    """The model that is there, if any, and a word on what its journal has added."""
    model = store.load(compile_engine)
    if store.n_recovered or store.n_torn:
        torn = ", which ends in one that was never wholly written" * bool(store.n_torn)
        say(f"took {store.n_recovered:,} requests from the journal{torn}")
    return model


def show(result: dict[str, Any], file: IO[str]) -> None:
    """A run's description, and its scores as a table."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from onmoe.report import results

    (first, *others), *body = results.table(result)
    columns = Column(first, no_wrap=True), *(Column(title, justify="right") for title in others)
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in body:
        grid.add_row(*row)
    print(printable(results.description(result)), end="\n\n", file=file)
    Console(file=file).print(grid)


@contextlib.contextmanager
def progress(total: int | None, stdout_busy: bool) -> Iterator[Callable[..., None]]:
    """Gives a function that shows the rows done and a remark, if a terminal is watching.

    The remark is given as a function, since it may take some work.
    """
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
        yield lambda rows, remark: bar.update(task, completed=rows, description=remark())
