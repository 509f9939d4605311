"""The command line. Results go to standard output and everything else to standard error."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from ..errors import Error, TensorWasmWarning, Trap
from ..guest import get_include
from .parser import parse
from .progress import say

FAILED, BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141  # the last two as a shell reports SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    _open_closed_streams()
    try:
        status = _dispatch(sys.argv[1:] if argv is None else argv, owns_process=argv is None)
        sys.stdout.flush()
        return status
    except Trap as trap:
        return _fail(FAILED, "; ".join([f"trap: {trap}", *getattr(trap, "__notes__", ())]))
    except Error as error:
        return _fail(BAD_INPUT, f"error: {error}")
    except MemoryError as error:
        return _fail(BAD_INPUT, f"error: out of memory. {error}".strip())
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:  # files have their own messages, so this is standard output
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain again
        return BROKEN_PIPE if isinstance(error, BrokenPipeError) else _fail(BAD_INPUT, f"error: {error}")


def _open_closed_streams() -> None:
    """Or the next file to be opened would take a standard stream's descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _dispatch(argv: Sequence[str], owns_process: bool) -> int:
    request = parse(argv)
    if request.command == "include":
        print(get_include())
        return 0
    if request.command == "samples":
        from .samples import samples_command

        samples_command(request)
        return 0
    with warnings.catch_warnings():
        warnings.simplefilter("default", TensorWasmWarning)
        warnings.showwarning = _show_warning
        # Imported late, since only running needs NumPy.
        if request.command == "compile":
            with _uncollected() if owns_process else nullcontext():
                from .compile import compile_command

            compile_command(request)
            return 0
        if request.command == "exec":
            with _uncollected() if owns_process else nullcontext():
                from .exec import exec_command

            return exec_command(request, owns_process)
        if request.command == "compare --exec":
            from .compare_exec import compare_exec_command

            return 0 if compare_exec_command(request, owns_process) else FAILED
        if request.command.startswith("profile"):
            from .profile import profile_command, profile_exec_command

            if request.command == "profile --exec":
                return profile_exec_command(request, owns_process)
            profile_command(request)
            return 0
        if request.command == "inspect":
            from .inspect import inspect_command

            inspect_command(request)
            return 0
        if request.command == "features":
            from .features import features_command

            features_command(request)
            return 0
        if request.command == "doctor":
            from .doctor import doctor_command

            return 0 if doctor_command() else BAD_INPUT
        if request.command == "bench":
            from .bench import bench_command

            return 0 if bench_command(request) else FAILED
        from .run import compare_command, run_command

        if request.command == "compare":
            return 0 if compare_command(request) else FAILED
        run_command(request)
        return 0


@contextmanager
def _uncollected() -> Iterator[None]:
    """For imports, which make many objects and no garbage. The collector never walks them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}")


def _fail(status: int, message: str) -> int:
    say(message)
    return status
