"""One iteration of a loop, copied out as a function that can be analysed and reshaped in peace.

Its parameters are the values from before the loop, then those that the loop carries. Its one `Return` holds every value
that is needed later: what each carried value starts as and becomes, and what lives past the loop. Whatever would end
the iteration early (an exit, a trap, a panic, a path too odd to run in parallel) becomes a `TrapIf`, called a side
exit. The serial loop takes over at the first iteration that would take one.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterable, Sequence

from ..analysis.flows import closure
from ..analysis.loops import Loop
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, copy_blocks, rewrite
from ..ir.cfg import Dominators, incoming_edges, sort_blocks
from ..ir.core import Block, Edge, Function, Inst, Module, Traits, Value, constant
from ..ir.types import I32, I64, PRED, ValueType
from ..passes.simplify import simplify
from ..passes.slicing import keep_only
from ..support.records import Record

SIDE_EXIT = "side exit"
INSPECTED_EXIT = "inspected side exit"  # one that is never counted beforehand
MISPREDICTED = "mispredicted"  # a carried value is not as was assumed, which the user is told
_LOOK_BACK = 6  # instructions before the loop, to relate its inputs to each other
_RELATING = ("add", "sub", "mul", "shl", "and", "or")

Held = int  # a place among the operands of the Return, which stays valid when passes replace values


class Carried(Record):
    param: Value
    start: Held
    next: Held


class LastTest(Record):
    """A loop that tests at its very end can finish in parallel: `outputs` are all that its exit needs."""

    goes_on: Held
    exit: Edge
    outputs: dict[Value, Held]


class Prediction(Record):
    """An input that the guard computes, with a function of other inputs."""

    input: Value
    function: Function
    args: tuple[Held, ...]


class StackFrame(Record):
    """`size` bytes of stack that are private to each iteration, and are reached in multiples of `grain`."""

    base: Held
    size: int
    grain: int


class Iteration:
    """The loop has a preheader, and `blocks` are its own in dominance order. `live` is what each block needs.

    An instruction before the loop that `is_in_sight` may be repeated, so that its operands become the inputs.
    """

    def __init__(
        self,
        module: Module,
        traits: Traits,
        loop: Loop,
        blocks: list[Block],
        live: dict[Block, dict[Value, None]],
        is_in_sight: Callable[[Inst], bool],
    ) -> None:
        self.module = module
        self._is_in_sight = is_in_sight
        self.offset = loop.offset(module.declarations)
        self.function = Function("iteration", (), (), traits)
        self.inputs: dict[Value, Value] = {}  # the value before the loop that each parameter stands for
        self.varying: list[Value] = []  # parameters that are neither inputs nor carried
        self.last_test: LastTest | None = None
        self.frame: StackFrame | None = None
        self.comes_round = True  # some path reaches its end
        self.has_rare_paths = False  # some side exit is neither an exit nor a trap
        self.has_reloads = False  # it repeats an earlier iteration's load, so no iteration may store to that place
        self.predictions: list[Prediction] = []
        self.limits: list[Held] = []  # counts of iterations, after which a carried value is not what was assumed
        self._end = Inst(ops.Return(), offset=self.offset)
        self._copy(loop, blocks, live)
        self.locals = list(self.carried)  # the loop's own parameters; globals and memory may join them later

    def copy(self) -> Iteration:
        """The two share their parameters, so whatever describes one in terms of those describes the other."""
        twin, function = copy.copy(self), self.function
        twin.function = Function(function.name, (), function.results, function.traits)
        twin.function.blocks = list(copy_blocks(function.blocks, {param: param for param in function.params}).values())
        twin.function.params[:] = function.params
        twins = dict(zip(function.insts(), twin.function.insts(), strict=True))
        twin._end = twins[self._end]
        twin.originals = {twins[inst]: original for inst, original in self.originals.items() if inst in twins}
        twin.inputs, twin.varying, twin.carried = dict(self.inputs), list(self.varying), list(self.carried)
        twin.predictions, twin.limits = list(self.predictions), list(self.limits)
        return twin

    def __getitem__(self, held: Held) -> Value:
        return self._end.args[held]

    def __setitem__(self, held: Held, value: Value) -> None:
        self._end.args[held] = value

    def hold(self, value: Value) -> Held:
        self._end.args.append(value)
        self.function.results = (*self.function.results, value.type)
        return len(self._end.args) - 1

    def new_param(self, like: Value) -> Value:
        self.function.params.append(param := Value(like.type))
        return param

    def new_counter(self, b: Builder, type: ValueType) -> Value:
        """The number of the iteration. `b` is at the start of the function."""
        number = self.new_param(zero := constant(type, 0))
        self.carried.append(Carried(number, self.hold(zero), self.hold(b.add(number, 1))))
        return number

    def assume_not(self, b: Builder, condition: Value) -> None:
        """If this holds, which the loop does not change, it runs in order and the user is told."""
        b.trap_if(condition, SIDE_EXIT)
        self.limits.append(self.hold(b.select(condition, constant(I32, 0), -1)))

    def is_end(self, inst: Inst) -> bool:
        return inst is self._end

    @property
    def end_block(self) -> Block:
        return next(block for block in reversed(self.function.blocks) if block.insts[-1] is self._end)

    def _copy(self, loop: Loop, blocks: list[Block], live: dict[Block, dict[Value, None]]) -> None:
        inside, starts = set(blocks), loop.entry_edges[0].args
        defined = {value for block in blocks for inst in block.insts for value in inst.results}
        defined.update(param for block in blocks for param in block.params)
        used = [value for block in blocks for inst in block.insts for value in inst.args]
        used += [value for block in blocks for edge in block.edges if edge.target in inside for value in edge.args]
        b = Builder(self.module, self.function)
        values = self._bring_in(b, [value for value in (*starts, *used) if value not in defined])

        copies = copy_blocks(blocks, values)
        self.originals = {
            new: old for block in blocks for old, new in zip(block.insts, copies[block].insts, strict=True)
        }
        header = copies[loop.header]  # a checkpoint is only for the serial loop
        header.insts = [inst for inst in header.insts if not isinstance(inst.op, ops.Checkpoint)]
        params = [self.new_param(start) for start in starts]
        b.jump(copies[loop.header], params)
        end, leave = Block(start.type for start in starts), Block()
        end.insts, leave.insts = [self._end], [Inst(ops.Exit())]
        self.carried = [
            Carried(param, self.hold(values.get(start, start)), self.hold(next))
            for param, start, next in zip(params, starts, end.params, strict=True)
        ]
        for block, twin in copies.items():
            last = twin.insts[-1]
            last.edges = [
                Edge(leave) if old.target not in inside else Edge(end, new.args) if old.target is loop.header else new
                for old, new in zip(block.edges, last.edges, strict=True)
            ]
            if len(loop.back_edges) == 1 and isinstance(last.op, ops.Branch) and loop.back_edges[0] in block.edges:
                stays = block.edges.index(loop.back_edges[0])
                if (exit := block.edges[1 - stays]).target not in inside:
                    twin.insts.pop()
                    b.block = twin
                    goes_on = self.hold(b.negate(last.args[0]) if stays else last.args[0])
                    outputs = dict.fromkeys(value for value in (*exit.args, *live[exit.target]) if value in defined)
                    self.last_test = LastTest(goes_on, exit, {value: self.hold(values[value]) for value in outputs})
                    b.jump(end, last.edges[stays].args)
        sort_blocks(self.function)
        self.cut(lambda _: False)

    def _bring_in(self, b: Builder, needed: list[Value]) -> dict[Value, Value]:
        near, frontier = set(), needed
        for _ in range(_LOOK_BACK):
            found = [inst for value in frontier if (inst := value.inst) and _relates(inst) and self._is_in_sight(inst)]
            near.update(found)
            frontier = list({arg for inst in found for arg in inst.args})
        _, leaves = backward_slice(needed, (), near.__contains__)
        self.inputs = {self.new_param(leaf): leaf for leaf in leaves}
        scope = Scope(b, {leaf: param for param, leaf in self.inputs.items()})
        return {value: scope(value) for value in needed}

    def cut(
        self,
        is_odd: Callable[[Inst], bool],
    ) -> None:
        """Turns into a side exit every branch towards a trap, an exit or an odd instruction that has no way back."""
        function = self.function
        incoming = incoming_edges(function.blocks)
        plain = {block for block in function.blocks if not any(map(is_odd, block.insts))}
        sources = {block: [source for source, _ in incoming[block] if source in plain] for block in plain}
        seen = closure([block for block in plain if block.insts[-1] is self._end], sources)
        if function.entry in seen:
            self._exit_on_leaving([block for block in function.blocks if block in seen], seen)
        else:
            self._exit_at_once()

    def require(self, insts: set[Inst]) -> None:
        """Turns into a side exit every branch that would get past all of these instructions."""
        blocks = self.function.blocks
        holding = [block for block in blocks if not insts.isdisjoint(block.insts)]
        before = closure(
            holding, {block: [source for source, _ in edges] for block, edges in incoming_edges(blocks).items()}
        )
        after = closure(holding, {block: [edge.target for edge in block.edges] for block in blocks})
        self._exit_on_leaving([block for block in blocks if block in before and block not in after], before)

    def _exit_on_leaving(self, blocks: list[Block], allowed: Container[Block]) -> None:
        b = Builder(self.module, self.function)
        for block in blocks:
            if any(edge.target not in allowed for edge in block.edges):
                b.block, last = block, block.insts.pop()
                b.offset = last.offset
                _exit_instead(b, last, [edge.target in allowed for edge in last.edges])
        b.finish()
        self.tidy()

    def keep_only(self, is_wanted: Callable[[Inst], bool]) -> None:
        """Leaves only these instructions, the outputs, and what they need."""
        keep_only(self.function, lambda inst: inst is self._end or is_wanted(inst))
        self.tidy()

    def slice(self, outputs: Container[Held], insts: Container[Inst]) -> None:
        """Like `keep_only`, but every other output becomes 0."""
        self._end.args = [v if held in outputs else constant(v.type, 0) for held, v in enumerate(self._end.args)]
        self.keep_only(insts.__contains__)

    def replace_next(self, carried: Carried, new: Value) -> None:
        """Also where the code after the loop takes that same value."""
        old = self[carried.next]
        for held in (carried.next, *(self.last_test.outputs.values() if self.last_test else ())):
            self._end.args[held] = new if self[held] is old else self[held]

    def tidy(self) -> None:
        simplify(self.function)
        if not any(block.insts[-1] is self._end for block in self.function.blocks):
            self._exit_at_once()

    def _exit_at_once(self) -> None:
        """For one that never reaches its end. It keeps that end, so that every analysis still has an answer."""
        self.comes_round = False
        self._end.args = [constant(value.type, 0) for value in self._end.args]
        self.function.blocks = [self.function.entry]
        self.function.entry.insts = [Inst(ops.TrapIf(SIDE_EXIT), [constant(PRED, 1)], offset=self.offset), self._end]

    def rewrite(
        self,
        selected: type | tuple[type, ...],
        rule: Callable[[Builder, Inst], Sequence[Value] | None],
        prologue: Callable[[Builder], None] | None = None,
    ) -> None:
        rewrite(self.module, self.function, selected, rule, prologue)
        self.tidy()

    def prepend(self, build: Callable[[Builder], None]) -> None:
        """Builds code at its start."""

        def prologue(b: Builder) -> None:
            b.offset = self.offset
            build(b)

        self.rewrite((), lambda *_: None, prologue)

    def give_up_last_test(self) -> None:
        """Makes it a side exit like any other. The serial loop then runs the last iteration."""
        test, self.last_test = self.last_test, None
        assert test
        self.rewrite(ops.Return, lambda b, _: b.trap_if(b.negate(self[test.goes_on]), SIDE_EXIT))
        for held in (test.goes_on, *test.outputs.values()):
            self._end.args[held] = constant(self[held].type, 0)

    def always_run(self) -> set[Inst]:
        """The instructions that every whole iteration runs."""
        if len(self.function.blocks) == 1:
            return set(self.function.entry.insts)
        dominators, last = Dominators(self.function), self.end_block
        return {inst for block in self.function.blocks if dominators.dominates(block, last) for inst in block.insts}

    def outputs(self) -> Iterable[Held]:
        """What the code after a parallel run needs from the last iteration."""
        yield from (carried.next for carried in self.carried)
        if self.last_test:
            yield from (self.last_test.goes_on, *self.last_test.outputs.values())


def _relates(inst: Inst) -> bool:
    op = inst.op
    if isinstance(op, ops.Convert):  # the host's prologue can pass the integer, but cannot compute a float
        return op.to.is_float and not op.source.is_float
    return isinstance(op, ops.Splat) or (
        isinstance(op, ops.Lanewise) and op.operation in _RELATING and inst.result.type in (I32, I64)
    )


def _exit_instead(b: Builder, branch: Inst, stays: list[bool]) -> None:
    onward = branch.edges[stays.index(True)]
    if isinstance(branch.op, ops.Branch):
        b.trap_if(b.negate(branch.args[0]) if stays[0] else branch.args[0], SIDE_EXIT)
        b.jump(onward.target, onward.args)
        return
    leaving = b.new_block()
    edges = [edge if warm else Edge(leaving) for edge, warm in zip(branch.edges, stays, strict=True)]
    b.end(ops.Switch(), branch.args, edges)
    b.block = leaving
    b.trap_if(constant(PRED, 1), SIDE_EXIT)
    b.jump(onward.target, onward.args)
