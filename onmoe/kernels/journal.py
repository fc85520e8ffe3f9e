"""The bounded list of recent events."""

from onmoe.kernels.compiler import kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.layout import EVENTS


@kernel
def note(m: Handle, kind: int, subject: int) -> None:
    event = m.events[m.core.events % EVENTS]
    event.row, event.kind, event.subject = m.core.learned, kind, subject
    m.core.events += 1
