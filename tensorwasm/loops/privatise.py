"""Array privatisation: gives each iteration its own copy of the arrays that a loop keeps on the C stack.

`int window[9];` inside a loop is at one address in every iteration, so all iterations seem to depend on each other.
They do not if each one writes what it reads. As in the LRPD test (Rauchwerger and Padua, 1995), that is checked at run
time, and each element's last value is copied out. Wasm does not say where one array ends, so the whole frame is
private.

1. `find_private_frame` guesses whether that would help, and `make_private` turns the accesses that seem to be in the
   frame into raw ones, whose pointer is for now an offset. An access that turns out to lie elsewhere is a side exit.
   The frame counts as written, so the run-time test lets no other access reach it.
2. The inspector (`InspectorFrame`) notes for each grain of the frame the last iteration that writes it, and whether any
   reads it before writing it. The host objects if both happen. `abi` has the layout of that table.
3. In the kernel (`with_private_frame`), each thread has a copy in local memory. Each grain's last writer copies it
   back, so the real frame ends as it would have.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial, reduce

from .. import abi
from ..analysis.flows import closure, forward_flows
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.provenance import Provenance, deepest
from ..analysis.scalar_evolution import Guess
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, copy_function, rewrite
from ..ir.core import Function, Inst, Value, constant
from ..ir.folding import split_constant
from ..ir.types import BITS, I32, I64, INTEGER_OF_BYTES, ElemType
from ..ir.words import WORD, from_words, to_words
from ..passes.addresses import fits, memory_size
from ..support.records import Record
from .array_groups import pointers_in
from .evolution import Evolution
from .footprints import Access, accesses_of
from .iteration import INSPECTED_EXIT, Iteration, StackFrame
from .plan import Plan
from .promote import PromotedRange
from .reasons import Serial, place
from .strides import Strides

_NEARBY = 256  # bytes between the starts of the accesses of one array
_SPACE = "generic"
_STAMP = 4  # bytes for the number of an iteration, counted from 1


def stack_addresses(
    function: Function, index: int | None, given: Mapping[Value, int] | None = None
) -> dict[Value, int]:
    """The values that seem to point into the stack. For the stack pointer itself, how far below it the frame goes.

    `given` has the same for the function's parameters.
    """
    pointers = Provenance(function).stack_pointers(index, given or ())
    return dict.fromkeys(pointers, 0) | deepest(pointers.values()) | dict(given or {})


class FrameLayout(Record):
    """The bytes that a loop uses as scratch."""

    addresses: Callable[[Iteration], Container[Value]]  # those that seem to lie there, as the iteration now is
    lowest: Callable[[Builder], Value]  # builds its address from the iteration's inputs
    size: int
    grain: int  # every access is a multiple of so many bytes


def find_private_frame(
    iteration: Iteration, stack_pointer: int | None, outside: Mapping[Value, int]
) -> FrameLayout | Serial | None:
    """None if a private frame would not help. `outside` are the `stack_addresses` of the loop's function."""
    given = {param: outside[value] for param, value in iteration.inputs.items() if value in outside}
    on_stack = stack_addresses(iteration.function, stack_pointer, given)
    own = [access for access in accesses_of(iteration.function.insts()) if access.address in on_stack]
    size = abi.round_up(sum(on_stack.values()), WORD)
    if stack_pointer is None or not size or any(access.memory for access in own):
        return None
    if not _is_scratch(iteration, on_stack, own):
        return None
    grain = _grain(own)
    if size + abi.frame_table_bytes(size // grain) > abi.MOST_FRAME_BYTES:
        return Serial(f"every iteration uses the same large array on the stack{place(own[0].inst)}")
    if _mixes_widths(own):
        return Serial("it copies between memories of two widths")
    tops = [value for value, depth in on_stack.items() if depth]  # values of the stack pointer

    def lowest(b: Builder) -> Value:
        values = (b.emit(ops.GlobalGet(stack_pointer)) if value.inst else value for value in tops)
        return b.sub(reduce(partial(b.apply, "max_u"), values), size)

    return FrameLayout(lambda now: stack_addresses(now.function, stack_pointer, given), lowest, size, grain)


def find_heap_scratch(iteration: Iteration) -> FrameLayout | None:
    """An array that every iteration stores to from the same start. Its end is not known, so it gets all the room."""
    evolution = Evolution(iteration)
    strides = Strides(Guess(evolution), BITS[iteration.module.address_type()])
    parts = {access: strides.parts(access) for access in accesses_of(iteration.function.insts()) if not access.memory}
    starts = {access: own[None] for access, own in parts.items() if ITERATION not in own}
    if not (stored := [start for access, start in starts.items() if access.writes]):
        return None
    base = min(stored, key=lambda start: start.constant_term)
    # A second array may follow it, or the elements that a vector loop leaves over.
    reach = min(max((start - base).as_number or 0 for start in stored), abi.MOST_FRAME_BYTES) + _NEARBY
    distances = {access: (start - base).as_number for access, start in starts.items()}
    # Loads may start some way into the array, as `scratch[n - 1 - j]` does. One that keeps still says little.
    further = [a for a in starts if distances[a] is None and set(pointers_in(base)) & set(pointers_in(starts[a]))]
    further = further if any(len(parts[access]) > 1 for access in further) else []
    own = [a for a in starts if distances[a] in range(reach) or (a in further and not a.writes)]
    if sum(access.writes for access in own) != len(stored) or len(own) == len(stored) or _mixes_widths(own):
        return None
    sweeps = (access for access in own if len(parts[access]) > 1 or isinstance(access.inst.op, ops.MemoryOp))
    if not next(sweeps, own[0]).writes or not _is_scratch(iteration, {access.address for access in own}, own):
        return None
    grain, sites = (
        _grain(own),
        {(access.inst.offset, access.writes) for access in own},
    )  # a fill's loop keeps its offset
    size = (abi.MOST_FRAME_BYTES - abi.frame_table_bytes(0)) * grain // (grain + _STAMP + 1) // WORD * WORD

    def addresses(now: Iteration) -> set[Value]:
        return {a.address for a in accesses_of(now.function.insts()) if (a.inst.offset, a.writes) in sites}

    def lowest(b: Builder) -> Value:
        return evolution.evaluate(Scope.within(b, iteration.function.params), base)

    return FrameLayout(addresses, lowest, size, grain)


def _grain(accesses: list[Access]) -> int:
    return min(WORD, *(length & -length for length in (access.length.bits or WORD for access in accesses)))


def _mixes_widths(accesses: list[Access]) -> bool:
    bulk = (access.inst for access in accesses if isinstance(access.inst.op, ops.MemoryOp))
    return any(side.address.type is not side.inst.args[2].type for side in accesses_of(bulk))


def indexes_promoted_scalars(plan: Plan) -> bool:
    """Whether an access seems to start at a scalar that the loop writes, so that the run-time test would fail.

    That is how an array looks once LLVM has unrolled the loop that fills it.
    """
    for promoted in plan.promoted:
        written = [scalar for scalar in promoted.scalars if scalar.carried]
        if covered := {scalar.start + byte for scalar in written for byte in range(scalar.load.size)}:
            base = plan.strides[plan.iteration[promoted.base]]
            if any((plan.strides.parts(access)[None] - base).as_number in covered for access in plan.accesses):
                return True
    return False


def make_private(iteration: Iteration, layout: FrameLayout) -> PromotedRange:
    """Redirects the iteration's accesses of the frame. Gives the range that no other access may reach."""
    size, grain = layout.size, layout.grain
    held = iteration.hold(_at_the_start(iteration, layout.lowest))
    iteration.rewrite(ops.MemoryOp, partial(_in_grains, layout.addresses(iteration), grain))
    in_frame, lowest = layout.addresses(iteration), iteration[held]

    def redirect(b: Builder, inst: Inst) -> list[Value] | None:
        op = inst.op
        assert isinstance(op, ops.MemoryAccess)
        if op.memory or inst.args[0] not in in_frame:
            return None
        (root, summand), (base, below) = split_constant(inst.args[0]), split_constant(lowest)
        offset = b.add(b.sub(root, base), summand - below)
        # The sum with the instruction's own offset does not wrap. A large one is the address of a static array.
        if (room := size - op.size - op.offset) >= 0:
            is_outside = b.apply("gt_u", offset, room)
        else:
            is_beyond = b.apply("ge_u", b.add(offset, op.offset), max(size - op.size + 1, 0))
            is_outside = b.any(is_beyond, b.apply("gt_u", inst.args[0], ~op.offset))
        offset = b.add(offset, op.offset)
        b.trap_if(b.any(is_outside, b.apply("ne", b.apply("and", offset, grain - 1), 0)), INSPECTED_EXIT)
        if isinstance(op, ops.StoreUnified):
            return b.emit_all(ops.RawStore(op.elem, op.lanes), b.resize(offset, I64), inst.args[1])
        value = b.emit(ops.RawLoad(op.elem, op.lanes), b.resize(offset, I64))
        is_signed = isinstance(op, ops.LoadUnified) and op.signed and op.size < WORD
        return [b.emit(ops.Convert(ElemType.I32, op.elem, signed=True), value) if is_signed else value]

    iteration.rewrite(ops.MemoryAccess, redirect)
    iteration.frame = StackFrame(held, size, grain)
    return PromotedRange(0, held, 0, 0, size, is_private=True)


def _at_the_start(iteration: Iteration, build: Callable[[Builder], Value]) -> Value:
    b = Builder(iteration.module, iteration.function)
    rest, b.block.insts = b.block.insts, []
    lowest = build(b)
    b.block.insts += rest
    return lowest


def _is_scratch(iteration: Iteration, in_frame: Container[Value], own: list[Access]) -> bool:
    """Only spares a run-time test that would fail: scratch starts afresh in each iteration, and does not move."""
    function, evolution = iteration.function, Evolution(iteration)
    stores = [access for access in own if access.writes]
    loaded = closure((a.inst.result for a in own if a.inst.results), forward_flows(function))
    moves = any((address := evolution.affine(store.address)) and address.step.terms for store in stores)
    starts = (iteration[carried.start] for carried in iteration.carried)
    is_carried = any(start.bits is None and start in in_frame for start in starts)  # a static array's address may be 0
    if moves or is_carried or all(any(arg in loaded for arg in store.inst.args) for store in stores):
        return False
    return not _updates_a_state(evolution, own)


def _updates_a_state(evolution: Evolution, accesses: list[Access]) -> bool:
    """Whether a fixed place is loaded before anything plainly sets it, and then gets a value that comes from that."""
    flows = forward_flows(evolution.iteration.function)
    first: dict[Polynomial, Access] = {}  # to reach each byte
    for access in accesses:
        if isinstance(access.inst.op, ops.MemoryOp):
            return False
        if address := evolution.affine(access.address):
            places = [address + Polynomial.number(address.width, access.offset + n) for n in range(access.alignment)]
            earlier, *_ = [first.setdefault(byte, access) for byte in places]
            if access.writes and not earlier.writes and access.inst.args[1] in closure(earlier.inst.results, flows):
                return True
    return False


def _in_grains(in_frame: Container[Value], grain: int, b: Builder, inst: Inst) -> list[Value] | None:
    """A fill or copy as a loop."""
    op, elem = inst.op, INTEGER_OF_BYTES[grain]
    assert isinstance(op, ops.MemoryOp)
    sides = list(accesses_of([inst]))
    if not any(side.address in in_frame for side in sides):
        return None
    to, source, length = inst.args
    b.trap_if(b.apply("ne", b.apply("and", length, grain - 1), 0), INSPECTED_EXIT)
    for side in sides:
        wide = b.resize(side.address, I64), b.resize(length, I64)
        b.trap_if(b.negate(fits(b, *wide, memory_size(b, side.memory))), INSPECTED_EXIT)
    if op.kind == "copy":  # going up, it would overwrite what it has yet to read
        b.trap_if(b.apply("lt_u", b.sub(to, source), length), INSPECTED_EXIT)
    with b.count(0, length, grain) as at:
        if op.kind == "copy":
            value = b.emit(ops.LoadUnified(elem, 1, memory=op.source), b.add(source, at))
        else:
            value = b.mul(b.apply("and", source, 0xFF), constant(I32, 0x01010101))
        b.do(ops.StoreUnified(elem, 1, memory=op.index), b.add(to, at), value)
    return []


def steers(function: Function) -> bool:
    """Whether what the frame holds can decide an address or a path."""
    loads = (inst.result for inst in function.insts() if isinstance(inst.op, ops.RawLoad))
    loaded = closure(loads, forward_flows(function))
    deciders = (ops.RawAccess, ops.TrapIf, ops.Branch, ops.Switch)
    values = [inst.args[0] for inst in function.insts() if isinstance(inst.op, deciders)]
    values += [value for access in accesses_of(function.insts()) for value in (access.address, access.length)]
    return any(value in loaded for value in values)


class _FrameCopy:
    """`real` is the frame's Wasm address, and `data` points to the copy."""

    def __init__(self, b: Builder, frame: StackFrame, real: Value, data: Value) -> None:
        self._b = b
        self._frame = frame
        self._elem = INTEGER_OF_BYTES[frame.grain]
        self._grains = constant(I64, frame.size // frame.grain)
        self._real, self._data = real, data

    def _table(self) -> Value:
        return self._b.add(self._b.ambient(abi.CONTEXT), abi.FRAME_TABLE)

    def fill(self) -> None:
        b = self._b
        with b.count(0, self._grains) as number:
            real, own = self._places(number)
            b.do(ops.RawStore(self._elem, space=_SPACE), own, b.emit(ops.LoadUnified(self._elem, 1), real))

    def _places(self, number: Value) -> tuple[Value, Value]:
        b, offset = self._b, self._b.mul(number, self._frame.grain)
        return b.add(self._real, b.resize(offset, self._real.type)), b.add(self._data, offset)

    def access(self, b: Builder, inst: Inst) -> list[Value]:
        """Builds one of the iteration's raw accesses."""
        op, grain = inst.op, self._frame.grain
        assert isinstance(op, ops.RawAccess)
        size, pointer = op.lanes * op.elem.bytes, b.add(self._data, self._offset(inst))
        if isinstance(op, ops.RawStore):
            words = to_words(b, inst.args[1])
            for at in range(0, size, grain):
                b.do(ops.RawStore(self._elem, 1, at, _SPACE), pointer, b.apply("shr_u", words[at // 4], at % 4 * 8))
            return []
        words = [constant(I32, 0)] * -(-size // 4)
        for at in range(0, size, grain):
            part = b.emit(ops.RawLoad(self._elem, 1, at, _SPACE), pointer)
            words[at // 4] = b.apply("or", words[at // 4], b.apply("shl", part, at % 4 * 8))
        return [from_words(b, op.type, words)]

    def _offset(self, inst: Inst) -> Value:
        """Kept within the copy, in case the host's memory changes after the inspector."""
        b, op = self._b, inst.op
        assert isinstance(op, ops.RawAccess)
        within = b.apply("min_u", b.resize(inst.args[0], I32), max(self._frame.size - op.lanes * op.elem.bytes, 0))
        return b.resize(b.apply("and", within, -self._frame.grain), I64)

    def fill_if_read(self) -> None:
        with self._b.when(self._b.apply("ne", self._b.load(I32, self._table(), abi.FRAME_IS_READ), 0)):
            self.fill()

    def write_back(self, number: Value) -> None:
        b = self._b
        stamp = b.add(b.resize(number, I32), 1)
        may_be_last = b.apply("ge_u", stamp, b.load(I32, self._table(), abi.FRAME_FIRST_WRITER))
        with b.when(may_be_last), b.count(0, self._grains) as grain:
            writer = b.load(I32, b.add(self._table(), b.mul(grain, _STAMP)), abi.FRAME_WRITERS)
            with b.when(b.apply("eq", writer, stamp)):
                real, own = self._places(grain)
                b.do(ops.StoreUnified(self._elem, 1), real, b.emit(ops.RawLoad(self._elem, space=_SPACE), own))


def with_private_frame(scope: Scope, iteration: Iteration, body: Function) -> tuple[Function, list[Value]]:
    """Sets up the thread's copy. Gives a body that uses it and takes its number, and that body's other arguments."""
    b, frame, body = scope.b, iteration.frame, copy_function(body, "private")
    assert frame
    args = [scope(iteration[frame.base]), b.emit(ops.LocalStorage(frame.size))]
    _FrameCopy(b, frame, *args).fill_if_read()
    body.params.extend(params := [Value(type) for type in (args[0].type, I64, I64)])
    real, data, number = params

    def use_copy(b: Builder, inst: Inst) -> list[Value] | None:
        copy = _FrameCopy(b, frame, real, data)
        if isinstance(inst.op, ops.RawAccess):
            return copy.access(b, inst)
        copy.write_back(number)
        return None

    rewrite(b.module, body, (ops.RawAccess, ops.Return), use_copy)
    return body, args


class InspectorFrame(_FrameCopy):
    """After the copy come the thread's own stamps and flags, laid out as in the table."""

    def __init__(self, scope: Scope, iteration: Iteration, frame: StackFrame) -> None:
        data = scope.b.emit(ops.LocalStorage(frame.size + abi.frame_table_bytes(frame.size // frame.grain)))
        super().__init__(scope.b, frame, scope(iteration[frame.base]), data)
        self._own = self._b.add(self._data, frame.size)
        self._keeps_values = steers(iteration.function)
        self.number = constant(I64, 0)  # of the iteration that is being built

    def start(self) -> None:
        b = self._b
        with b.count(0, self._grains) as grain:
            stamp, flag = self._marks(self._own, grain)
            b.store(constant(I32, 0), stamp, space=_SPACE)
            b.do(ops.RawStore(ElemType.I8, space=_SPACE), flag, constant(I32, 0))
        if self._keeps_values:
            self.fill()

    def _marks(self, table: Value, grain: Value) -> tuple[Value, Value]:
        b = self._b
        first = b.add(table, abi.FRAME_WRITERS)
        return b.add(first, b.mul(grain, _STAMP)), b.add(first, b.mul(self._grains, _STAMP), grain)

    def _marks_of(self, inst: Inst) -> Iterator[tuple[Value, Value]]:
        b, op, grain = self._b, inst.op, self._frame.grain
        assert isinstance(op, ops.RawAccess)
        first = b.apply("shr_u", self._offset(inst), grain.bit_length() - 1)
        return (self._marks(self._own, b.add(first, n)) for n in range(op.lanes * op.elem.bytes // grain))

    def access(self, b: Builder, inst: Inst) -> list[Value]:
        own = b.add(b.resize(self.number, I32), 1)
        for stamp, flag in self._marks_of(inst):
            if inst.results:
                with b.when(b.apply("ne", b.load(I32, stamp, space=_SPACE), own)):
                    b.do(ops.RawStore(ElemType.I8, space=_SPACE), flag, constant(I32, 1))
            else:
                b.store(own, stamp, space=_SPACE)
        return super().access(b, inst) if self._keeps_values else [constant(r.type, 0) for r in inst.results]

    def publish(self) -> None:
        b = self._b
        with b.count(0, self._grains) as grain:
            (stamp, flag), (writer, is_read) = self._marks(self._own, grain), self._marks(self._table(), grain)
            own = b.load(I32, stamp, space=_SPACE)
            latest = partial(b.emit, ops.RawLoad(ElemType.I32, volatile=True), writer)
            with b.when(b.apply("ne", own, 0)), b.when(b.apply("gt_u", own, latest())):  # most grains are never reached
                b.do(ops.RawAtomic("max_u", ElemType.I32), writer, own)
            with b.when(b.apply("ne", b.emit(ops.RawLoad(ElemType.I8, space=_SPACE), flag), 0)):
                b.do(ops.RawStore(ElemType.I8), is_read, constant(I32, 1))
