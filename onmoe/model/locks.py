"""Locks that are held across a fork so that the child never inherits half a row."""

import contextlib
import itertools
import os
import threading
import weakref
from typing import Any

_living: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_registry = threading.Lock()
_held: list[Any] = []
NO_LOCK: Any = contextlib.nullcontext()


def new_lock() -> threading.Lock:
    lock = threading.Lock()
    with _registry:
        _living[next(_numbers)] = lock
    return lock


def _acquire_all() -> None:
    _registry.acquire()
    for lock in list(_living.values()):  # in the order that they were made, as a model takes them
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
