"""Infers what each export does with a parameter that could be a pointer, so that the host can check its arrays.

Wasm has no pointer types, so a parameter is followed forward through the module, twice.

- As a *pointer*, through additions, merges, calls and stack slots. Each load or store that it reaches is typed by what
  is done with the value, since a compiler copies floats as integers and integers as vectors. This may miss accesses,
  and then a wrong array is let through.
- As a *taint*, through any arithmetic. If that reaches no store and does not escape, nothing is stored through it.

Debug information, if there is any, adds the names and types that the source declares. None of this changes the code.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from ..abi.manifest import Access, Parameter
from ..diagnostics.places import Declared, Places
from ..ir import ops
from ..ir.core import Effect, Function, Inst, Module, TensorWasmOp, Value
from ..ir.folding import split_constant
from ..ir.types import PRED, V128, ElemType
from ..support.records import changed

_MOST_STEPS = 300_000  # for a module. Parameters that are left over go unchecked
_MOST_NEIGHBOURS = 200  # of a value, when asking where it comes from or goes
_PERIOD = 8  # offsets are known modulo the widest number
_BITWISE = ("and", "or", "xor", "andnot", "not", "shl", "shr_s", "shr_u", "rotl", "rotr", "popcnt", "clz", "ctz")
_ARITHMETIC = (ops.VecAdd, ops.VecSub, ops.VecMul, ops.Shift, ops.Binary, ops.Splat, ops.ExtractLane)
_MATRICES = (3, 5, 7)  # the operands of a `MatrixProduct` that are A, B and C

Offsets = frozenset[int]
_ANY = Offsets(range(_PERIOD))
_ITSELF = _PERIOD  # as an offset: the parameter, with nothing added


def describe_parameters(
    module: Module, names: Sequence[str] | None, places: Places | None, lower: Callable[[Function], None] | None = None
) -> dict[int, tuple[Parameter, ...]]:
    """By the index of each exported function, or of those with these names.

    The module is as it was lowered, or else `lower` gives a function its body when that is first needed.
    """
    exports = (e for e in module.declarations.exports if e.kind == "function" and (names is None or e.name in names))
    chosen, flow = {export.index for export in exports}, _Flow(module, lower)
    described = {}
    for function in module.functions.values():
        if (index := function.traits.index) is not None and index in chosen:
            inferred = _describe(flow, function) if module.declarations.memories else ()
            described[index] = _with_declarations(inferred, places.parameters(index) if places else ())
    return described


def _with_declarations(inferred: Iterable[Parameter], declarations: Sequence[Declared]) -> tuple[Parameter, ...]:
    parameters = {parameter.position: parameter for parameter in inferred}
    for position, declared in enumerate(declarations):
        known = parameters.get(position) or Parameter(position, "either", may_be_stored_through=True)
        role, type_ = ("address", f"*{declared.type}") if declared.is_pointer else (known.role, declared.type)
        parameters[position] = changed(known, role=role, name=declared.name, declared=type_)
    return tuple(parameters[position] for position in sorted(parameters))


def _describe(flow: _Flow, function: Function) -> Iterator[Parameter]:
    flow.enter(function)
    pointers = {
        position: _Pointer(flow, param)
        for position, param in enumerate(function.params)
        if param.type is flow.module.address_type()
    }
    # LLVM may reach q as p + (q - p), and that sum is no pointer into p.
    differences = {difference for pointer in pointers.values() for difference in pointer.differences}
    for position, pointer in pointers.items():
        if differences:
            pointer = _Pointer(flow, function.params[position], differences)
        is_stored_through = _may_be_stored_through(flow, function.params[position])
        if flow.steps < _MOST_STEPS:
            yield Parameter(position, pointer.role, is_stored_through, pointer.accesses())


class _Flow:
    """Where each value goes, in the functions that have been entered."""

    def __init__(self, module: Module, lower: Callable[[Function], None] | None) -> None:
        self.module = module
        self._lower = lower
        self.steps = 0
        self.uses: defaultdict[Value, list[tuple[Inst, int]]] = defaultdict(list)  # with the operand's position
        self.merges: defaultdict[Value, list[Value]] = defaultdict(list)  # the block parameters and selects it feeds
        self.sources: defaultdict[Value, list[Value]] = defaultdict(list)  # the other way round
        self.loads: defaultdict[tuple[Value, int], list[Inst]] = defaultdict(list)  # by base and offset
        self.stores: defaultdict[tuple[Value, int], list[Inst]] = defaultdict(list)
        self.returns: dict[Inst, Function] = {}
        self._entered: set[Function] = set()
        self._offsets: dict[Value, Offsets] = {}

    def enter(self, function: Function) -> None:
        if function in self._entered:
            return
        self._entered.add(function)
        if self._lower:
            self._lower(function)
        for inst in function.insts():
            kind = type(inst.op)
            if kind is ops.Select:
                self._merge(inst.args[1:], [inst.result, inst.result])
                continue
            for position, arg in enumerate(inst.args):
                if arg.bits is None:
                    self.uses[arg].append((inst, position))
            for edge in inst.edges:
                self._merge(edge.args, edge.target.params)
            if kind is ops.LoadUnified:
                self.loads[_slot(inst)].append(inst)
            elif kind is ops.StoreUnified:
                self.stores[_slot(inst)].append(inst)
            elif kind is ops.Return:
                self.returns[inst] = function

    def _merge(self, values: list[Value], into: list[Value]) -> None:
        for value, merged in zip(values, into, strict=True):
            self.merges[value].append(merged)
            self.sources[merged].append(value)

    def reloads(self, store: Inst) -> list[Value]:
        """What loads give that may read this store. Unoptimised code keeps every variable in a stack slot."""
        return [load.result for load in self.loads.get(_slot(store), []) if _is_reload(store, load)]

    def spills(self, load: Inst) -> list[Value]:
        """The other way round."""
        return [store.args[1] for store in self.stores.get(_slot(load), []) if _is_reload(store, load)]

    def offsets(self, value: Value) -> Offsets:
        """The remainders that an integer may leave: a least fixed point over the ops and merges that make it."""
        found, pending = self._offsets, []
        users: defaultdict[Value, list[Value]] = defaultdict(list)
        unseen = [value]
        while unseen:
            if (part := unseen.pop()) not in found:
                found[part] = Offsets()
                pending.append(part)
                for term in self._terms(part):
                    users[term].append(part)
                    unseen.append(term)
        self.steps += len(pending)
        while pending:
            part = pending.pop()
            if (offsets := self._evaluate(part, found.__getitem__)) != found[part]:
                found[part] = offsets
                pending += users[part]
        return found[value]

    def _terms(self, value: Value) -> list[Value]:
        return value.args if isinstance(value.op, _ARITHMETIC) else self.sources.get(value, [])

    def _evaluate(self, value: Value, offsets_of: Callable[[Value], Offsets]) -> Offsets:
        """A vector of indices has the remainders of all its words."""
        if value.bits is not None:
            return Offsets((value.bits >> 32 * lane) % _PERIOD for lane in range(4 if value.type is V128 else 1))
        match value.op, value.args:
            case ops.Splat(elem=ElemType.I32) | ops.ExtractLane(elem=ElemType.I32), [source]:
                return offsets_of(source)
            case ops.VecAdd(), [left, right]:
                return _sums(offsets_of(left), offsets_of(right))
            case ops.VecSub(), [left, right]:
                return _sums(offsets_of(left), offsets_of(right), sign=-1)
            case ops.VecMul(), [left, right]:
                return Offsets(a * b % _PERIOD for a in offsets_of(left) for b in offsets_of(right))
            case ops.Shift(kind="shl", elem=elem), [left, Value(bits=int(bits))]:
                return Offsets((a << bits % elem.bits) % _PERIOD for a in offsets_of(left))
            case ops.Binary(kind="and" | "or" as kind), [left, right]:
                combine = operator.and_ if kind == "and" else operator.or_
                return Offsets(combine(a, b) for a in offsets_of(left) for b in offsets_of(right))
        return Offsets().union(*map(offsets_of, self.sources[value])) if value in self.sources else _ANY


def _slot(access: Inst) -> tuple[Value, int]:
    assert isinstance(access.op, ops.MemoryAccess)
    base, offset = split_constant(access.args[0])
    return base, offset + access.op.offset


def _is_reload(store: Inst, load: Inst) -> bool:
    assert isinstance(store.op, ops.MemoryAccess) and isinstance(load.op, ops.MemoryAccess)
    return load.result.type is store.args[1].type and load.op.size == store.op.size


@functools.lru_cache(maxsize=1024)  # few sets occur
def _sums(left: Offsets, right: Offsets, sign: int = 1) -> Offsets:
    return Offsets((a + sign * b) % _PERIOD for b in right for a in left)


def _neighbours(start: Value, next_to: Callable[[Value], Iterable[Value]]) -> list[Value]:
    """The value, and the nearest of those that it leads to."""
    found = [start]
    for value in found:
        if len(found) < _MOST_NEIGHBOURS:
            found += [other for other in dict.fromkeys(next_to(value)) if other not in found]
    return found


class _Walk:
    """Carries offsets from a parameter through merges and calls. A result goes back to each call that led there."""

    def __init__(self, flow: _Flow, start: Value) -> None:
        self._flow = flow
        self._offsets: dict[Value, Offsets] = {}
        self._pending: list[Value] = []
        self._calls: defaultdict[Function, dict[Inst, None]] = defaultdict(dict)
        self._returned: defaultdict[Function, dict[Value, int]] = defaultdict(dict)  # with the result's position
        self.reach(start, Offsets([_ITSELF]))

    def reach(self, value: Value, offsets: Offsets) -> None:
        known = self._offsets.get(value, Offsets())
        if not offsets <= known:
            self._offsets[value] = known | offsets
            self._pending.append(value)

    def uses(self) -> Iterator[tuple[Inst, int, Offsets]]:
        """Each other use of what has been reached, again whenever its offsets have grown."""
        flow = self._flow
        while self._pending and flow.steps < _MOST_STEPS:
            value = self._pending.pop()
            offsets, uses = self._offsets[value], flow.uses.get(value, [])
            flow.steps += 1 + len(uses)
            for merged in flow.merges.get(value, []):
                self.reach(merged, offsets)
            for inst, position in uses:
                if isinstance(inst.op, ops.Call):
                    self._call(inst, flow.module.functions[inst.op.callee], position, offsets)
                elif inst in flow.returns:
                    self._returned[flow.returns[inst]][value] = position
                    for call in self._calls[flow.returns[inst]]:
                        self.reach(call.results[position], offsets)
                else:
                    yield inst, position, offsets

    def _call(self, call: Inst, callee: Function, position: int, offsets: Offsets) -> None:
        self._flow.enter(callee)
        self._calls[callee][call] = None
        self.reach(callee.params[position], offsets)
        for value, result in self._returned[callee].items():
            self.reach(call.results[result], self._offsets[value])


def _may_be_stored_through(flow: _Flow, parameter: Value) -> bool:
    walk = _Walk(flow, parameter)
    for inst, position, offsets in walk.uses():
        if inst.op.effect is Effect.PURE:
            for result in inst.results:
                if result.type is not PRED:
                    walk.reach(result, offsets)
        elif not _only_reads(inst.op, position):
            return True
    return False


def _only_reads(op: TensorWasmOp, position: int) -> bool:
    if isinstance(op, ops.MemoryOp):
        return position > 0
    if isinstance(op, ops.MatrixProduct):
        return position in _MATRICES[:2]
    return isinstance(op, (ops.LoadUnified, ops.FragmentLoad, ops.Switch))


class _Pointer:
    """The accesses that a parameter reaches as a pointer, but for those through a sum with one of `excluded`."""

    def __init__(self, flow: _Flow, parameter: Value, excluded: Iterable[Value] = ()) -> None:
        self.role: Literal["number", "address", "either"] = "number"
        self.differences: list[Value] = []  # that it is subtracted in
        self._flow = flow
        self._excluded = set(excluded)
        self._reached: dict[tuple[Inst, int], Offsets] = {}
        self._walk = _Walk(flow, parameter)
        for inst, position, offsets in self._walk.uses():
            self._visit(inst, position, offsets)

    def _visit(self, inst: Inst, position: int, offsets: Offsets) -> None:
        op, flow = inst.op, self._flow
        if isinstance(op, ops.VecSub) and position == 1:
            self.differences.append(inst.result)
        elif isinstance(op, (ops.VecAdd, ops.VecSub)):
            if (other := inst.args[1 - position]) not in self._excluded:
                sign = 1 if isinstance(op, ops.VecAdd) else -1
                self._walk.reach(inst.result, _sums(offsets, flow.offsets(other), sign))
        elif _is_address(op, position):
            self._reached[inst, position] = offsets
            if _ITSELF in offsets and not getattr(op, "offset", 0):
                self.role = "address"
            elif self.role == "number":
                self.role = "either"  # it may be an index into bytes
        elif isinstance(op, (ops.StoreUnified, ops.GlobalSet, ops.CallIndirect, ops.HostCall)):
            if self.role == "number":
                self.role = "either"
            if isinstance(op, ops.StoreUnified):
                for loaded in flow.reloads(inst):
                    self._walk.reach(loaded, offsets)

    def accesses(self) -> tuple[Access, ...]:
        found: defaultdict[tuple[str, bool], set[int]] = defaultdict(set)
        for (inst, position), offsets in self._reached.items():
            for type_, within in _types(self._flow, inst, position):
                is_stored = not _only_reads(inst.op, position)
                found[type_, is_stored] |= _sums(offsets, Offsets(within))
        return tuple(Access(type_, tuple(sorted(at)), is_stored) for (type_, is_stored), at in sorted(found.items()))


def _is_address(op: TensorWasmOp, position: int) -> bool:
    if isinstance(op, ops.MatrixProduct):
        return position in _MATRICES
    if isinstance(op, ops.MemoryOp):
        memories = {"copy": (op.index, op.source), "fill": (op.index,), "init": (op.index,)}.get(op.kind, ())
        return position < len(memories) and memories[position] == 0
    if isinstance(op, (ops.MemoryAccess, ops.Atomic)):
        return position == 0 and op.memory == 0
    return position == 0 and isinstance(op, ops.FragmentAccess)


def _types(flow: _Flow, inst: Inst, position: int) -> Iterator[tuple[str, Iterable[int]]]:
    """What an access takes memory for, each with the offsets from its address at which such values start."""
    op = inst.op
    if isinstance(op, ops.MemoryAccess):
        is_load = isinstance(op, ops.LoadUnified)
        for elem, is_arithmetic in _consumed(flow, inst.result) if is_load else _produced(flow, inst.args[1]):
            if elem.bytes > op.size:  # a narrow integer is widened first
                elem, is_arithmetic = op.elem, is_arithmetic and not elem.is_float
            yield _name(elem, is_arithmetic), range(op.offset, op.offset + op.size, elem.bytes)
        if op.size == 1:
            yield _name(op.elem, is_arithmetic=False), [op.offset]
    elif isinstance(op, ops.Atomic):
        yield _name(op.elem, op.kind in ("add", "sub")), [op.offset]
    elif isinstance(op, (ops.MatrixProduct, ops.FragmentAccess)):
        if isinstance(op, ops.FragmentAccess):
            elem = op.type.elem
        else:
            elem = op.output if position == _MATRICES[-1] else op.inputs
        yield _name(elem, is_arithmetic=True), range(0, _PERIOD, elem.bytes)


def _name(elem: ElemType, is_arithmetic: bool) -> str:
    if not is_arithmetic:
        return f"b{elem.bits}"
    if elem.is_float:
        return "f32" if elem is ElemType.TF32 else str(elem)
    return f"i{elem.bits}"


_Use = tuple[ElemType, bool]  # a type, and whether it is computed with as a number rather than as bits


def _consumed(flow: _Flow, loaded: Value) -> Iterator[_Use]:
    def copies(value: Value) -> list[Value]:
        uses = flow.uses.get(value, [])
        lanes = [inst.result for inst, _ in uses if isinstance(inst.op, ops.Splat)]
        stores = (inst for inst, position in uses if isinstance(inst.op, ops.StoreUnified) and position == 1)
        return flow.merges.get(value, []) + lanes + [loaded for store in stores for loaded in flow.reloads(store)]

    for value in _neighbours(loaded, copies):
        flow.steps += 1
        for inst, position in flow.uses.get(value, []):
            is_copy = isinstance(inst.op, ops.Splat) or (isinstance(inst.op, ops.StoreUnified) and position == 1)
            if not is_copy:
                yield from _use(value, inst.op, is_operand=True)


def _produced(flow: _Flow, stored: Value) -> Iterator[_Use]:
    def copied(value: Value) -> list[Value]:
        if value.inst and isinstance(value.op, ops.LoadUnified):
            return flow.spills(value.inst)
        return value.args if isinstance(value.op, ops.Splat) else flow.sources.get(value, [])

    for value in _neighbours(stored, copied):
        flow.steps += 1
        is_float = value.type in ("f32", "f64")
        # A compiler merges neighbouring constants into one integer or vector, whatever they were.
        is_copy = isinstance(value.op, ops.LoadUnified) or (value.bits is not None and not (is_float and value.bits))
        if not is_copy and not copied(value):
            yield from _use(value, value.op, is_operand=False)


def _use(value: Value, op: TensorWasmOp | None, is_operand: bool) -> Iterator[_Use]:
    """What it says of a value that it is an operand or the result of this op."""
    if value.type in ("f32", "f64"):
        yield ElemType(str(value.type)), not isinstance(op, ops.Bitcast)
    elif isinstance(op, ops.Convert):
        elem = op.source if is_operand else op.to
        if elem.is_float or op.source.is_float or op.to.is_float:
            yield elem, True
        elif op.lanes > 1 or not is_operand:
            yield elem, False
        else:  # a scalar that is resized
            yield ElemType(str(value.type)), False
    elif isinstance(op, ops.Lanewise) and op.operation not in _BITWISE:
        yield op.elem, op.operation not in ("eq", "ne") and (is_operand or not isinstance(op, ops.Compare))
    elif value.type in ("i32", "i64"):
        yield ElemType(str(value.type)), False
