"""The one compilation policy.

With `NUMBA_DISABLE_JIT=1` nothing is compiled, and `plain.py` stands in for the intrinsics.
"""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import binding as llvm
from numba import types
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    errors,
    ir_utils,
    ssa,
    typed_passes,
    untyped_passes,
)
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

from onmoe.jit import cache, lowering, plain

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
                if "alwaysinline" not in function.attributes:
                    function.attributes.add("noinline")
        self.text = cgutils.normalize_ir_text(str(module))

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
            if (library := self._linking_libraries.pop()) not in linked:
                linked[library] = None
                self._linking_libraries += library._linking_libraries * isinstance(library, _Part)
        parts = [llvm.parse_assembly(part.text) for part in linked if isinstance(part, _Part)]
        for part in parts:
            part.data_layout = self._codegen._data_layout
        # Linking takes time for all that a module has already, so small ones are joined first.
        while len(parts) > 1:
            parts[0].link_in(parts.pop(1))
            parts.append(parts.pop(0))
        for part in parts:
            self._final_module.link_in(part)
        for library in linked:  # numba's own come last, since what is not yet called is dropped
            if not isinstance(library, _Part):
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "internal"
        manager, builder = self._codegen._module_pass_manager(
            opt=2, loop_vectorize=False, slp_vectorize=False
        )
        manager.run(self._final_module, builder)
        self._finalize_final_module()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(compiler_machinery.FunctionPass):
    """From bytecode to typed code, without the analyses that only reference counts need.

    It lets a kernel return a view, which is safe since none allocates.
    """

    _name = "onmoe_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.func_ir = ssa.reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        state.typemap, state.return_type, state.calltypes, _ = typed_passes.type_inference_stage(
            lowering.remembering_typer(),
            state.targetctx,
            state.func_ir,
            state.args,
            state.return_type,
        )
        state.func_ir = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
        if state.library is None:
            state.library = _Whole(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        return True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "onmoe_lowering"
    lowering_class = lowering.Lower


class _Compiler(compiler.CompilerBase):
    """Only the passes that kernels need."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler_machinery.PassManager("onmoe")
        for step in (
            *(untyped_passes.TranslateByteCode, untyped_passes.FixupArgs),
            *(_Typing, _Lowering, typed_passes.NoPythonBackend),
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
        return plain.entry(function)
    dispatcher = numba.jit(nogil=not holding_gil, pipeline_class=_Compiler, **_OPTIONS)(function)
    cache.attach(dispatcher, variant)
    return dispatcher


def direct(dispatcher: Any, *arguments: Any) -> Callable[..., Any]:
    """An entry for arguments of these types, without numba's dispatch, which costs a cheap row."""
    if PLAIN:
        return dispatcher
    was_collecting = gc.isenabled()
    gc.disable()  # it would scan numba's growing heap again and again, for a fifth of the time
    try:
        return dispatcher.compile(arguments)
    finally:
        if was_collecting:
            gc.enable()
