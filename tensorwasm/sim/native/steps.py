"""Runs tensor instructions, which read and write their registers right in each lane's frame.

So compiled code hands nothing over, and a run of such instructions costs a warp one stop, however long it is.
"""

from __future__ import annotations

from typing import cast

from .dialect import WORD, Array, Record, invoke, routine, unsigned_shift
from .softfloat import Format
from .state import LANES, Operation, Warp

MAX_CELLS = 4096 + 136  # in one matrix; the excess keeps the areas from competing for the same sets of the cache
SCRATCH_WORDS = 9 * MAX_CELLS  # the first of these areas is left to the memory checks, and the second holds `frames`


class Step(Record):
    """One instruction. A place is the offset of a register in the frame."""

    handler: Array[int]  # the slot of a routine that takes (step, warp)
    detail: int  # a number, or the address of a record that says what the opcode does
    line: int
    next: Step
    places: Array[int]  # of the operands, in an order that the handler knows
    base: int  # the place of an address register
    offset: int
    address_mask: int


class Fragment(Record):
    """How a matrix is spread over the lanes of a warp."""

    cells: Array[int]  # for each element in turn, the cell of the matrix that it holds in each lane
    cell_count: int
    registers: int
    per_register: int
    bits: int  # of an element, with its padding
    padding: int  # the bits below the number
    form: Format  # null for integers and f64
    signed: int


def work_area(warp: Warp, index: int) -> Array[int]:
    return cast(Array[int], warp.whole.launch.scratch + (2 + index) * MAX_CELLS * WORD)


def frames(warp: Warp) -> Array[int]:
    return work_area(warp, -1)


def register(warp: Warp, lane: int, place: int) -> int:
    """The bits above the register's width are garbage."""
    return cast(Array[int], frames(warp)[lane] + place)[0]


def address_in(warp: Warp, lane: int, step: Step) -> int:
    return register(warp, lane, step.base) + step.offset & step.address_mask


@routine
def gather(warp: Warp, fragment: Fragment, places: Array[int], matrix: Array[int]) -> Array[int]:
    """Put each element in the low bits of its cell, with garbage above. Returns the places that follow."""
    bases = frames(warp)
    cells = fragment.cells
    for index in range(fragment.registers):
        place = places[index]
        for slot in range(fragment.per_register):
            shift = slot * fragment.bits + fragment.padding
            for lane in range(LANES):
                matrix[cells[lane]] = cast(Array[int], bases[lane] + place)[0] >> shift
            cells = cast(Array[int], cast(int, cells) + LANES * WORD)
    return cast(Array[int], cast(int, places) + fragment.registers * WORD)


@routine
def scatter(warp: Warp, fragment: Fragment, places: Array[int], matrix: Array[int]) -> None:
    bases = frames(warp)
    cells = fragment.cells
    mask = unsigned_shift(-1, 64 - fragment.bits)
    for index in range(fragment.registers):
        place = places[index]
        for slot in range(fragment.per_register):
            shift = slot * fragment.bits
            below = (1 << shift) - 1
            for lane in range(LANES):
                word = cast(Array[int], bases[lane] + place)
                word[0] = word[0] & below | (matrix[cells[lane]] & mask) << shift
            cells = cast(Array[int], cast(int, cells) + LANES * WORD)


@routine
def run_steps(operation: Operation, warp: Warp, lanes: int) -> None:
    launch = warp.whole.launch
    for lane in range(LANES):
        frames(warp)[lane] = cast(int, warp.threads[lane].frame)
    step = cast(Step, operation.detail)
    while step and not launch.cause:
        invoke(step.handler[0], step, warp)
        step = step.next
