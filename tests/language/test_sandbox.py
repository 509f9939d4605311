"""No address, offset, length or index leads outside. The simulator would also fault on any stray access."""

from unittest import mock

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import abi
from tensorwasm.passes import addresses

from ..modules import OUT_OF_BOUNDS, PAGE, instantiate, module, traps

P, N = "(local.get $p)", "(local.get $n)"
# Each access, and how many bytes from $p it reaches.
ACCESSES = {
    "load8": (f"(drop (i32.load8_u {P}))", 1),
    "store16": (f"(i32.store16 {P} (i32.const -1))", 2),
    "store_offset": (f"(i64.store offset=4096 {P} (i64.const -1))", 4104),
    "store128": (f"(v128.store {P} (v128.const i64x2 -1 -1))", 16),
    "load_lane": (f"(drop (v128.load32_lane 1 {P} (v128.const i64x2 0 0)))", 4),
    "load_extend": (f"(drop (v128.load8x8_s {P}))", 8),
    "atomic8": (f"(drop (i32.atomic.rmw8.xchg_u {P} (i32.const -1)))", 1),
    "fill": (f"(memory.fill {P} (i32.const -1) (PTR.const 40))", 40),
    "copy_from": (f"(memory.copy (PTR.const 0) {P} (PTR.const 40))", 40),
    "copy_to": (f"(memory.copy {P} (PTR.const 0) (PTR.const 40))", 40),
    "init": (f"(memory.init $data {P} (i32.const 0) (i32.const 3))", 3),
}
# Each runs in a call and in a map. The module has a C stack and shared memory, which none of these threads owns.
BODY = (
    "".join(
        f'(func (export "{name}") (param $p PTR) (result i32) {access} (i32.const 7))'
        for name, (access, _) in ACCESSES.items()
    )
    + f"""(data $data "abc")
    (global $__stack_pointer (mut PTR) (PTR.const 1024))
    (func (export "leak_windows") (local $frame PTR)
      (global.set $__stack_pointer (local.tee $frame (PTR.sub (global.get $__stack_pointer) (PTR.const 64))))
      (PTR.store (PTR.const 0) (local.get $frame))
      (PTR.store (PTR.const 8) (call $shared (i32.const 0) (i32.const 64)))
      (global.set $__stack_pointer (PTR.add (local.get $frame) (PTR.const 64))))
    (func (export "huge_offset") (param $p PTR) (result i32) (i32.load offset=0xfffffffc {P}))
    (func (export "fill_length") (param $p PTR) (param $n PTR) (result i32)
      (memory.fill {P} (i32.const 1) {N}) (i32.const 7))
    (func (export "init_source") (param $p i32) (param $n i32) (result i32)
      (memory.init $data (PTR.const 0) {P} {N}) (i32.const 7))

    ;; Fills from a place in the frame or the shared area.
    (func (export "spill") (param $in_shared i32) (param $p PTR) (param $n PTR) (local $frame PTR)
      (global.set $__stack_pointer (local.tee $frame (PTR.sub (global.get $__stack_pointer) (PTR.const 64))))
      (memory.fill
        (PTR.add (select (call $shared (i32.const 0) (i32.const 64)) (local.get $frame) (local.get $in_shared)) {P})
        (i32.const -1) {N})
      (global.set $__stack_pointer (PTR.add (local.get $frame) (PTR.const 64))))
    (func (export "forge_stack_pointer") (param $p PTR) (result i32)
      (global.set $__stack_pointer {P})
      (i32.store (global.get $__stack_pointer) (i32.const -1))
      (i32.const 7))"""
)


@pytest.fixture(scope="module", params=[32, 64])
def bits(request):
    return request.param


@pytest.fixture(scope="module", params=[addresses.LONG_SERIAL_OPS, 0], ids=["short", "long"])
def instance(bits, device, request):
    """Long serial code has its checks in functions."""
    with mock.patch.object(addresses, "LONG_SERIAL_OPS", request.param):
        return instantiate(module(BODY, "(memory i64 1 1)" if bits == 64 else "(memory 1 1)"), device)


@pytest.fixture
def foreign_addresses(instance, bits):
    """Round numbers, the far end of the address space, and a stack and shared area of some other launch."""
    instance.memory.write(0, bytes(PAGE))
    instance.exports.leak_windows[1, 1]()
    leaked = np.frombuffer(instance.memory.read(0, 16), np.uint64).tolist()
    high = [1 << 32, 1 << 40, 1 << 63] if bits == 64 else []
    return [PAGE, 2 * PAGE, (1 << 31) - 4, 1 << 31, -PAGE, -4096, -16, -1, *high, *leaked, *abi.WINDOW_PLACES[False]]


@pytest.mark.parametrize("name", ACCESSES)
def test_an_access_outside_traps_and_stores_nothing(instance, foreign_addresses, name):
    function, size = instance.exports[name], ACCESSES[name][1]
    before = instance.memory.read(0, PAGE)
    for run in (function, function.map):
        for address in (PAGE - size + 1, *foreign_addresses):
            with traps(OUT_OF_BOUNDS):
                run(address)
    assert instance.memory.read(0, PAGE) == before
    assert function(PAGE - size) == function.map(PAGE - size) == 7


def test_a_forged_stack_pointer_is_only_an_address(instance, foreign_addresses):
    for address in foreign_addresses:
        with traps(OUT_OF_BOUNDS):
            instance.exports.forge_stack_pointer.map(address)
    assert instance.exports.forge_stack_pointer.map(100) == 7
    assert instance.memory.read(100, 4) == b"\xff" * 4


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("huge_offset", (address,)) for address in (0, 4, 8, -1)),
        *(("fill_length", pair) for pair in ((16, -16), (16, -1), (0, PAGE + 1), (PAGE + 1, 0), (-1, 1), (-1, 2))),
        *(("init_source", pair) for pair in ((-1, 1), (1, -1), (4, 0), (0, 4))),
    ],
    ids=str,
)
def test_sums_do_not_wrap_back_inside(instance, name, arguments):
    for run in (instance.exports[name], instance.exports[name].map):
        with traps(OUT_OF_BOUNDS):
            run(*arguments)


@pytest.mark.parametrize("in_shared", [0, 1])
@pytest.mark.parametrize(("start", "length"), [(0, 65), (63, 2), (-1, 2), (-16, 16), (0, -1), (0, 65536 + 128)])
def test_a_bulk_store_cannot_spill_out_of_a_stack_or_shared_area(instance, in_shared, start, length):
    with traps("call stack exhausted" if start < 0 and not in_shared else OUT_OF_BOUNDS):
        instance.exports.spill[1, 1](in_shared, start, length)
    instance.exports.spill[1, 1](in_shared, 0, 64)


@pytest.mark.parametrize("index_type", ["i32", "i64"])
def test_no_table_index_leads_outside(device, index_type):
    wat = module(
        """(table $table INDEX 2 funcref) (elem (table $table) (INDEX.const 0) func $seven $seven)
        (func $seven (result i32) (i32.const 7))
        (func (export "call") (param INDEX) (result i32) (call_indirect $table (result i32) (local.get 0)))
        (func (export "get") (param INDEX) (result i32) (ref.is_null (table.get $table (local.get 0))))
        (func (export "set") (param INDEX) (result i32) (table.set $table (local.get 0) (ref.null func)) (i32.const 0))
        (func (export "fill") (param INDEX) (result i32)
          (table.fill $table (INDEX.const 1) (ref.null func) (local.get 0)) (i32.const 0))
        (func (export "copy") (param INDEX) (result i32)
          (table.copy $table $table (INDEX.const 0) (local.get 0) (INDEX.const 1)) (i32.const 0))""".replace(
            "INDEX", index_type
        )
    )
    functions = instantiate(wat, device).exports
    for index in (2, -1, 1 << 30, 1 << 31, *((1 << 32, 1 << 62) if index_type == "i64" else ())):
        for name in ("call", "get", "set", "fill", "copy"):
            for run in (functions[name], functions[name].map):
                with traps("undefined element" if name == "call" else "out of bounds table access"):
                    run(index)
    assert functions.call.map([0, 1]).tolist() == [7, 7]


def test_a_module_with_no_memory_has_no_address_in_bounds(device):
    wat = module(
        """(func (export "atomic") (param i32) (result f32) (call $atomic_add.f32 (local.get 0) (f32.const 1)))
        (func (export "fragment") (param i32)
          (call $frag.store.m16n16k16.f32.row (local.get 0) (i32.const 16)
            (call $frag.fill.c.m16n16k16.f32 (f32.const 1))))
        (func (export "product") (param i32)
          (call $matmul.i8.i32.nn (i32.const 1) (i32.const 1) (i32.const 1) (local.get 0) (i32.const 1)
            (local.get 0) (i32.const 1) (i32.const 64) (i32.const 1) (i32.const 0)))""",
        memory="",
    )
    functions = instantiate(wat, device, tile="16x16x16:1x1").exports
    for run in (functions.atomic, functions.atomic.map, functions.fragment[1, 32], functions.product):
        with traps(OUT_OF_BOUNDS):
            run(0)


HOSTILE_NAMES = [
    "a\n.visible .entry injected() { trap; }\n",
    "a\r.entry injected",
    "*/ injected /*",
    'a"; injected //\\',
    "\x1b[2Jinjected\0",
    "\u2028injected\u202e\U0001f600",
    "../../injected",
    "%r1",
    "$locate0",
    "f$call",
    "f",
    "WARP_SZ",
    "",
    "x" * 5000,
]


def quoted(name):
    return '"' + "".join(f"\\{byte:02x}" for byte in name.encode()) + '"'


def test_names_stay_inert(device):
    """Each is the name of an import, a function and an export. The functions recurse, so they are not inlined away."""
    imports = "".join(f"(import {quoted(name)} {quoted(name)} (func))" for name in HOSTILE_NAMES)
    functions = "".join(
        f"""(func $f{number} (@name {quoted(name)}) (export {quoted(name)}) (param i32) (result i32)
              (if (i32.eq (local.get 0) (i32.const 1)) (then (call {number})))
              (if (i32.eq (local.get 0) (i32.const 2)) (then (drop (call $f{number} (i32.const 0)))))
              (i32.add (i32.load (i32.const 1)) (i32.const {number})))"""
        for number, name in enumerate(HOSTILE_NAMES)
    )
    with pytest.warns(tw.TensorWasmWarning) as caught:
        program = tw.compile(f"(module {imports} (memory 1) {functions})")
    assert all(str(warning.message).isprintable() for warning in caught)
    assert program.ptx.isascii()
    assert program.ptx.replace("\n", "").replace("\t", "").isprintable()
    code = [line.split("//")[0] for line in program.ptx.split("\n")]
    assert not any("injected" in line.replace("(", " ").split() for line in code)

    exports = program.instantiate(device=device).exports
    for number, name in enumerate(HOSTILE_NAMES):
        assert exports[name](2) == number
        with pytest.raises(tw.Trap, match="unresolved import") as trap:
            exports[name](1)
        assert str(trap.value).isprintable()
        assert trap.value.function == name or not name
