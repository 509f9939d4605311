"""The custom section in which a blueprint says how a plain call should launch its kernel.

It travels in the binary, so whatever keeps or hashes the bytes keeps the hint. As with any custom section, one that
makes no sense is ignored.
"""

from __future__ import annotations

import struct

from ..support.records import changed
from .module import Module

_NAME = b"tensorwasm.launch"
_HEADER = bytes([len(_NAME)]) + _NAME
_RECORD = struct.Struct("<4I")


def custom_section(function: int, blocks: int, threads: int, per_block: int) -> tuple[bytes, bytes]:
    """Its name and content. See `declarations.Function.launch_hint`."""
    return _NAME, _RECORD.pack(function, blocks, threads, per_block)


def with_launch_hints(module: Module) -> Module:
    functions = list(module.declarations.functions)
    for section in module.sections:
        fits = section.id == 0 and section.end - section.start == len(_HEADER) + _RECORD.size
        if fits and module.binary.startswith(_HEADER, section.start):
            index, *hint = _RECORD.unpack_from(module.binary, section.start + len(_HEADER))
            if index < len(functions) and all(hint) and functions[index].signature.params[:1] == ("i32",):
                functions[index] = changed(functions[index], launch_hint=tuple(hint))
    return changed(module, declarations=changed(module.declarations, functions=tuple(functions)))
