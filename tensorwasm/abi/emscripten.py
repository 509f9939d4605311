"""The imports of Emscripten's runtime that need no JavaScript."""

from __future__ import annotations

from typing import Literal

from .declarations import Function, Signature

HeapImport = Literal["resize", "size", "max", "notify"]

_COPIES = ("emscripten_memcpy_big", "emscripten_memcpy_js", "_emscripten_memcpy_js", "_emscripten_memcpy_big")


def is_memory_copy(function: Function) -> bool:
    """Whether it is an import that means `memory.copy`. Older releases have it give its first argument back."""
    source, signature = function.imported, function.signature
    if not source or source.module != "env" or source.name not in _COPIES:
        return False
    return signature.params == ("i32",) * 3 and signature.results in ((), ("i32",))


def heap_import(function: Function) -> HeapImport | None:
    """What it does, if it is an import by which `malloc` measures or grows the heap."""
    if not function.imported or function.imported.module != "env":
        return None
    for size in ("i32", "i64"):
        known: dict[tuple[str, Signature], HeapImport] = {
            ("emscripten_resize_heap", Signature((size,), ("i32",))): "resize",
            ("emscripten_get_heap_size", Signature((), (size,))): "size",
            ("emscripten_get_heap_max", Signature((), (size,))): "max",
            ("emscripten_notify_memory_growth", Signature((size,), ())): "notify",
        }
        if kind := known.get((function.imported.name.removeprefix("_"), function.signature)):
            return kind
    return None
