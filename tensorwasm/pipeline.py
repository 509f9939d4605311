"""The compiler, from end to end: lower, run the passes in order, emit, and describe the result in a manifest."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from . import frontend, ir, wasm
from ._version import __version__
from .abi import emscripten, traps, wasi
from .abi.declarations import ValueType
from .abi.manifest import PROTOCOL, CompiledFunction, Entry, LoopRemark, Manifest, Parameter, Request
from .analysis.calls import CallGraph
from .checks import prove_launches
from .diagnostics.places import Places
from .errors import InvalidModule, Unsupported, UsageError, printable
from .frontend.imports import MODULE as CUSTOM_OPS
from .ir import ops
from .ir.builder import copy_function
from .ir.cfg import sort_blocks
from .loops import explain_loops, judge_alone, parallelise_loops
from .loops.remarks import serial_exports
from .options import Options
from .passes.addresses import add_slow_paths
from .passes.casts import select_guarded_casts
from .passes.entries import make_entries
from .passes.equalities import restore_indices
from .passes.extremes import simplify_extremes
from .passes.grouping import group_checks
from .passes.inline import inline_calls
from .passes.lower.atomics import lower_atomics
from .passes.lower.collectives import check_whole_warps, lower_collectives
from .passes.lower.dispatch import dispatch_indirect_calls
from .passes.lower.fragments import lower_fragments
from .passes.lower.globals import lower_globals, privatise_globals
from .passes.lower.handles import resolve_handles
from .passes.lower.manual import resolve_manual_queries
from .passes.lower.matmul import lower_matmuls
from .passes.lower.panic_entry import make_panic_entry
from .passes.lower.recursion import remove_recursion
from .passes.lower.resumable import make_resumable
from .passes.lower.shared import place_shared_areas
from .passes.lower.storage import lower_storage
from .passes.lower.thread_storage import set_up_threads
from .passes.nans import canonicalise_nans
from .passes.neighbours import share_pointers
from .passes.offloading import prepare_for_offloading
from .passes.pointees import describe_parameters
from .passes.polling import add_polls
from .passes.predicates import combine_conditions, drop_repeated_branches, resolve_selects, split_selects
from .passes.scalars import split_vectors
from .passes.scheduling import hoist_consumers, schedule_loads
from .passes.simplify import simplify, simplify_all
from .passes.sinking import sink_common_values
from .passes.spaces import trace_spaces
from .passes.stack import find_stack_pointer, size_stacks
from .passes.state import KERNEL_REMARK, Compilation, FunctionRemark
from .passes.termination import classify_loops, make_loops_counted
from .passes.unrolling import unroll_short_loops
from .ptx import emitter
from .support.collector import collecting_seldom
from .support.records import Record, changed

if TYPE_CHECKING:
    from .blueprint import Blueprint

Pass = Callable[[ir.Module], Any]

PASSES = (
    # Find the whole program, and the ways to run it.
    dispatch_indirect_calls,
    simplify_extremes,
    find_stack_pointer,
    make_entries,
    size_stacks,
    inline_calls,
    simplify_all,
    sink_common_values,
    unroll_short_loops,
    combine_conditions,
    split_selects,
    resolve_selects,
    drop_repeated_branches,
    restore_indices,
    select_guarded_casts,
    split_vectors,
    hoist_consumers,
    # Work out where things live.
    privatise_globals,
    place_shared_areas,
    resolve_manual_queries,
    resolve_handles,
    trace_spaces,
    classify_loops,
    prove_launches,
    canonicalise_nans,
    parallelise_loops,
    prepare_for_offloading,
    # Replace what PTX has no instruction for.
    lower_matmuls,
    lower_collectives,
    lower_fragments,
    lower_atomics,
    lower_globals,
    lower_storage,
    make_loops_counted,
    add_polls,
    check_whole_warps,
    # Reshape control flow: no recursion, and serial code that can stop for the host.
    make_panic_entry,
    remove_recursion,
    make_resumable,
    set_up_threads,
    group_checks,
    share_pointers,
    schedule_loads,
    add_slow_paths,
    simplify_all,
)


class Compiled(Record):
    ptx: str
    manifest: Manifest
    warnings: tuple[str, ...]


def lower(source: wasm.Source) -> ir.Module:
    """The IR of a path, the bytes of a file, WAT text or a Blueprint."""
    return lower_module(wasm.load(source))


@collecting_seldom()
def lower_module(source: wasm.Module, exports: Sequence[str] | None = None) -> ir.Module:
    """With `exports`, the IR is only good for compiling those."""
    module = frontend.lower_module(source, exports)
    for function in module.functions.values():
        simplify(function)
    return module


def parameters_of(source: wasm.Module, export: str) -> tuple[Parameter, ...]:
    """For an export that is not compiled. It lowers only the functions that the parameters reach."""
    from .source_map import SourceMap

    module = frontend.declare_module(source)
    functions = list(module.functions.values())

    def lower_one(function: ir.Function) -> None:
        frontend.lower_function(source, module, functions, function)
        simplify(function)

    return next(iter(describe_parameters(module, [export], SourceMap(source), lower_one).values()), ())


def emit(
    module: ir.Module | Blueprint, arch: str = Options.arch, *, passes: Sequence[Pass] = (), **options: Any
) -> str:
    """The rest of the pipeline: PTX text, with its manifest. The module is left as it was."""
    from .blueprint import Blueprint  # compiling a file does not need it

    if not isinstance(module, ir.Module | Blueprint):
        raise UsageError(f"emit takes a Blueprint, or the IR that lower or parse_ir gives, not {module!r:.60}")
    lowered = lower(module) if isinstance(module, Blueprint) else checked_copy(module)
    return build(lowered, Options.of(arch=arch, **options), passes).ptx


def checked_copy(module: ir.Module, after: str | None = None) -> ir.Module:
    """A copy of a user's module, which the passes may use up."""
    _admit(module, after)
    functions = {name: copy_function(function, name) for name, function in module.functions.items()}
    return ir.Module(module.declarations, functions)


def _admit(module: ir.Module, after: str | None) -> None:
    """Checks IR that a user has held, and puts its blocks in the order that the passes expect."""
    try:
        ir.verify(module, after)
    except (AttributeError, TypeError) as error:
        blame = f" after the pass {after}" if after else ""
        raise InvalidModule(f"invalid IR{blame}: a part of it is of the wrong class ({error})") from error
    if module.entries():
        raise UsageError("this IR is from the middle of the pipeline; only IR as it is after lowering can be compiled")
    for function in module.functions.values():
        sort_blocks(function)


def run_user_passes(module: ir.Module, passes: Sequence[Pass]) -> ir.Module:
    """Each changes the module in place, or returns another to take its place."""
    if not isinstance(passes, Sequence) or not all(map(callable, passes)):
        raise UsageError(f"passes is a list of functions that take the IR module, not {passes!r}")
    for user_pass in passes:
        name = _name_of(user_pass)
        try:
            result = user_pass(module)
        except Exception as error:
            error.add_note(f"raised in the pass {name}")
            raise
        if isinstance(result, str):
            raise UsageError(f"the pass {name} returned text; return the module that parse_ir makes of it")
        if isinstance(result, ir.Module) and result is not module:
            module = checked_copy(result, after=name)
        else:
            _admit(module, after=name)
    return module


def _name_of(user_pass: Pass) -> str:
    named = user_pass.func if isinstance(user_pass, functools.partial) else user_pass
    return getattr(named, "__name__", type(named).__name__)


def pass_names() -> list[str]:
    """In order, from lowering on. A pass that runs again is numbered: `simplify_all.2`."""
    names = ["lower", *(run.__name__ for run in PASSES)]
    return [f"{name}.{n + 1}" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]


def stages(module: ir.Module, options: Options) -> Iterator[str]:
    """Runs the passes on the module one by one, and yields the name of each once its result is verified."""
    return _run_passes(Compilation(module, options), verify=True)


def _run_passes(c: Compilation, verify: bool) -> Iterator[str]:
    for name, run in zip(pass_names(), (None, *PASSES), strict=True):
        if run:
            run(c)
        if verify:
            ir.verify(c.module, after=name)
        yield name


@collecting_seldom()
def build(
    module: ir.Module,
    options: Options,
    passes: Sequence[Pass] = (),
    verify: bool = False,
    source_map: Places | None = None,
) -> Compiled:
    """Uses the module up. With `verify`, the IR is checked after each pass."""
    module = run_user_passes(module, passes)
    is_same = source_map and source_map.declarations.functions == module.declarations.functions  # after those passes
    places = source_map if is_same else None
    parameters = describe_parameters(module, options.exports, places)
    c = Compilation(module, options, places)
    code = {inst.offset for inst in module.insts() if inst.offset is not None}
    for _ in _run_passes(c, verify):
        pass
    serial = list(serial_exports(c))
    if serial and options.require_parallel:
        raise Unsupported(f"--require-parallel was given, and {serial[0]}")
    in_calls, in_kernels = _trapping_imports(c, "call"), _trapping_imports(c, "launch")
    emitted = emitter.emit_module(module, options)
    manifest = _with_lines(changed(_describe(c, emitted, parameters), trapping_imports=in_calls), c.places, code)
    comments = [f"// Written by TensorWasm {__version__}", manifest.to_comment()]
    return Compiled("\n".join([*comments, "", emitted.ptx]), manifest, (*_warnings(manifest, in_kernels), *serial))


@collecting_seldom()
def judge_loops(module: ir.Module, options: Options, is_at: Callable[[int], bool]) -> list[LoopRemark]:
    """What `build` would say of the loops at those offsets, in a fraction of its time. Uses the module up."""
    return judge_alone(_before_parallelising(module, options), is_at)


def schedule_text(module: ir.Module, options: Options) -> str:
    """Each function's schedule tree, with the dependence graph of each loop. Uses the module up."""
    return explain_loops(_before_parallelising(module, options))


def _before_parallelising(module: ir.Module, options: Options) -> Compilation:
    c = Compilation(module, options)
    for run in PASSES[: PASSES.index(parallelise_loops)]:
        run(c)
    return c


def _describe(c: Compilation, emitted: emitter.Emitted, parameters: Mapping[int, tuple[Parameter, ...]]) -> Manifest:
    declarations = c.module.declarations

    def entry(function: ir.Function) -> Entry:
        params = _wasm_types(param.type for param in function.params)
        traits = function.traits
        sizes = traits.shared_bytes, traits.warp_shared_bytes, traits.scratch_bytes
        return Entry(function.name, emitted.ambients[function.name], params, *sizes, traits.shares_pointers)

    def compiled(index: int, functions: list[ir.Function]) -> CompiledFunction:
        by_role: dict[str, Any] = {}
        for function in functions:
            if function.name in c.launch_tests:
                by_role |= {"proven": entry(function), "launch_test": c.launch_tests[function.name]}
            else:
                by_role[function.traits.role] = entry(function)
        remark = c.remarks.get(index, FunctionRemark(KERNEL_REMARK, ()))
        return CompiledFunction(
            index,
            declarations.functions[index].signature,
            **by_role,
            no_map_reason=c.no_map_reasons.get(index),
            stack_bytes=max(function.traits.stack_bytes for function in functions),
            verdict=remark.summary,
            loops=remark.loops,
            prologue=c.prologues.get(index),
            parameters=parameters.get(index, ()),
        )

    def request(op: ops.HostRequest, offset: int | None) -> Request:
        functions = [c.module.functions[name] for name in op.entries]
        kind = cast(Any, op.kind)
        entries = tuple(map(entry, functions))
        loop_launch = c.loop_launches[op.index] if op.kind == "loop" else None
        return Request(kind, _wasm_types(op.params), offset, op.index, entries, loop_launch)

    by_index: dict[int, list[ir.Function]] = {}
    for function in c.entries("call", "launch", "map"):
        if function.traits.index is not None:  # the panic entry belongs to a request
            by_index.setdefault(function.traits.index, []).append(function)
    return Manifest(
        c.options.arch,
        declarations,
        tuple(compiled(*item) for item in by_index.items()),
        tuple(request(*item) for item in c.requests),
        emitted.traps,
        context_bytes=emitted.context_bytes,
        stack_pointer=c.stack_pointer,
        globals_offset=c.layout.globals,
        timeout=c.options.timeout and float(c.options.timeout),
        memory=c.options.memory,
        max_memory=c.options.max_memory and int(c.options.max_memory),
        fast_math=c.options.fast_math,
        tf32=c.options.tf32,
        reads_memory_size=c.reads_memory_size,
        matmuls=tuple(c.matmuls),
        heap_size=c.options.heap_size,
        protocol=PROTOCOL,
    )


def _with_lines(manifest: Manifest, places: Places, code: Iterable[int]) -> Manifest:
    loops = [offset for f in manifest.functions for loop in f.loops for offset in (loop.offset, *loop.copies)]
    loops += [request.offset for request in manifest.requests if request.kind == "loop"]
    return changed(manifest, lines=places.lines_for(code, filter(None, loops)))


def _wasm_types(types: Iterable[object]) -> tuple[ValueType, ...]:
    return tuple(cast(ValueType, str(type)) for type in types)


def _trapping_imports(c: Compilation, role: str) -> tuple[int, ...]:
    """Those whose calls are traps under the entries of one role. For "call", that takes IR text of an older release."""
    kinds = {
        index: traps.unresolved_import(function.imported.module, function.imported.name)
        for index, function in enumerate(c.module.declarations.functions)
        if function.imported and function.imported.module != CUSTOM_OPS
    }
    functions = CallGraph(c.module, c.entries(role)).functions if kinds else []
    raised = {inst.op.kind for f in functions for inst in f.insts() if isinstance(inst.op, ops.Trap | ops.TrapIf)}
    return tuple(index for index, kind in kinds.items() if kind in raised)


def _warnings(manifest: Manifest, trapping_in_kernels: Sequence[int]) -> Iterator[str]:
    yield from (f"{matmul.name}: {matmul.note}" for matmul in manifest.matmuls if matmul.note)
    functions = manifest.declarations.functions
    called = sorted({request.index for request in manifest.requests if request.kind == "import"})
    wanting = [i for i in called if not (wasi.is_function(functions[i]) or emscripten.heap_import(functions[i]))]
    for problem, indices in (
        ("a call of these imports traps unless a host function is supplied", wanting),
        ("a kernel cannot call the host, so it traps if it reaches these imports", trapping_in_kernels),
        ("this IR has traps in place of these imports; lower the module again", manifest.trapping_imports),
    ):
        sources = filter(None, (functions[index].imported for index in indices))
        if names := dict.fromkeys(printable(f"{source.module}.{source.name}") for source in sources):
            yield f"{problem}: {', '.join(names)}"
