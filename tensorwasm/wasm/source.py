"""Turns what the user hands over into a binary module."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import wasmtime

from ..abi.limits import MODULE_BYTES
from ..errors import InvalidModule, Unsupported, UsageError, printable


@runtime_checkable
class WritesWat(Protocol):
    """A Blueprint, which this package does not import."""

    @property
    def wat(self) -> str: ...


Source = str | bytes | bytearray | memoryview | os.PathLike[str] | WritesWat
Flags = str | Sequence[str]  # for the compiler of a source file

MAGIC = b"\0asm"
LANGUAGES = {".c": "C", ".cpp": "C++", ".cc": "C++", ".cxx": "C++", ".zig": "Zig", ".rs": "Rust"}


def read_binary(source: Source, cflags: Flags = ()) -> bytes:
    """`source` is a path, the bytes of a file, or WAT text. Only a source file is known by its name."""
    if isinstance(source, str | os.PathLike) and language_of(source):
        from .toolchains import build  # which a module is spared

        return build(source, cflags)
    if cflags:
        raise UsageError(f"cflags are for a source file, whose name ends in one of {' '.join(LANGUAGES)}")
    content = read_source(source)
    return content if content.startswith(MAGIC) else _assemble(content)


def language_of(source: str | os.PathLike[str]) -> str | None:
    """Of a path that names a source file."""
    if isinstance(source, str) and _is_text(source):
        return None
    suffix = os.path.splitext(source)[1]
    return "C++" if suffix == ".C" else LANGUAGES.get(suffix.lower())  # as compilers have it


def read_source(source: Source) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, WritesWat):
        return source.wat.encode()
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a module is a path, bytes or WAT text, or a Blueprint; not {type(source).__name__}")
    if isinstance(source, str) and _is_text(source):
        return source.encode(errors="replace")
    try:
        with Path(source).open("rb") as file:
            content = file.read(4 * MODULE_BYTES + 1)  # text is wordier than binary; the cap ends endless files
    except (OSError, ValueError) as error:
        raise InvalidModule(f"cannot read {printable(source)}: {getattr(error, 'strerror', error)}") from None
    if len(content) > 4 * MODULE_BYTES:
        raise Unsupported(f"{printable(source)} is larger than the limit of {4 * MODULE_BYTES >> 20} MiB for a file")
    return content


def _is_text(source: str) -> bool:
    looks_like_wat = "\n" in source or source.lstrip("\ufeff \t").startswith(("(", ";;"))
    return looks_like_wat and not os.path.exists(source)


def _assemble(content: bytes) -> bytes:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidModule(
            f"not a Wasm binary, and not UTF-8 text (byte {content[error.start]:#04x} at offset {error.start}); "
            "if it is WAT, save it as UTF-8"
        ) from None
    if not text.strip():
        raise InvalidModule("the module is empty")
    try:
        return bytes(wasmtime.wat2wasm(text))
    except wasmtime.WasmtimeError as error:
        cause, *excerpt = str(error).splitlines()
        place = next((line.split("<anon>:")[1] for line in excerpt if "<anon>:" in line), None)
        where = " at line {}, column {}".format(*place.split(":")) if place else ""
        hint = (
            ""
            if _is_text(text.lstrip().partition("\n")[0])
            else f". A source file's name ends in {' '.join(LANGUAGES)}"
        )
        raise InvalidModule(f"not a Wasm binary, and not valid WAT{where}: {printable(cause):.200}{hint}") from None
