"""An affine nest is tested on the host, and its regions hold every access that it makes."""

import itertools
import math
import random
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import abi, pipeline, wasm
from tensorwasm.abi.host_programs import evaluator
from tensorwasm.abi.regions import Region, overlap
from tensorwasm.ir import ops
from tensorwasm.ir.core import Inst, constant
from tensorwasm.ir.folding import fold
from tensorwasm.ir.types import I32, I64, PRED
from tensorwasm.loops import grid
from tensorwasm.loops.footprints import accesses_of, from_memory
from tensorwasm.options import Options
from tensorwasm.runtime.loops.findings import evaluate_closed_form

from .check import CASES, FOLDER, compiled, run_checked
from .test_soundness import CELL, TERM, A, B, C, D, N, at, compared, loop, module_of

pytestmark = [pytest.mark.no_assemble, pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")]

MEMORY = 1 << 32
CONVOLUTION = FOLDER.parent / "workloads" / "image.wasm"


def closed_forms(source, export):
    """Each with its plan."""
    found, summarise = [], grid.summarise

    def record(plan, *rest):
        if summary := summarise(plan, *rest):
            found.append((plan.copy(), summary.closed_form))
        return summary

    with mock.patch.object(grid, "summarise", record):
        pipeline.build(pipeline.lower_module(wasm.load(source)), Options(exports=export and (export,)))
    return found


def interpret(plan, inputs, counts, rng):
    """Runs the iterations in order, with 0 or 1 for all data. Yields each access, or None at an uncounted side exit."""
    iteration, values = plan.iteration, dict(zip(plan.inputs, inputs, strict=True))

    def get(value):
        return value.bits if value.bits is not None else values[value]

    def run(inst):
        is_scalar = all(value.type in (I32, I64, PRED) for value in (*inst.args, *inst.results))
        args = [constant(arg.type, get(arg)) for arg in inst.args] if is_scalar else []
        if isinstance(inst.op, ops.Ambient):
            values[inst.result] = MEMORY
        elif args and inst.results and (folded := fold(Inst(inst.op, args, [inst.result.type]))):
            values[inst.result] = folded[0].bits
        else:
            values.update((result, rng.getrandbits(1)) for result in inst.results)

    for inst in iteration.function.insts():
        if inst.results and plan.evolution.is_invariant(inst.result):
            run(inst)
    nexts = [get(iteration[carried.start]) for carried in iteration.carried]
    for place in itertools.product(*map(range, counts)):
        if not any(place[1:]):
            values.update(zip((carried.param for carried in iteration.carried), nexts, strict=True))
        values.update(zip((level.number for level in plan.levels), place[1:], strict=False))
        block = iteration.function.entry
        for _ in range(200):
            for inst in block.insts:
                if isinstance(inst.op, ops.TrapIf) and get(inst.args[0]):
                    if inst in plan.trips.unsettled:
                        yield None
                    return
                for access in accesses_of([inst]):
                    yield place, access, get(access.address) + access.offset, get(access.length)
                run(inst)
            if not block.edges:
                break
            edge = block.edges[0 if len(block.edges) == 1 or get(block.insts[-1].args[0]) else 1]
            values.update(zip(edge.target.params, [get(arg) for arg in edge.args], strict=True))
            block = edge.target
        else:
            return
        nexts = [get(iteration[carried.next]) for carried in iteration.carried]


def holds(footprint, place, address):
    (region,) = footprint.regions
    start = region.base + sum(number * step for number, (step, _) in zip(place, region.outer, strict=True))
    return overlap(Region(start, region.width, inner=region.inner), Region(address, 1), math.inf)


def check_regions(plan, form, rng, tries):
    """Whatever the inputs are, even those that no caller could pass. Counts the accesses that it has checked."""
    program, checked, loaded = evaluator(form.program), 0, from_memory(plan.iteration.function)
    for _ in range(tries):
        numbers = [*range(10), *range(4, 10), 4096, 4100, 4107, 8192, 9000, -1, -4, 1 << 30, 1 << 31, MEMORY - 64]
        inputs = [constant(value.type, rng.choice(numbers)).bits for value in plan.inputs]
        counts = [rng.randint(1, 3), *(rng.randint(1, 3) for _ in plan.levels), 1, 1][: abi.GRID_LEVELS]
        for level, count in zip(plan.levels, counts[1:], strict=False):
            pairs = zip(plan.inputs, inputs, strict=True)
            inputs = [count if v is level.width or (rng.random() < 0.15 and v.type is I32) else n for v, n in pairs]
        findings = evaluate_closed_form(form, program, counts, inputs, [MEMORY])
        if not findings or findings.totals["side_exit"] or findings.objection == abi.OUT_OF_BOUNDS:
            continue
        for event in itertools.islice(interpret(plan, inputs, counts, rng), 150):
            assert event, ("a side exit", counts, inputs)
            place, access, address, length = event
            place = [number for number, count in zip(place, counts, strict=True) if count > 1]
            alike = [footprint for footprint in findings.footprints if footprint.group.writes == access.writes]
            for byte in {address, address + length - 1} if length else ():
                assert any(holds(footprint, place, byte) for footprint in alike), (event, counts, inputs)
            alignment = (access.alignment, access.grain, 1)[findings.version]
            assert address % alignment == 0 or access.address in loaded  # such an access keeps its check
            checked += 1
    return checked


@pytest.mark.parametrize(
    ("path", "export"),
    [(FOLDER / "products.wasm", "ikj_i8"), (FOLDER / "polybench.wasm", "lu"), (CONVOLUTION, "conv2d")],
)
def test_every_access_lies_in_a_region(path, export):
    rng = random.Random(0)
    assert sum(check_regions(plan, form, rng, 40) for plan, form in closed_forms(path, export)) > 200


def host_tests(program):
    launches = (request.loop_launch for request in program.manifest.requests if request.loop_launch)
    return Counter((bool(launch.closed_form), bool(launch.inspector)) for launch in launches)


@pytest.mark.parametrize(("module", "name"), [("shapes", "column_prefix_sums"), ("shapes", "fixed_transpose")])
def test_an_exact_closed_form_needs_no_inspector(module, name):
    assert set(host_tests(compiled(module, name))) - {(False, False)} == {(True, False)}
    assert run_checked(module, name, CASES[module][name]).stats.launches == 1


def test_an_integer_matmul_has_no_kernel_for_its_tests():
    program = compiled("products", "ikj_i8")
    (launch,) = (r.loop_launch for r in program.manifest.requests if r.loop_launch and r.loop_launch.matmul)
    assert not launch.inspector and not launch.matmul.check
    assert run_checked("products", "ikj_i8", CASES["products"]["ikj_i8"]).stats.mma


def test_the_edges_of_a_convolution_do_not_reach_into_the_next_array():
    image, weights = np.ones((40, 200), np.float32), np.ones((5, 5), np.float32)
    with tw.compile(CONVOLUTION, exports=["conv2d"]).instantiate("sim") as instance:
        instance.exports["conv2d"](40, 200, 5, image, weights, out := np.zeros_like(image))
        assert instance.stats.launches == 1
    assert (out[0, 0], out[0, 100], out[20, 100], out[-1, -1]) == (9, 15, 25, 9)


def copy(type="i32"):
    return f"(i32.store {at('c', 'i', 'j', type=type)} (i32.load {at('a', 'i', 'j', type=type)}))"


def launches(nest, type, *args):
    assert compared(nest, args, type=type, orders=range(3)).parallel
    with tw.compile(module_of(nest, type)).instantiate("sim") as instance:
        instance.exports.f(*args)
        return instance.stats.launches


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_a_nest_is_parallel_up_to_the_last_byte(type):
    size, end = 128 * 40, 1 << 17
    nest = loop("i", f"({type}.const 40)", loop("j", N, copy(type), type), type)
    assert host_tests(tw.compile(module_of(nest, type)))[True, False] == 1
    # Apart, in place, into the other half of each row, end to end, and at the end of memory.
    safe = [(32, A, C), (32, A, A), (16, A, A + 64), (32, A, A + size), (32, A, end - size)]
    # Likewise but a little too far. In the last, only the first row is outside memory if addresses wrap.
    unsafe = [(33, A, C), (32, A, A + 1), (17, A, A + 64), (32, (1 << int(type[1:])) - 128, C)]
    for cases, parallel in ((safe, len(safe)), (unsafe, 0)):
        assert compared(nest, *((n, a, B, c, D) for n, a, c in cases), type=type).parallel == parallel
    whole, split = (launches(nest, type, 32, A, B, c, D) for c in (A + size, A + size - 1))
    assert split > whole  # the first row writes a byte that the last one reads
    last_row_traps = compared(nest, (32, A, B, end - size + 1, D), type=type)
    assert last_row_traps.trapped and last_row_traps.parallel


def test_a_bound_that_changes_within_a_loop_does_not_count_it():
    """Each bound alone would end the loop within its row."""
    bound = """(if (i32.and (local.get $j) (i32.const 1))
                   (then (local.set $s (i32.const 7))) (else (local.set $s (i32.const 8))))"""
    leave = "(br_if 1 (i32.ge_u (local.get $j) (i32.const 40)))"
    for exits in ("", leave):
        row = f"(block {loop('j', '(local.get $s)', bound + copy() + exits)})"
        assert not closed_forms(module_of(loop("i", N, row)), None)


def test_a_pointer_that_a_search_has_chosen_is_known_only_by_its_range():
    chosen = (
        f"(if (local.get $d) (then {copy()} (local.set $s {at('a', 'i', 'j')})) (else (local.set $s {at('b', 'j')})))"
    )
    found = "(br_if $found (i32.and (i32.load (local.get $s)) (i32.const 1)))"
    search = f"(block $found {loop('j', '(i32.const 32)', chosen + found)})"
    nest = loop("i", N, f"{search} (i32.store {at('c', 'i', 'j')} (i32.load offset=4 (local.get $s)))")
    ((plan, form),) = closed_forms(module_of(nest), None)
    assert check_regions(plan, form, random.Random(0), 200) > 200
    assert compared(nest, (40, A, B, C, 0), (40, A, B, C, 1)).parallel


def test_each_side_of_a_choice_is_tested():
    start = """(if (i32.eq (local.get $i) (i32.const 20))
                   (then (local.set $s (local.get $b))) (else (local.set $s (local.get $a))))"""
    nest = loop(
        "i", N, start + loop("j", "(i32.const 32)", f"(i32.store {at('c', 'i', 'j')} (i32.load {at('s', 'j')}))")
    )
    ((_, form),) = closed_forms(module_of(nest), None)
    assert form.choices == 1
    assert compared(nest, (40, A, B, C, D)).parallel
    for a, b in ((A, C), (C, B)):  # the first row, which the others then read, is launched apart
        assert launches(nest, "i32", 40, a, b, C, D) > launches(nest, "i32", 40, A, B, C, D)
    assert compared(nest, (40, A, 1 << 17, C, D)).trapped


def test_a_matmul_is_checked_where_only_the_row_moves_an_address():
    """Two terms are peeled. The second reads `a` with rows of `d` bytes."""
    term = f"(local.set $s (i32.add (local.get $s) {TERM}))"
    odd = term.replace("(i32.const 32)", "(local.get $d)", 1)
    rest = loop("t", "(i32.const 14)", f"(local.set $k (i32.add (local.get $t) (i32.const 2))) {term}")
    line = f"(local.set $k (i32.const 0)) {term} (local.set $k (i32.const 1)) {odd} {rest}"
    cell = f"(local.set $s (i32.const 0)) {line} (i32.store {CELL} (local.get $s))"
    outcome = compared(loop("i", N, loop("j", N, cell)), (16, A, B, C, 32), (16, A, B, C, 48))
    assert outcome.multiplied and outcome.parallel == 2


def test_a_first_row_of_its_own_is_not_taken_for_a_version_of_the_others():
    """Only the others read the row above. Before `a` lies the end of `c`."""
    above = f"(i32.store {CELL} (i32.load (i32.sub {at('a', 'i', 'j')} (i32.const 128))))"
    rows = (loop("j", "(i32.const 32)", body) for body in (above, copy()))
    nest = loop("i", N, "(if (local.get $i) (then {}) (else {}))".format(*rows))
    assert compared(nest, (40, A + 40 * 128, B, A, D)).parallel


def resumed(scale, step, is_selected):
    """A search over `b` words. Then a loop copies from `scale` times the place where it ended, up to the column `d`."""
    note = f"(local.set $j (i32.mul (local.get $k) (i32.const {scale})))"
    leave = f"(br_if $found (local.tee $t (i32.eqz (i32.and (i32.load {at('a', 'i', 'k')}) (i32.const 1)))))"
    search = f"(block $found {loop('k', '(local.get $b)', note + leave)})"
    if is_selected:
        search += "(local.set $j (select (local.get $j) (i32.const 0) (local.get $t)))"
    goes_on = f"(i32.ne (local.tee $j (i32.add (local.get $j) (i32.const {step}))) (local.get $d))"
    return loop("i", N, f"{search} (loop {copy()} (br_if 0 {goes_on}))")


@pytest.mark.parametrize("is_selected", [False, True])
@pytest.mark.parametrize(("scale", "step"), [(1, 1), (4, 1), (4, 2), (3, 2), (-1, 1), (-2, -1)])
def test_a_loop_that_goes_on_from_a_search_lies_in_its_regions(scale, step, is_selected):
    ((plan, form),) = closed_forms(module_of(resumed(scale, step, is_selected)), None)
    assert (check_regions(plan, form, random.Random(0), 1500) > 20) == (scale % step == 0)  # or it may miss its end


@pytest.mark.parametrize("is_selected", [False, True])
def test_and_needs_no_inspector_unless_it_may_start_past_its_end(is_selected):
    nest = resumed(4, 1, is_selected)
    assert launches(nest, "i32", 40, A, 8, C, 29) == launches(nest, "i32", 40, A, 1, C, 1) < 3
    assert compared(nest, (40, A, 8, C, 8)).trapped
