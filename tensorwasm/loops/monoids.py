"""Finds out which monoid, if any, a cycle of carried values computes.

A carried value need not keep a loop serial if each iteration only combines it with data, by an associative operation
that has an identity. Threads can then start from the identity, and their results be combined afterwards. That is a
*reduction*, or a *scan* if the iteration also uses the partial values (Allen and Kennedy, "Optimizing Compilers for
Modern Architectures", on reduction recognition). There are three kinds of monoid:

    Operator    sum += x[i];                                  also product, and, or, xor, minimum and maximum
    Last        if (x[i] == key) where = i;
    Best        if (x[i] > best) { best = x[i]; where = i; }  an argmax, with `where` as its payload

Matching patterns would not do, since LLVM unrolls such code, sums it in the lanes of a vector, and spreads it over
inner loops. So `Trace` walks backwards from the new value along every path. It keeps the lanes that the new value is
the combination of, and undoes one instruction at a time. For `t = sum + a; u = t + b` the states are {u}, {t} and
{sum}, and `a` and `b` drop out as *addends*. The cycle is a monoid if every path ends at exactly the old value.
Histograms and matrix products are proved by the same walk.

Two invariants make this sound. A value's *web* is everything that is computed from it within one iteration.

- No addend, and no branch, depends on the web. So an iteration adds the same, whatever value it starts from.
- Every other way out of the web is listed in `Cycle.partial_uses`. Cycles with none cannot see each other.

Nothing here changes the iteration. `reductions` builds the code.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Function, Inst, Value, constant
from ..ir.types import F32, F64, I32, I64, LANES, PRED, V128, ValueType
from ..ir.words import VECTOR, WORD
from ..passes.nans import uncanonicalised
from ..support.records import Record, changed
from .iteration import Carried, Iteration
from .reasons import Serial, place

_OPERATIONS = ("add", "mul", "and", "or", "xor", "min_s", "min_u", "max_s", "max_u", "min", "max")
_VARIANTS = {"sub": "add", "fma": "add", "pmin": "min", "pmax": "max"}
_STEPS_PER_INSTRUCTION = 8  # bounds a trace, whose states could multiply at each branch


class Operator(Record):
    """An associative and commutative op. For floats it may be so only up to rounding."""

    op: ops.Lanewise

    @property
    def identity(self) -> Value:
        bits = self.op.elem.bits
        top, ones = 1 << bits - 1, (1 << bits) - 1
        lane = {"mul": 1, "and": ones, "min_u": ones, "min_s": top - 1, "max_s": top}.get(self.op.operation, 0)
        if self.op.elem.is_float:
            infinity = top - (1 << (23 if bits == 32 else 52))
            one = infinity - (top >> 1)
            lane = {"add": top, "mul": one, "min": infinity, "max": top | infinity}[self.op.operation]  # a sum: -0.0
        return constant(self.op.type, sum(lane << bits * number for number in range(self.op.lanes)))

    @property
    def is_idempotent(self) -> bool:
        return self.op.operation not in ("add", "mul", "xor")

    def final(self, b: Builder, start: Value, total: Value) -> Value:
        """The value after some iterations, from that before them and what they have made of the identity."""
        op = self.op
        value = b.emit(op, start, total)
        return b.emit(ops.Unary(op.elem, op.lanes, "canonicalize"), value) if op.operation in ("min", "max") else value

    def __str__(self) -> str:
        lanes = f"x{self.op.lanes}" if self.op.lanes > 1 else ""
        return f"{self.op.operation}.{self.op.elem}{lanes}"


class Last(Record):
    """The later of two values. Its identity is "not written". Each word of a vector is on its own."""

    def __str__(self) -> str:
        return "last"


class Best(Record):
    """The better of two values, with its payload. The fields say when a candidate replaces the best so far."""

    kind: str  # the strict comparison of the candidate with the best, such as "gt" or "lt_s"
    takes_ties: bool
    replaces_nans: bool
    fails_at_nans: bool  # it takes a candidate that is a NaN, so it is a monoid only until there is one

    @property
    def comparison(self) -> str:
        return self.kind.replace("t", "e") if self.takes_ties else self.kind

    def worst(self, type: ValueType) -> Value:
        extreme = self.kind.replace("lt", "min").replace("gt", "max")
        return constant(type, -1) if self.replaces_nans else Operator(lanewise(extreme, *LANES[type])).identity

    def __str__(self) -> str:
        return "argmax" if self.kind.startswith("gt") else "argmin"


class Cycle(Record):
    """Carried values that compute a monoid. It describes the iteration as it was when it was classified."""

    carried: Sequence[Carried]  # one; or for `Best`, the best value and then its payload
    monoid: Operator | Last | Best
    # The last carried value's parameter, and the values that lead from it to its next. Empty if none does.
    values: Sequence[Value]
    partial_uses: Sequence[Inst]  # what else depends on it. The iteration's Return stands for other outputs
    # For `Operator`, the values that it adds, if that is all it does, whole and unconditionally. Otherwise None.
    addends: Sequence[Value] | None = None
    candidates: Sequence[tuple[Inst, Value]] = ()  # for `Best`, each comparing step, and the value that it may take


def classify(iteration: Iteration, components: Sequence[Sequence[Carried]], fast_math: bool) -> list[Cycle | Serial]:
    """For each strongly connected component of carried values. An argmax and its payload get the same cycle."""
    if not components:
        return []
    classifier = _Classifier(iteration, fast_math)
    alone = [component[0] for component in components if len(component) == 1]
    argmaxes: dict[Carried, Cycle] = {}
    for carried in alone:
        if carried not in argmaxes and (cycle := classifier.as_argmax(carried)):
            argmaxes.update(dict.fromkeys(cycle.carried, cycle))
    return [
        recurrence(iteration, first) if others else argmaxes.get(first) or classifier.classify(first)
        for first, *others in components
    ]


def recurrence(iteration: Iteration, carried: Carried) -> Serial:
    """The reason to give for a value that is no reduction."""
    function, source = iteration.function, iteration[carried.next].inst
    if not source:
        web = closure([carried.param], forward_flows(function)).keys()
        source = next((i for i in function.insts() if not iteration.is_end(i) and not web.isdisjoint(i.args)), None)
    return Serial(f"each iteration needs the {carried.param.type}{place(source)} from the one before")


class Dataflow:
    """What the traces of one function share. Its blocks are in dominance order."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.flows = forward_flows(function)
        self.incoming = incoming_edges(function.blocks)
        self.places = {inst: (block, at) for block in function.blocks for at, inst in enumerate(block.insts)}
        self.users: defaultdict[Value, list[Inst]] = defaultdict(list)
        for inst in self.places:
            for arg in inst.args:
                self.users[arg].append(inst)

    def web(self, *values: Value) -> dict[Value, None]:
        return closure(values, self.flows)

    def effects(self, web: Iterable[Value]) -> list[Inst]:
        """The loads, stores, side exits, branches and returns that use the web."""
        return list(dict.fromkeys(inst for value in web for inst in self.users[value] if not is_pure(inst)))

    def sources(self, web: Iterable[Value]) -> dict[Value, list[Value]]:
        """For each value of a web, those in it that it is computed from."""
        sources: dict[Value, list[Value]] = {}
        for value in web:
            for result in self.flows.get(value, ()):
                sources.setdefault(result, []).append(value)
        return sources

    def between(self, web: dict[Value, None], new: Value) -> list[Value]:
        """The part of a web that the new value is computed from."""
        needed = closure([new], self.sources(web))
        return [value for value in web if value in needed]


Lane = tuple[Value, int]
State = frozenset[Lane]


class Trace(ABC):
    """The backward walk. A subclass says what a state means, and how to undo an instruction."""

    allows_choices = True  # if not, all paths must have one state at each place

    def __init__(self, dataflow: Dataflow) -> None:
        self.dataflow = dataflow
        self.has_choices = False

    @abstractmethod
    def follows(self, value: Value) -> bool:
        """Whether to look at how it was computed. If not, it stays in the state."""

    @abstractmethod
    def undo(self, inst: Inst, state: State) -> list[list[Lane]] | None:
        """The lanes before an instruction, for each choice that it may make. None if it has no place in the monoid."""

    def settle(self, lanes: list[Lane], block: Block) -> State | None:
        """Makes a state of them."""
        return frozenset(lanes)

    def run(self, home: Block, lanes: list[Lane]) -> set[State] | None:
        """From the end of `home`, gives the states that the paths have at the start of the function."""
        dataflow = self.dataflow
        budget = _STEPS_PER_INSTRUCTION * len(dataflow.places)
        at_start: set[State] = set()
        at_end: dict[Block, State] = {}
        seen: set[tuple[Block, State]] = set()
        pending = [(home, lanes, True)]
        while pending:
            block, lanes, is_at_end = pending.pop()
            if (state := self.settle(lanes, block)) is None or len(seen) > budget:
                return None
            self.has_choices |= is_at_end and at_end.setdefault(block, state) != state
            if self.has_choices and not self.allows_choices:
                return None
            if (block, state) in seen:
                continue
            seen.add((block, state))
            if inst := self._last_in(block, state):
                if (choices := self.undo(inst, state)) is None:
                    return None
                self.has_choices |= len(choices) > 1
                pending += [(block, choice, False) for choice in choices]
            elif block is dataflow.function.entry:
                at_start.add(state)
            else:
                for source, edge in dataflow.incoming[block]:
                    passed = {p: arg for p, arg in zip(block.params, edge.args, strict=True) if self.follows(p)}
                    pending.append((source, [(passed.get(value, value), lane) for value, lane in state], True))
        return at_start

    def _last_in(self, block: Block, state: State) -> Inst | None:
        places = (self.dataflow.places[value.inst] for value, _ in state if value.inst and self.follows(value))
        last = max((at for home, at in places if home is block), default=None)
        return None if last is None else block.insts[last]


class OperatorTrace(Trace):
    """A state is the lanes that the new value is the combination of, apart from addends."""

    def __init__(self, dataflow: Dataflow, monoid: Operator, web: Container[Value], old: Container[Value] = ()) -> None:
        super().__init__(dataflow)
        self.monoid, self.web, self.old = monoid, web, old
        self.addends: list[tuple[Lane, Block]] = []

    def follows(self, value: Value) -> bool:
        return value in self.web and value not in self.old

    def is_addend(self, value: Value, lane: int) -> bool:
        return value not in self.web

    def settle(self, lanes: list[Lane], block: Block) -> State | None:
        self.addends += [(lane, block) for lane in lanes if self.is_addend(*lane)]
        kept = [lane for lane in lanes if not self.is_addend(*lane)]
        state = frozenset(kept)
        return state if len(state) == len(kept) or self.monoid.is_idempotent else None

    def undo(self, inst: Inst, state: State) -> list[list[Lane]] | None:
        own = sorted(lane for value, lane in state if value.inst is inst)
        others = [(value, lane) for value, lane in state if value.inst is not inst]
        if isinstance(inst.op, ops.Select):
            condition, *arms = inst.args
            return None if condition in self.web else [others + [(arm, lane) for lane in own] for arm in arms]
        if chooses_words(inst.result) and self.monoid.op.elem.bytes == WORD:
            ways = itertools.product(inst.args[:2], repeat=len(own))
            return None if inst.args[2] in self.web else [others + list(zip(way, own, strict=True)) for way in ways]
        for lane in own:
            if (sources := self.sources(inst, lane)) is None:
                return None
            others += sources
        return [others]

    def sources(self, inst: Inst, lane: int) -> list[Lane] | None:
        """The lanes that one lane of the instruction's result is the combination of."""
        op, args, (elem, operation) = inst.op, inst.args, (self.monoid.op.elem, self.monoid.op.operation)
        # A narrow lane is widened as a scalar, where the op would be another.
        if getattr(op, "elem", elem) is not elem or (elem.bits < 32 and inst.result.type is not V128):
            return None
        match op:
            case ops.Splat():
                return [(args[0], 0)]
            case ops.ExtractLane():
                return [(args[0], op.lane)]
            case ops.ReplaceLane():
                return [(args[1], 0) if lane == op.lane else (args[0], lane)]
            case ops.Permute(picks):
                first, *_ = own = picks[lane * elem.bytes : (lane + 1) * elem.bytes]
                if first % elem.bytes == 0 and own == tuple(range(first, first + elem.bytes)):
                    return [(args[first // VECTOR], first % VECTOR // elem.bytes)]
            case ops.Unary(kind="canonicalize"):
                return [(args[0], lane)]
            case ops.Lanewise() if _operation(op) == operation:
                # What is subtracted or multiplied cannot be part of the running value.
                data = {"sub": args[1:], "fma": args[:2]}.get(op.operation, [])
                if not any(arg in self.web for arg in data):
                    return [(arg, lane) for arg in args]
        return None

    def keeps(self, old: Value, new: Value, home: Block) -> bool:
        """Whether on every path each lane of the old value goes into the same lane of the new one, and no other."""
        lanes = range(self.monoid.op.lanes)
        return all(self.run(home, [(new, lane)]) == {frozenset([(old, lane)])} for lane in lanes)


def _operation(op: ops.Lanewise) -> str:
    return _VARIANTS.get(op.operation, op.operation)


def _arithmetic(values: Iterable[Value]) -> list[Inst]:
    return [v.inst for v in values if v.inst and isinstance(v.op, ops.Lanewise) and uncanonicalised(v) is v]


def find_operator(dataflow: Dataflow, old: Value, new: Value, home: Block) -> Operator | None:
    """The op by which `new`, at the end of `home`, is `old` combined with values that do not depend on `old`."""
    web = dataflow.web(old)
    first = next(iter(_arithmetic(dataflow.between(web, new))), None)
    if not first or not isinstance(first.op, ops.Lanewise) or _operation(first.op) not in _OPERATIONS:
        return None
    elem = first.op.elem
    monoid = Operator(lanewise(_operation(first.op), elem, VECTOR // elem.bytes if old.type is V128 else 1))
    is_proved = monoid.op.type is old.type and OperatorTrace(dataflow, monoid, web, [old]).keeps(old, new, home)
    return monoid if is_proved else None


def chooses_words(value: Value) -> bool:
    """Whether it takes each word whole from one of two vectors."""
    return isinstance(value.op, ops.BitSelect) and _mask_bytes(value.args[2]) >= WORD


def _mask_bytes(vector: Value) -> int:
    """The size of its lanes, if each has all ones or all zeros."""
    match op := vector.op:
        case ops.Compare():
            return op.elem.bytes
        case ops.Convert(signed=True) if not op.to.is_float and not op.source.is_float and op.to.bits > op.source.bits:
            return op.to.bytes if _mask_bytes(vector.args[0]) >= op.source.bytes else 0
    return 0


def _chooses_by_data(value: Value, web: Container[Value]) -> bool:
    """A comparison that depends on the web is part of it, and is no choice, so a vector's mask needs no test."""
    return value.args[0] not in web if isinstance(value.op, ops.Select) else chooses_words(value)


class _Classifier:
    def __init__(self, iteration: Iteration, fast_math: bool) -> None:
        self._iteration, self._fast_math = iteration, fast_math
        self._dataflow = Dataflow(iteration.function)
        self._end = iteration.end_block
        self._read = [carried for carried in iteration.carried if carried.param in self._dataflow.flows]

    def classify(self, carried: Carried) -> Cycle | Serial:
        iteration, dataflow = self._iteration, self._dataflow
        old, new = carried.param, iteration[carried.next]
        web = dataflow.web(old)
        if (uses := self._partial_uses([carried], web)) is None:
            return recurrence(iteration, carried)
        values = dataflow.between(web, new)
        if all(not value.inst or _chooses_by_data(value, web) for value in values):
            return Cycle([carried], Last(), values, uses)
        if not (monoid := find_operator(dataflow, old, new, self._end)):
            return recurrence(iteration, carried)
        op, arithmetic = monoid.op, _arithmetic(values)
        # Wasm's own minimum and maximum are exact in any order. Where a path may skip them, a NaN's bits could survive.
        is_exact = monoid.is_idempotent and uncanonicalised(new).op == op and all(i.op == op for i in arithmetic)
        if op.elem.is_float and not is_exact and not self._fast_math:
            first = next(filter(set(arithmetic).__contains__, iteration.function.insts()))
            what = {"add": "sum", "mul": "product", "min": "minimum", "max": "maximum"}[op.operation]
            reason = f"the {op.elem} {what}{place(first)} depends on order; --fast-math allows it"
            return recurrence(iteration, carried) if uses else Serial(reason)
        is_plain = all(value.op == op for value in values[1:])
        return Cycle([carried], monoid, values, uses, self._addends(op, values) if is_plain else None)

    def _addends(self, op: ops.Lanewise, values: list[Value]) -> list[Value]:
        """LLVM writes `sum + a + b` as `sum + (a + b)` too, so an addend that serves nothing else is taken apart."""
        inside = set(values)
        addends, pending = [], [arg for value in values for arg in value.args if arg not in inside]
        while pending:
            value = pending.pop()
            if value.op == op and len(self._dataflow.users[value]) == 1:
                pending += value.args
            else:
                addends.append(value)
        return addends

    def _partial_uses(self, members: Sequence[Carried], web: dict[Value, None]) -> list[Inst] | None:
        """None if the web decides a branch, and so perhaps what is added."""
        iteration = self._iteration
        uses = [inst for inst in self._dataflow.effects(web) if not iteration.is_end(inst)]
        if any(inst.edges for inst in uses):
            return None
        results = {iteration[carried.next] for carried in members}
        is_output = any(iteration[held] in web and iteration[held] not in results for held in iteration.outputs())
        if is_output or self._is_carried_by_another(members, web):
            uses.append(self._end.insts[-1])
        return uses

    def _is_carried_by_another(self, members: Sequence[Carried], web: Container[Value]) -> bool:
        """In `x = y = x + y + v[i]` both look like sums, but what is added to one is the running total of the other."""
        return any(other not in members and self._iteration[other.next] in web for other in self._read)

    def as_argmax(self, best: Carried) -> Cycle | None:
        """Leaves out a plain integer minimum or maximum, which is an `Operator`."""
        iteration, dataflow = self._iteration, self._dataflow
        if best.param.type not in (F32, F64, I32, I64):
            return None
        decided = dataflow.web(best.param)
        members = [best, *(other for other in self._read if other != best and iteration[other.next] in decided)]
        if any(member.param.type is PRED for member in members):
            return None
        web = dataflow.web(*(member.param for member in members))
        trace = _ArgmaxTrace(dataflow, web)
        old = frozenset((member.param, index) for index, member in enumerate(members))
        new = [(iteration[member.next], index) for index, member in enumerate(members)]
        if trace.run(self._end, new) != {old} or len(trace.rules) != 1:
            return None
        if (uses := self._partial_uses(members, web)) is None:
            return None
        values = dict.fromkeys([members[-1].param, *trace.values[len(members) - 1]])
        monoid = changed(trace.rules.pop(), fails_at_nans=False) if self._fast_math else trace.rules.pop()
        return Cycle(members, monoid, list(values), uses, candidates=list(trace.candidates.items()))


# How a candidate may stand to the best so far, and the cases in which each comparison of the two holds.
_LESS, _EQUAL, _GREATER, _NAN_CANDIDATE, _NAN_BEST, _BOTH_NAN = _CASES = range(6)
_HOLDS = {
    "lt": (_LESS,),
    "le": (_LESS, _EQUAL),
    "eq": (_EQUAL,),
    "ge": (_EQUAL, _GREATER),
    "gt": (_GREATER,),
    "ne": (_LESS, _GREATER, _NAN_CANDIDATE, _NAN_BEST, _BOTH_NAN),
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_MOST_OTHER_CONDITIONS = 4


class _ArgmaxTrace(Trace):
    """A state is a tuple: lane 0 is the best value, and the others are its payload. A step replaces all or none."""

    def __init__(self, dataflow: Dataflow, web: Container[Value]) -> None:
        super().__init__(dataflow)
        self._web = web
        self.rules: set[Best] = set()
        self.candidates: dict[Inst, Value] = {}
        self.values: defaultdict[int, list[Value]] = defaultdict(list)  # that each lane has been

    def follows(self, value: Value) -> bool:
        return True

    def settle(self, lanes: list[Lane], block: Block) -> State | None:
        for value, index in lanes:
            self.values[index].append(value)
        return frozenset(lanes) if all(value in self._web for value, _ in lanes) else None

    def undo(self, inst: Inst, state: State) -> list[list[Lane]] | None:
        lanes = sorted(state, key=lambda lane: lane[1])
        if isinstance(inst.op, ops.Select) and inst.args[0] not in self._web:
            chosen = {v for v, _ in lanes if isinstance(v.op, ops.Select) and v.args[0] is inst.args[0]}
            return [[(v.args[arm] if v in chosen else v, index) for v, index in lanes] for arm in (1, 2)]
        best, *payload = values = [value for value, _ in lanes]
        comparison = _comparison_of_extreme(best) if payload else None
        selects = payload if comparison else values
        if not all(isinstance(value.op, ops.Select) for value in selects):
            return None
        if any((value.args[-1] in self._web) == (value.args[-2] in self._web) for value in values):
            return None
        olds = [next(arm for arm in value.args[-2:] if arm in self._web) for value in values]
        candidate = next(arm for arm in best.args[-2:] if arm not in self._web)
        # Each select's condition, and what that must be for it to take the new value.
        tests = dict.fromkeys((value.args[0], value.args[2] in self._web) for value in selects)
        if not comparison and len(tests) > 1:
            return None
        for condition, takes_if in tests:
            rule = self._rule(condition, takes_if, olds[0], candidate, 0 if comparison else _MOST_OTHER_CONDITIONS)
            if not rule or comparison not in (None, rule.kind):
                return None
            self.rules.add(rule)
        assert best.inst
        self.candidates[best.inst] = candidate
        return [[(old, index) for index, old in enumerate(olds)]]

    def _rule(self, condition: Value, takes_if: bool, best: Value, candidate: Value, most_others: int) -> Best | None:
        """Tries the condition in every case. Its other parts, such as a mask, may only turn a candidate away."""
        logic, leaves = backward_slice([condition], (), lambda inst: isinstance(inst.op, ops.Logic))
        tables = {leaf: table for leaf in leaves if (table := _truth_table(leaf, best, candidate)) is not None}
        others = [leaf for leaf in leaves if leaf not in tables]
        signs = {leaf.op.kind[2:] for leaf in tables if isinstance(leaf.op, ops.Compare)} - {""}
        if len(others) > most_others or any(leaf in self._web for leaf in others) or len(signs) > 1:
            return None

        def takes(case: int, choices: tuple[bool, ...]) -> bool:
            known = {leaf: case in table for leaf, table in tables.items()} | dict(zip(others, choices, strict=True))
            for inst in logic:
                assert isinstance(inst.op, ops.Logic)
                args = [known.get(arg, bool(arg.bits)) for arg in inst.args]
                known[inst.result] = {"and": all(args), "or": any(args), "not": not args[0]}[inst.op.kind]
            return known[condition] == takes_if

        cases = _CASES if best.type in (F32, F64) else _CASES[:_NAN_CANDIDATE]
        choices = itertools.product((False, True), repeat=len(others))
        answers = {tuple(case for case in cases if takes(case, chosen)) for chosen in choices} - {()}
        if len(answers) != 1:
            return None
        (taken,) = answers
        if (_LESS in taken) == (_GREATER in taken):
            return None
        kind = ("lt" if _LESS in taken else "gt") + "".join(signs)
        return Best(kind, _EQUAL in taken, _NAN_BEST in taken, _NAN_CANDIDATE in taken or _BOTH_NAN in taken)


def _truth_table(condition: Value, best: Value, candidate: Value) -> tuple[int, ...] | None:
    """The cases in which a condition holds, if it compares the two values, or tests one of them for a NaN."""
    if not isinstance(condition.op, ops.Compare):
        return None
    args, kind, candidate = [*map(uncanonicalised, condition.args)], condition.op.kind[:2], uncanonicalised(candidate)
    if args == [candidate, best]:
        return _HOLDS[kind]
    if args == [best, candidate]:
        return _HOLDS[_MIRRORED.get(kind, kind)]
    if best.type in (F32, F64) and kind in ("eq", "ne") and args in ([candidate, candidate], [best, best]):
        nans = _NAN_CANDIDATE if args[0] is candidate else _NAN_BEST, _BOTH_NAN
        return tuple(case for case in _CASES if (case in nans) == (kind == "ne"))
    return None


def _comparison_of_extreme(value: Value) -> str | None:
    """For an integer minimum or maximum, the comparison that it goes by."""
    if isinstance(op := value.op, ops.Binary) and op.lanes == 1:
        return {"min_s": "lt_s", "min_u": "lt_u", "max_s": "gt_s", "max_u": "gt_u"}.get(op.kind)
    return None
