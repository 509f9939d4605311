"""Nests that store through pointers which they load: parallel if the rows are apart, and exact if they are not."""

import functools

import numpy as np
import pytest

import tensorwasm as tw

from .check import run_on_memory

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

OVERLAP = "ran in order, because one iteration may write what another reads or writes"
ROWS, COLUMNS = 80, 40  # too few columns for a launch of their own
SLOT = 4 * COLUMNS + 16
A, B, HEAP = 0x100, 0x400, 0x1000


def loop(index, trips, body):
    step = f"(local.tee ${index} (i32.add (local.get ${index}) (i32.const 1)))"
    return f"(local.set ${index} (i32.const 0)) (loop {body} (br_if 0 (i32.ne {step} (i32.const {trips}))))"


def element(pointer, index):
    return f"(i32.add {pointer} (i32.shl (local.get ${index}) (i32.const 2)))"


def row(table):
    return f"(i32.load {element(f'(local.get ${table})', 'i')})"


def mixed(to, source):
    return f"(i32.store {to} (i32.add (i32.mul (i32.load {to}) (i32.const 3)) (i32.load {source})))"


KEPT = mixed(element("(local.get $p)", "j"), element("(local.get $q)", "j"))
RELOADED = mixed(element(row("a"), "j"), element(row("b"), "j"))
NESTS = {
    "kept": loop("i", ROWS, f"(local.set $p {row('a')}) (local.set $q {row('b')}) {loop('j', COLUMNS, KEPT)}"),
    "reloaded": loop("i", ROWS, loop("j", COLUMNS, RELOADED)),
    "by columns": loop("j", COLUMNS, loop("i", ROWS, RELOADED)),
    "copied": loop("i", ROWS, f"(memory.copy {row('a')} {row('b')} (i32.const {4 * COLUMNS}))"),
    "fields": loop("i", ROWS, mixed(row("a"), row("b"))),
}


@functools.cache
def compiled(nest):
    return tw.compile(f"""(module (memory (export "memory") 1) (func (export "f") (param $a i32) (param $b i32)
      (local $i i32) (local $j i32) (local $p i32) (local $q i32) {nest}))""")


def run(nest, change=lambda a, b: None, tables=(A, B)):
    """The rows of both arrays are shuffled together. The slot at the middle of the heap is left free."""
    rng = np.random.default_rng(0)
    memory = rng.integers(0, 1 << 14, 1 << 14, np.int32) & ~3
    a, b = (memory[table // 4 :][:ROWS] for table in tables)
    slots = rng.permutation([n for n in range(2 * ROWS + 4) if not 0 <= n - ROWS < 4])
    a[:], b[:] = (HEAP + SLOT * slots).reshape(2, ROWS)
    change(a, b)
    return run_on_memory(compiled(nest), tables, memory.tobytes())


def overlapped(done):
    return any(warning.endswith(OVERLAP) for warning in done.warnings)


@pytest.mark.parametrize("name", NESTS)
def test_rows_in_any_order_are_parallel(name):
    done = run(NESTS[name])
    assert not done.warnings and done.parallelism > 20


@pytest.mark.parametrize("name", ["kept", "reloaded"])
def test_the_tables_may_lie_among_the_rows(name):
    middle = HEAP + SLOT * ROWS
    assert not run(NESTS[name], tables=(middle, middle + 4 * ROWS)).warnings


@pytest.mark.parametrize("name", ["kept", "reloaded"])
def test_rows_may_be_read_by_many_or_updated_in_place(name):
    def change(a, b):
        b[:40], b[40:] = b[0], a[40:]

    assert not run(NESTS[name], change).warnings


@pytest.mark.parametrize("name", NESTS)
@pytest.mark.parametrize(("first", "second"), [(0, 1), (70, 5), (5, 70), (ROWS - 2, ROWS - 1)])
@pytest.mark.parametrize("is_read", [False, True])
def test_rows_that_meet_run_in_order(name, first, second, is_read):
    """They share one element. The nest over columns meets itself there too, since it is in two different columns."""

    def change(a, b):
        a[first] = 0x9000
        (b if is_read else a)[second] = 0x9000 + 4 * (COLUMNS - 1) * (name != "fields")

    assert overlapped(run(NESTS[name], change))


def test_a_table_of_tables_is_parallel():
    """Each entry of the first table leads to a table of one row."""
    nest = loop("i", ROWS, loop("j", COLUMNS, mixed(element(f"(i32.load {row('b')})", "j"), "(i32.const 8)")))

    def change(a, b, twice=False):
        b[:] = A + 4 * np.arange(ROWS)[::-1]
        b[9] = b[8 + (not twice)]

    assert not run(nest, change).warnings
    assert overlapped(run(nest, functools.partial(change, twice=True)))


def test_a_scatter_into_a_static_array_may_read_another():
    place = f"(i32.shl (i32.load8_u offset=8192 {element('(i32.const 0)', 'i')}) (i32.const 2))"
    value = "(i32.load offset=16384 (i32.mul (local.get $i) (local.get $i)))"
    memory = np.arange(1 << 14, dtype=np.int32)
    done = run_on_memory(compiled(loop("i", 200, f"(i32.store offset=1024 {place} {value})")), (0, 0), memory.tobytes())
    assert not done.warnings and done.parallelism > 20


def test_the_iterations_before_a_conflict_are_parallel():
    def spans(second):
        return run(NESTS["kept"], lambda a, b: a.__setitem__(second, a[0])).stats.span

    assert spans(ROWS - 1) < spans(1) / 5


@pytest.mark.parametrize("name", ["kept", "reloaded"])
@pytest.mark.parametrize("table", [A, B])
def test_a_row_may_overwrite_the_pointers_of_later_rows(name, table):
    assert overlapped(run(NESTS[name], lambda a, b: a.__setitem__(3, table + 4 * 20)))


def test_a_row_may_overwrite_its_own_pointer_before_loading_it_again():
    """The last row starts at its own entry in the table, so its second store goes to the first row."""
    store = f"(i32.store {element(row('a'), 'j')} (i32.const 0x9000))"

    def change(a, b):
        a[0], a[-1] = 0x9000, A + 4 * (ROWS - 1)

    assert overlapped(run(loop("i", ROWS, loop("j", COLUMNS, store)), change))


def test_a_row_may_overwrite_a_field_that_all_rows_read():
    field = f"(i32.load (i32.const {HEAP + SLOT * ROWS}))"
    nest = loop("i", ROWS, loop("j", COLUMNS, f"(i32.store {element(row('a'), 'j')} (i32.add {field} (i32.const 1)))"))
    assert not run(nest).warnings
    assert overlapped(run(nest, lambda a, b: a.__setitem__(50, HEAP + SLOT * ROWS - 8)))


@pytest.mark.parametrize("name", ["kept", "reloaded"])
def test_a_row_that_leaves_memory_traps_in_order(name):
    assert run(NESTS[name], lambda a, b: a.__setitem__(50, (1 << 16) - 8)).outcome == "out of bounds memory access"
