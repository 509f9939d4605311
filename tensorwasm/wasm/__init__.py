"""From a file, bytes or text to a validated and decoded module."""

from __future__ import annotations

from .decoder import decode
from .launch_hints import with_launch_hints
from .module import Module
from .source import Flags, Source, read_binary
from .validation import validate

__all__ = ["Flags", "Module", "Source", "decode", "load", "read_binary", "with_launch_hints"]


def load(source: Source, cflags: Flags = ()) -> Module:
    binary = read_binary(source, cflags)
    validate(binary)
    return with_launch_hints(decode(binary))
