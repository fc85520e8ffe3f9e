"""The one compilation policy.

With `NUMBA_DISABLE_JIT=1` nothing is compiled, and `plain.py` stands in for the intrinsics.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding as llvm
from numba import types
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    errors,
    ir,
    typed_passes,
    untyped_passes,
)
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

from onmoe.jit import cache

Function = TypeVar("Function", bound=Callable[..., Any])
PLAIN = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

# Without numba's runtime a kernel counts no references, and one that allocates does not compile.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _Part(codegen.JITCodeLibrary):
    """Code that only runs as part of an entry, which links and optimises all of it once.

    numba would do both at every level of the call tree, which takes many times as long.
    """

    def add_ir_module(self, module: Any) -> None:
        # Loops here are short and already vectorised; unrolling them costs more than it saves.
        for function in module.functions:
            if function.blocks:
                function.attributes.add("optsize")
        self._final_module = llvm.parse_assembly(cgutils.normalize_ir_text(str(module)))
        self._final_module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _Whole(codegen.JITCodeLibrary):
    """An entry with all its parts."""

    def finalize(self) -> None:
        own = {
            function.name
            for function in self._final_module.functions
            if not function.is_declaration
        }
        linked: dict[Any, None] = {}
        while self._linking_libraries:
            library = self._linking_libraries.pop()
            if library not in linked:
                linked[library] = None
                is_part = isinstance(library, _Part)
                module = library._final_module if is_part else library._get_module_for_linking()
                self._final_module.link_in(module, preserve=True)
                self._linking_libraries += library._linking_libraries * is_part
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "internal"
        manager, builder = self._codegen._module_pass_manager(
            opt=2, loop_vectorize=False, slp_vectorize=False
        )
        manager.run(self._final_module, builder)
        self._finalize_final_module()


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


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(compiler_machinery.FunctionPass):
    """Type inference that lets a kernel return a view, which is safe since none allocates."""

    _name = "onmoe_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.typemap, state.return_type, state.calltypes, _ = typed_passes.type_inference_stage(
            state.typingctx, state.targetctx, state.func_ir, state.args, state.return_type
        )
        if state.library is None:
            state.library = _Whole(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        return True


class _Compiler(compiler.CompilerBase):
    """Only the passes that kernels need."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler_machinery.PassManager("onmoe")
        for step in (
            *(
                untyped_passes.TranslateByteCode,
                untyped_passes.FixupArgs,
                untyped_passes.IRProcessing,
            ),
            *(untyped_passes.ReconstructSSA, _Typing, typed_passes.PreLowerStripPhis),
            *(_NoNegativeIndices, typed_passes.IRLegalization),
            *(typed_passes.NativeLowering, typed_passes.NoPythonBackend),
        ):
            passes.add_pass(step)
        passes.finalize()
        self.state.type_annotation = None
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
        try:
            return compiler.compile_extra(
                typing, target, function, arguments, None, flags, {}, library, _Compiler
            )
        except errors.NumbaError as error:  # numba would retry it at every level of the call tree
            raise TypeError(f"{function.__module__}.{function.__name__}: {error}") from None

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


def entry(function: Callable[..., Any], variant: str = "", holding_gil: bool = False) -> Any:
    """Compile a function for calls from Python, and cache it on disk under this variant's name."""
    if PLAIN:
        return np.errstate(all="ignore")(function)
    dispatcher = numba.jit(nogil=not holding_gil, pipeline_class=_Compiler, **_OPTIONS)(function)
    cache.attach(dispatcher, variant)
    return dispatcher


def direct(dispatcher: Any, *arguments: Any) -> Callable[..., Any]:
    """An entry for arguments of these types, without numba's dispatch, which costs a cheap row."""
    return dispatcher if PLAIN else dispatcher.compile(arguments)
