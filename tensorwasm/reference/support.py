"""The support module: what the guest imports. Whatever is short or hot is WAT; the rest is passed on to Python."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..abi import traps
from ..abi.declarations import PAGE_BYTES, VALUE_BYTES, Declarations, Function, Global
from ..abi.emscripten import is_memory_copy
from . import layout, wat
from .hooks import Threading, raise_trap
from .layout import Windows

_CANONICAL_NAN = "(f32.const nan)"
_ARGUMENT_BITS = "(i32.reinterpret_f32 (local.get 0))"
_IS_NAN = "(f32.ne (local.get 0) (local.get 0))"

ATOMIC_ACCESS = re.compile(r"atomic_(\w+)\.([iuf](?:32|64))")  # the import's name holds its operation and type

_CONVERSIONS = {
    "f16.to_f32": (
        "(i32) -> (f32)",
        f"""(local $magnitude i32)
        (local.set $magnitude (i32.and (local.get 0) (i32.const 0x7fff)))
        (if (i32.gt_u (local.get $magnitude) (i32.const 0x7c00)) (then (return {_CANONICAL_NAN})))
        (f32.copysign
          (select
            (f32.const inf)
            (f32.mul (f32.reinterpret_i32 (i32.shl (local.get $magnitude) (i32.const 13))) (f32.const 0x1p112))
            (i32.eq (local.get $magnitude) (i32.const 0x7c00)))
          (f32.reinterpret_i32 (i32.shl (local.get 0) (i32.const 16))))""",
    ),
    "f16.from_f32": (
        "(f32) -> (i32)",
        f"""(local $bits i32)
        (if {_IS_NAN} (then (return (i32.const 0x7e00))))
        (local.set $bits (i32.reinterpret_f32 (f32.min (f32.abs (local.get 0)) (f32.const 0x1p16))))
        (i32.or
          (i32.and (i32.shr_u {_ARGUMENT_BITS} (i32.const 16)) (i32.const 0x8000))
          (if (result i32) (f32.lt (f32.abs (local.get 0)) (f32.const 0x1p-14))
            (then (i32.trunc_f32_u (f32.nearest (f32.mul (f32.abs (local.get 0)) (f32.const 0x1p24)))))
            (else (call $round_off (i32.sub (local.get $bits) (i32.const 0x38000000)) (i32.const 13)))))""",
    ),
    "bf16.to_f32": (
        "(i32) -> (f32)",
        f"""(local $value f32)
        (local.set $value (f32.reinterpret_i32 (i32.shl (local.get 0) (i32.const 16))))
        (select (local.get $value) {_CANONICAL_NAN} (f32.eq (local.get $value) (local.get $value)))""",
    ),
    "bf16.from_f32": (
        "(f32) -> (i32)",
        f"(select (i32.const 0x7fc0) (call $round_off {_ARGUMENT_BITS} (i32.const 16)) {_IS_NAN})",
    ),
}

# Shifts right, rounding to nearest even.
_ROUND_OFF = """
    (func $round_off (param $bits i32) (param $count i32) (result i32)
      (i32.shr_u
        (i32.add
          (i32.add (local.get $bits) (i32.and (i32.shr_u (local.get $bits) (local.get $count)) (i32.const 1)))
          (i32.shr_u (i32.const 0x7fffffff) (i32.sub (i32.const 32) (local.get $count))))
        (local.get $count)))"""


def support_text(
    declarations: Declarations, globals_: Mapping[int, int], served: Sequence[int], threading: Threading | None
) -> str:
    """The global "thread" counts through the whole grid, and "stack home" places this store's stack."""
    shared, windows = threading is not None, threading.windows if threading else None
    from_host, defined = [], []
    for index, function in enumerate(declarations.functions):
        if function.imported:
            export, type_ = f'(export "function {index}")', wat.function_type(function.signature)
            if body := _body(declarations, function, threading):
                defined.append(f"(func {export} {type_} {body})")
            elif index in served:
                args = " ".join(f"(local.get {number})" for number in range(len(function.signature.params)))
                defined.append(f"(func {export} {type_} (call_indirect $served {type_} {args} (i32.const {index})))")
            else:
                from_host.append(f'(func {export} (import "host" "function {index}") {type_})')
    for index, bits in globals_.items():
        declared = declarations.globals[index]
        defined.append(f'(global (export "global {index}") {wat.global_type(declared)} {_constant(declared, bits)})')
    return "\n".join(
        [
            "(module $support",
            *from_host,
            '(func $trap (import "host" "trap") (param i32))',
            '(func $give_way (import "host" "give way"))',
            wat.SCRATCH,
            *wat.memory_imports(declarations, shared),
            '(global $thread (export "thread") (mut i64) (i64.const 0))',
            '(global $stack_home (export "stack home") (mut i64) (i64.const 0))',
            f'(table $served (export "served") {max(served, default=0) + 1} funcref)',
            *defined,
            _ROUND_OFF,
            _locate(windows) if windows else "",
            ")",
        ]
    )


def _body(declarations: Declarations, function: Function, threading: Threading | None) -> str | None:
    assert function.imported
    if is_memory_copy(function) and declarations.memories and not declarations.memories[0].is_64:
        return _copy(function, threading)
    if function.imported.module != "tensorwasm":
        return None
    name = function.imported.name
    if name in NUMBER_IMPORTS:
        signature, body = NUMBER_IMPORTS[name]
    elif name in _COORDINATES:
        signature, body = "() -> (i32)", f"(i32.wrap_i64 {_COORDINATES[name]})"
    elif name == "atomic_fence":
        signature, body = "() -> ()", "atomic.fence"
    elif (access := ATOMIC_ACCESS.fullmatch(name)) and declarations.memories:
        signature, body = _atomic(access[1], access[2], layout.address_type(declarations), threading)
    else:
        return None
    return body if signature == str(function.signature) else None


def _copy(function: Function, threading: Threading | None) -> str:
    addresses = ["(local.get 0)", "(local.get 1)"]
    if threading and threading.windows:
        addresses = [wat.located("i32", address, 0, wat.widened("i32", "(local.get 2)")) for address in addresses]
    result = "(local.get 0)" if function.signature.results else ""
    return f"(memory.copy $m0 $m0 {' '.join(addresses)} (local.get 2)) {result}"


def _fma(type_: str) -> str:
    """With deterministic relaxed SIMD, `relaxed_madd` rounds once."""
    shape = {"f32": "f32x4", "f64": "f64x2"}[type_]
    operands = " ".join(f"({shape}.splat (local.get {i}))" for i in range(3))
    return f"""
        (local.set 0 ({shape}.extract_lane 0 ({shape}.relaxed_madd {operands})))
        (select (local.get 0) ({type_}.const nan) ({type_}.eq (local.get 0) (local.get 0)))"""


# The type and body of each import that needs neither memory nor a thread.
NUMBER_IMPORTS = _CONVERSIONS | {f"fma.{t}": (f"({t}, {t}, {t}) -> ({t})", _fma(t)) for t in ("f32", "f64")}


def number_text(name: str) -> str:
    """A module that exports one of them, and imports nothing."""
    signature, body = NUMBER_IMPORTS[name]
    params, results = (side.strip("()").replace(",", "") for side in signature.split(" -> "))
    return f'(module (func (export "{name}") (param {params}) (result {results}) {body}) {_ROUND_OFF})'


def _atomic(operation: str, named_type: str, pointer: str, threading: Threading | None) -> tuple[str, str]:
    """The type and body of an import. It is Wasm's own instruction, where there is one."""
    type_, address = named_type.replace("u", "i"), "(local.get 0)"
    if threading and threading.windows:
        address = wat.located(pointer, address, 0, f"(i64.const {VALUE_BYTES[type_]})")
    count = {"load": 0, "cmpxchg": 2}.get(operation, 1)
    params = ", ".join([pointer, *(type_ for _ in range(count))])
    signature = f"({params}) -> ({'' if operation == 'store' else type_})"
    if type_.startswith("f"):
        return signature, _update(type_, address, f"({type_}.add (local.get $old) (local.get 1))")
    if operation in ("min", "max"):
        both, sign = "(local.get $old) (local.get 1)", "u" if named_type.startswith("u") else "s"
        keeps_old = f"({type_}.{'lt' if operation == 'min' else 'gt'}_{sign} {both})"
        return signature, _update(type_, address, f"(select {both} {keeps_old})")
    instruction = operation if operation in ("load", "store") else f"rmw.{operation}"
    operands = " ".join(f"(local.get {1 + number})" for number in range(count))
    body = f"({type_}.atomic.{instruction} $m0 {address} {operands})"
    may_spin = threading and threading.lockstep and operation in ("load", "xchg", "cmpxchg")
    return signature, f"(call $give_way) {body}" if may_spin else body


def _update(type_: str, address: str, new: str) -> str:
    """Stores `new` and gives `$old`. Threads take turns, so the atomic load is there only for its alignment trap."""
    return f"""(local $old {type_})
        (drop (i{type_[1:]}.atomic.load $m0 {address}))
        (local.set $old ({type_}.load $m0 {address}))
        ({type_}.store $m0 {address} {new})
        (local.get $old)"""


def _coordinates() -> dict[str, str]:
    """The thread's number is a mixed-radix one, with the digits thread x, y, z and block x, y, z."""
    found, rest = {}, "(global.get $thread)"
    for digit, radix, start in (("thread_id", "block_dim", layout.BLOCK), ("block_id", "grid_dim", layout.GRID)):
        for position, axis in enumerate("xyz"):
            size = found[f"{radix}.{axis}"] = f"(i64.load32_u $scratch (i32.const {start + 4 * position}))"
            found[f"{digit}.{axis}"] = f"(i64.rem_u {rest} {size})"
            rest = f"(i64.div_u {rest} {size})"
    threads = "(i64.mul (i64.mul {} {}) {})".format(*(found[f"block_dim.{axis}"] for axis in "xyz"))
    return found | {"lane_id": f"(i64.and (i64.rem_u (global.get $thread) {threads}) (i64.const 31))"}


_COORDINATES = _coordinates()


def _locate(windows: Windows) -> str:
    """Gives the address operand at which an access finds its bytes in the launch's copy of memory.

    For one that is out of bounds, that is an address as well aligned and past even the copy's end, so that the
    instruction itself traps just as it would have.
    """
    linear = f"(i64.load $scratch (i32.const {layout.LINEAR_BYTES}))"
    area = f"(i32.wrap_i64 (i64.div_u (local.get $in_areas) (i64.const {layout.AREA_BYTES})))"
    area_size = f"(i64.load32_u $scratch offset={layout.AREA_SIZES} (i32.shl {area} (i32.const 2)))"
    in_area = f"(i64.rem_u (local.get $in_areas) (i64.const {layout.AREA_BYTES}))"
    in_stack = f"(i64.sub (local.get $start) (i64.const {windows.stack_start}))"
    above_floor = f"(i64.sub (local.get $start) (i64.const {windows.stack_floor}))"
    overflow_bytes = windows.stack_start - windows.stack_floor if windows.stack_bytes else 0

    def moved(start: int, home: str) -> str:
        return f"(return (i64.add (i64.sub (local.get $address) (i64.const {start})) (i64.add {linear} {home})))"

    return f"""
    (func $fits (param $start i64) (param $size i64) (param $room i64) (result i32)
      (i32.and
        (i64.le_u (local.get $size) (local.get $room))
        (i64.le_u (local.get $start) (i64.sub (local.get $room) (local.get $size)))))
    (func $locate (export "locate") (param $address i64) (param $offset i64) (param $size i64) (result i64)
      (local $start i64) (local $in_areas i64)
      (local.set $start (i64.add (local.get $address) (local.get $offset)))
      (if (call $fits (local.get $start) (local.get $size) {linear}) (then (return (local.get $address))))
      (if (i64.le_u (local.get $offset) (i64.const {windows.stack_bytes + layout.AREA_BYTES})) (then
        (if (call $fits {in_stack} (local.get $size) (i64.const {windows.stack_bytes}))
          (then {moved(windows.stack_start, "(global.get $stack_home)")}))
        (if (i64.lt_u {above_floor} (i64.const {overflow_bytes})) (then {raise_trap(traps.STACK_EXHAUSTED)}))
        (local.set $in_areas (i64.sub (local.get $start) (i64.const {windows.areas_start})))
        (if (i64.lt_u (local.get $in_areas) (i64.const {windows.areas_bytes})) (then
          (if (i32.and (call $fits {in_area} (local.get $size) {area_size}) (i64.ne {area_size} (i64.const 0)))
            (then {moved(windows.areas_start, f"(i64.const {layout.AREAS_HOME})")}))))))
      (i64.or (local.get $address) (i64.const -{PAGE_BYTES})))"""


def _constant(declared: Global, bits: int) -> str:
    type_ = declared.type
    if type_.endswith("ref"):
        return f"(ref.null {type_.removesuffix('ref')})"
    if type_ == "v128":
        return f"(v128.const i64x2 {bits % 2**64} {bits >> 64})"
    return f"({type_}.const {bits if type_.startswith('i') else _float_literal(type_, bits)})"


def _float_literal(type_: str, bits: int) -> str:
    exponent_bits, fraction_bits = {"f32": (8, 23), "f64": (11, 52)}[type_]
    rest, fraction = divmod(bits, 1 << fraction_bits)
    negative, exponent = divmod(rest, 1 << exponent_bits)
    sign = "-" if negative else ""
    if exponent == (1 << exponent_bits) - 1:
        return f"{sign}nan:{fraction:#x}" if fraction else f"{sign}inf"
    significand = fraction | bool(exponent) << fraction_bits
    return f"{sign}{significand:#x}p{max(exponent, 1) - (1 << exponent_bits - 1) + 1 - fraction_bits}"
