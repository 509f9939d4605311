"""Checks a register allocation with none of the allocator's analysis: no liveness, no dominators, no block order.

After regalloc2's checker. It runs the function on symbols, tracking which words of which values each register surely
holds. An edge makes its moves all at once, a merge keeps what holds on every way in, and then every use is tested.
"""

import re

from tensorwasm.ir import ops

_SHAPES = {"pred": ("%p", 1), "i32": ("%r", 1), "f32": ("%r", 1), "i64": ("%rd", 1), "f64": ("%rd", 1)}
_CLASSES = {"%p": "pred", "%r": "b32", "%rd": "b64"}
# The emitter writes a result of several registers word by word. Only these may take over an operand's, in its order.
_WORD_BY_WORD = (ops.Lanewise, ops.Select, ops.BitSelect, ops.ReplaceLane, ops.MatMul)


class AllocationError(Exception):
    pass


def check_allocation(function, allocation):
    registers = allocation.registers
    entry = function.blocks[0]
    for block in function.blocks:
        _check_definitions(block.params, allocation)
        for inst in block.insts:
            _check_definitions(inst.results, allocation)
            _check_overlap(inst, registers)

    at_start = {entry: _define({}, entry.params, registers)}
    pending = [entry]
    while pending:
        block = pending.pop()
        holds = dict(at_start[block])
        for inst in block.insts:
            # What is known only ever shrinks, so a use that fails now would fail at the fixed point too.
            for value in [*inst.args, *(arg for edge in inst.edges for arg in edge.args)]:
                if value.bits is None and any(holds.get(name) != (value, n) for n, name in enumerate(registers[value])):
                    raise AllocationError(f"{function.name}: {inst.op} reads {registers[value]}, which is overwritten")
            if isinstance(inst.op, ops.Suspend):
                holds = {name: holds[name] for names in allocation.saved.values() for name in names if name in holds}
            _define(holds, inst.results, registers)
        for edge in block.insts[-1].edges:
            arriving = _define(dict(holds), edge.target.params, registers)
            known = at_start.get(edge.target)
            merged = arriving if known is None else {name: w for name, w in known.items() if arriving.get(name) == w}
            if merged != known:
                at_start[edge.target] = merged
                pending.append(edge.target)


def _define(holds, values, registers):
    holds.update({name: (value, n) for value in values for n, name in enumerate(registers[value])})
    return holds


def _check_definitions(values, allocation):
    names = [name for value in values for name in allocation.registers[value]]
    if len(set(names)) < len(names):
        raise AllocationError(f"values that are defined together share a register: {names}")
    for value in values:
        prefix, count = _SHAPES.get(value.type) or ("%r", 4 if value.type == "v128" else value.type.registers)
        found = [re.fullmatch(rf"{prefix}(\d+)", name) for name in allocation.registers[value]]
        if len(found) != count or not all(m and int(m[1]) < allocation.counts[_CLASSES[prefix]] for m in found):
            raise AllocationError(f"a {value.type} is in {allocation.registers[value]}: wrong or undeclared registers")


def _check_overlap(inst, registers):
    written = tuple(name for result in inst.results for name in registers[result])
    if isinstance(inst.op, ops.ManualMma):  # one instruction, which reads all of its operands first
        return
    args = inst.args
    if isinstance(inst.op, ops.AddOuterProduct):  # each sum is read for its own result alone
        factors = len(args) - len(inst.results)
        sums = zip(args[factors:], inst.results, strict=True)
        args = args[:factors] + [old for old, new in sums if registers.get(old) != registers[new]]
    for arg in args:
        read = registers.get(arg, ())
        in_place = isinstance(inst.op, _WORD_BY_WORD) and read == written
        if len(written) > 1 and not in_place and set(read) & set(written):
            raise AllocationError(f"{inst.op} may write {written} before it has read {read}")
