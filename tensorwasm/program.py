"""`compile`, and the compiled program that it gives."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from . import wasm
from .abi.manifest import Manifest
from .diagnostics.places import Places, demangled
from .errors import Unsupported, UsageError, missing_export, warn
from .options import Options
from .support import cache
from .support.collector import collecting_seldom
from .wasm.source import MAGIC, read_source

if TYPE_CHECKING:
    from . import ir
    from .abi.wasi import Wasi
    from .diagnostics.remarks import Remark
    from .runtime.imports.linking import Imports
    from .runtime.instance import Instance
    from .runtime.machine import Linkage, Machine

Pass = Callable[["ir.Module"], Any]

REACTOR_ENTRY = "_initialize"
RUN_TIME_OPTIONS = ("timeout", "memory", "max_memory", "heap_size")


@dataclass(frozen=True)
class Program:
    """PTX and what a host needs to run it. `module` is the Wasm that it came from, if that is at hand."""

    ptx: str = field(repr=False)
    manifest: Manifest = field(repr=False)
    options: Options
    module: wasm.Module | None = field(default=None, repr=False)

    @functools.cached_property
    def source_map(self) -> Places:
        """Stored PTX knows the lines of its own instructions and loops only."""
        from .source_map import SourceMap

        return SourceMap(self.module) if self.module else self.manifest.places

    def remarks(self, export: str | None = None) -> list[Remark]:
        """What became of each loop under one export, or under all. The user's loops come before those of libraries."""
        from .diagnostics.remarks import remarks_of

        functions = self.manifest.exported_functions()
        if export is not None and export not in functions:
            raise missing_export(export, {name: function.shown_signature for name, function in functions.items()})
        return remarks_of(self.manifest, functions.values() if export is None else [functions[export]])

    def instantiate(
        self,
        device: str | None = None,
        imports: Imports | None = None,
        memory: str | None = None,
        profile: bool = False,
        seed: int = 0,
        wasi: Wasi | None = None,
    ) -> Instance:
        """Runs the start function, and a reactor's `_initialize`. `profile` keeps a timeline of each run."""
        return instantiate(self, device, imports, memory, profile, seed, wasi)


def instantiate(
    program: Program,
    device: str | None,
    imports: Imports | None,
    memory: str | None = None,
    profile: bool = False,
    seed: int = 0,
    wasi: Wasi | None = None,
    prepare: Callable[[Machine], Machine] | None = None,
) -> Instance:
    """`prepare` sees the machine before any code has run on it, and gives the one that the instance is to use."""
    # The runtime needs NumPy, which compiling does not.
    from .runtime.devices import resolve_memory
    from .runtime.imports.linking import link_compiled
    from .runtime.instance import Instance

    if not isinstance(seed, numbers.Integral):
        raise UsageError(f"a seed is an integer, not {seed!r:.60}")
    linkage = link_compiled(program.manifest, {} if imports is None else imports, program.options, wasi)
    memory = resolve_memory(memory or program.options.memory)
    machine = _machine(program, choose_device(device), linkage, memory, profile, int(seed))
    try:
        if prepare:
            machine = prepare(machine)
        instance = Instance(program.manifest, machine, program.options.heap_size)  # host functions may need it now
        _start_up(machine, program.manifest)
    except BaseException:
        machine.close()  # or the traceback would hold its memory
        raise
    return instance


def _machine(program: Program, device: str, linkage: Linkage, memory: str, profile: bool, seed: int) -> Machine:
    if device == "wasmtime":
        from .reference.machine import WasmtimeMachine

        if program.module is None:
            raise UsageError("wasmtime runs Wasm, not PTX; give it the module, or choose the device cuda or sim")
        return WasmtimeMachine(program.module, program.manifest, linkage)

    from .runtime.devices import open_device
    from .runtime.ptx_machine import PtxMachine

    ptx = program.manifest.for_loading(program.ptx)
    opened = open_device(device, memory, profile, seed, program.manifest.arch)
    try:
        return PtxMachine(ptx, program.manifest, opened, linkage)
    except BaseException:
        opened.close()
        raise


def _start_up(machine: Machine, manifest: Manifest) -> None:
    if manifest.declarations.start is not None:
        machine.call(manifest.declarations.start, ())
    initialize = manifest.exported_functions().get(REACTOR_ENTRY)
    if initialize and initialize.call and not initialize.signature.params:
        machine.call(initialize.index, ())


def compile(
    source: wasm.Source | ir.Module,
    arch: str = Options.arch,
    *,
    passes: Sequence[Pass] = (),
    cflags: wasm.Flags = (),
    **options: Any,
) -> Program:
    """Compiles a path, the bytes of a file, WAT text, a Blueprint or IR. Each of `passes` runs after lowering."""
    if not isinstance(source, str | bytes | os.PathLike):  # these may be in the cache, and need no compiler
        from . import ir

        if isinstance(source, ir.Module):
            if cflags:
                raise UsageError("cflags are for a source file, and this is IR")
            return _compile_ir(source, Options.of(arch=arch, **options), passes)
    return compile_module(wasm.load(source, cflags), Options.of(arch=arch, **options), passes)


def _compile_ir(module: ir.Module, options: Options, passes: Sequence[Pass]) -> Program:
    from . import pipeline

    compiled = pipeline.build(pipeline.checked_copy(module), options, passes)
    for warning in compiled.warnings:
        warn(warning)
    return Program(compiled.ptx, compiled.manifest, options)


def compile_module(module: wasm.Module, options: Options, passes: Sequence[Pass] = ()) -> Program:
    if not isinstance(passes, Sequence) or not all(map(callable, passes)):
        raise UsageError(f"passes is a list of functions that take the IR module, not {passes!r}")
    options = _with_needed_exports(module, options)
    path = None if passes else cache.path_for(module.binary, options)  # nothing identifies what a pass does
    if path and (cached := cache.read(path)):
        ptx, manifest, warnings = cached.ptx, Manifest.from_ptx(cached.ptx), cached.warnings
    else:
        from . import pipeline  # a hit saves importing the compiler too
        from .source_map import SourceMap

        source_map = SourceMap(module)
        try:
            with collecting_seldom():
                lowered = pipeline.lower_module(module, None if passes else options.exports)  # a pass sees everything
                compiled = pipeline.build(lowered, options, passes, source_map=source_map)
                del lowered  # or the collection that is now due would walk it and keep it
        except Unsupported as refusal:
            refusal.function = refusal.function and demangled(refusal.function)
            refusal.source = source_map.place(refusal.offset).source if refusal.offset else None
            raise
        ptx, manifest, warnings = compiled.ptx, compiled.manifest, compiled.warnings
        if path:
            cache.write(path, cache.Cached(ptx, warnings))
    for warning in warnings:
        warn(warning)
    # A pass may put quite another module in its place, and then this Wasm is no reference for it.
    same = not passes or manifest.declarations.functions == module.declarations.functions
    return Program(ptx, manifest, options, module if same else None)


def compile_for_export(
    module: wasm.Module, export: str, device: str, options: Mapping[str, Any], passes: Sequence[Pass] = ()
) -> Program:
    """Compiles only what one run needs, for the device's own architecture if it has one."""
    from .runtime.devices import native_arch

    defaults = {"arch": native_arch(device) or Options.arch, "exports": [export]}
    return compile_module(module, Options.of(**defaults | dict(options)), passes)


def load(
    source: wasm.Source,
    *,
    timeout: float | None = None,
    memory: str | None = None,
    max_memory: int | str | None = None,
    heap_size: int | str | None = None,
) -> Program:
    """The program in PTX that `compile` wrote: a path, bytes or text. Options replace those that it has."""
    content = read_source(source)
    if content.startswith(MAGIC):
        raise UsageError("load takes PTX, and this is Wasm; give it to compile")
    options = Options.of(timeout=timeout, memory=memory, max_memory=max_memory, heap_size=heap_size)
    return load_ptx(content.decode("utf-8-sig", errors="replace"), options)


def load_ptx(ptx: str, options: Options) -> Program:
    manifest = Manifest.from_ptx(ptx)
    manifest.check_complete(ptx)
    if options.timeout is not None and manifest.timeout is None:
        raise UsageError("this PTX does not watch the clock; to use a timeout, compile it with one")
    kept = {name: getattr(manifest, name) for name in RUN_TIME_OPTIONS if getattr(options, name) is None}
    return Program(ptx, manifest, replace(options, arch=manifest.arch, fast_math=manifest.fast_math, **kept))


def choose_device(name: str | None) -> str:
    """Resolves the name, and says so where "auto" settles for the simulator."""
    from .runtime.devices import is_auto, resolve_device, why_no_gpu

    device = resolve_device(name)
    if device == "sim" and is_auto(name):
        warn(f"running on the simulator (sim), as there is no GPU: {why_no_gpu()}")
    return device


def _with_needed_exports(module: wasm.Module, options: Options) -> Options:
    """Checks a choice of exports, and keeps the one that `instantiate` calls."""
    if options.exports is None:
        return options
    signatures = module.declarations.exported_signatures()
    for name in options.exports:
        if name not in signatures:
            raise missing_export(name, signatures)
    needed = [REACTOR_ENTRY] if REACTOR_ENTRY in signatures else []
    return replace(options, exports=tuple(dict.fromkeys([*options.exports, *needed])))
