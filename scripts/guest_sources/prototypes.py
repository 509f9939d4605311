"""What both languages declare, from the compiler's table of imports.

A new import of a known op needs nothing here. A new kind of op needs a row in `PROTOTYPES`, and a new element type one
in `TYPES`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tensorwasm import ir
from tensorwasm.frontend.imports import custom_ops, import_signature
from tensorwasm.ir import ops
from tensorwasm.ir.core import TensorWasmOp
from tensorwasm.ir.types import FragmentType
from tensorwasm.matmul.layouts import all_layouts


class Spelling(NamedTuple):
    c: str
    rust: str


TYPES = {
    "i8": Spelling("int8_t", "i8"),
    "u8": Spelling("uint8_t", "u8"),
    "i32": Spelling("int32_t", "i32"),
    "u32": Spelling("uint32_t", "u32"),
    "i64": Spelling("int64_t", "i64"),
    "u64": Spelling("uint64_t", "u64"),
    "f16": Spelling("tw_f16", "F16"),
    "bf16": Spelling("tw_bf16", "Bf16"),
    "f32": Spelling("float", "f32"),
    "tf32": Spelling("float", "f32"),
    "e4m3": Spelling("uint8_t", "u8"),
    "e5m2": Spelling("uint8_t", "u8"),
    "f64": Spelling("double", "f64"),
    "void": Spelling("void", "u8"),
    "count": Spelling("int", "u32"),
    "flag": Spelling("int", "bool"),
    "word": Spelling("uint32_t", "u32"),
    "mask": Spelling("uint32_t", "u32"),
}

# Each parameter as name or name:type, then the result's type. A missing type is the op's own. `*` makes a pointer that
# is read, and `&` one that is written. `suffix` is the last part of the import's name.
PROTOTYPES: dict[type[TensorWasmOp], str] = {
    ops.GridQuery: "-> count",
    ops.Barrier: "",
    ops.SharedArea: "id:count bytes:count -> &void",
    ops.Ballot: "predicate:flag -> mask",
    ops.Shuffle: "value lane:count",
    ops.Atomic: "address:&{suffix} value:{suffix} -> {suffix}",
    ops.Fence: "",
    ops.VecFma: "a b c",
    ops.Unary: "value",
    ops.Convert: "value:{op.source} -> {op.to}",
    ops.MatrixProduct: (
        "m:count n:count k:count a:*{op.inputs} lda:count b:*{op.inputs} ldb:count c:&{op.output} ldc:count"
        " accumulate:flag"
    ),
    ops.FragmentFill: "value",
    ops.FragmentLoad: "address:*{op.type.elem} stride:count",
    ops.FragmentStore: "address:&{op.type.elem} stride:count c",
    ops.MatMul: "a b c",
    ops.FragmentCast: "c",
    ops.FragmentGet: "c index:count",
    ops.FragmentSet: "c index:count value",
    ops.GetResult: "",
    ops.LanePosition: "lane:count element:count -> count",
    ops.LdMatrix: "row:*void",
    ops.StMatrix: "row:&void",  # these two go on with `register_groups`
    ops.ManualMma: "",
}
# The kinds of atomic that differ from that row.
_ATOMICS = {
    "load": "address:*{suffix} -> {suffix}",
    "store": "address:&{suffix} value:{suffix}",
    "cmpxchg": "address:&{suffix} expected:{suffix} value:{suffix} -> {suffix}",
}


class Prototype(NamedTuple):
    """A type is a key of `TYPES`, maybe after `*` or `&`, or a fragment's, as in "a.m16n16k16.f16"."""

    name: str
    op: TensorWasmOp
    params: dict[str, str]
    result: str | None


def register_groups(op: TensorWasmOp) -> dict[str, tuple[str, int]]:
    """The type and length of each array of a manual op, where 0 is for a single value. The results are "d"."""
    if isinstance(op, ops.MatrixMove):
        return {"d" if isinstance(op, ops.LdMatrix) else "r": ("word", op.count)}
    if not isinstance(op, ops.ManualMma):
        return {}
    elems = {"a": op.inputs, "b": op.inputs, "c": op.accumulator}
    groups = {role: ("word" if e.bits < 32 else str(e), len(op.registers(role))) for role, e in elems.items()}
    return {"d": groups["c"], **groups, **dict.fromkeys(("scale_a", "scale_b") if op.scale else (), ("word", 0))}


def prototype(name: str, op: TensorWasmOp) -> Prototype:
    own_params, own_results = import_signature(ir.Module(), op)
    row = PROTOTYPES[type(op)]
    if isinstance(op, ops.Atomic):
        row = _ATOMICS.get(op.kind, row)
    listed, _, result = row.format(op=op, suffix=name.rpartition(".")[2]).partition("-> ")
    pairs = [param.partition(":") for param in listed.split()]
    for group, (type_, count) in register_groups(op).items():
        pairs += [(f"{group}{number}" if count else group, ":", type_) for number in range(count or 1) if group != "d"]
    params = {param: type_ or str(own) for (param, _, type_), own in zip(pairs, own_params, strict=True)}
    return Prototype(name, op, params, result or next(map(str, own_results), None))


def spell(type_: str) -> Spelling:
    if type_[0] in "*&":
        c, rust = TYPES[type_[1:]]
        return Spelling(f"const {c} *", f"*const {rust}") if type_[0] == "*" else Spelling(f"{c} *", f"*mut {rust}")
    if "." in type_:
        parts = type_.split(".")
        return Spelling("_".join(["tw_frag", *parts]), "".join(["Frag", *map(str.capitalize, parts)]))
    return TYPES[type_]


class Wrapper(NamedTuple):
    """A manual op on arrays: its parameters with their lengths, the import's arguments, and the results' imports."""

    name: str
    params: dict[str, tuple[str, int]]
    args: list[str]
    results: list[str]

    @staticmethod
    def of(p: Prototype) -> Wrapper:
        groups = register_groups(p.op)
        type_, count = groups.get("d", ("", 0))
        results = [f"mma_result_{number}_{'i32' if type_ == 'word' else type_}()" for number in range(count)]
        row = {"row": (p.params["row"], 0)} if "row" in p.params else {}
        params = ({"d": groups["d"]} if results else {}) | row | groups
        return Wrapper(p.name.replace(".", "_"), params, [re.sub(r"\d", r"[\g<0>]", arg) for arg in p.params], results)


def counts() -> Iterator[tuple[str, int]]:
    for name, layout in all_layouts().items():
        for what in ("elements", "registers"):
            yield f"mma_{what}_{name}".replace(".", "_").upper(), getattr(layout, what)


def takes_pointer(p: Prototype) -> bool:
    return any(type_[0] in "*&" for type_ in p.params.values())


def fragment_types() -> Iterator[Spelling]:
    types = (type_ for op in custom_ops().values() for side in op.signature(ir.Module()) for type_ in side)
    return map(spell, dict.fromkeys(str(type_) for type_ in types if isinstance(type_, FragmentType)))
