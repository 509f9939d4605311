"""The imports of Emscripten's runtime that need no JavaScript."""

from __future__ import annotations

from .declarations import Function

_COPIES = ("emscripten_memcpy_big", "emscripten_memcpy_js", "_emscripten_memcpy_js", "_emscripten_memcpy_big")


def is_memory_copy(function: Function) -> bool:
    """Whether it is an import that means `memory.copy`. Older releases have it give its first argument back."""
    source, signature = function.imported, function.signature
    if not source or source.module != "env" or source.name not in _COPIES:
        return False
    return signature.params == ("i32",) * 3 and signature.results in ((), ("i32",))
