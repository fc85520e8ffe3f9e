"""numba's disk cache, made safe: never stale, and a recompile instead of a crash."""

import contextlib
import hashlib
import pickle
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

_PACKAGE = Path(__file__).parents[1]
# numba watches only an entry's own file, so its name carries a digest of all that it may call.
SOURCES = hashlib.sha256(
    b"".join(
        path.read_bytes()
        for folder in ("core", "inputs", "jit")
        for path in sorted((_PACKAGE / folder).rglob("*.py"))
    )
    + bytes([bool(numba.config.BOUNDSCHECK)])  # type: ignore[attr-defined]
).hexdigest()[:12]


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code would load, and then crash the process."""

    def reduce(self, result: Any) -> Any:
        data = serialize.dumps(super().reduce(result))
        return zlib.crc32(data), data

    def rebuild(self, context: Any, payload: Any) -> Any:
        checksum, data = payload
        return (
            super().rebuild(context, pickle.loads(data)) if zlib.crc32(data) == checksum else None
        )


class _Forgiving(caching.FunctionCache):
    _impl_class = _Checksummed

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return str(signature), codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # damage surfaces in pickle as nearly any exception
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, data)


def attach(dispatcher: Any, variant: str) -> None:
    """Cache a dispatcher's code, unless nowhere is writable."""
    dispatcher.py_func.__qualname__ = f"{dispatcher.py_func.__name__}_{variant}_{SOURCES}"
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Forgiving(dispatcher.py_func)
