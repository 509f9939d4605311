"""Each misuse of `frag.*` is a trap or a compile error that says which."""

import pytest

import tensorwasm as tw

from ..modules import OUT_OF_BOUNDS, PAGE, instantiate, module, traps

WARP = "fragment op not reached by a whole warp"
ARGUMENTS = "fragment arguments differ across the warp"

ONES = "(call $frag.fill.c.m16n16k16.f32 (f32.const 1))"
STORE = "call $frag.store.m16n16k16.f32.row"
LOAD = "call $frag.load.c.m16n16k16.f32.row"
GET = "call $frag.get.m16n16k16.f32"
MMA = "call $frag.mma.m16n16k16.f16.f32"
START = "(i32.const 0) (i32.const 16)"
ODD = "(i32.and (call $lane_id) (i32.const 1))"
BY_ODD_LANES = f"(i32.mul {ODD} (local.get 0))"

WAT = module(f"""
    (global $__stack_pointer (mut i32) (i32.const 4096))
    (func (export "store") (param i32 i32) ({STORE} (local.get 0) (local.get 1) {ONES}))
    (func (export "load") (param i32 i32) ({STORE} {START} ({LOAD} (local.get 0) (local.get 1))))
    (func (export "shared") (param i32 i32)
      ({STORE} (i32.add (call $shared (i32.const 0) (i32.const 1056)) (local.get 0)) (local.get 1) {ONES}))
    (func (export "stack") (local $frame i32)
      (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 1024))))
      ({STORE} (local.get $frame) (i32.const 16) {ONES})
      (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 1024))))
    (func (export "get") (param i32) (f32.store (i32.const 0) ({GET} {ONES} (local.get 0))))
    (func (export "set") (param i32)
      ({STORE} {START} (call $frag.set.m16n16k16.f32 {ONES} (local.get 0) (f32.const 2))))

    ;; These are right when their argument is 0.
    (func (export "returned") (param i32) (br_if 0 {BY_ODD_LANES}) ({STORE} {START} {ONES}))
    (func (export "returned_between") (param i32) {ONES} (br_if 0 {BY_ODD_LANES}) (local.set 0)
      ({STORE} {START} (local.get 0)))
    (func (export "at_a_barrier") (param i32)
      (if (i32.eqz {BY_ODD_LANES}) (then ({STORE} {START} {ONES}))) (call $barrier))
    (func (export "at_a_ballot") (param i32)
      (if {BY_ODD_LANES} (then (i32.store (i32.const 0) (call $ballot (i32.const 1)))) (else ({STORE} {START} {ONES}))))
    (func (export "at_another_op") (param i32)
      (if {BY_ODD_LANES} (then ({STORE} {START} ({LOAD} {START}))) (else ({STORE} {START} {ONES}))))
    (func (export "pointers") (param i32) ({STORE} {BY_ODD_LANES} (i32.const 16) {ONES}))
    (func (export "strides") (param i32) ({STORE} (i32.const 0) (i32.add {BY_ODD_LANES} (i32.const 16)) {ONES}))
    (func (export "values") (param i32)
      ({STORE} {START} (call $frag.fill.c.m16n16k16.f32 (f32.convert_i32_u {BY_ODD_LANES}))))
    (func (export "indices") (param i32)
      (f32.store (i32.const 0) ({GET} {ONES} (i32.ne {BY_ODD_LANES} (i32.const 0)))))
    (func (export "fragments") (param i32) ({STORE} {START} (select {ONES} ({LOAD} {START}) {BY_ODD_LANES})))
    (func (export "fragments_by_branch") (param i32) (local $x i32) (local $y i32)
      (local.set $x {ONES})
      (local.set $y ({LOAD} {START}))
      (if {BY_ODD_LANES} (then (local.set $y (local.get $x)) (i32.store (i32.const 2048) (i32.const 1))))
      ({STORE} {START} (local.get $y)))
    ;; Both fragments come from one instruction, in different iterations of a loop.
    (func (export "fragments_by_iteration") (param i32) (local $x i32) (local $iteration i32)
      (loop
        (local.set $x (select (local.get $x) ({LOAD} {START}) (i32.mul (local.get $iteration) {BY_ODD_LANES})))
        (br_if 0 (i32.lt_u (local.tee $iteration (i32.add (local.get $iteration) (i32.const 1))) (i32.const 3))))
      ({STORE} {START} (local.get $x)))
""")


@pytest.fixture(scope="module")
def instance(device):
    return instantiate(WAT, device)


@pytest.mark.parametrize("kernel", ["load", "store", "shared"])
@pytest.mark.parametrize(
    ("pointer", "stride", "kind"),
    [
        (16, 16, "fragment pointer is not 32-byte aligned"),
        (1, 16, "fragment pointer is not 32-byte aligned"),
        (0, 18, "fragment stride is not a multiple of 16 bytes"),
        (PAGE - 992, 16, OUT_OF_BOUNDS),
        (-32, 16, OUT_OF_BOUNDS),
        (0, 1092, OUT_OF_BOUNDS),
        (1024, -16, OUT_OF_BOUNDS),
        (0, 1 << 30, OUT_OF_BOUNDS),  # in bytes, it wraps to 0
    ],
)
def test_a_bad_pointer_or_stride_traps_before_storing(instance, kernel, pointer, stride, kind):
    instance.memory.write(0, bytes([9]) * PAGE)
    with traps(kind):
        instance.exports[kernel][1, 32](pointer, stride)
    assert instance.memory.read(0, PAGE) == bytes([9]) * PAGE


def test_a_fragment_may_end_where_its_memory_does(instance):
    instance.exports.store[1, 32](PAGE - 1024, 16)
    assert instance.memory.read(PAGE - 1024, 1024) == b"\0\0\x80\x3f" * 256
    instance.exports.shared[1, 32](32, 16)
    with traps(OUT_OF_BOUNDS):
        instance.exports.shared[1, 32](64, 16)


def test_a_fragment_cannot_lie_on_a_private_stack(instance):
    with traps("fragment pointer is on a private stack"):
        instance.exports.stack[1, 32]()


@pytest.mark.parametrize("kernel", ["get", "set"])
def test_an_element_index_has_bounds(instance, kernel):
    instance.exports[kernel][1, 32](7)
    for index in (8, -1):
        with traps("fragment element index out of range"):
            instance.exports[kernel][1, 32](index)


@pytest.mark.parametrize("block", [1, 31, 48])
def test_a_block_must_be_whole_warps(instance, block):
    with traps(WARP):
        instance.exports.store[1, block](0, 16)


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        *((name, WARP) for name in ("returned", "returned_between", "at_a_barrier", "at_a_ballot", "at_another_op")),
        *((name, ARGUMENTS) for name in ("pointers", "strides", "values", "indices")),
        *((name, ARGUMENTS) for name in ("fragments", "fragments_by_branch", "fragments_by_iteration")),
    ],
)
def test_lanes_that_disagree_trap(instance, kernel, kind):
    with traps(kind):
        instance.exports[kernel][1, 32](32)
    instance.exports[kernel][1, 32](0)


def operand(role, layout):
    return f"(call $frag.load.{role}.m16n16k16.f16.{layout} {START})"


FRAME = "(i32.sub (global.get $__stack_pointer) (i32.const 16))"
EITHER_LAYOUT = f"(select {operand('a', 'row')} {operand('a', 'col')} (local.get 0))"
MISUSES = {
    "arithmetic": (f"(i32.store (i32.const 0) (i32.add {ONES} (local.get 0)))", "used as a number"),
    "condition": (f"(if {ONES} (then (i32.store (i32.const 0) (i32.const 1))))", "used as a number"),
    "linear_memory": (f"(i32.store (local.get 0) {ONES}) ({STORE} {START} (i32.load (local.get 0)))", "unroll"),
    "indexed_slot": (
        f"(i32.store {FRAME} {ONES}) ({STORE} {START} (i32.load (i32.add {FRAME} (local.get 0))))",
        "unroll",
    ),
    "parameter": (f"({STORE} {START} (local.get 0))", "cannot tell which fragment"),
    "invented": (f"({STORE} {START} (i32.const 5))", "cannot tell which fragment"),
    "wrong_role": (f"({STORE} {START} {operand('a', 'row')})", r"a\.m16n16k16\.f16.*c\.m16n16k16\.f32 is needed"),
    "two_layouts": (f"({STORE} {START} ({MMA} {EITHER_LAYOUT} {operand('b', 'row')} {ONES}))", "row-major on one path"),
    "recursion": (f"({STORE} {START} {ONES}) (if (local.get 0) (then (call $kernel (i32.const 0))))", "recursive"),
}


@pytest.mark.parametrize("name", MISUSES)
def test_a_misused_handle_is_a_compile_error(name):
    body, message = MISUSES[name]
    wat = module(f'(global $__stack_pointer (mut i32) (i32.const 4096)) (func $kernel (export "f") (param i32) {body})')
    with pytest.raises(tw.Unsupported, match=message) as caught:
        tw.compile(wat)
    assert caught.value.function == "kernel"


def test_a_shape_that_the_tensor_cores_lack_is_a_compile_error():
    with pytest.raises(tw.Unsupported, match=r"no custom op tensorwasm\.frag\.fill\.c\.m4n4k4\.f32"):
        tw.compile(module('(func (export "f") (drop (call $frag.fill.c.m4n4k4.f32 (f32.const 0))))'))


def test_a_type_that_the_architecture_lacks_is_a_compile_error():
    wat = module(f'(func (export "f") (drop (call $frag.load.a.m16n16k16.bf16.row {START})))')
    with pytest.raises(tw.Unsupported, match=r"bf16.*sm_80"):
        tw.compile(wat, arch="sm_75")
