"""What can be counted with no GPU, for our code and for the twin's, on the same data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensorwasm.ptx.assembler import assemble
from tensorwasm.runtime.device import Stats
from tensorwasm.runtime.sim_device import SimDevice

from . import lines, twins
from .cases import Case
from .hot_path import hot_path
from .sass import disassemble

ARCH = "sm_80"
_MINOR_SHARE = 0.02  # an entry that runs less of the instructions than this costs nothing by its registers

Figures = dict[str, float]


@dataclass(frozen=True)
class Side:
    figures: Figures  # totals of one run
    listing: str  # the machine code that ran
    arguments: list[Any]  # afterwards


def count_ours(case: Case, **options: Any) -> Side:
    program = case.compile(ARCH, **options)

    def run(profile: bool) -> tuple[Stats | None, list[Any]]:
        args = case.arguments()
        with program.instantiate("sim", profile=profile) as instance:
            case.function(instance)(*args)
            return instance.stats, args

    return measure(program.ptx, run)


def count_twin(case: Case) -> Side:
    def run(profile: bool) -> tuple[Stats | None, list[Any]]:
        device = SimDevice(profile=profile)
        twin = twins.Twin(case, device, case.arguments())
        twin()
        return device.stats, twin.arguments()

    return measure(twins.ptx_of(case.twin), run)


def count_both(case: Case) -> dict[str, Figures]:
    ours, twin = count_ours(case), count_twin(case)
    case.require_agreement(ours.arguments, twin.arguments)
    return {"ours": ours.figures, "twin": twin.figures}


def measure(ptx: str, run: Callable[[bool], tuple[Stats | None, list[Any]]]) -> Side:
    stats, arguments = run(True)
    assert stats and stats.global_sectors is not None and stats.bank_conflicts is not None
    with lines.counting() as entries:
        run(False)
    cubin = assemble(ptx, ARCH, line_info=True)
    code, opcodes = disassemble(cubin.image), lines.opcodes(ptx)
    paths = {entry: hot_path(code[entry], opcodes, executions) for entry, executions in entries.items()}
    total = sum(path.instructions for path in paths.values())
    major = [cubin.entries[entry] for entry, path in paths.items() if path.instructions >= _MINOR_SHARE * total]
    figures: Figures = {
        "machine_instructions": round(total),
        "memory_waits": round(sum(path.memory_waits for path in paths.values())),
        "registers": max(used.registers for used in major),
        "spill_bytes": max(used.spill_stores + used.spill_loads for used in major),
        "ptx_instructions": stats.instructions,
        "sectors": stats.global_sectors,
        "bank_conflicts": stats.bank_conflicts,
        "launches": stats.launches,
    }
    listing = "\n\n".join(
        f"{entry}: {entries[entry].threads:,} threads, {cubin.entries[entry].registers} registers, "
        f"{path.instructions / entries[entry].threads:.1f} instructions a thread\n"
        f"{'runs':>10} {'PTX':>6}\n{path.listing(entries[entry].threads)}"
        for entry, path in paths.items()
    )
    return Side(figures, listing, arguments)
