"""Runs a whole WASI program twice, once in some other way and once under plain wasmtime, and compares what each did.

Each side gets its own copy of the folders, the same standard input, and the same clock and random bytes.
"""

from __future__ import annotations

import filecmp
import itertools
import os
import random
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

import wasmtime

from .. import wasm
from ..abi import traps, wasi
from ..abi.emscripten import heap_import
from ..errors import Exit, Trap, UsageError, printable
from ..wasm.trap_codes import kind_in, kind_of
from .report import Mismatch, Report

_MOST_COPIED_BYTES = 1 << 30
_TICK_NANOSECONDS = 1_000_000
_FAULT = 21  # WASI's errno for a bad address
_REAL_TIME = 0  # WASI's clock for the time of day
_SHOWN_BYTES = 40

Answers = Callable[[wasmtime.Linker], None]
# It runs the program, and gives its exit status or raises its trap.
Runner = Callable[[wasi.Wasi, wasi.Streams, Answers], int]


@dataclass
class _Run:
    folder: Path  # has its streams, and the copies of the folders by number
    status: int | None = None
    trap: Trap | None = None

    @property
    def ending(self) -> str:
        return f"trap: {self.trap.kind}" if self.trap else f"exit status {self.status}"


def compare_program(report: Report, ours: Runner, plain: Runner, given: wasi.Wasi, stdin: bytes, scratch: Path) -> None:
    """The user's folders are left as they are. Their copies go in `scratch`, which is an empty folder."""
    check_size(given)
    seed, start = random.getrandbits(64), time.time_ns()
    runs = [_Run(scratch / name) for name in ("ours", "plain")]
    for run, runner in zip(runs, (ours, plain), strict=True):
        copies = copy_folders(run.folder, given)
        (run.folder / "stdin").write_bytes(stdin)
        streams = wasi.Streams(*(str(run.folder / name) for name in ("stdin", "stdout", "stderr")))
        try:
            run.status = runner(copies, streams, _same_answers(seed, start))
        except Trap as trap:
            run.trap = trap
    _judge(report, runs[0], runs[1], list(given.dirs.values()))


def check_size(given: wasi.Wasi) -> None:
    for folder in given.dirs:
        paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
        if any(total > _MOST_COPIED_BYTES for total in itertools.accumulate(os.lstat(path).st_size for path in paths)):
            raise UsageError(
                f"wasmtime needs a copy of {printable(folder)}, which holds over 1 GiB; give a smaller folder"
            )


def copy_folders(scratch: Path, given: wasi.Wasi) -> wasi.Wasi:
    """Into a new folder. Gives the same WASI, with the copies in place of the originals."""

    def unwanted(parent: str, names: list[str]) -> list[str]:
        """Pipes and sockets, and the scratch folder itself, which may lie inside."""
        paths = {name: Path(parent, name) for name in names}
        is_plain = {name: path.is_symlink() or path.is_file() or path.is_dir() for name, path in paths.items()}
        return [name for name in names if not is_plain[name] or paths[name].resolve() == scratch.parent.resolve()]

    scratch.mkdir()
    try:
        for number, folder in enumerate(given.dirs):
            shutil.copytree(folder, scratch / str(number), symlinks=True, ignore=unwanted)
    except OSError as error:
        raise UsageError(f"cannot copy {printable(folder)} for wasmtime: {printable(error):.300}") from None
    return replace(given, dirs={scratch / str(number): seen_as for number, seen_as in enumerate(given.dirs.values())})


def _same_answers(seed: int, start: int) -> Answers:
    """The clock advances by a millisecond each time that it is read.

    All but the time of day start at zero, as wasmtime's do, so that a sleep until some time on them ends.
    """
    source, ticks = random.Random(seed), itertools.count(_TICK_NANOSECONDS, _TICK_NANOSECONDS)
    i32, i64 = wasmtime.ValType.i32(), wasmtime.ValType.i64()

    def write(caller: wasmtime.Caller, address: int, size: int, make: Callable[[int], bytes]) -> int:
        memory, address, size = caller.get("memory"), address % 2**32, size % 2**32
        if not isinstance(memory, wasmtime.Memory) or address + size > memory.data_len(caller):
            return _FAULT
        if size:
            memory.write(caller, make(size), address)
        return 0

    def clock(caller: wasmtime.Caller, which: int, _precision: int, address: int) -> int:
        origin = start if which == _REAL_TIME else 0
        return write(caller, address, 8, lambda size: (origin + next(ticks)).to_bytes(size, "little"))

    def draw(caller: wasmtime.Caller, address: int, size: int) -> int:
        return write(caller, address, size, source.randbytes)

    def define(linker: wasmtime.Linker) -> None:
        for module in wasi.MODULES:
            linker.define_func(module, "clock_time_get", wasmtime.FuncType([i32, i64, i32], [i32]), clock, True)
            linker.define_func(module, "random_get", wasmtime.FuncType([i32, i32], [i32]), draw, True)

    return define


def _judge(report: Report, ours: _Run, plain: _Run, folders: list[str]) -> None:
    report.trap = ours.trap
    if ours.ending != plain.ending:
        report.mismatches.append(Mismatch("the end", ours.ending, plain.ending))
    elif ours.trap and ours.trap.kind.startswith(traps.UNRESOLVED_IMPORT):
        report.faults.append(f"both sides only stopped at an import that was not supplied: {ours.trap}")
    elif ours.trap and ours.trap.kind in (traps.TIMEOUT, traps.STACK_EXHAUSTED):
        report.notes.append("output and files were not compared: the two sides reach this limit at different points")
        return
    places = {"standard output": "stdout", "standard error": "stderr"}
    for number, seen_as in enumerate(folders):
        names = sorted({name for run in (ours, plain) for name in _walk(run.folder / str(number))})
        places |= {f"the file {printable(os.path.join(seen_as, name))}": f"{number}/{name}" for name in names}
    for where, name in places.items():
        report.mismatches += _differences(where, ours.folder / name, plain.folder / name)


def _walk(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in (*folders, *files))


def _differences(where: str, ours: Path, plain: Path) -> list[Mismatch]:
    kinds = [_kind(path) for path in (ours, plain)]
    if kinds[0] != kinds[1]:
        return [Mismatch(where, kinds[0], kinds[1])]
    if kinds[0] != "a file" or filecmp.cmp(ours, plain, shallow=False):
        return []
    left, right = ours.read_bytes(), plain.read_bytes()
    at = next((i for i, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1]), None)
    at = min(len(left), len(right)) if at is None else at
    shown = [repr(content[at : at + _SHOWN_BYTES])[1:] if at < len(content) else "its end" for content in (left, right)]
    return [Mismatch(f"{where}, from byte {at:,}", shown[0], shown[1])]


def _kind(path: Path) -> str:
    if path.is_symlink():
        return f"a link to {printable(os.readlink(path))}"
    return "a file" if path.is_file() else "a folder" if path.is_dir() else "missing"


def _exit(status: int) -> None:
    """wasmtime's own refuses a status from 126 up."""
    raise Exit(status)


def plain_runner(
    binary: bytes, timeout: float | None, max_memory: int | None, define_custom_ops: Callable[..., None]
) -> Runner:
    """The module as it is, with wasmtime's defaults but for canonical NaNs."""

    def run(given: wasi.Wasi, streams: wasi.Streams, answers: Answers) -> int:
        config = wasmtime.Config()
        config.cranelift_nan_canonicalization = config.wasm_relaxed_simd_deterministic = config.shared_memory = True
        config.epoch_interruption = timeout is not None
        store = wasmtime.Store(engine := wasmtime.Engine(config))
        if max_memory is not None:
            store.set_limits(memory_size=max_memory)
        module, linker = wasmtime.Module(store.engine, binary), wasmtime.Linker(store.engine)
        store.set_wasi(wasi.configure(given, streams))
        wasi.define(linker, store)
        for name in wasi.MODULES:
            linker.define_func(name, "proc_exit", wasmtime.FuncType([wasmtime.ValType.i32()], []), _exit)
        answers(linker)
        declarations = wasm.decode(binary).declarations
        for function in declarations.functions:
            if function.imported and heap_import(function) == "notify":
                type_ = wasmtime.FuncType([wasmtime.ValType.i32()], [])
                linker.define_func(function.imported.module, function.imported.name, type_, lambda _: None)
        if any(function.imported and function.imported.module == "tensorwasm" for function in declarations.functions):
            define_custom_ops(linker, store, module)
        linker.define_unknown_imports_as_traps(module)
        store.set_epoch_deadline(1)
        outcome: Future[int] = Future()

        def work() -> None:
            try:
                outcome.set_result(_run_to_its_end(binary, linker, store, module))
            except BaseException as error:
                outcome.set_exception(error)

        # A new epoch stops Wasm code, but not a sleep in WASI, so the thread is not waited for.
        threading.Thread(target=work, name="plain wasmtime", daemon=True).start()
        try:
            return outcome.result(timeout and min(timeout, threading.TIMEOUT_MAX))
        except TimeoutError:
            raise Trap(traps.TIMEOUT) from None
        finally:
            engine.increment_epoch()

    return run


def _run_to_its_end(binary: bytes, linker: wasmtime.Linker, store: wasmtime.Store, module: wasmtime.Module) -> int:
    try:
        exports = linker.instantiate(store, module).exports(store)
        for name in ("_initialize", "" if "" in exports else "_start"):
            if isinstance(entry := exports.get(name), wasmtime.Func):
                entry(store)
        return 0
    except Exit as ending:
        return ending.status
    except wasmtime.Trap as trap:
        raise Trap(kind_in(binary, trap)) from None
    except wasmtime.WasmtimeError as error:
        raise Trap(kind_of(error)) from None
    finally:
        store.close()  # which closes its files
