"""The analyses of control flow, against their definitions on random graphs."""

from random import Random

import pytest

from tensorwasm.analysis.loops import find_loops
from tensorwasm.ir import Module, ops, verify
from tensorwasm.ir.cfg import Dominators, live_in, reverse_postorder
from tensorwasm.ir.core import Block, Edge, Function, Inst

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
