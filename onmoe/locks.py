"""One lock a model, held across a fork so that the child never inherits half a row."""

import os
import threading
import weakref
from typing import Any

_living: weakref.WeakSet[Any] = weakref.WeakSet()
_registry = threading.Lock()
_held: list[Any] = []


def new_lock() -> threading.Lock:
    lock = threading.Lock()
    with _registry:
        _living.add(lock)
    return lock


def _acquire_all() -> None:
    _registry.acquire()
    for lock in list(_living):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
