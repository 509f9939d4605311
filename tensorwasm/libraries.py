"""Tells the libraries that come with a language from the user's code, by a file's path or a function's name."""

from __future__ import annotations

import functools
import re

_FOLDERS = (
    r"^/usr/include|sysroot/include|include/(c\+\+|wasm(32|64)-[\w-]+)|lib(64)?/clang",  # system headers
    r"libc-(top|bottom)-half|wasi-libc|dlmalloc/(src|include)|compiler[-_](rt|builtins)|libcxx(abi)?|libunwind",
    r"system/lib|emscripten/system",
    r"^/rustc|^/rust/deps|rustlib/src|\.cargo/registry|library/(core|alloc|std|panic_abort|backtrace)/src",
    r"lib/(zig/)?(std|compiler_rt|libc)|lib/zig|~lib",  # Zig and AssemblyScript
)
_FILE = rf"(^|/)(({'|'.join(_FOLDERS)})/|tensorwasm\.(h|rs)$|lib/(c|compiler_rt|ubsan_rt)\.zig$)"

# Of libc, only the functions that have loops matter here.
_LIBC = (
    r"(dl|em)?(malloc|calloc|realloc|free|memalign)|dispose_chunk|prepend_alloc|try_realloc_chunk|internal_memalign",
    r"w?mem(cpy|move|set|cmp|r?chr|mem)|bcmp|stpn?cpy|(str|wcs)(n?(len|cpy|cat|cmp|casecmp)|r?chr|chrnul|c?spn|str|tok)",
    r"v?(f|s|sn|d)?i?(printf|scanf)|printf_core|fmt_(fp|u|x|o)|pop_arg|getint|pad|(dec|hex)float|scanexp",
    r"f(write|read|puts|gets|flush|close|open)|getdelim|getenv|ato(i|l|ll)|strtox|qsort|bsearch|trinkle|sift",
    r"fmod[fl]?|remquo[fl]?|scalbn[fl]?|frexp[fl]?|s?rand(om)?|mbrtowc|wcrtomb",
)
_NAMESPACES = r"(std|core|alloc|dlmalloc|hashbrown|compiler_builtins|__rustc|__cxxabiv1)::"
_FUNCTION = (
    rf"({'|'.join(_LIBC)})$|__(?!main_|original_main)|~lib/|operator (new|delete)"
    rf"|(<[&*]?(mut |const )?|[^(<]* )?{_NAMESPACES}"  # after a Rust impl's bracket, or a C++ result type
    rf"|<([iuf]\d+|[iu]size|str|char|bool|&?(mut )?\[?[A-Z]\]?) as {_NAMESPACES}"
    r"|(runtime|fmt|compiler_rt|Io)\."  # Go and Zig
)
_LONGEST = 1000  # characters that are looked at


@functools.lru_cache(4096)
def is_library_file(path: str) -> bool:
    return bool(re.search(_FILE, path[:_LONGEST]))


def is_library_function(demangled_name: str) -> bool:
    return bool(re.match(_FUNCTION, demangled_name[:_LONGEST]))
