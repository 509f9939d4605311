"""Loops keep their meaning in machine code, although the assembler assumes that they end and that nothing overflows."""

import functools
import itertools
import struct

import pytest
import wasmtime

import tensorwasm as tw
from tensorwasm import abi
from tensorwasm.abi.host_programs import evaluator

from .. import machine_code
from ..machine_code import MEMORY, StillRunning
from ..modules import PAGE, entry_text, module

ARCHS = ("sm_75", "sm_80", "sm_90")
A, B, I = "(local.get $a)", "(local.get $b)", "(local.get $i)"  # noqa: E741
PARAMS = "(param $a i32) (param $b i32)"
LOWEST, HIGHEST = -(2**31), 2**31 - 1


def step(amount, name="$i"):
    amount = f"(i32.const {amount})" if isinstance(amount, int) else amount
    return f"(local.tee {name} (i32.add (local.get {name}) {amount}))"


def bits(*numbers):
    return [number % 2**32 for number in numbers]


def functions_of(program):
    return program.manifest.exported_functions()


def passes_its_tests(kernel, args):
    values = (*[1] * 6, 0, PAGE, *args)  # one thread, and no windows
    return kernel.proven and evaluator(kernel.launch_test)(values) == (True,)


# Code with no side effect, with arguments for which it ends and arguments for which it does not. $i starts as $a.
INVARIANT = f"(loop (br_if 0 (i32.ge_u {A} {B})))"
ENDLESS = {
    "invariant_exit": (INVARIANT, (1, 2), (2, 1)),
    "skipped_bound": (f"(loop (br_if 0 (i32.ne {step(2)} {B})))", (0, 8), (0, 7)),
    "wrapping_counter": (f"(loop (br_if 0 (i32.lt_s {step(4)} {B})))", (0, 9), (HIGHEST - 7, HIGHEST)),
    "inclusive_bound": (f"(loop (br_if 0 (i32.le_u {step(1)} {B})))", (0, 9), (-5, -1)),
    "step_of_zero": (f"(loop (br_if 0 (i32.lt_s {step(B)} (i32.const 9))))", (0, 2), (0, 0)),
    "sign_never_shifts_out": (f"(loop (br_if 0 (local.tee $i (i32.shr_s {I} (i32.const 1)))))", (99, 0), (-99, 0)),
    "test_on_one_path": (
        f"(block (loop (drop {step(1)}) (if {B} (then (br_if 2 (i32.eq {I} (i32.const 9))))) (br 0)))",
        (0, 1),
        (0, 0),
    ),
    "inside_a_counted_loop": (f"(loop {INVARIANT} (br_if 0 (i32.ne {step(1)} (i32.const 5))))", (1, 2), (2, 1)),
    "around_a_counted_loop": (
        f"(loop (local.set $i (i32.const 3)) (loop (br_if 0 {step(-1)})) (br_if 0 (i32.ge_u {A} {B})))",
        (1, 2),
        (2, 1),
    ),
    "state_machine": (
        f"""(loop $again
              (if (i32.eqz {I}) (then (local.set $i (i32.const 1)) (br $again)))
              (if (i32.eq {I} (i32.const 1)) (then (local.set $i {B}) (br $again))))""",
        (0, 2),
        (0, 0),
    ),
    "in_a_callee": (f"(call $large {A} {B}) (call $large {A} {B})", (1, 2), (2, 1)),
    "tail_call": (f"(call $again {A} {B})", (1, 2), (2, 1)),
    "mutual_tail_calls": (f"(call $ping {A} {B})", (1, 2), (2, 1)),
}
PADDING = f"(local.set $a (i32.xor (i32.rotl {A} {B}) {B}))" * 40  # too much to inline, and of no use
CALLEES = f"""
    (func $large {PARAMS} {INVARIANT} {PADDING} (if (i32.eqz {B}) (then (i32.store8 (i32.const 99) {A}))))
    (func $again {PARAMS} (br_if 0 (i32.lt_u {A} {B})) (return_call $again {A} {B}))
    (func $ping {PARAMS} (br_if 0 (i32.lt_u {A} {B})) (return_call $pong {B} {A}))
    (func $pong {PARAMS} (return_call $ping {B} {A}))"""


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("arch", ARCHS)
def test_an_endless_loop_stays_endless(sass, arch, timeout):
    functions = "".join(
        f"""(func ${name} (export "{name}") {PARAMS} (result i32) (local $i i32)
              (local.set $i {A}) {code} (i32.const 7))
            (func (export "{name}_kernel") {PARAMS} (i32.store8 (call $thread_id.x) (call ${name} {A} {B})))"""
        for name, (code, _, _) in ENDLESS.items()
    )
    program = tw.compile(module(functions + CALLEES), arch, timeout=timeout, serial=True)
    listing, exports = sass(program.ptx), functions_of(program)

    def run(name, role, args):
        function, memory = exports[name if role in ("call", "map") else f"{name}_kernel"], bytearray(PAGE)
        args, entry = bits(*args), getattr(function, role)
        if role == "map":
            struct.pack_into("<2I", memory, 8, *args)
            args = [1, MEMORY + 8, 0, MEMORY + 12, 0, MEMORY]
        if role == "proven" and not passes_its_tests(function, args):
            entry = function.launch
        result = machine_code.run(program, listing, entry, args, memory, steps=700)
        return result if role == "call" else memory[0]

    for role in ("call", "map", "launch", "proven"):
        for name, (_, ending, endless) in ENDLESS.items():
            assert run(name, role, ending) == 7, (name, role)
            with pytest.raises(StillRunning):
                print(name, role, run(name, role, endless))


def test_a_loop_that_a_tables_dispatcher_has_inlined_polls(device):
    calls = f"(call_indirect (param i32 i32) {A} {B} (i32.const 0))"
    others = "".join(f"(func $other{n} {PARAMS} (global.set 0 (i32.const {n})))" for n in range(20))
    wat = module(f"""(global (mut i32) (i32.const 0)) {others} (func $small {PARAMS} {INVARIANT})
        (table funcref (elem $small {" ".join(f"$other{n}" for n in range(20))}))
        (func (export "f") {PARAMS} {calls} {calls})""")
    with pytest.raises(tw.Trap, match="timeout"):
        tw.compile(wat, timeout=0.1, serial=True).instantiate(device).exports.f(2, 1)
    assert "ld.volatile" in tw.compile(wat, serial=True).ptx


TWO_WAYS_IN = """
b0(%a: i32, %b: i32):
  %first: pred = Compare(i32, 1, eq) %a, i32:3
  %again: pred = Compare(i32, 1, ge_u) %a, %b
  Branch %first -> b1(), b2()
b1():
  Branch %again -> b2(), b3()
b2():
  Branch %again -> b1(), b3()
b3():
  Return i32:7
"""


def test_an_irreducible_loop_stays_endless(sass):
    head, _, _ = str(tw.lower(module(f'(func (export "f") {PARAMS} (result i32) {A})'))).partition("\nb0")
    program = tw.compile(tw.parse_ir(head + TWO_WAYS_IN))
    run = functools.partial(machine_code.run, program, sass(program.ptx), functions_of(program)["f"].call)
    for a in (2, 3):
        assert run([a, 9], bytearray(PAGE)) == 7
        with pytest.raises(StillRunning):
            run([a, 1], bytearray(PAGE))


@pytest.mark.parametrize("arch", ARCHS)
def test_a_parallel_loops_kernels_keep_an_endless_inner_loop(sass, arch):
    wat = module(f"""(func (export "f") (param $n i32) (local $i i32) (local $a i32)
        (loop
          (local.set $a (i32.load (i32.shl {I} (i32.const 2))))
          (loop (br_if 0 (i32.ne {step(2, "$a")} (i32.const 8))))
          (i32.store (i32.shl {I} (i32.const 2)) (i32.const 7))
          (br_if 0 (i32.lt_u {step(1)} (local.get $n)))))""")
    program = tw.compile(wat, arch)
    request = min(program.manifest.requests, key=lambda request: request.offset)  # the outer loop's
    kernel, memory = request.entries[abi.ALIGNED], bytearray(PAGE)
    run = functools.partial(machine_code.run, program, sass(program.ptx), kernel, [1, 1, *[0] * len(kernel.params[2:])])
    run(memory)
    assert memory[0] == 7
    with pytest.raises(StillRunning):
        run(memory)


@pytest.mark.parametrize("arch", ARCHS)
def test_a_check_that_rests_on_a_loops_exit_is_not_skipped(sass, arch):
    wat = module(f"""(func (export "f") {PARAMS} (local $i i32)
        (local.set $i (i32.load (i32.add {A} (i32.shl (call $thread_id.x) (i32.const 2)))))
        (loop (br_if 0 (i32.ge_u {I} {B})))
        (i32.store (i32.shl {I} (i32.const 2)) (i32.const 7)))""")
    program = tw.compile(wat, arch)
    kernel, memory = functions_of(program)["f"], bytearray(PAGE)
    assert passes_its_tests(kernel, [0, 10])
    struct.pack_into("<I", memory, 0, 1 << 20)
    with pytest.raises(StillRunning):
        machine_code.run(program, sass(program.ptx), kernel.proven, [0, 10], memory)


SPINS = {
    "loop": f"(loop (br_if 0 (i32.eqz (i32.load {A}))))",
    "tail_calls": f"(call $spin {A})",
}


def spinning(name):
    return module(f"""(func $spin (param $a i32) (br_if 0 (i32.load {A})) (return_call $spin {A}))
        (func (export "f") (param $a i32)
          (if (call $thread_id.x) (then (i32.store {A} (i32.const 1))) (else {SPINS[name]}))
          (i32.store8 offset=8 (call $thread_id.x) (i32.const 7)))""")


@pytest.mark.parametrize("name", SPINS)
@pytest.mark.parametrize("arch", ARCHS)
def test_a_spin_on_a_plain_load_waits_for_the_flag(sass, arch, name):
    program = tw.compile(spinning(name), arch)
    listing, kernel = sass(program.ptx), functions_of(program)["f"]
    for entry in (kernel.launch, kernel.proven):
        memory = bytearray(PAGE)
        machine_code.run(program, listing, entry, [0], memory, meanwhile=functools.partial(memory.__setitem__, 0, 1))
        assert (memory[0], memory[8]) == (1, 7)
        assert "CCTL.IVALL" in machine_code.code_of(listing, entry)  # or the load could hit a stale line for ever


@pytest.mark.parametrize("name", SPINS)
def test_a_spin_on_a_plain_load_sees_another_threads_store(device, name):
    instance = tw.compile(spinning(name)).instantiate(device)
    instance.exports.f[1, 64](0)
    assert instance.memory.read(8, 64) == bytes([7] * 64)


# Loops that end after a few iterations, where the counter or its distance from the bound overflows.
OVERFLOWING = {
    "far_below_the_bound": ("lt_s", 1 << 28, (-2 * 10**9, 10**9)),
    "far_past_the_bound": ("lt_s", 1, (2 * 10**9, -2 * 10**9)),
    "far_past_it_downward": ("gt_s", -1, (-2 * 10**9, 2 * 10**9)),
    "huge_step": ("lt_s", 1 << 30, (-16, -15)),
    "huge_step_to_equality": ("ne", 1 << 30, (0, 1 << 30)),
    "starts_by_wrapping": ("lt_s", 1, (HIGHEST, LOWEST + 9)),
}


@pytest.mark.parametrize("arch", ARCHS)
def test_the_assembler_does_not_miscount_a_loop_that_it_unrolls(sass, arch):
    functions = "".join(
        f"""(func (export "{name}") {PARAMS} (result i32) (local $i i32) (local $hash i32) (local.set $i {A})
              (loop
                (local.set $hash (i32.xor (i32.mul (local.get $hash) (i32.const 31)) {I}))
                (br_if 0 (i32.{kind} {step(amount)} {B})))
              (local.get $hash))"""
        for name, (kind, amount, _) in OVERFLOWING.items()
    )
    program, store = tw.compile(module(functions), arch, serial=True), wasmtime.Store()
    reference = wasmtime.Instance(store, wasmtime.Module(store.engine, module(functions)), []).exports(store)
    listing = sass(program.ptx)
    for name, (_, amount, extreme) in OVERFLOWING.items():
        for args in (extreme, (0, amount)):
            got = machine_code.run(program, listing, functions_of(program)[name].call, bits(*args), bytearray(PAGE))
            assert [got] == bits(reference[name](store, *args)), (name, args)


@pytest.mark.parametrize("arch", ARCHS)
def test_a_miscounted_inner_loop_cannot_take_a_parallel_kernel_out_of_memory(sass, arch):
    """The inner loop runs once, at the end of memory. Its store has no check, since the host has measured it."""
    wat = module(f"""(func (export "f") (param $n i32) (local $row i32) (local $i i32) (local $p i32)
        (local $a i32)
        (loop
          (local.set $a (i32.const 0))
          (local.set $p (i32.sub (i32.const {PAGE}) (i32.shl {step(1, "$row")} (i32.const 2))))
          (local.set $i (i32.xor (local.get $n) (i32.const {2 * 10**9})))
          (loop
            (i32.store (local.get $p) (local.tee $a (i32.xor (i32.mul {A} {A}) (i32.const 7))))
            (drop {step(4, "$p")})
            (br_if 0 (i32.lt_s {step(1)} (i32.xor (local.get $n) (i32.const {-2 * 10**9})))))
          (br_if 0 (i32.lt_u (local.get $row) (local.get $n)))))""")
    program, memory = tw.compile(wat, arch), bytearray(PAGE)
    kernel = min(program.manifest.requests, key=lambda request: request.offset).entries[abi.ALIGNED]
    machine_code.run(program, sass(program.ptx), kernel, [1] * len(kernel.params), memory)
    assert memory[-4] == 7


def counted(test, start=A, body=""):
    hashed = f"(local.set $hash (i32.xor (i32.mul (local.get $hash) (i32.const 31)) {I}))"
    return f"(local.set $i {start}) (loop {hashed} {body} (br_if 0 {test}))"


# Loops that surely end, and whether the assembler may unroll them.
ENDING = {
    "odd_step": (counted(f"(i32.ne {step(3)} {B})"), True),
    "aligned_count": (counted(step(-4), start=f"(i32.and {A} (i32.const -4))"), True),
    "pointer_to_its_end": (counted(f"(i32.ne {step(8)} (i32.add {A} (i32.shl {B} (i32.const 3))))"), True),
    "signed_step_of_one": (counted(f"(i32.lt_s {step(1)} {B})"), True),
    "down_to_zero": (counted(f"(i32.ge_s {step(-1)} (i32.const 0))"), True),
    "small_range": (counted(f"(i32.lt_s {step(8)} (i32.and {B} (i32.const 255)))", start="(i32.const 0)"), True),
    "two_exits": (counted(f"(i32.ne {step(1)} {B})", body="(br_if 1 (i32.eqz (local.get $hash)))"), False),
    "halving": (counted(f"(local.tee $i (i32.shr_u {I} (i32.const 1)))"), False),
    "digits": (counted(f"(local.tee $i (i32.div_s {I} (i32.const 10)))"), False),
    "doubling": (
        counted(f"(i32.lt_s (local.tee $i (i32.shl {I} (i32.const 1))) (i32.const 99))", "(i32.const 1)"),
        False,
    ),
}


@pytest.mark.parametrize("name", ENDING)
def test_a_loop_that_surely_ends_does_not_poll(name):
    code, may_unroll = ENDING[name]
    wat = module(f"""(func (export "f") {PARAMS} (result i32) (local $i i32) (local $hash i32)
        (block {code}) (local.get $hash))""")
    text = entry_text(tw.compile(wat, serial=True), "call")
    assert "volatile" not in text
    assert ("nounroll" not in text) == may_unroll


@pytest.mark.parametrize("kind", ["ne", "lt_s", "lt_u", "le_s", "le_u", "gt_s", "gt_u", "ge_s", "ge_u"])
def test_a_replaced_exit_test_gives_the_same_iterations(device, kind):
    sign = -1 if kind.startswith("g") else 1
    # A trap is no exit, and it ends the loops that would go on.
    fuel = f"(drop (i32.div_u (i32.const 1) (i32.sub {step(1, '$iterations')} (i32.const 50))))"
    steps = [sign * size for size in (1, 4, 12 if kind == "ne" else 16)]
    wat = module(
        "".join(
            f"""(func (export "{amount}") {PARAMS} (result i32) (local $i i32) (local $hash i32) (local $iterations i32)
                  {counted(f"(i32.{kind} {step(amount)} {B})", body=fuel)} (local.get $hash))"""
            for amount in steps
        )
    )
    program, store = tw.compile(wat, serial=True), wasmtime.Store()
    reference = wasmtime.Instance(store, wasmtime.Module(store.engine, wat), []).exports(store)
    exports = program.instantiate(device).exports
    assert program.ptx.count("nounroll") == program.ptx.count("ld.volatile")  # only the loops that start them again

    def outcome(function, *args):
        try:
            return function(*args)
        except (tw.Trap, wasmtime.Trap):
            return "trap"

    numbers = [(edge + near - LOWEST) % 2**32 + LOWEST for edge in (0, LOWEST) for near in (-24, -5, -4, -1, 0, 1, 12)]
    for name, a, b in itertools.product(map(str, steps), numbers, numbers):
        assert outcome(exports[name], a, b) == outcome(reference[name], store, a, b), (name, a, b)


def test_a_launchs_test_shows_that_a_grid_stride_loop_ends():
    wat = module(f"""(func (export "f") {PARAMS} (local $i i32) (local.set $i (call $thread_id.x))
        (loop (i32.store8 (call $thread_id.x) {I}) (br_if 0 (i32.lt_s {step(A)} {B}))))""")
    program = tw.compile(wat)
    kernel = functions_of(program)["f"]
    assert "volatile" in entry_text(program) and "volatile" not in entry_text(program, "proven")
    assert passes_its_tests(kernel, [32, 1000])
    for endless in ([0, 1000], [1 << 30, HIGHEST]):
        assert not passes_its_tests(kernel, endless)
