"""Lines are read from DWARF, and no damage to it is an error."""

import random
import subprocess
import sys
import time

import pytest

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.diagnostics.libraries import is_library_file, is_library_function
from tensorwasm.source_map import SourceMap, dwarf
from tensorwasm.source_map.loops import loops_of
from tensorwasm.wasm.reader import Reader

from .conftest import SOURCE, at, build


def loops_in(binary, *names):
    source_map = SourceMap(binary)
    functions = [f for f in source_map.declarations.functions if not names or f.name in names]
    return [source_map.loop_place(loop.start) for function in functions for loop in loops_of(binary, function)]


def debug_sections(binary):
    for section in wasm.decode(binary).sections:
        reader = Reader(binary, section.start)
        if section.id == 0 and (name := reader.name()).startswith(".debug_"):
            yield name, reader.position, section.end


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g", "-O3 -msimd128 -gdwarf-5", "-O1 -gline-tables-only"])
def test_a_loop_has_the_line_of_its_keyword(flags):
    places = loops_in(build(flags), "twice", "scale", "total", "rows")
    assert set(map(str, places)) == {at("scale"), at("total"), at("rows"), at("columns")}
    assert all(place.is_users and place.file == "src/app.c" for place in places)


@pytest.mark.parametrize("flags", ["-O2 -g", "-O3 -msimd128 -gdwarf-5", "-O2 -g --target=wasm64"])
def test_an_inlined_library_has_the_line_of_its_call(flags):
    assert set(map(str, loops_in(build(flags), "fills"))) == {at("fill")}
    assert {(str(place), place.is_users) for place in loops_in(build(flags), "printf_core")} == {("algorithm:3", False)}


def test_without_dwarf_a_place_is_a_function_and_an_offset():
    place, *_ = loops_in(build("-O2"), "total")
    assert (str(place), place.line, place.is_users) == (f"total at {place.offset:#x}", None, True)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("_ZN3img4blurEPfi", "img::blur(float*, int)"),
        ("_ZN3img4blur17h0123456789abcdefE", "img::blur"),
        ("_RNvCs1234_3img4blur", "img::blur"),
        ("_Znot mangled", "_Znot mangled"),
    ],
)
def test_names_are_demangled(name, shown):
    module = wasm.load(f'(module (func $f (@name "{name}") unreachable))')
    assert SourceMap(module).place(module.declarations.functions[0].start).function == shown


def test_what_a_module_names_is_escaped():
    place, *_ = loops_in(build(source=SOURCE.replace("src/app.c", r"src/\033[2J\n.c")), "total")
    assert str(place).startswith(r"\x1b[2J\n.c:")


def test_libraries_are_told_from_the_user_s_code():
    files = ["./libc-top-half/musl/src/stdio/vfprintf.c", "/rustc/59807616e/library/core/src/iter/range.rs"]
    assert all(map(is_library_file, [*files, "c/string.zig", "std/mem.zig", "compiler_rt.zig"]))
    assert not is_library_file("/home/me/c/string.zig")
    assert not any(map(is_library_file, ["src/lib.rs", "/home/me/library/core.c", "include/std/pad.h"]))
    names = ["dlmalloc", "void std::__2::sort<int*>(int*, int*)", "<alloc::vec::Vec<T> as core::ops::Drop>::drop"]
    assert all(is_library_function(name, ()) for name in names)
    assert not any(is_library_function(name, ()) for name in ["pad", "__main_argc_argv", "f(std::vector<int>)"])
    assert is_library_function("pad", ["printf_core"])


def test_the_dwarf_of_a_library_alone_imports_no_reader(tmp_path):
    library = SOURCE.replace("src/app.c", "libc-top-half/app.c")
    (tmp_path / "a.wasm").write_bytes(build("-O2 -g -Xclang -main-file-name -Xclang libc-top-half/app.c", library))
    script = "import sys, tensorwasm as tw; tw.compile(sys.argv[1], exports=['total']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.wasm"], check=True, capture_output=True)
    assert b"tensorwasm.source_map" in done.stdout and b"elftools" not in done.stdout and b"demangle" not in done.stdout


@pytest.mark.parametrize("flags", ["-O2 -g", "-O3 -msimd128 -gdwarf-5"])
def test_damage_loses_lines_and_nothing_else(flags):
    binary, rng, outcomes = build(flags), random.Random(0), set()
    for _, start, end in debug_sections(binary):
        for filler in (b"\0", b"\xff", None):
            damaged, first = bytearray(binary), rng.randrange(start, end)
            last = end if filler else min(first + 8, end)
            damaged[first:last] = filler * (last - first) if filler else rng.randbytes(last - first)
            outcomes.add(tuple(map(str, loops_in(bytes(damaged), "fills", "total"))))
    assert len(outcomes) > 2


def test_a_module_with_ruined_dwarf_compiles_and_traps():
    binary = bytearray(build())
    [(start, end)] = [(start, end) for name, start, end in debug_sections(build()) if name == ".debug_abbrev"]
    binary[start:end] = b"\xff" * (end - start)
    with pytest.raises(tw.Trap, match=r"in function divide at offset 0x\w+$"):
        tw.compile(bytes(binary), exports=["divide"]).instantiate("wasmtime").exports.divide(1, 0)


def with_section(binary, name, content):
    """Of two sections with one name, the later is read."""
    body = bytes([len(name)]) + name.encode() + content
    return binary + b"\0" + bytes(len(body) >> shift & 0x7F | (shift < 28) << 7 for shift in range(0, 35, 7)) + body


def test_reading_ends_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(dwarf, "MOST_SECONDS", 0.1)
    endless_number = with_section(build(), ".debug_abbrev", b"\xff" * 4_000_000)
    start = time.monotonic()
    assert not any(place.line for place in loops_in(endless_number))
    assert time.monotonic() - start < 10


def test_a_table_of_countless_empty_files_is_not_read():
    header = b"\5\0\4\0" + bytes(4) + b"\1\1\1\xfb\x0e\1" + b"\0" + b"\xff" * 8 + b"\x7f"
    table = header + b"".join(b"\0\5\2" + address.to_bytes(4, "little") for address in range(500))
    binary = with_section(build(), ".debug_line", len(table).to_bytes(4, "little") + table)
    assert not any(place.line for place in loops_in(binary))
