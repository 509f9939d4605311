"""Links a *chained* entry, which does what the host would do between two sweeps of a time loop.

A *step* is one request, as the host has served it: mostly one launch. A period of steps becomes a graph that the device
runs again and again, for as long as its condition is set. Every node of it is the chained entry, which in outline is:

    if this is the graph's last node, one thread clears the condition
    if it is not this step's turn: return
    run the loop's kernel, with the inputs that the serial code has left in the mailbox
    if this is the last thread of the grid to get here:
        run the serial code on to its next request
        if that is the request of the next step: give that step the turn, and after the last step set the condition

So whatever is not foreseen ends the graph and leaves the context record as a launch of the serial entry would: the end
of the call, a trap, a host function, or a loop with other counts. The host carries on from there.

The entry is made from the PTX of the loop kernels and of the serial entry, so it costs nothing until it is needed.
Counts, addresses and the expected requests are its parameters, so other arguments need no other code.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ... import abi
from ...abi.manifest import Entry
from ..device import Launch
from ..launcher import Queued
from ..ptx_text import PtxText

ENTRY = "$chained"
NOBODY = 2**32 - 1  # whose turn it is while serial code runs, and after a request that was not foreseen

# The chain's words in the context record: whose turn it is, how many steps have been served, how many may be, how many
# blocks of this launch have ended, and the nanoseconds that were left at the start.
STATE = struct.Struct("<IIIIQ")
_TURN, _SERVED, _MOST, _ARRIVALS, _TIMEOUT = range(abi.CHAIN, abi.CHAIN + 20, 4)
_FIXED_PARAMETERS = "condition", "is_last", "step", "next_step", "kernel", "ends_step", "reply"
_ARGUMENT = re.compile(r"arg(\d+)")

Key = tuple[tuple[int, int, int], ...]  # 64-bit words of the context record: each an offset, a mask and a value


@dataclass(frozen=True, eq=False)
class Step:
    """Whenever the context record matches the `key`, the host would queue these launches and give this reply."""

    key: Key
    launches: Sequence[Queued]
    inputs: int  # so many of each launch's last arguments are the loop's inputs
    reply: int
    offset: int | None  # of the loop
    undo: Callable[[], None] | None  # see `Recording`


class _Kernel(NamedTuple):
    name: str
    constants: int  # how many arguments come before the inputs


class Chain:
    """`layout` is the same for all periods that the same PTX can run."""

    def __init__(self, serial: Entry, steps: Sequence[Step]) -> None:
        self._serial, self._steps = serial, steps
        launches = [(launch, step) for step in steps for launch in step.launches]
        self._kernels = sorted({_kernel(*each) for each in launches})
        self._offsets = sorted({offset for step in steps for offset, _, _ in step.key})
        ambients = {name for launch, _ in launches for name in launch.entry.ambients} | {*serial.ambients}
        self._is_timed = abi.TIMEOUT in ambients
        self._parameters = [
            *_FIXED_PARAMETERS,
            *sorted(ambients - {abi.TIMEOUT, abi.RESUME, abi.REPLY}),
            *(f"arg{number}" for number in range(max(kernel.constants for kernel in self._kernels))),
            *(f"{part}{offset}" for offset in self._offsets for part in ("mask", "value")),
        ]
        self.layout = serial.name, *self._kernels, *self._offsets

    def launches(self, ambients_of: Callable[[Entry], Mapping[str, int]]) -> list[Launch]:
        """The nodes of the graph."""
        nodes = []
        for number, step in enumerate(self._steps):
            following = (number + 1) % len(self._steps)
            values = {**ambients_of(self._serial), "step": number, "next_step": following, "reply": step.reply}
            for offset, mask, value in self._steps[following].key:
                values |= {f"mask{offset}": mask, f"value{offset}": value}
            for count, launch in enumerate(step.launches, start=1):
                kernel, ends_step = _kernel(launch, step), count == len(step.launches)
                own = {**values, **ambients_of(launch.entry), **launch.ambients}
                own |= {f"arg{place}": bits for place, bits in enumerate(launch.args[: kernel.constants])}
                own |= {"kernel": self._kernels.index(kernel), "ends_step": ends_step}
                own["is_last"] = ends_step and not following
                params = b"".join(own.get(name, 0).to_bytes(8, "little") for name in self._parameters)
                nodes.append(Launch(ENTRY, launch.grid, launch.block, params, launch.shared_bytes, step.offset))
        return nodes

    def link(self, text: PtxText, registers: int) -> str:
        """A module with the chained entry, whose threads have at most so many `registers`."""
        passed = [name for name in self._serial.ambients if name != abi.RESUME]
        kernels = [f"$chain_kernel{number}:\n{_inlined(text, kernel)}" for number, kernel in enumerate(self._kernels)]
        return _MODULE.format(
            header=text.header,
            callees=_coherent(text.callees([self._serial.name, *(kernel.name for kernel in self._kernels)])),
            serial_parameters=", ".join(f".reg .b64 %chain_{name}" for name in passed),
            serial=text.body(self._serial.name, _fetch_for_serial_code),
            entry=ENTRY,
            parameters=",\n".join(f"\t.param .b64 ${name}" for name in self._parameters),
            registers=registers,
            claim_deadline=_CLAIM_DEADLINE if self._is_timed else "",
            choose_kernel="".join(_CHOOSE_KERNEL.format(number=number) for number in range(1, len(kernels))),
            kernels="\n".join(kernels),
            serial_registers=", ".join(f"%chain_for_{name}" for name in passed),
            serial_arguments="".join(
                _TIME_LEFT if name == abi.TIMEOUT else f"\tld.param.b64 %chain_for_{name}, [${name}];\n"
                for name in passed
            ),
            compare="".join(_COMPARE.format(offset=offset) for offset in self._offsets),
        )


def _kernel(launch: Queued, step: Step) -> _Kernel:
    return _Kernel(launch.entry.name, len(launch.args) - step.inputs)


def _inlined(text: PtxText, kernel: _Kernel) -> str:
    return _coherent(text.body(kernel.name, _fetch_for(kernel))).replace("ret;", "bra $chain_done;")


def _coherent(code: str) -> str:
    """What a loop only reads is not read-only for this entry, whose serial code may store there."""
    return code.replace("ld.global.nc.", "ld.global.")


def _fetch_for(kernel: _Kernel) -> Callable[[str, str, str, int], str]:
    def fetch(kind: str, register: str, name: str, offset: int) -> str:
        argument = _ARGUMENT.fullmatch(name)
        if argument and (position := int(argument[1]) - kernel.constants) >= 0:
            place = abi.MAILBOX + (abi.FIRST_INPUT + position) * abi.SLOT + offset
            return f"ld.global.{kind} {register}, [%chain_context+{place}];"
        if name == abi.TIMEOUT:
            return f"ld.global.{kind} {register}, [%chain_context+{_TIMEOUT}];"
        return f"ld.param.{kind} {register}, [${name}];"

    return fetch


def _fetch_for_serial_code(kind: str, register: str, name: str, offset: int) -> str:
    """Code that carries on has no use for the call's arguments."""
    source = abi.CARRY_ON if name == abi.RESUME else 0 if _ARGUMENT.fullmatch(name) else f"%chain_{name}"
    return f"mov.{kind} {register}, {source};"


_CHOOSE_KERNEL = """\
\tsetp.eq.u32 %chain_p, %chain_a, {number};
\t@%chain_p bra $chain_kernel{number};
"""

_COMPARE = """\
\tld.global.b64 %chain_x, [%chain_context+{offset}];
\tld.param.b64 %chain_y, [$mask{offset}];
\tand.b64 %chain_x, %chain_x, %chain_y;
\tld.param.b64 %chain_y, [$value{offset}];
\tsetp.ne.or.b64 %chain_p, %chain_x, %chain_y, %chain_p;
"""

# Nothing clears the grid's deadline within a graph, so the first node's holds for them all.
_CLAIM_DEADLINE = f"""\
\tmov.u64 %chain_x, %globaltimer;
\tld.global.b64 %chain_y, [%chain_context+{_TIMEOUT}];
\tadd.u64 %chain_x, %chain_x, %chain_y;
\tatom.global.cas.b64 %chain_x, [%chain_context+{abi.GRID_DEADLINE}], 0, %chain_x;
"""

_TIME_LEFT = f"""\
\tld.volatile.global.b64 %chain_x, [%chain_context+{abi.GRID_DEADLINE}];
\tmov.u64 %chain_y, %globaltimer;
\tsub.s64 %chain_x, %chain_x, %chain_y;
\tmax.s64 %chain_for_{abi.TIMEOUT}, %chain_x, 0;
"""

# A kernel's threads may return before one of its barriers, which does not wait for those that have exited. So they must
# not wait for each other afterwards, and are counted instead. Each count is a release and then an acquire, so the last
# thread sees all that the grid has stored. A thread that traps is never counted, and then no serial code runs.
_MODULE = f"""\
{{header}}.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

{{callees}}.func $chain_set(.reg .b64 %handle, .reg .b32 %value)
{{{{
\t.param .b64 handle;
\t.param .b32 value;
\tst.param.b64 [handle], %handle;
\tst.param.b32 [value], %value;
\tcall cudaGraphSetConditional, (handle, value);
\tret;
}}}}

.func $chain_serial({{serial_parameters}})
{{serial}}

.visible .entry {{entry}}(
{{parameters}})
.maxnreg {{registers}}
{{{{
\t.reg .pred %chain_p;
\t.reg .b32 %chain_a, %chain_b;
\t.reg .b64 %chain_context, %chain_x, %chain_y, {{serial_registers}};
\t.shared .align 4 .b32 $chain_threads;
\tld.param.b64 %chain_context, [${abi.CONTEXT}];
\tmov.u32 %chain_a, %tid.x;
\tsetp.ne.u32 %chain_p, %chain_a, 0;
\t@%chain_p bra $chain_start;
\tst.shared.b32 [$chain_threads], 0;
\tmov.u32 %chain_a, %ctaid.x;
\tsetp.ne.u32 %chain_p, %chain_a, 0;
\t@%chain_p bra $chain_start;
{{claim_deadline}}\
\tld.param.b32 %chain_a, [$is_last];
\tsetp.eq.u32 %chain_p, %chain_a, 0;
\t@%chain_p bra $chain_start;
\tld.param.b64 %chain_x, [$condition];
\tcall $chain_set, (%chain_x, 0);
$chain_start:
\tld.global.b32 %chain_a, [%chain_context+{_TURN}];
\tld.param.b32 %chain_b, [$step];
\tsetp.ne.u32 %chain_p, %chain_a, %chain_b;
\t@%chain_p ret;
\tbarrier.sync 0;
\tld.param.b32 %chain_a, [$kernel];
{{choose_kernel}}\
{{kernels}}
$chain_done:
\tld.param.b32 %chain_a, [$ends_step];
\tsetp.eq.u32 %chain_p, %chain_a, 0;
\t@%chain_p ret;
\t// The last thread of the block goes on.
\tfence.acq_rel.cta;
\tatom.shared.add.u32 %chain_a, [$chain_threads], 1;
\tadd.u32 %chain_a, %chain_a, 1;
\tmov.u32 %chain_b, %ntid.x;
\tsetp.ne.u32 %chain_p, %chain_a, %chain_b;
\t@%chain_p ret;
\t// The last of those goes on.
\tfence.acq_rel.gpu;
\tatom.global.add.u32 %chain_a, [%chain_context+{_ARRIVALS}], 1;
\tadd.u32 %chain_a, %chain_a, 1;
\tmov.u32 %chain_b, %nctaid.x;
\tsetp.ne.u32 %chain_p, %chain_a, %chain_b;
\t@%chain_p ret;
\tfence.acq_rel.gpu;
\tst.global.b32 [%chain_context+{_ARRIVALS}], 0;
\tst.global.b32 [%chain_context+{_TURN}], {NOBODY};
\tld.global.b32 %chain_a, [%chain_context+{_SERVED}];
\tld.global.b32 %chain_b, [%chain_context+{_MOST}];
\tadd.u32 %chain_a, %chain_a, 1;
\tst.global.b32 [%chain_context+{_SERVED}], %chain_a;
\tsetp.ge.u32 %chain_p, %chain_a, %chain_b;
{{serial_arguments}}\
\tcall $chain_serial, ({{serial_registers}});
{{compare}}\
\t@%chain_p ret;
\tst.global.b32 [%chain_context+{abi.FALLBACK}], 0;
\tld.param.b32 %chain_a, [$next_step];
\tst.global.b32 [%chain_context+{_TURN}], %chain_a;
\tsetp.ne.u32 %chain_p, %chain_a, 0;
\t@%chain_p ret;
\tld.param.b64 %chain_x, [$condition];
\tcall $chain_set, (%chain_x, 1);
\tret;
}}}}
"""
