"""The one compilation policy."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel counts no references, and one that allocates does not compile.
_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    + bytes([bool(numba.config.BOUNDSCHECK)])  # type: ignore[attr-defined]
).hexdigest()[:12]


class _Part(codegen.JITCodeLibrary):
    """Code that only runs as part of an entry.

    numba would optimise it and emit machine code at every level of the call tree, which triples
    the first compilation.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def kernel(function: Function, inline: bool = False) -> Function:
    """Let other kernels call a function. From Python it stays the plain function."""

    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), _OPTIONS)
        flags.no_compile = flags.no_cpython_wrapper = True
        flags.forceinline = inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Part(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    def typer(*arguments: Any) -> Any:
        return compiled(tuple(map(numba.types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, arguments)

    typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(call)
    return function


def inlined(function: Function) -> Function:
    """A kernel so small or so hot that a call would cost as much as its work."""
    return kernel(function, inline=True)


def entry(function: Callable[..., Any]) -> Any:
    """Compile a function for calls from Python: cached on disk, and run without the GIL."""
    # numba's cache watches only the caller's own file, so the name carries all the others.
    function.__qualname__ += f"_{_SOURCES}"
    compiled = numba.jit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # nowhere is writable
        compiled.enable_caching()
    return compiled
