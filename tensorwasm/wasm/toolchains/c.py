"""Builds C and C++, with the clang and the linker inside Zig.

Each file is compiled to an object first, because the symbols say how to link: whether there is a `main`, which
functions to export, and which libraries are needed. Zig builds a library from source when it is first used, which
takes long, so a module that needs none is linked without it.

clang's own driver never links here. It would run any `wasm-opt` that is on the path, and old releases of that delete
`atomic.fence`.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...guest import get_include
from .. import writer
from ..decoder import EXPORT, decode_sections
from ..source import language_of
from . import zig
from .job import LIBRARY_STACK_BYTES, PROGRAM_STACK_BYTES, Inputs, Job, Toolchain, prerequisites
from .objects import Symbols, read_symbols

_TARGET = "--target=wasm32-wasi"
_FLAGS = (
    *("-O3", "-g", "-msimd128", "-ffp-contract=off"),
    *("-matomics", "-mbulk-memory"),  # or clang turns atomics into plain loads and stores
    # LLVM would vectorise a loop over these with an exit at each NaN, which hides the loop's count.
    *(f"-fno-builtin-{name}" for name in ("fmax", "fmaxf", "fmin", "fminf")),
    "-fconvergent-functions",  # a function that calls a barrier must not be copied into a branch
    *("-UNDEBUG", "-fno-sanitize=undefined", "-Wno-date-time"),  # where Zig's defaults are not clang's
)
_CPP_FLAGS = ("-fno-exceptions", "-fno-threadsafe-statics")  # Zig's libc++ for Wasm has neither
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_FOLDER_FLAGS = ("-I", "-iquote", "-isystem")
_MAINS = {"main", "__main_argc_argv", "__main_void", "__original_main"}  # what clang may make of `main`
_FROM_LIBCPP = re.compile(r"_Z|__cxa_(?!atexit)|__dynamic_cast")
_GLOBAL_CPP_FUNCTION = re.compile(r"_Z(\d+)(.*)")  # the length of its name, then that and the parameters' types


class _Flags(NamedTuple):
    """The user's, by where they go."""

    compiler: list[str]
    linker: list[str]
    sources: list[str]


def _build(job: Job) -> Inputs | None:
    flags = _sorted_flags(job.flags)
    sources = [job.source, *flags.sources]
    objects = [job.scratch / f"{number}-{Path(source).stem}.o" for number, source in enumerate(sources)]
    for source, object_ in zip(sources, objects, strict=True):
        driver = ["c++", "-x", "c++", *_CPP_FLAGS] if language_of(source) == "C++" else ["cc"]
        outputs = ["-o", str(object_), "-MD", "-MT", "object", "-MF", str(object_.with_suffix(".d"))]
        zig.run(job, *driver, _TARGET, *_FLAGS, *flags.compiler, "-I", get_include(), "-c", source, *outputs)
    symbols = [read_symbols(job.product(object_)) for object_ in objects]
    # Only `_start` runs a program's constructors, so a function that was called without it could not rely on them.
    needs_start = _is_program(symbols) and any(found.has_constructors for found in symbols)
    exports = {} if symbols[0].marks_exports or needs_start else _export_names(symbols[0].functions)
    _link(job, objects, symbols, list(exports), flags.linker)
    job.module.write_bytes(_with_exports_renamed(job.product(job.module), exports))
    return _inputs(flags, [file for object_ in objects for file in prerequisites(object_.with_suffix(".d"))])


def _sorted_flags(given: Sequence[str]) -> _Flags:
    flags, words = _Flags([], [], []), iter(given)
    for word in words:
        if word in (*_FOLDER_FLAGS, "-D", "-L", "-l"):
            word += next(words, "")
        if word == "-include":
            flags.compiler.extend([word, next(words, "")])
        elif word == "-lm":
            continue  # it is part of libc
        elif word.startswith(("-Wl,", "-L", "-l")) or (not word.startswith("-") and word.endswith((".o", ".a"))):
            flags.linker.append(word)
        elif not word.startswith("-") and language_of(word) in ("C", "C++"):
            flags.sources.append(word)
        else:
            flags.compiler.append(word)
    return flags


def _export_names(functions: Sequence[str]) -> dict[str, str]:
    """By symbol. Of C++, only functions outside classes and namespaces count, and overloads keep their symbols."""
    names = {}
    for symbol in functions:
        if mangled := _GLOBAL_CPP_FUNCTION.fullmatch(symbol):
            names[symbol] = mangled[2].encode()[: int(mangled[1])].decode()
        elif not symbol.startswith("_Z") and symbol not in _MAINS:
            names[symbol] = symbol
    uses = Counter(names.values())
    return {symbol: name if uses[name] == 1 else symbol for symbol, name in names.items()}


def _is_program(symbols: list[Symbols]) -> bool:
    return any(_MAINS & found.defined for found in symbols)


def _link(job: Job, objects: list[Path], symbols: list[Symbols], exports: list[str], flags: list[str]) -> None:
    defined = {name for found in symbols for name in found.defined}
    needed = {name for found in symbols for name in found.needed} - defined
    is_program = _is_program(symbols)
    stack = f"stack-size={PROGRAM_STACK_BYTES if is_program else LIBRARY_STACK_BYTES}"
    options = ["-z", stack, *(f"--export={symbol}" for symbol in exports)]
    if is_program or needed or flags or any(found.has_constructors for found in symbols):
        driver = "c++" if any(map(_FROM_LIBCPP.match, needed)) else "cc"
        model = f"-mexec-model={'command' if is_program else 'reactor'}"
        # The libraries are built with the flags of this step, so these never vary.
        passed_on = ",".join(["-Wl", *options])
        zig.run(job, driver, _TARGET, "-O2", "-g", model, passed_on, *objects, *flags, "-o", job.module)
    else:
        zig.run(job, "wasm-ld", "--no-entry", "--stack-first", *options, *objects, "-o", job.module)


def _with_exports_renamed(binary: bytes, names: Mapping[str, str]) -> bytes:
    """Debug information counts from the start of the code, so it is still right if the sections before that shrink."""
    module = decode_sections(binary, [EXPORT])
    [section] = [section for section in module.sections if section.id == EXPORT]
    exports = writer.vector(
        writer.extern(names.get(export.name, export.name), export.kind) + writer.unsigned(export.index)
        for export in module.declarations.exports
    )
    return binary[: section.header] + bytes([EXPORT]) + writer.sized(exports) + binary[section.end :]


def _inputs(flags: _Flags, read: list[str]) -> Inputs | None:
    linked = [flag for flag in flags.linker if not flag.startswith("-")]
    if any(flag.startswith(("-L", "-Wl,@", "@")) for flag in flags.compiler + flags.linker):
        return None  # nothing lists the libraries that the linker found, or the flags in a file
    own = str(zig.executable().parent)  # its headers change only with the compiler
    files = [file for file in dict.fromkeys(read) if not file.startswith(own)]
    folders = {os.path.dirname(file) for file in files}
    folders |= {flag.removeprefix(name) for flag in flags.compiler for name in _FOLDER_FLAGS if flag.startswith(name)}
    rivals = {os.path.join(folder, os.path.basename(file)) for folder in folders for file in read}
    return Inputs(files + linked, _SEARCH_VARIABLES, sorted(rivals.difference(files)))


TOOLCHAIN = Toolchain(zig.identify, _build)
