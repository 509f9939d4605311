"""Loads, stores, atomics and address conversions. Threads run one at a time, so plain host accesses are atomic."""

from __future__ import annotations

import operator

from ..errors import PtxError
from ..native import memory as checks
from ..native.dialect import WORD
from ..native.races import note_write
from ..native.scheduler import poll
from ..native.state import LOCAL_WINDOW, PARAMETER_WINDOW, SHARED_WINDOW, WINDOW_BITS, Access
from ..parser import TYPE_BITS, Variable
from .builder import Builder, parameter_offsets
from .floating import flush, hardware_nan
from .forms import Formula, Modifiers, form
from .operands import base_and_offset, bracketed, integer, is_literal, vector
from .value import Value

CHECKS = {
    "global": checks.global_pointer,
    "shared": checks.shared_pointer,
    "local": checks.local_pointer,
    None: checks.generic_pointer,
}
WINDOWS = {"global": 0, "shared": SHARED_WINDOW, "local": LOCAL_WINDOW, "param": PARAMETER_WINDOW}

TYPES = (*(f"{kind}{bits}" for kind in "bus" for bits in (8, 16, 32, 64)), "f32", "f64")
SCOPES = ("cta", "gpu", "sys")
CACHE_HINTS = {"ld": ("ca", "cg", "cs", "lu", "cv"), "st": ("wb", "cg", "cs", "wt")}
EVICTIONS = ("L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate")
PREFETCH_SIZES = ("L2::64B", "L2::128B", "L2::256B")
ORDERINGS = {
    "ld": ("relaxed", "acquire"),
    "st": ("relaxed", "release"),
    "red": ("relaxed", "release"),
    "atom": ("relaxed", "acquire", "release", "acq_rel"),
}

#: Each operation's types, and the new value given the old one and the operands.
ATOMICS: dict[str, tuple[str, Formula]] = {
    "add": ("u32 s32 u64 f32 f64", operator.add),
    "and": ("b32 b64", operator.and_),
    "or": ("b32 b64", operator.or_),
    "xor": ("b32 b64", operator.xor),
    "min": ("u32 s32 u64 s64", Value.at_most),
    "max": ("u32 s32 u64 s64", Value.at_least),
    "inc": ("u32", lambda old, bound: (old + 1).unless(old >= bound, 0)),
    "dec": ("u32", lambda old, bound: (old - 1).unless(old.equals(0) | (old > bound), bound)),
    "exch": ("b32 b64", lambda old, new: new),
    "cas": ("b16 b32 b64", lambda old, expected, new: old.unless(old.equals(expected), new)),
}


def _variable_address(b: Builder, variable: Variable) -> Value:
    """Functions are shared between entries, which place variables differently, so the launch has a table."""
    if b.is_entry and variable in (parameters := b.signature.parameters):
        return b.constant(parameter_offsets(parameters)[parameters.index(variable)])
    if variable.space not in ("shared", "local"):
        raise PtxError(f"the address of {variable.name} cannot be taken")
    b.result.variables[variable] = None
    return b.load(b.field("launch.symbols"), WORD * b.context.symbol_index(variable))


def value_or_address(b: Builder, operand: str, ptx_type: str) -> Value:
    """The source of mov or cvta, which may name a variable."""
    named = b.instruction.scope.find(operand.partition("+")[0].strip())
    if not isinstance(named, Variable) or named.space == "reg" or ptx_type[1:] not in ("32", "64"):
        return b.read(operand, ptx_type)
    return (_variable_address(b, named) + base_and_offset(operand)[1]).resize(TYPE_BITS[ptx_type])


def address_register(b: Builder, name: str, space: str | None) -> Variable | None:
    """The base of an address, if that is a register."""
    if is_literal(name) or (variable := b.find(name)).space != "reg":
        return None
    if variable.bits != 64 and (variable.bits != 32 or space not in ("shared", "local")):
        raise PtxError(f"{name} is too narrow for this address")
    return variable


def address_of(b: Builder, operand: str, space: str | None) -> Value:
    name, offset = base_and_offset(bracketed(operand, "[]"))
    if is_literal(name):
        return b.constant(integer(name) + offset)
    variable = b.find(name)
    if address_register(b, name, space):
        base = b.get(variable)
    elif space in (variable.space, None):
        base = _variable_address(b, variable)
        offset += 0 if space else WINDOWS[variable.space]
    else:
        raise PtxError(f"{name} is not in .{space} memory")
    return (base + offset if offset else base).resize(64)


def take_space(modifiers: Modifiers, *spaces: str) -> str | None:
    return "shared" if modifiers.take("shared", "shared::cta") else modifiers.take(*spaces)


def take_policy(b: Builder, modifiers: Modifiers, *counts: int) -> list[str]:
    """So many operands, after the cache policy has been checked and dropped."""
    if not modifiers.take("L2::cache_hint"):
        return b.operands(*counts)
    *operands, policy = b.operands(*(count + 1 for count in counts))
    b.read(policy, "b64")
    return operands


def _parameter(b: Builder, operand: str, size: int, access: Access) -> tuple[Value | str, int]:
    name, offset = base_and_offset(bracketed(operand, "[]"))
    variable = b.find(name)
    if variable.space != "param":
        raise PtxError(f"{name} is not a parameter")
    if not 0 <= offset <= variable.size - size or offset % size or variable.align < size:
        raise PtxError(f"the access is outside {name}, or misaligned")
    if not b.is_entry or variable not in b.signature.parameters:
        return "%frame", b.slot(variable) + offset
    if access != Access.READ:
        raise PtxError("an entry's parameters are read-only")
    parameters = b.signature.parameters
    return b.field("launch.parameters"), parameter_offsets(parameters)[parameters.index(variable)] + offset


@form(r"(ld|st)(\..+)")
def load_or_store(b: Builder, mnemonic: str, text: str) -> None:
    loading, modifiers = mnemonic == "ld", Modifiers(text)
    space = take_space(modifiers, "global", "local", "param")
    ptx_type = modifiers.require(*TYPES)
    count = int((modifiers.take("v2", "v4") or "v1")[1])
    strong = False
    if space in ("global", "shared", None):
        strong = bool(
            modifiers.take("volatile") or (modifiers.take(*ORDERINGS[mnemonic]) and modifiers.require(*SCOPES))
        )
    if not strong:
        modifiers.take("weak")
        if loading and space == "global":
            modifiers.take("nc")
    in_global = space in ("global", None)
    if (strong or not modifiers.take(*CACHE_HINTS[mnemonic])) and in_global:
        modifiers.take(*EVICTIONS)
    if loading and in_global:
        modifiers.take(*PREFETCH_SIZES)
    operands = take_policy(b, modifiers, 2) if in_global else b.operands(2)
    modifiers.finish()
    bits = TYPE_BITS[ptx_type]
    size = count * bits // 8
    if size > 16:
        raise PtxError("an access has at most 16 bytes")

    data, place = operands[:: 1 if loading else -1]
    access = Access.ATOMIC if strong else Access.READ if loading else Access.WRITE
    if space == "param":
        base, start = _parameter(b, place, size, access)
    else:
        address = b.log_address(address_of(b, place, space))
        base, start = b.call(CHECKS[space], b.thread, address, size, access, b.instruction.line), 0
    for index, element in enumerate(vector(data, count)):
        if loading:
            b.write(element, ptx_type, b.load(base, start + index * bits // 8, bits), wider=True)
        else:
            b.store(base, start + index * bits // 8, b.read(element, ptx_type, wider=True))
    if access == Access.WRITE and space in ("shared", None) and isinstance(base, Value):
        b.call(note_write, b.thread, base, size, b.instruction.line)
    if strong and loading:
        b.call(poll, b.thread, True)


@form(r"(atom|red)(\..+)")
def atomic(b: Builder, mnemonic: str, text: str) -> None:
    modifiers = Modifiers(text)
    space = take_space(modifiers, "global")
    name = modifiers.require(*(name for name in ATOMICS if mnemonic == "atom" or name not in ("exch", "cas")))
    types, formula = ATOMICS[name]
    ptx_type = modifiers.require(*types.split())
    modifiers.take(*ORDERINGS[mnemonic])
    modifiers.take(*SCOPES)
    modifiers.finish()

    count = 3 if name == "cas" else 2
    destination, place, *sources = b.operands(1 + count) if mnemonic == "atom" else ["_", *b.operands(count)]
    values = [b.read(source, ptx_type) for source in sources]
    address, bits = b.log_address(address_of(b, place, space)), TYPE_BITS[ptx_type]
    check = CHECKS[space] if space else checks.generic_atomic_pointer
    pointer = b.call(check, b.thread, address, bits // 8, Access.ATOMIC, b.instruction.line)
    old = b.load(pointer, 0, bits).view(values[0].kind)
    new = formula(old, *values)
    if ptx_type == "f32":  # the adder beside global memory flushes subnormals; the one for shared memory does not
        in_global = _in_space(address, "global") if space is None else b.constant(space == "global", 1)
        new = hardware_nan(new.unless(in_global, flush(flush(old) + flush(values[0]))))
    b.store(pointer, 0, new)
    if destination != "_":
        b.write(destination, ptx_type, old)
        b.call(poll, b.thread, new.view("u").equals(old.view("u")))


@form(r"membar\.(?:cta|gl|sys)")
@form(r"fence(?:\.sc|\.acq_rel|\.acquire|\.release)?\.(?:cta|gpu|sys)")
def fence(b: Builder) -> None:
    """Memory is sequentially consistent here, so there is nothing to wait for."""
    b.operands(0)


@form(r"createpolicy\.fractional\.L2::evict_(?:last|normal|first|unchanged)(?:\.L2::evict_(?:first|unchanged))?\.b64")
def create_policy(b: Builder) -> None:
    """There are no caches, so any value will do."""
    destination, *fraction = b.operands(1, 2)
    for operand in fraction:
        b.read(operand, "f32")
    b.write(destination, "b64", b.constant(0))


@form(r"prefetch(?:\.(global|local))?\.L[12]")
@form(r"prefetch\.(global)\.L2::evict_(?:last|normal)")
def prefetch(b: Builder, space: str | None) -> None:
    """A prefetch never faults."""
    address_of(b, b.operands(1)[0], space)


def _in_space(address: Value, space: str) -> Value:
    if space == "global":
        return ~(_in_space(address, "shared") | _in_space(address, "local"))
    return (address >> WINDOW_BITS).equals(WINDOWS[space] >> WINDOW_BITS)


@form(r"isspacep\.(global|shared|local)")
def is_space(b: Builder, space: str) -> None:
    destination, source = b.operands(2)
    b.write(destination, "pred", _in_space(b.read(source, "u64"), space))


@form(r"cvta(\.to)?\.(global|shared|local|param)(?:(?<=shared)::cta)?\.u64")
def convert_address(b: Builder, from_generic: str | None, space: str) -> None:
    destination, source = b.operands(2)
    address = value_or_address(b, source, "u64")
    b.write(destination, "u64", address - WINDOWS[space] if from_generic else address + WINDOWS[space])
