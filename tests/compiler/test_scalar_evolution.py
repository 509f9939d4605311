"""Scalar evolution, ranges and trip counts of seeded random loops, against running them one instruction at a time."""

import math
import operator
from random import Random

import pytest

import tensorwasm as tw
from tensorwasm.analysis.scalar_evolution import ScalarEvolution
from tensorwasm.analysis.slices import Scope
from tensorwasm.ir import ops
from tensorwasm.ir.builder import Builder
from tensorwasm.ir.core import Block, Function, constant, signed
from tensorwasm.ir.types import BITS, I32, I64
from tensorwasm.loops.candidates import Candidates
from tensorwasm.loops.evolution import Evolution
from tensorwasm.loops.trips import Trips

OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "eq", "ne", "lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
}
COMPARISONS = ["ne", "eq", *(f"{kind}_{sign}" for kind in ("lt", "le", "gt", "ge") for sign in "su")]
MOST_STEPS = 200


def result_of(inst, args):
    op = inst.op
    if isinstance(op, ops.Select):
        return args[1] if args[0] else args[2]
    if isinstance(op, ops.Logic):
        return {"and": all(args), "or": any(args), "not": not args[0]}[op.kind]
    if isinstance(op, ops.Convert):
        return signed(args[0], op.source.bits) if op.signed else args[0]
    name, _, sign = op.operation.partition("_")
    if name == "neg":
        return -args[0]
    left, right = (signed(arg, op.elem.bits) if sign == "s" else arg for arg in args)
    return OPERATIONS[name](left, right % op.elem.bits if name in ("shl", "shr") else right)


def run(function, args):
    """Yields each value as it is defined, with the latest of all values, and of each block's count of back edges."""
    state = dict(zip(function.params, args, strict=True))
    block, order = function.entry, {block: at for at, block in enumerate(function.blocks)}

    def read(values):
        return [state[value] if value.bits is None else value.bits for value in values]

    while True:
        *insts, last = block.insts
        for inst in insts:
            state[inst.result] = result_of(inst, read(inst.args)) % 2 ** BITS[inst.result.type]
            yield inst.result, state
        if not last.edges:
            return
        edge = last.edges[0] if all(read(last.args)) else last.edges[1]
        state[edge.target] = state[edge.target] + 1 if order[edge.target] <= order[block] else 0
        block = edge.target
        state.update(zip(block.params, read(edge.args), strict=True))
        yield from ((param, state) for param in block.params)


def lowered(type, body):
    params = " ".join(f"(param ${name} {type})" for name in "abcd")
    locals_ = " ".join(f"(local ${name} {type})" for name in "ijkst")
    results = " ".join([type] * 6)
    gets = " ".join(f"(local.get ${name})" for name in "abcdst")
    module = tw.lower(f'(module (func (export "f") {params} (result {results}) {locals_} {body} {gets}))')
    return module, next(iter(module.functions.values()))


def random_expression(random, type, names, depth=2):
    if not depth or random.random() < 0.3:
        return f"(local.get ${random.choice(names)})"
    left = random_expression(random, type, names, depth - 1)
    if random.random() < 0.5:
        right = random_expression(random, type, names, depth - 1)
        return f"({type}.{random.choice(['add', 'add', 'sub', 'mul', 'or', 'xor'])} {left} {right})"
    operation, number = (
        random.choice(["add", "mul", "shl", "shl", "or", "or", "xor", "and", "shr_u"]),
        random.choice([1, 2, 3, 4, 7, 8, -1, -2, -4, -8, 0x3FFFFFFD, 0x3FFFFFFF, 0x7FFFFFFF]),
    )
    return f"({type}.{operation} {left} ({type}.const {number}))"


def random_statements(random, type, counters="ijk"):
    statements = []
    for _ in range(random.randint(1, 3)):
        name, kind, value = random.choice("abst"), random.random(), random_expression(random, type, "abcdcdijkst")
        if kind < 0.35 and counters:
            own, inner = counters[0], random_statements(random, type, counters[1:])
            step = f"(local.tee ${own} ({type}.add (local.get ${own}) ({type}.const 4)))"
            test = f"(br_if 0 ({type}.ne {step} ({type}.const {4 * random.randint(1, 4)})))"
            statements.append(f"(local.set ${own} ({type}.const 0)) (loop {inner} {test})")
        elif kind < 0.45:
            inner = random_statements(random, type, counters[1:])
            statements.append(f"(if ({type}.eqz ({type}.and {value} ({type}.const 4))) (then {inner}))")
        elif kind < 0.8:
            statements.append(f"(local.set ${name} ({type}.add (local.get ${name}) {value}))")
        else:
            statements.append(f"(local.set ${name} {value})")
    return " ".join(statements)


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_each_polynomial_and_range_holds_wherever_its_value_is_defined(type):
    with_counters = 0
    for seed in range(150):
        random = Random(seed)
        _, function = lowered(type, random_statements(random, type))
        evolution, width = ScalarEvolution(function), int(type[1:])
        args = [random.choice([0, 1, 5, 2**width - 3, random.getrandbits(width)]) for _ in function.params]
        values = [result for inst in function.insts() for result in inst.results if result.type in (I32, I64)]
        random.shuffle(values)  # the order of the questions must not matter
        for value in values:
            with_counters += any(isinstance(evolution.unknowns[n], Block) for n in evolution[value].unknowns)
        for value, state in run(function, args):
            if value.type in (I32, I64):
                terms, (low, high) = evolution[value].terms, evolution.ranges[value]
                total = sum(c * math.prod(state[evolution.unknowns[n]] for n in monomial) for monomial, c in terms)
                assert total % 2 ** BITS[value.type] == state[value], seed
                assert low <= signed(state[value], BITS[value.type]) <= high, seed
    assert with_counters > 200


def counted(module, function, args):
    """How many whole iterations the function's one loop is said to be sure of, or None if it is not counted."""
    candidates = Candidates(module, function)
    iteration = candidates.iteration(candidates.loops[0])
    trips = Trips(Evolution(iteration))
    if not trips.counters or trips.unsettled or not trips.last_test_is_counted:
        return None
    given = {param: constant(param.type, arg) for param, arg in zip(function.params, args, strict=True)}
    outside = Scope(Builder(module, Function("count", (), ())), given)
    return trips.count(Scope(outside.b, {param: outside(value) for param, value in iteration.inputs.items()})).bits


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_a_trip_count_is_never_too_high_and_is_exact_unless_a_counter_wraps(type):
    width, exact = int(type[1:]), 0
    for seed in range(500):
        random = Random(seed)
        kind, tests_last = random.choice(COMPARISONS), random.random() < 0.5
        step, other_step = random.choice([1, 1, 2, 3, 8, -1, -4]), random.choice([0, 0, 0, 0, -1, 1, -3])
        gap = random.choice([0, 0, 0, 0, 0, 5])  # `a + 5 > a` is a checked addition
        amount = random.choice([f"({type}.const {step})", "(local.get $c)"])
        moves = f"(local.set $a ({type}.add (local.get $a) {amount}))"
        moves += f"(local.set $b ({type}.add (local.get $b) ({type}.const {other_step})))"
        test = f"({type}.{kind} ({type}.add (local.get $a) ({type}.const {gap})) (local.get ${'a' if gap else 'b'}))"
        body = (
            f"(loop {moves} (br_if 0 {test}))"
            if tests_last
            else f"(block (loop (br_if 1 (i32.eqz {test})) {moves} (br 0)))"
        )
        module, function = lowered(type, body)
        near = random.choice([0, 1 << width - 1, 10_000, 10_000])
        args = [value % 2**width for value in (near + random.randint(-60, 60), near + random.randint(-60, 60), step, 0)]
        if not (headers := [block for block in function.blocks[1:] if block.params]):
            continue
        for _, state in run(function, args):
            if state.get(headers[0], 0) > MOST_STEPS:
                break
        whole = state[headers[0]] + tests_last
        if (count := counted(module, function, args)) is None or whole > MOST_STEPS:
            continue
        assert count <= whole, seed
        if near == 10_000 and kind != "ne":
            assert count == whole, seed
            exact += whole > 1
    assert exact > 15
