"""Reading the input, and writing outputs so that a failure leaves what was there."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UsageError, printable
from ..wasm.source import language_of, read_source
from .progress import show_progress

if TYPE_CHECKING:
    from ..program import Program

STANDARD_STREAM = "-"

_PTX_START = re.compile(rb"(\xef\xbb\xbf)?\s*(//|\.version)")


def read_input(request: Namespace) -> bytes:
    """A source file is built, and gives its module."""
    name = request.input
    if language_of(Path(name)):
        from ..wasm.toolchains import build

        with show_progress("building; a library's first use is slow"):
            return build(Path(name), " ".join(request.cflags))
    if request.cflags:
        raise UsageError(f"--cflags is for a source file, and {printable(name)} is not named as one")
    return sys.stdin.buffer.read() if name == STANDARD_STREAM else read_source(Path(name))


def ptx_in(content: bytes) -> str | None:
    """WAT may mention anything in a comment, but cannot start as PTX does."""
    if not _PTX_START.match(content):
        return None
    from ..abi.manifest import Manifest  # which `exec` is spared, as it is the rest of the compiler

    text = content.decode("utf-8-sig", errors="replace")
    return text if Manifest.is_in(text) or ".target" in text else None


def load_saved(ptx: str, options: Mapping[str, Any]) -> Program:
    from ..program import RUN_TIME_OPTIONS, load

    if late := [name for name in options if name not in RUN_TIME_OPTIONS]:
        raise UsageError(f"this PTX is already compiled; give --{late[0].replace('_', '-')} to `tensorwasm compile`")
    return load(ptx.encode(), **options)


def check_writable(path: str | None, source: str, what: str) -> None:
    """Better now than when a long run has ended."""
    if path:
        refuse_to_overwrite(path, source)
        if not os.path.isdir(os.path.dirname(path) or ".") or os.path.isdir(path):
            raise UsageError(f"cannot write {what} to {printable(path)}")


def refuse_to_overwrite(output: str, input_: str) -> None:
    if STANDARD_STREAM not in (output, input_) and os.path.exists(output) and os.path.samefile(output, input_):
        raise UsageError(f"the output would overwrite the input, {printable(input_)}")


def write_file(name: str | Path, content: bytes) -> None:
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device cannot be replaced
            Path(name).write_bytes(content)
        else:
            _replace(Path(os.path.realpath(name)), content)
    except OSError as error:
        raise UsageError(f"cannot write {printable(name)}: {error.strerror}") from None


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".tensorwasm-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(content)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
