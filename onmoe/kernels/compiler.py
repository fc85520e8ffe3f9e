"""The one compilation policy."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import codegen, compiler, compiler_machinery, ir, typed_passes
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel counts no references, and one that allocates does not compile.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    + bytes([bool(numba.config.BOUNDSCHECK)])  # type: ignore[attr-defined]
).hexdigest()[:12]


class _Part(codegen.JITCodeLibrary):
    """Code that only runs as part of an entry.

    numba would optimise it and emit machine code at every level of the call tree, which triples
    the first compilation.
    """

    def add_ir_module(self, module: Any) -> None:
        # Loops here are short and already vectorised; unrolling them costs more than it saves.
        for function in module.functions:
            if function.blocks:
                function.attributes.add("optsize")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.Tuple([_unsigned(part) for part in index.types])
    return types.uintp if isinstance(index, types.Integer) else index


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _NoNegativeIndices(compiler_machinery.FunctionPass):
    """Index arrays as unsigned: testing every index for Python's `a[-1]` doubles a row's cost."""

    _name = "onmoe_no_negative_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            indexes = isinstance(node, ir.SetItem) or getattr(node, "op", None) == "getitem"
            if indexes and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=(array, _unsigned(index), *value))
        return True


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_NoNegativeIndices, typed_passes.NoPythonSupportedFeatureValidation)
        passes.finalize()
        return [passes]


def _widest(kind: Any) -> Any:
    """One compilation serves constants and integers of every width."""
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def kernel(function: Function, inline: bool = False) -> Function:
    """Let other kernels call a function. From Python it stays the plain function."""

    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), _OPTIONS)
        flags.no_compile = flags.no_cpython_wrapper = True
        flags.forceinline = inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Part(target.codegen(), function.__qualname__)
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, _Compiler
        )

    def typer(*arguments: Any) -> Any:
        return compiled(tuple(map(_widest, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, arguments)

    typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def inlined(function: Function) -> Function:
    """A kernel so small or so hot that a call would cost as much as its work."""
    return kernel(function, inline=True)


def entry(function: Callable[..., Any] | None = None, holding_gil: bool = False) -> Any:
    """Compile a function for calls from Python, and cache it on disk."""
    if function is None:
        return functools.partial(entry, holding_gil=holding_gil)
    # numba's cache watches only the caller's own file, so the name carries all the others.
    function.__qualname__ += f"_{_SOURCES}"
    compiled = numba.jit(nogil=not holding_gil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # nowhere is writable
        compiled.enable_caching()
    return compiled
