"""The one compilation policy."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel counts no references, and one that allocates does not compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    + bytes([bool(numba.config.BOUNDSCHECK)])  # type: ignore[attr-defined]
).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function for calls from other kernels."""
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A kernel so small or so hot that a call would cost as much as its work."""
    return register_jitable(no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


def entry(function: Callable[..., Any]) -> Any:
    """Compile a function for calls from Python: cached on disk, and run without the GIL."""
    # numba's cache watches only the caller's own file, so the name carries all the others.
    function.__qualname__ += f"_{_SOURCES}"
    compiled = numba.jit(nopython=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # nowhere is writable
        compiled.enable_caching()
    return compiled
