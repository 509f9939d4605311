"""The analyses of control flow, against their definitions on random graphs."""

from random import Random

import pytest

from tensorwasm.analysis.loops import find_loops
from tensorwasm.ir import Module, ops, verify
from tensorwasm.ir.builder import Builder, Variable
from tensorwasm.ir.cfg import Dominators, live_in, reverse_postorder
from tensorwasm.ir.core import Block, Edge, Function, Inst, constant
from tensorwasm.ir.types import I32, I64

from .graphs import dominators, random_function, reachable, successors


@pytest.fixture(scope="module")
def functions():
    made = [random_function(Random(seed)) for seed in range(400)]
    for function in made:
        verify(Module(functions={"f": function}))
    return made


def test_dominators(functions):
    for function in functions:
        tree = Dominators(function)
        found = {below: {b for b in function.blocks if tree.dominates(b, below)} for below in function.blocks}
        assert found == dominators(function)


@pytest.mark.parametrize("order_of", [reverse_postorder, lambda function: Dominators(function).preorder])
def test_orders_put_a_block_after_its_dominators(functions, order_of):
    for function in functions:
        order, above = order_of(function), dominators(function)
        assert len(order) == len(function.blocks)
        assert all(above[block] <= set(order[: position + 1]) for position, block in enumerate(order))


def test_liveness(functions):
    for function in functions:
        expected = {block: set() for block in function.blocks}
        for home in function.blocks:
            for value in (*home.params, *(result for inst in home.insts for result in inst.results)):
                users = {block for block in function.blocks if any(value in inst.uses() for inst in block.insts)}
                for block in function.blocks:
                    if users & reachable([block], avoiding=home):
                        expected[block].add(value)
        assert {block: set(values) for block, values in live_in(function).items()} == expected


def test_a_variable_reads_what_was_last_written_on_any_path():
    for rng in map(Random, range(2000)):
        b = Builder(Module(), Function("f", [I32, I64], []))
        (choice, pointer), variable = b.function.params, Variable(b, constant(I32, 0))
        targets = [b.new_block() for _ in range(rng.randint(2, 12))]
        reads, writes = {}, {b.function.entry: variable.get()}
        for number, block in enumerate(b.function.blocks):
            b.block = block
            if number and rng.random() < 0.4:
                b.store(variable.get(), pointer)
                reads[b.block] = b.block.insts[-1]
            if rng.random() < 0.25:
                writes[b.block] = constant(I32, number)
                variable.set(writes[b.block])
            onward = targets[number : number + 2] or targets
            chosen = (rng.choice(targets if rng.random() < 0.4 else onward) for _ in range(rng.randint(1, 2)))
            b.end(ops.Switch(), [choice], [Edge(target) for target in chosen])
        block, held, last = b.finish().entry, {}, None
        for _ in range(60):
            if block in reads:
                assert held.get(read := reads[block].args[1], read) is last
            last, edge = writes.get(block, last), rng.choice(block.edges)
            held |= {param: held.get(arg, arg) for param, arg in zip(edge.target.params, edge.args, strict=True)}
            block = edge.target


def natural_loops(function):
    above, loops = dominators(function), {}
    for header in function.blocks:
        if latches := {b for b in function.blocks if header in successors(b) and header in above[b]}:
            loops[header] = {header} | {b for b in function.blocks if latches & reachable([b], avoiding=header)}
    return loops


def test_loops(functions):
    tallest = 0
    for function in functions:
        loops, expected = find_loops(function), natural_loops(function)
        assert {loop.header: set(loop.blocks()) for loop in loops} == expected
        for position, loop in enumerate(loops):
            body = expected[loop.header]
            around = [header for header in expected if expected[header] > body]
            assert (loop.parent and loop.parent.header) is min(around, key=lambda h: len(expected[h]), default=None)
            assert set(loop.children) <= set(loops[:position])
            assert loop.height == 1 + max((child.height for child in loop.children), default=0)
            arriving = {edge: block for block in function.blocks for edge in block.edges if edge.target is loop.header}
            assert set(loop.back_edges) == {edge for edge, source in arriving.items() if source in body}
            assert set(loop.entry_edges) == arriving.keys() - set(loop.back_edges)
            tallest = max(tallest, loop.height)
    assert tallest >= 3


def test_a_nest_deeper_than_the_python_stack():
    depth, function = 5000, Function("f", [], [])
    function.blocks += [Block() for _ in range(2 * depth + 1)]
    blocks = function.blocks
    for position, block in enumerate(blocks):
        back = [blocks[2 * depth + 1 - position]] if depth < position <= 2 * depth else []
        block.insts.append(Inst(ops.Switch(), edges=[Edge(to) for to in back + blocks[position + 1 : position + 2]]))
    assert [loop.height for loop in find_loops(function)] == list(range(1, depth + 1))
