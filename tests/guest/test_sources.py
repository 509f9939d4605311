"""Source files, wherever a module is taken. A test that has Zig build a library, or Zig code, is marked slow."""

import os
import re
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.cli import main
from tensorwasm.wasm import toolchains
from tensorwasm.wasm.toolchains.job import Job

from .. import tools

SCALE = "void scale(int n, float *x) { for (int i = 0; i < n; i++) x[i] *= FACTOR; }\n"
SCALE_IN = {
    "c": f"#define FACTOR 3\n{SCALE}",
    "cpp": f"constexpr float FACTOR = 3;\n{SCALE}",
    "zig": "export fn scale(n: u32, x: [*]f32) void {\n    for (x[0..n]) |*v| v.* *= 3;\n}\n",
    "rs": '#[no_mangle]\npub unsafe extern "C" fn scale(n: usize, x: *mut f32) {\n'
    "    for v in std::slice::from_raw_parts_mut(x, n) { *v *= 3.0; }\n}\n",
}
LANGUAGES = ["c", "cpp", "rs", pytest.param("zig", marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Turns the cache on, and lists the builds that were run."""
    monkeypatch.setenv("TENSORWASM_CACHE", str(tmp_path / "cache"))
    jobs = []
    monkeypatch.setattr(toolchains, "Job", lambda *fields: jobs.append(Job(*fields)) or jobs[-1])
    return jobs


def save(name, text):
    if name.endswith(".rs"):
        tools.require_rustc()
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    time.sleep(0.03)  # a build of a file that was saved this instant is not kept
    return name


def exports_of(source, flags=()):
    return list(wasm.load(tw.build(source, flags)).declarations.exported_signatures())


def answer(source, flags=()):
    return tw.instantiate(tw.build(source, flags), offload="never").exports.answer()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_plain_loop_is_parallel_and_has_its_line_and_names_as_saved_on_windows(language):
    name = save(f"my files/1st scalé $#.{language}", "\ufeff" + SCALE_IN[language].replace("\n", "\r\n"))
    program, x = tw.compile(name), np.arange(400_000, dtype="f4")  # more than the module's own memory
    program.instantiate().exports.scale(x.size, x)
    np.testing.assert_array_equal(x, 3 * np.arange(x.size))
    assert [(remark.parallel, remark.source) for remark in program.remarks("scale")] == [
        (True, f"{Path(name).name}:{3 if language == 'rs' else 2}")
    ]
    assert re.match(r"\(n: [iu]32, x: \*f32\)", program.manifest.exported_functions()["scale"].shown_signature)
    assert os.listdir() == ["my files"] and os.listdir("my files") == [Path(name).name]


def test_each_command_and_function_takes_a_source(builds, capsys):
    save("scale.c", SCALE)
    for command in ("run", "compare", "bench", "profile"):
        assert main([command, "scale.c", "scale", "99", "f32:99:ones", "--cflags", "-DFACTOR=3"]) == 0
    assert main(["inspect", "--cflags=-DFACTOR=3", "scale.c"]) == 0
    assert main(["compile", "scale.c", "--cflags", "-DFACTOR=3", "--emit", "wasm", "-o", "scale.wasm"]) == 0
    out = capsys.readouterr().out
    assert "[3.0, 3.0" in out and "match: scale" in out and "scale(n: i32, x: *f32) -> ()" in out
    assert len(builds) == 1 and Path("scale.wasm").read_bytes() == tw.build("scale.c", "-DFACTOR=3")
    assert main(["inspect", "scale.wasm", "--cflags", "-O1"]) == 2
    assert "--cflags is for a source file" in capsys.readouterr().err

    x = np.ones(9, "f4")
    assert tw.compare(Path(save("-x.c", SCALE)), "scale", 9, x, cflags="-DFACTOR=3").match
    tw.instantiate("-x.c", cflags=["-DFACTOR=3"]).exports.scale(9, x)
    tw.compile("-x.c", cflags="-DFACTOR=2").instantiate().exports.scale(9, x)
    assert (x == 6).all()
    with pytest.raises(tw.UsageError, match="cflags are for a source file"):
        tw.compile("scale.wasm", cflags="-O1")


def test_which_functions_are_exported():
    plain = "static int a(void) { return 1; } inline int b(void) { return 2; } int c(void) { return a(); } int data;"
    assert exports_of(save("plain.c", plain)) == ["c"]
    assert exports_of(save("marked.c", f"#include <tensorwasm.h>\n{plain} void TW_EXPORT(d)(void) {{}}")) == ["d"]
    cpp = """template <class T> T id(T x) { return x; } namespace inner { void hidden() {} }
        struct S { void method(); }; void S::method() {}
        int once(int x) { return id(x); } void twice(int) {} void twice(float) {} extern "C" void plain() {}"""
    assert exports_of(save("A.CPP", cpp), "-O0") == ["once", "_Z5twicei", "_Z5twicef", "plain"]


def test_more_sources_are_linked_in_and_declared_imports_stay():
    save("other file.c", "int other(void) { return 2; }")
    text = '__attribute__((import_module("host"), import_name("given"))) int given(void); int other(void);'
    binary = tw.build(save("a.c", text + "int answer(void) { return given() + other(); }"), "'other file.c' -lm")
    exports = tw.instantiate(binary, imports={"host": {"given": lambda: 40}}).exports
    assert exports.answer() == 42 and not hasattr(exports, "other")


def test_atomics_and_fences_survive_whatever_is_on_the_path(monkeypatch):
    Path(save("bin/wasm-opt", "#!/bin/sh\necho > ran\n")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    text = "void f(int *x) { __atomic_fetch_add(x, 1, __ATOMIC_SEQ_CST); __atomic_thread_fence(__ATOMIC_SEQ_CST); }"
    binary = tw.build(save("a.c", text))
    assert b"\xfe\x1e" in binary and b"\xfe\x03\x00" in binary and not Path("ran").exists()


@pytest.mark.parametrize("language", LANGUAGES)
def test_errors_are_shown_as_the_compiler_wrote_them(language, capsys):
    name = save(f"src/a.{language}", SCALE_IN[language].replace("*= ", "*= unheard_of * "))
    assert main(["compile", name]) == 2
    error = capsys.readouterr().err
    assert error.startswith(f"tensorwasm: error: cannot build {name}:\n") and "unheard_of" in error
    assert re.search(rf"{name}:[23]:\d+", error) and re.search(r"\n[ |]+\^", error)


def test_bad_requests_are_explained(monkeypatch):
    save("a.c", SCALE_IN["c"])
    with pytest.raises(tw.InvalidModule, match=r"cannot read b\.c"):
        tw.compile("b.c")
    with pytest.raises(tw.UsageError, match="ends in one of"):
        tw.build("a.wat")
    with pytest.raises(tw.UsageError, match="No closing quotation"):
        tw.build("a.c", "'-O2")
    with pytest.raises(tw.BuildError, match="made no WebAssembly"):
        tw.build("a.c", "-flto")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(tw.BuildError, match=r"tensorwasm\[c\].*pip install"):
        tw.compile("a.c")
    Path("a.rs").touch()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(tw.BuildError, match="needs rustc"):
        tw.compile("a.rs")


def test_a_cached_build_serves_until_something_that_it_read_changes(builds, monkeypatch):
    save("my include/value.h", '#include "in#er $.h"\n')
    save("my include/in#er $.h", "#define VALUE 1\n")
    save("a.c", '#include "value.h"\nint answer(void) { return VALUE; }')
    flags = ["-I", "my include"]
    assert [answer("a.c", flags), answer("a.c", flags), len(builds)] == [1, 1, 1]
    save("my include/in#er $.h", "#define VALUE 2\n")
    assert answer("a.c", flags) == 2
    for value in (3, 4):
        monkeypatch.setenv("CPATH", os.path.dirname(save(f"{value}/value.h", f"#define VALUE {value}\n")))
        assert answer("a.c") == value
    assert answer("a.c", flags) == 2
    save("value.h", "#define VALUE 5\n")  # which hides the other
    assert answer("a.c", flags) == 5


def test_a_file_that_is_saved_during_its_build_is_built_again(builds, monkeypatch):
    run = Job.run
    with monkeypatch.context() as patch:
        edit = "int answer(void) { return 2; }"
        patch.setattr(Job, "run", lambda *command, **more: (run(*command, **more), save("a.c", edit)))
        assert answer(save("a.c", edit.replace("2", "1"))) == 1
    assert answer("a.c") == 2


def test_warnings_are_shown_from_the_cache_too(builds):
    save("a.c", "int answer(void) { int idle; return 1; }")
    for _ in range(2):
        with pytest.warns(tw.TensorWasmWarning, match=r"a\.c:1:24: warning: unused variable 'idle'"):
            tw.build("a.c", "-Wall")
    assert len(builds) == 1


def test_the_name_that_a_browser_gives_a_download_brings_no_warning():
    with warnings.catch_warnings(action="error"):
        assert exports_of(save("scale (2).rs", SCALE_IN["rs"])) == ["scale"]


def test_rust_s_modules_and_variables_are_inputs(builds, monkeypatch):
    text = """mod tw { include!(concat!(env!("TENSORWASM_INCLUDE"), "/tensorwasm.rs")); } mod value;
        #[unsafe(no_mangle)] pub extern "C" fn answer() -> usize { value::VALUE + env!("WORD").len() }"""
    save("my src/a.rs", text)
    found = []
    for value, word in ((10, "a"), (10, "a"), (20, "a"), (20, "ab")):
        save("my src/value.rs", f"pub const VALUE: usize = {value};")
        monkeypatch.setenv("WORD", word)
        found.append(answer("my src/a.rs", "--edition 2024"))
    assert (found, len(builds)) == ([11, 11, 21, 22], 3)


@pytest.mark.slow
def test_zig_s_imports_are_inputs(builds):
    save("a.zig", 'export fn answer() u8 {\n    return @import("sub/b.zig").value;\n}\n')
    save("sub/b.zig", 'pub const value = @embedFile("c.txt")[0];\n')
    for letter in "aab":
        save("sub/c.txt", letter)
        assert answer("a.zig") == ord(letter)
    assert len(builds) == 2


@pytest.mark.slow
def test_zig_s_atomics_are_real():
    text = "export fn f(x: *u32) void {\n    _ = @atomicRmw(u32, x, .Add, 1, .monotonic);\n}\n"
    assert b"\xfe\x1e" in tw.build(save("a.zig", text))


@pytest.mark.slow
@pytest.mark.no_assemble
@pytest.mark.filterwarnings("ignore:answer is serial")
def test_a_library_can_use_libc_and_constructors():
    text = """#include <assert.h>
        #include <errno.h>
        #include <math.h>
        #include <stdlib.h>
        static volatile int ready;
        __attribute__((constructor)) static void prepare(void) { ready++; }
        int answer(void) { errno = 0; strtol("99999999999999999999", 0, 10); return errno == ERANGE ? ready : -1; }
        void insist(int truth) { assert(truth); }
        void waves(int n, float *x) {
            float *copy = malloc(n * sizeof *x);
            for (int i = 0; i < n; i++) copy[i] = expf(x[i]) + sinf(x[i]);
            for (int i = 0; i < n; i++) x[i] = copy[n - 1 - i];
            free(copy);
        }"""
    program, x = tw.compile(save("a.c", text)), np.linspace(-3, 3, 50_000, dtype="f4")
    assert {remark.line for remark in program.remarks("waves") if remark.parallel and remark.is_users} == {11, 12}
    assert {remark.file for remark in program.remarks() if remark.is_users} == {"a.c"}
    report = tw.compare(program, "waves", x.size, x)
    assert report.exact
    np.testing.assert_allclose(report.outputs["arg1"], (np.exp(x) + np.sin(x))[::-1], atol=1e-5)
    exports = program.instantiate().exports
    assert [exports.answer(), exports.answer()] == [1, 1]
    with pytest.raises(tw.Trap):
        exports.insist(0)
    with pytest.raises(tw.BuildError, match="undefined symbol: absent"):
        tw.build(save("b.c", "void absent(void); void f(void) { absent(); }"))


PROGRAMS = {
    "c": """#include <stdio.h>
        int main(int argc, char **argv) {
            volatile char large[4 << 20];
            large[0] = getchar();
            printf("%s %c\\n", argv[1], large[0]);
            return 3;
        }""",
    "cpp": """#include <iostream>
        #include <string>
        #include <vector>
        int main(int argc, char **argv) {
            static std::vector<std::string> words{argv[1], ""};
            std::cin >> words[1];
            std::cout << words[0] << " " << words[1] << std::endl;
            return 3;
        }""",
    "zig": """const wasi = @import("std").os.wasi;
        pub fn main() u8 {
            var written: usize = 0;
            _ = wasi.fd_write(1, &.{.{ .base = "word x\\n", .len = 7 }}, 1, &written);
            return 3;
        }""",
}


@pytest.mark.slow
@pytest.mark.parametrize("language", PROGRAMS)
def test_a_source_with_a_main_is_a_wasi_program(language):
    command = [sys.executable, "-m", "tensorwasm", "exec", save(f"app.{language}", PROGRAMS[language]), "word"]
    done = subprocess.run(command, input="x", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "word x\n", "")


@pytest.mark.slow
def test_a_program_exports_its_functions_unless_they_may_need_its_constructors():
    text = "volatile int v; int f(void) { return v; } int main(void) { return f(); }"
    assert exports_of(save("a.c", text)) == ["_start", "f"]
    assert exports_of(save("a.c", text + "__attribute__((constructor)) static void c(void) { v = 1; }")) == ["_start"]


DECLARED = """#include <tensorwasm.h>
    typedef struct { int a; float b; } pair;
    typedef float real;
    void copy(int n, const real (*restrict from)[2], float *to) { for (int i = 0; i < n; i++) to[i] = from[i][0]; }
    void kinds(int *whole, uint32_t *bits, tw_f16 *half, void *any, pair *records, uintptr_t address) {}
    pair make(float *x) { return (pair){1, *x}; }
    float twice(float value) { return 2 * value; }"""


@pytest.fixture(params=["stored", "hosted"])
def declared(request):
    if request.param == "hosted":
        return tw.instantiate(save("a.c", DECLARED), offload="never").exports
    with warnings.catch_warnings(action="ignore"):
        return tw.load(tw.compile(save("a.c", DECLARED)).ptx).instantiate().exports


def test_declared_types_check_arrays_and_messages_have_names(declared):
    floats = np.zeros(4, "f4")
    shown = r"copy\(n: i32, from: \*f32, to: \*f32\) -> \(\), argument 1 \(from\): the array is f64.*declares it as f32"
    with pytest.raises(tw.UsageError, match=shown):
        declared.copy(2, np.zeros(4), floats)  # the code only copies bits, so it cannot tell
    with pytest.raises(tw.UsageError, match=r"argument 0 \(n\): the source declares it as a number"):
        declared.copy(floats, floats, 2)
    with pytest.raises(tw.UsageError, match=r"argument 2 \(to\), f32\[4\]"):
        declared.copy(100, np.ones(200, "f4"), floats)
    with pytest.raises(tw.UsageError, match=r"argument 0 \(value\)"):
        declared.twice("one")

    good = ["i4", "u4", "f2", "f8", "f8", "f8"]
    cases = [(0, "f4", False), (0, "i8", False), (0, "u4", True), (0, "u1", True), (1, "f4", True), (1, "f8", False)]
    for position, dtype, is_taken in [*cases, (2, "f4", False), (2, "u2", True)]:
        arrays = [np.zeros(4, dtype if index == position else usual) for index, usual in enumerate(good)]
        if is_taken:
            declared.kinds(*arrays)
        else:
            with pytest.raises(tw.UsageError, match=f"argument {position} .*the source declares"):
                declared.kinds(*arrays)

    result = np.zeros(2, "i4")
    declared.make(result, floats)  # the hidden parameter does not take the type of `x`
    assert result[0] == 1


def test_a_function_and_the_list_of_exports_have_the_names_too():
    exports = tw.compile(save("half.c", "float half(float x) { return x / 2; }")).instantiate("sim").exports
    assert repr(exports.half) == "half(x: f32) -> (f32)"
    with pytest.raises(tw.UsageError, match=r"half\(x: f32\)"):
        exports["halve"]


def test_a_source_with_an_unknown_ending_is_told_the_known_ones():
    with pytest.raises(tw.InvalidModule, match=r"name ends in \.c \.cpp"):
        tw.compile(save("kernel.cu", "void f(void) {}"))


def test_functions_that_were_merged_do_not_share_a_declaration():
    copy = '#[no_mangle] pub unsafe extern "C" fn {0}s(x: *mut {0}) {{ *x = core::mem::zeroed() }}'
    program = tw.compile(save("a.rs", copy.format("u32") + copy.format("i32")))
    assert len({function.index for function in program.manifest.exported_functions().values()}) == 1
    assert program.manifest.exported_functions()["u32s"].shown_signature == "(i32) -> ()"
