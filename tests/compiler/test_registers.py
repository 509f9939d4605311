"""The register allocator, judged by the independent checker, and the ordering of parallel moves."""

import itertools
from dataclasses import replace
from random import Random

import pytest

import tensorwasm as tw
from tensorwasm.ir.cfg import sort_blocks
from tensorwasm.ptx import registers
from tensorwasm.ptx.registers import Allocation, allocate, sequence_moves

from .allocation_checker import AllocationError, check_allocation
from .corpus import each_file, each_source, generate
from .graphs import random_function

# test_workloads.py and test_edges.py give the assembler the real modules, and CI's fuzzer gives it random ones.
pytestmark = [pytest.mark.no_assemble, pytest.mark.filterwarnings("ignore::tensorwasm.TensorWasmWarning")]


@pytest.fixture
def checked(monkeypatch):
    """Checks each allocation that the emitter asks for, and lists the functions."""
    functions = []

    def allocate_and_check(function):
        allocation = allocate(function)
        check_allocation(function, allocation)
        functions.append(function)
        return allocation

    monkeypatch.setattr(registers, "allocate", allocate_and_check)
    return functions


@each_file
def test_real_modules(path, checked):
    ptx = tw.compile(path).ptx
    assert len(checked) == ptx.count("\n.func ") + ptx.count("\n.visible .entry ") > 0


@each_source
def test_random_modules(source, checked):
    for seed in range(10):
        tw.compile(generate(seed, source).module)
    assert len(checked) >= 10


def test_random_graphs():
    for seed in range(1000):
        function = random_function(Random(seed))
        sort_blocks(function)
        check_allocation(function, allocate(function))


def test_a_chain_reuses_its_registers():
    steps = "(local.set 0 (i32.clz (i32.mul (local.get 0) (local.get 1))))" * 200
    module = tw.lower(f'(module (func (export "f") (param i32 i32) (result i32) {steps} (local.get 0)))')
    (function,) = module.functions.values()
    assert allocate(function).counts == {"pred": 0, "b32": 2, "b64": 0}


LOOP = """tensorwasm-ir 1
func f -> (i32)
entry(%n: i32, %v: v128):
  Jump -> loop(i32:0, i32:1)
loop(%i: i32, %x: i32):
  %next: i32 = VecAdd(i32, 1) %i, %n
  %y: i32 = VecMul(i32, 1) %x, %next
  %more: pred = Compare(i32, 1, ne) %y, i32:0
  Branch %more -> loop(%next, %y), done()
done():
  %w: v128 = Swizzle %v, %v
  %r: i32 = ExtractLane(i32, 0) %w
  Return %r
"""
VALID = {"n": "r0", "v": "r1 r2 r3 r4", "i": "r5", "x": "r6", "next": "r5", "y": "r6", "more": "p0"}
VALID |= {"w": "r5 r6 r7 r8", "r": "r0"}
CORRUPTIONS = {
    "a value needed later in the block": ({"next": "r6"}, "overwritten"),
    "a value needed in the next iteration": ({"y": "r0"}, "overwritten"),
    "one word of a vector that outlives the loop": ({"y": "r3"}, "overwritten"),
    "a parameter on a live value": ({"x": "r0"}, "overwritten"),
    "two parameters together": ({"x": "r5"}, "defined together"),
    "a shuffle on top of its operand": ({"w": "r1 r2 r3 r4"}, "before it has read"),
    "the wrong class": ({"more": "r7"}, "wrong or undeclared"),
    "too few words": ({"w": "r5 r6"}, "wrong or undeclared"),
    "an undeclared register": ({"r": "r9"}, "wrong or undeclared"),
}


def check_loop(names):
    function = tw.parse_ir(LOOP).functions["f"]
    values = [v for block in function.blocks for v in (*block.params, *(r for i in block.insts for r in i.results))]
    placed = {value: tuple(f"%{r}" for r in text.split()) for value, text in zip(values, names.values(), strict=True)}
    check_allocation(function, Allocation(placed, {"pred": 1, "b32": 9, "b64": 0}, {}, {}))


@pytest.mark.parametrize(("change", "message"), CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_the_checker_finds_a_corrupted_allocation(change, message):
    check_loop(VALID)
    with pytest.raises(AllocationError, match=message):
        check_loop(VALID | change)


def test_the_checker_finds_a_register_that_a_suspension_loses():
    (function,) = tw.parse_ir(LOOP.replace("  %y:", "  Suspend\n  %y:")).functions.values()
    allocation = allocate(function)
    check_allocation(function, allocation)
    assert len(allocation.saved["b32"]) == 7  # n, v, x and next
    with pytest.raises(AllocationError, match="overwritten"):
        check_allocation(function, replace(allocation, saved={"b32": allocation.saved["b32"][1:]}))


def test_no_register_can_be_saved():
    """Folding the highest register into any other is caught, which tests the checker and the allocator's thrift."""
    for seed in range(100):
        function = random_function(Random(seed))
        sort_blocks(function)
        allocation = allocate(function)
        *others, highest = (f"%rd{number}" for number in range(allocation.counts["b64"]))
        for other in others:
            folded = {value: (other,) if own == (highest,) else own for value, own in allocation.registers.items()}
            with pytest.raises(AllocationError):
                check_allocation(function, replace(allocation, registers=folded))


def assert_moves_happen_at_once(moves):
    sequence = list(sequence_moves(moves, "spare"))
    holds = {}
    for target, source in sequence:
        holds[target] = holds.get(source, source)
    holds.pop("spare", None)
    assert holds == {target: source for target, source in moves if target != source}
    return sequence


def test_every_parallel_move_among_five_registers():
    for sources_ in itertools.product([*"abcde", "outside", 7], repeat=5):
        assert_moves_happen_at_once(list(zip("abcde", sources_, strict=True)))


def test_each_cycle_costs_one_extra_move():
    assert len(assert_moves_happen_at_once(list(zip("abcdefg", "badecfa", strict=True)))) == 6 + 2


def test_a_cycle_longer_than_the_python_stack():
    assert len(assert_moves_happen_at_once([(f"r{n}", f"r{(n + 1) % 5000}") for n in range(5000)])) == 5001
