"""The errors and warnings that users see. Their fields are attributes, so they pickle."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

_EXPORTS_LISTED = 20
_OUR_FILES = (os.path.dirname(__file__) + os.sep, contextlib.__file__)  # contextlib runs our context managers


class Error(Exception):
    """The base of every TensorWasm error."""


class InvalidModule(Error):
    """The input is not a valid module."""


class BuildError(InvalidModule):
    """A source file could not be built. The message has what its compiler wrote."""


class Unsupported(Error):
    """The module is valid, but needs a feature that is missing or passes a stated limit."""

    def __init__(self, message: str, function: str | None = None, offset: int | None = None) -> None:
        super().__init__(message)
        self.function = function
        self.offset = offset
        self.source: str | None = None

    def __str__(self) -> str:
        return f"{self.args[0]}{_place(self.function, self.offset, self.source)}"


class UsageError(Error, ValueError, TypeError):
    """An argument or option is wrong."""


class MissingExport(UsageError, AttributeError, KeyError):
    """The module has no export of that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # a KeyError would quote it


class DeviceError(Error):
    """A device is missing, full, or refused a request."""


class OutOfMemory(DeviceError):
    """The device has less memory free than was asked for."""


class Trap(Error):
    """The module trapped. `block` and `thread` are set in a launch, `element` in a map, and `source` by DWARF."""

    def __init__(
        self,
        kind: str,
        function: str | None = None,
        offset: int | None = None,
        block: tuple[int, int, int] | None = None,
        thread: tuple[int, int, int] | None = None,
        element: int | None = None,
        source: str | None = None,
    ) -> None:
        super().__init__(kind)
        self.kind = kind
        self.function = function
        self.offset = offset
        self.block = block
        self.thread = thread
        self.element = element
        self.source = source

    def __str__(self) -> str:
        text = f"{self.kind}{_place(self.function, self.offset, self.source)}"
        if self.block is not None:
            text += f", block {self.block}, thread {self.thread}"
        if self.element is not None:
            text += f", element {self.element}"
        return text


class Exit(Trap):
    """The module ended itself through WASI, with this exit `status`."""

    def __init__(self, status: int) -> None:
        super().__init__("exit")
        self.args = (status,)
        self.status = status

    def __str__(self) -> str:
        return f"the module exited with status {self.status}"


class TensorWasmWarning(UserWarning):
    """Something works, but maybe not as the user expects."""


def warn(message: str) -> None:
    """Issues a warning from the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FILES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TensorWasmWarning, stacklevel=level)


def missing_export(name: Any, signatures: Mapping[str, object]) -> MissingExport:
    """An error that shows the functions that are there."""
    lines = [f"  {printable(export)}{signature}" for export, signature in signatures.items()]
    if len(lines) > _EXPORTS_LISTED:
        lines[_EXPORTS_LISTED:] = [f"  and {len(lines) - _EXPORTS_LISTED} more"]
    listing = "\n".join(["the functions are:", *lines]) if lines else "the module exports no function"
    return MissingExport(f"no function is exported as '{printable(name)}'; {listing}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: Any) -> str:
    """Escapes whatever could steer a terminal or break a line. Every name from a module is shown through this."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text))


def _place(function: str | None, offset: int | None, source: str | None) -> str:
    in_function = "" if function is None else f" in function {printable(function)}"
    return in_function + ("" if offset is None else f" at offset {offset:#x}") + (f" ({source})" if source else "")
