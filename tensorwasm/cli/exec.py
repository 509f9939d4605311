"""`tensorwasm exec`."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from .. import wasm
from ..abi import traps
from ..abi.wasi import Wasi
from ..errors import Trap, UsageError, printable
from ..hosted.command import Command
from ..hosted.settings import Settings
from .files import check_writable, ptx_in, read_input, write_file
from .progress import say

TRAPPED, INTERRUPTED = 134, 130  # as a shell reports SIGABRT and SIGINT

_T = TypeVar("_T")
_SIGNAL_SECONDS = 0.05  # a signal that comes just as a wait begins does not end it
_STACK_BYTES = 16 << 20  # for wasmtime's own limit, and the compiler below the deepest frame


def wasi_of(request: Namespace) -> Wasi:
    env = {}
    for text in request.env:
        name, equals, value = text.partition("=")
        if equals or name in os.environ:
            env[name] = value if equals else os.environ[name]
    dirs: dict[str | os.PathLike[str], str] = {}
    for text in request.dir:
        folder, separator, seen_as = text.partition("::")
        if folder in dirs:  # it may be given under two names
            folder = os.path.join(folder, *["."] * len(dirs))
        dirs[folder] = seen_as if separator else text
    return Wasi([Path(request.input).name, *request.args], env, dirs)


def read_program(request: Namespace) -> bytes:
    content = read_input(request)
    if ptx_in(content) is not None:
        raise UsageError(f"{printable(request.input)} is PTX; a hosted program needs its Wasm module")
    return wasm.read_binary(content)


def read_all_input(request: Namespace, binary: bytes) -> bytes:
    """For a program that is to run more than once."""
    reads = b"fd_read" in binary and request.input != "-" and not sys.stdin.isatty()
    return sys.stdin.buffer.read() if reads else b""


def check_report(request: Namespace) -> None:
    check_writable(request.report, request.input, "the report")


def write_report(request: Namespace, report: dict[str, Any] | None) -> None:
    if request.report and report:
        write_file(request.report, (json.dumps(report, indent=1) + "\n").encode())


def exec_command(request: Namespace, owns_process: bool) -> int:
    options = request.options
    settings = Settings(request.device, wasi_of(request), request.offload, request.exact_nans, request.seed, options)
    binary = read_program(request)
    check_report(request)
    sys.stdout.flush()
    if not owns_process:
        with contextlib.closing(Command(binary, settings, "timeout" in options, bool(request.report))) as command:
            return _run(command, request)

    # For wasmtime to be interruptible would slow every loop, so a timeout ends the whole process, as Ctrl-C does.
    untimed = replace(settings, options={name: value for name, value in options.items() if name != "timeout"})
    try:
        command = in_thread(lambda: Command(binary, untimed, False, bool(request.report)))
        status = in_thread(lambda: _run(command, request), options.get("timeout"))
    except TimeoutError:
        say(f"trap: {traps.TIMEOUT}")
        status = TRAPPED
    except KeyboardInterrupt:
        status = INTERRUPTED
    leave(status)  # which does not wait for a compile that is under way


def in_thread(work: Callable[[], _T], timeout: float | None = None) -> _T:
    """Python cannot take a signal on a thread that is running Wasm, so this one only waits, and takes Ctrl-C."""
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=run, name="wasmtime", daemon=True).start()
    deadline = time.monotonic() + (timeout or math.inf)
    while not outcome.done() and (left := deadline - time.monotonic()) > 0:
        wait([outcome], min(left, _SIGNAL_SECONDS))
    return outcome.result(0)


def with_scratch(work: Callable[[Path], _T], owns_process: bool) -> _T:
    """Gives it an empty folder, which is removed even after Ctrl-C."""
    import tempfile  # which a plain exec is spared

    try:
        with tempfile.TemporaryDirectory(prefix="tensorwasm-", ignore_cleanup_errors=True) as scratch:
            return in_thread(lambda: work(Path(scratch))) if owns_process else work(Path(scratch))
    except KeyboardInterrupt:
        if owns_process:
            leave(INTERRUPTED)
        raise


def _run(command: Command, request: Namespace) -> int:
    try:
        status = command.run()
    except Trap as trap:
        say(f"trap: {trap}")
        status = TRAPPED
    write_report(request, command.report())
    return status


def leave(status: int) -> NoReturn:
    """Ends the process, whatever its other threads are doing."""
    sys.stderr.flush()
    os._exit(status)
