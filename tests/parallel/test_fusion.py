"""Adjacent loops run as one launch where that leaves what wasmtime leaves, and each on its own where it would not."""

import pytest

import tensorwasm as tw

from .c_loops import END, SCALARS, VECTORS, A, B, C, Call, N, compiled, launched
from .test_soundness import loop

TRIPLE, ADD = "EACH b[i] = a[i] * 3;", "EACH c[i] = b[i] + d[i];"
ALWAYS_FUSED = {
    "two maps": f"{TRIPLE} {ADD}",
    "three maps": f"{TRIPLE} EACH b[i] ^= a[i] >> 3; {ADD}",
    "a map and a sum": f"{TRIPLE} EACH s += b[i];",
    "two reductions": "int most = 0; EACH s += a[i]; EACH most = a[i] > most ? a[i] : most; s ^= most;",
    "bytes and words": "EACH ((char *)b)[i] = a[i] >> 9; EACH c[i] = ((char *)b)[i] * 5;",
    "words and bytes": f"{TRIPLE} EACH c[i] = ((char *)b)[4 * i + 1];",
    "a conditional store": f"{TRIPLE} EACH if (b[i] < 0) b[i] = 0;",
}
BODIES = ALWAYS_FUSED | {
    "a store between": f"{TRIPLE} d[m] = 7; {ADD}",
    "a load between": f"{TRIPLE} s = ((volatile int *)c)[m]; {ADD}",
    "a division between": f"{TRIPLE} *(volatile int *)16 = 100 / m; {ADD}",
    "a return between": f"{TRIPLE} if (m) return 5; {ADD}",
    "pairs": f"{TRIPLE} for (int i = 0; i < n / 2; i++) c[i] = b[2 * i] + b[2 * i + 1];",
    "rare stores": f"{TRIPLE} EACH if (b[i] == m) c[i] = 1;",
    "two counts": f"{TRIPLE} for (int i = 0; i < m; i++) c[i] = b[i] + 1;",
    "a time loop": f"for (; m > 0; m--, n -= 3) {{ {TRIPLE} EACH a[i] = b[i] + d[i]; }}",
}


def is_said_to_be_fused(program):
    return any("fused" in remark.reason for remark in program.manifest.exported_functions()["f"].loops)


@pytest.mark.parametrize("flags", [VECTORS, "-O2", "-Os -msimd128"])
@pytest.mark.parametrize("name", ALWAYS_FUSED)
def test_adjacent_loops_are_one_launch_and_one_wait(name, flags):
    program = compiled(BODIES[name], flags)
    assert is_said_to_be_fused(program)
    for n in (2048, N, N + 12):
        run, loops = launched(program, Call(n))
        assert (loops, run.stats.waits, run.warnings) == ([True], 1, [])


def test_loops_in_a_64_bit_memory_are_fused():
    assert launched(compiled(BODIES["three maps"], f"{VECTORS} --target=wasm64"), Call())[1] == [True]


def test_a_distance_wraps_at_the_width_of_its_own_memory():
    """The store and the load reach the same word, and the table is in a 64-bit memory."""

    def at(array, more=0):
        return f"(i32.add (i32.add (local.get ${array}) (i32.shl (local.get $i) (i32.const 2))) (i32.const {more}))"

    entry = f"(i32.load $table (i64.and (i64.load32_u {at('a')}) (i64.const 60)))"
    first = f"(i32.store offset=4 {at('b', 2**31 - 4)} (i32.add (i32.const 7) {entry}))"
    second = f"(i32.store {at('c')} (i32.add (i32.load {at('a')}) (i32.load {at('b', 2**31)})))"
    loops = "".join(loop("i", "(i32.const 512)", body) for body in (first, second))
    program = tw.compile(f"""(module (memory (export "memory") 4) (memory $table i64 1)
        (func (export "f") (param $a i32) (param $b i32) (param $c i32) (local $i i32) {loops}))""")
    assert launched(program, (A, B - 2**31, C))[1] == [True]


@pytest.mark.no_assemble
def test_a_fused_loop_does_not_read_back_what_it_has_stored():
    with compiled(BODIES["two maps"]).instantiate("sim", profile=True) as instance:
        instance.exports.f(*Call(8192))
        assert instance.stats.global_sectors <= 1.02 * 4 * (4 * 8192 // 32)


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("two maps", Call(b=A)),
        ("a store between", Call(m=N + 5)),
        ("a load between", Call(m=-1)),
        ("a division between", Call(m=3)),
        ("a return between", Call(m=0)),
        ("two counts", Call(m=N + 9)),
        ("pairs", Call()),
    ],
)
def test_harmless_code_between_two_loops_does_not_keep_them_apart(name, call):
    assert launched(compiled(BODIES[name], SCALARS), call)[1] == [True]


NEAR_MISSES = {
    "the second loop stores where the first loads": ("two maps", VECTORS, Call(c=A + 64)),
    "the second loop loads where the first stores": ("two maps", VECTORS, Call(d=B + 64)),
    "the second loop stores where a remainder loads": ("two maps", VECTORS, Call(c=A + 4 * N - 8)),
    "the second loop stores where the rest of the first loads": ("pairs", SCALARS, Call(c=A + 4 * N - 4)),
    "the rest of the first loop traps": ("pairs", SCALARS, Call(a=END - 4 * N + 4)),
    "a conditional store may leave memory": ("rare stores", SCALARS, Call(m=5, c=END - 400)),
    "the second loop depends on itself": ("two maps", SCALARS, Call(d=C - 4)),
    "a remainder traps": ("two maps", VECTORS, Call(a=END - 4 * N + 4)),
    "the second loop traps": ("two maps", SCALARS, Call(c=END - 400)),
    "the second loop loads what is stored between": ("a store between", SCALARS, Call(m=70)),
    "the second loop stores what is loaded between": ("a load between", SCALARS, Call(m=70)),
    "a store between traps": ("a store between", SCALARS, Call(m=END)),
    "a division between traps": ("a division between", SCALARS, Call(m=0)),
    "the call returns between": ("a return between", SCALARS, Call(m=1)),
    "the second loop is shorter": ("two counts", SCALARS, Call(m=N - 1)),
    "the second loop is much longer": ("two counts", SCALARS, Call(m=2 * N)),
}


@pytest.mark.no_assemble
@pytest.mark.parametrize("case", NEAR_MISSES)
def test_a_call_that_fusion_does_not_suit_runs_each_loop_alone(case):
    name, flags, call = NEAR_MISSES[case]
    program = compiled(BODIES[name], flags)
    assert is_said_to_be_fused(program)
    assert True not in launched(program, call)[1]


APART = {
    "the second loop reads ahead": f"{TRIPLE} EACH c[i] = b[i + 1];",
    "the second loop reads behind": f"{TRIPLE} EACH c[i] = b[i - 1];",
    "the second loop stores ahead": f"{TRIPLE} EACH a[i + 1] = d[i];",
    "the second loop stores behind": f"{TRIPLE} EACH a[i - 1] = d[i];",
    "the second loop takes the first one's sum": "EACH s += a[i]; EACH b[i] = a[i] + s;",
    "the second loop takes a value that is loaded between": f"{TRIPLE} s = b[m]; EACH c[i] = b[i] + s;",
    "the loops share no array": f"{TRIPLE} EACH c[i] = d[i] + 1;",
}


@pytest.mark.no_assemble
@pytest.mark.parametrize("case", APART)
def test_loops_that_cannot_be_fused_are_parallel_alone(case):
    run, loops = launched(compiled(APART[case], SCALARS), Call(m=9))
    assert (loops, run.warnings) == ([False, False], [])


@pytest.mark.no_assemble
def test_loops_with_remainders_need_no_wait_between_them():
    run, loops = launched(compiled(APART["the loops share no array"]), Call())
    assert (loops, run.stats.waits) == ([False, False], 1)


def test_a_time_loop_whose_counts_change_fuses_each_step_and_does_not_wait():
    run, loops = launched(compiled(BODIES["a time loop"]), Call(m=20))
    assert all(loops) and 20 <= run.stats.launches <= 26 and run.stats.waits <= 2
