"""Tells the libraries that come with a language from the user's code, by a file's path or a function's name."""

from __future__ import annotations

import functools
import re
from collections.abc import Container

_FOLDERS = (
    r"^/usr/include|sysroot/include|include/(c\+\+|wasm(32|64)-[\w-]+)|lib(64)?/clang",  # system headers
    r"libc-(top|bottom)-half|wasi-libc|dlmalloc/(src|include)|compiler[-_](rt|builtins)|libcxx(abi)?|libunwind",
    r"system/lib|emscripten/system",
    r"^/rustc|^/rust/deps|rustlib/src|\.cargo/registry|library/(core|alloc|std|panic_abort|backtrace)/src",
    r"lib/(zig/)?(std|compiler_rt|libc)|lib/zig|ziglang/lib|~lib",  # Zig and AssemblyScript
)
_FILES = (
    r"tensorwasm\.(h|rs)",
    r"lib/(c|compiler_rt|ubsan_rt)\.zig|[0-9a-f]{32}/builtin\.zig",
    r"^(std/.*|(c|compiler_rt)(/.*)?)\.zig",  # in Zig's own builds of its libraries. A user's Zig has absolute paths
)
_FILE = rf"(^|/)(({'|'.join(_FOLDERS)})/|({'|'.join(_FILES)})$)"

# Names are only needed for functions that have loops, or call others that do.
_ALLOCATORS = (
    r"(dl|em)?(malloc|calloc|realloc|free|memalign)|dispose_chunk|prepend_alloc|try_realloc_chunk|internal_memalign",
    r".*dlmalloc.*|c\.malloc\..*|heap\.\w+Allocator\..*|~lib/rt/.*|operator (new|delete).*",
)
_SERVICES = (
    r"v?(f|s|sn|d)?i?(printf|scanf)|printf_core|fmt_(fp|u|x|o)|pop_arg|(dec|hex)float|scanexp|perror|puts|putchar",
    r"f(write|read|puts|putc|gets|flush|close|open)|getdelim|getenv|ato(i|l|ll|f)|strto(x|d|f|u?ll?)|exit",
    r"fmod[fl]?|remquo[fl]?|scalbn[fl]?|frexp[fl]?|s?random|mbrtowc|wcrtomb",
    r"__(stdio|wasi|fwritex|towrite|toread|ofl|rem_pio2|(int|float)scan|shgetc|cxa_|funcs_on_exit|small_|vfprintf).*",
    r"__(rust|rdl_|wasm_call_|[a-z]+[sdt][if]\d$).*",
    r"(runtime|fmt|compiler_rt|Io)\..*",  # Go and Zig
)
_STRINGS = (
    r"(__)?w?mem(cpy|move|set|cmp|r?chr|mem)|bcmp|compiler_builtins::mem::.*",
    r"(__)?(stpn?cpy|(str|wcs)(n?(len|cpy|cat|cmp|casecmp)|r?chr|chrnul|c?spn|str|tok))",
)
_OTHERS = r"(__)?qsort(_r)?|trinkle|bsearch|~lib/.*"
_NAMESPACE = r"(std|core|alloc|hashbrown|compiler_builtins|__cxxabiv1)::"
_IN_NAMESPACE = (
    rf"(<[&*]?(mut |const )?|[^(<]* )?{_NAMESPACE}.*",  # after a Rust impl's bracket, or a C++ result type
    rf"<([iuf]\d+|[iu]size|str|char|bool|&?(mut )?\[?[A-Z]\]?) as {_NAMESPACE}.*",
)
_SERVICE_IN_NAMESPACE = r"::(fmt|io|rt|sys|env|panicking|raw_vec)::|stream|stdinbuf|stdoutbuf|ios_base|locale|num_put"
# A user may well choose these names too, so each is only libc's beside the function that calls it.
_HELPERS = {"pad": "printf_core", "getint": "printf_core", "out": "printf_core", "sift": "trinkle", "cycle": "trinkle"}
_LONGEST = 1000  # characters that are looked at


@functools.lru_cache(4096)
def is_library_file(path: str) -> bool:
    return bool(re.search(_FILE, path[:_LONGEST]))


def is_library_function(name: str, all_names: Container[str]) -> bool:
    """The name is demangled, as it is for the functions below."""
    if name in _HELPERS:
        return _HELPERS[name] in all_names
    return _is_one_of(name, *_ALLOCATORS, *_SERVICES, *_STRINGS, _OTHERS, *_IN_NAMESPACE)


def is_allocator(name: str) -> bool:
    return _is_one_of(name, *_ALLOCATORS)


def is_string_function(name: str) -> bool:
    return _is_one_of(name, *_STRINGS)


def is_sort(name: str) -> bool:
    return bool(re.search(r"sort|^(trinkle|sift|cycle)$", name[:_LONGEST]))


def is_service(name: str) -> bool:
    """Of a library's function: it prints, allocates or computes one number. A sort's work grows with the data."""
    return _is_one_of(name, *_ALLOCATORS, *_SERVICES) or bool(re.search(_SERVICE_IN_NAMESPACE, name[:_LONGEST]))


def _is_one_of(name: str, *patterns: str) -> bool:
    return bool(re.fullmatch("|".join(patterns), name[:_LONGEST]))
