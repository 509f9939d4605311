"""Writes a stack program as a Wasm kernel.

The work is cut into items: one vector for a thread, or one tile for a warp. A grid-stride loop covers them, so any
launch shape gives the same result. Step i keeps its value in the local $vi, and its array in the parameter $pi.
A mask is what Wasm's comparisons give: 0 or 1 for a scalar, and a lane of zeros or ones for a vector.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import ops
from ..ir.types import WARP, ElemType, FragmentType
from ..wasm.launch_hints import custom_section
from .stack import StackProgram
from .stack_ops import Constant

_EVEN_BYTES = " ".join(map(str, range(0, 32, 2)))
_ORDERS = {"min_s": "lt_s", "min_u": "lt_u", "max_s": "gt_s", "max_u": "gt_u"}  # when each gives its first operand


def write_module(entry: str, program: StackProgram, blocks: int, threads: int) -> str:
    kernel = _Kernel(program)
    body = list(kernel.body())
    arrays = [at for at, step in enumerate(program.steps) if isinstance(step.op, ops.MemoryAccess)]
    per_block = threads // WARP if program.tiled else threads * program.lanes
    lines = [
        *kernel.imports.values(),
        '(memory (export "memory") 1)',
        f"(func (export {_string(entry.encode())}) (param $n i32) {' '.join(f'(param $p{at} i32)' for at in arrays)}",
        "  (local $at i64) (local $stride i64) (local $left i64)",
        *(f"  (local $v{at} {type})" for at, type in kernel.locals.items()),
        *(f"  {line}" for line in body),
        ")",
        "(@custom {} {})".format(*map(_string, custom_section(len(kernel.imports), blocks, threads, per_block))),
    ]
    return "(module\n" + "".join(f"  {line}\n" for line in lines) + ")\n"


def _string(content: bytes) -> str:
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02x}" for b in content) + '"'


def _prefix(elem: ElemType, lanes: int) -> str:
    return elem if lanes == 1 else f"{elem}x{lanes}"


def _constant(elem: ElemType, lanes: int, value: float) -> str:
    text = value.hex() if elem.is_float else str(value)
    return f"({elem}.const {text})" if lanes == 1 else f"(v128.const {elem}x{lanes} {' '.join([text] * lanes)})"


def _compare(kind: str, elem: ElemType, lanes: int, a: str, b: str) -> str:
    if lanes == 2 and kind.endswith("_u"):  # Wasm compares an i64x2 only as signed, so flip the sign bits
        a, b = (f"(v128.xor {operand} {_constant(elem, lanes, -(2**63))})" for operand in (a, b))
        kind = kind.replace("_u", "_s")
    return f"({_prefix(elem, lanes)}.{kind} {a} {b})"


def _select(lanes: int, mask: str, a: str, b: str) -> str:
    return f"({'select' if lanes == 1 else 'v128.bitselect'} {a} {b} {mask})"


class _Kernel:
    def __init__(self, program: StackProgram) -> None:
        self.program = program
        self.imports: dict[str, str] = {}
        self.locals: dict[int, str] = {}
        self.mask_type = "i32" if program.lanes == 1 else "v128"

    def body(self) -> Iterator[str]:
        """$at counts what `n` does: elements, or tiles. It is 64 bits wide so that no stride wraps it."""
        lanes, tiled = self.program.lanes, self.program.tiled
        blocks, threads = self.volume("grid_dim"), self.volume("block_dim")
        block, thread = self.place("block_id", "grid_dim"), self.place("thread_id", "block_dim")
        first, everyone = f"(i64.add (i64.mul {block} {threads}) {thread})", f"(i64.mul {blocks} {threads})"
        scale = f"(i64.div_u {{}} (i64.const {WARP}))" if tiled else f"(i64.mul {{}} (i64.const {lanes}))"
        yield f"(local.set $at {scale.format(first)})"
        yield f"(local.set $stride {scale.format(everyone)})"
        yield "(loop $items"
        yield "  (local.set $left (i64.sub (i64.extend_i32_u (local.get $n)) (local.get $at)))"
        yield "  (if (i64.le_s (local.get $left) (i64.const 0)) (then (return)))"
        if not tiled and lanes > 1:
            # The ragged vector has its own copy of the steps, so that whole ones have no branch between their loads.
            yield f"  (if (i64.lt_u (local.get $left) (i64.const {lanes})) (then"
            yield from (f"    {line}" for line in self.steps(ragged=True))
            yield "    (return)))"
        yield from (f"  {line}" for line in self.steps(ragged=False))
        yield "  (local.set $at (i64.add (local.get $at) (local.get $stride)))"
        yield "  (br $items))"

    def steps(self, ragged: bool) -> Iterator[str]:
        is_scalar = self.program.lanes == 1
        for at, (op, operands) in enumerate(self.program.steps):
            args = [f"(local.get $v{source})" for source in operands]
            match op:
                case ops.Barrier():
                    yield self.call("barrier", "")
                case ops.MemoryAccess() if self.program.tiled:
                    yield self.tile_access(at, op, args)
                case ops.MemoryAccess() if ragged:
                    yield from self.ragged_access(at, op, args)
                case ops.LoadUnified():
                    narrow = f"{op.elem.bits}_u" if op.size < 4 else ""
                    yield self.set(at, op.type, f"({op.type}.load{narrow} {self.address(at, op.elem.bytes)})")
                case ops.StoreUnified():
                    narrow = str(op.elem.bits) if op.size < 4 else ""
                    yield f"({op.type}.store{narrow} {self.address(at, op.elem.bytes)} {args[0]})"
                case Constant():
                    yield self.set(at, op.type, _constant(op.elem, op.lanes, op.value))
                case ops.Compare():
                    yield self.set(at, self.mask_type, _compare(op.kind, op.elem, op.lanes, *args))
                case ops.Logic("not"):
                    yield self.set(at, self.mask_type, f"({'i32.eqz' if is_scalar else 'v128.not'} {args[0]})")
                case ops.Logic():
                    yield self.set(at, self.mask_type, f"({self.mask_type}.{op.kind} {' '.join(args)})")
                case ops.Select():
                    yield self.set(at, self.locals[operands[1]], _select(self.program.lanes, *args))
                case ops.Lanewise():
                    yield self.set(at, op.type, self.arithmetic(op.operation, op.elem, op.lanes, args))
                case ops.MatMul():
                    yield self.set(at, "i32", self.product(op, args))

    def ragged_access(self, at: int, op: ops.MemoryAccess, args: list[str]) -> Iterator[str]:
        for lane in range(op.lanes - 1):
            place = f"{op.elem.bits}_lane offset={lane * op.elem.bytes} {lane} {self.address(at, op.elem.bytes)}"
            if isinstance(op, ops.LoadUnified):
                access = self.set(at, "v128", f"(v128.load{place} (local.get $v{at}))")
            else:
                access = f"(v128.store{place} {args[0]})"
            yield f"(if (i64.gt_u (local.get $left) (i64.const {lane})) (then {access}))"

    def arithmetic(self, kind: str, elem: ElemType, lanes: int, args: list[str]) -> str:
        prefix, operands = _prefix(elem, lanes), " ".join(args)
        # Wasm has no abs, neg, min or max of a scalar integer, and no min or max of an i64x2.
        if kind == "neg" and lanes == 1 and not elem.is_float:
            return f"({prefix}.sub ({prefix}.const 0) {operands})"
        if kind == "abs" and lanes == 1 and not elem.is_float:
            return self.arithmetic("max_s", elem, lanes, [args[0], self.arithmetic("neg", elem, lanes, args)])
        if kind in _ORDERS and lanes <= 2:
            return _select(lanes, _compare(_ORDERS[kind], elem, lanes, *args), *args)
        if kind == "fma" and not elem.is_float:
            return self.arithmetic("add", elem, lanes, [self.arithmetic("mul", elem, lanes, args[:2]), args[2]])
        if kind == "fma" and lanes == 1:
            return self.call(f"fma.{elem}", f"(param {elem} {elem} {elem}) (result {elem})", *args)
        if kind == "fma":  # which is fused, as relaxed SIMD is deterministic here
            return f"({prefix}.relaxed_madd {operands})"
        if kind == "mul" and elem is ElemType.I8:  # Wasm has no i8x16.mul
            halves = (f"(i16x8.extmul_{half}_i8x16_u {operands})" for half in ("low", "high"))
            return f"(i8x16.shuffle {_EVEN_BYTES} {' '.join(halves)})"
        return f"({prefix}.{kind} {operands})"

    def tile_access(self, at: int, op: ops.MemoryAccess, args: list[str]) -> str:
        fragment = self.fragment_at(at)
        place = self.address(at, op.size), f"(i32.const {fragment.extent('row')[1]})"
        if isinstance(op, ops.StoreUnified):
            return self.call(f"frag.store.{fragment.shape}.{op.elem}.row", "(param i32 i32 i32)", *place, *args)
        return self.set(at, "i32", self.call(f"frag.load.{fragment}.row", "(param i32 i32) (result i32)", *place))

    def fragment_at(self, at: int) -> FragmentType:
        """What a load or store moves, which the MatMul next to it decides."""
        for position, (op, operands) in enumerate(self.program.steps):
            if isinstance(op, ops.MatMul) and (at in operands or self.program.steps[at].operands == (position,)):
                role = "abc"[operands.index(at)] if at in operands else "c"
                return FragmentType(role, op.m, op.n, op.k, op.accumulator if role == "c" else op.inputs)
        raise AssertionError("read_stack lets no tile past that meets no MatMul")

    def product(self, op: ops.MatMul, args: list[str]) -> str:
        total = FragmentType("c", op.m, op.n, op.k, op.accumulator)
        if len(args) == 2:
            number = ops.element_type(total)
            args = [*args, self.call(f"frag.fill.{total}", f"(param {number}) (result i32)", f"({number}.const 0)")]
        name = f"frag.mma.{total.shape}.{op.inputs}.{op.accumulator}"
        return self.call(name, "(param i32 i32 i32) (result i32)", *args)

    def address(self, at: int, unit_bytes: int) -> str:
        return f"(i32.add (local.get $p{at}) (i32.mul (i32.wrap_i64 (local.get $at)) (i32.const {unit_bytes})))"

    def set(self, at: int, type: str, value: str) -> str:
        self.locals[at] = type
        return f"(local.set $v{at} {value})"

    def call(self, name: str, type: str, *args: str) -> str:
        self.imports[name] = f'(import "tensorwasm" "{name}" (func ${name} {type}))'
        return f"(call {' '.join([f'${name}', *args])})"

    def query(self, name: str) -> list[str]:
        return [f"(i64.extend_i32_u {self.call(f'{name}.{axis}', '(result i32)')})" for axis in "xyz"]

    def volume(self, sizes: str) -> str:
        return "(i64.mul {} (i64.mul {} {}))".format(*self.query(sizes))

    def place(self, ids: str, sizes: str) -> str:
        (x, y, z), (width, height, _) = self.query(ids), self.query(sizes)
        return f"(i64.add {x} (i64.mul {width} (i64.add {y} (i64.mul {height} {z}))))"
