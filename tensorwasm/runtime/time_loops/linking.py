"""Links a *chained* entry, which does what the host would do between two sweeps of a time loop.

Each node of a time loop's graph is that entry, which in outline is:

    if this is the graph's last node, one thread clears the condition
    if it is not this node's turn: return
    run its kernel, with the inputs that the serial code has left in the mailbox
    if it has trapped, or an inspector's table is not as the host found it: return
    if this is the last thread of the grid to get here:
        if a step ends here, run the serial code on to its next request, and return unless that is the next step's
        give the next node the turn, and after the last one set the condition

So whatever is not foreseen ends the graph and leaves the context record as a launch of the serial entry would: the end
of the call, a trap, a host function, or a loop with other counts. The host carries on from there.

A matmul's kernels need their own registers and shape, so each is copied to an entry that only tests the turn first.
All this is made from the PTX of the kernels and of the serial entry, so it costs nothing until it is needed.
"""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from ... import abi
from ...abi.manifest import Entry
from ..ptx_text import PtxText
from ..recording import MOVE_GRAIN
from .steps import ROWS

ENTRY = "$chained"
MOST_MOVES = 4  # of one node
NOBODY = 2**32 - 1  # whose turn it is while serial code runs, and after a request that was not foreseen

# The chain's words in the context record: whose turn it is, how many steps have been served, how many may be, how many
# blocks of this launch have ended, and the nanoseconds that were left at the start.
STATE = struct.Struct("<IIIIQ")
GUARD = struct.Struct("<8xQQ")  # the first parameters of a matmul's kernel: the condition, the record and the turn
_TURN, _SERVED, _MOST, _ARRIVALS, _TIMEOUT = range(abi.CHAIN, abi.CHAIN + 20, 4)
_FIXED_PARAMETERS = (
    *("condition", "turn", "next_turn", "kernel", "arg0", "arg0_per_row", "arg1"),
    *(f"{part}{number}" for number in range(MOST_MOVES) for part in ("target", "source", "bytes", "compares")),
    *(
        "ends_step",
        "reply",
        "reply_per_row",
        "fewest_rows",
        "more_rows",
        "expected",
        "expected_mask",
        "clear",
        "clear_bytes",
    ),
)
_ARGUMENT = re.compile(r"arg(\d+)")


class Code(NamedTuple):
    """All that the PTX of a graph depends on. The kernels are numbered from 1, and 0 is that of moves."""

    serial: Entry
    kernels: tuple[Entry, ...]
    foreign: tuple[str, ...]
    key_offsets: tuple[int, ...]

    @property
    def parameters(self) -> list[str]:
        """Of the chained entry. Each has 64 bits."""
        ambients = sorted(self._ambients - {abi.TIMEOUT, abi.RESUME, abi.REPLY})
        return [
            *_FIXED_PARAMETERS,
            *ambients,
            *(f"{part}{at}" for at in self.key_offsets for part in ("mask", "value")),
        ]

    @property
    def _ambients(self) -> set[str]:
        return {name for entry in (self.serial, *self.kernels) for name in entry.ambients}

    def link(self, text: PtxText, registers: int) -> str:
        """A module with the chained entry, whose threads have at most so many `registers`."""
        passed, names = [name for name in self.serial.ambients if name != abi.RESUME], [e.name for e in self.kernels]
        kernels = (f"$chain_kernel{number}:\n{_inlined(text, name)}" for number, name in enumerate(names, start=1))
        chained = _MODULE.format(
            header=text.header,
            callees=_coherent(text.callees([self.serial.name, *names, *self.foreign])),
            serial_parameters=", ".join(f".reg .b64 %chain_{name}" for name in passed),
            serial=text.body(self.serial.name, _fetch_for_serial_code),
            entry=ENTRY,
            parameters=",\n".join(f"\t.param .b64 ${name}" for name in self.parameters),
            registers=registers,
            claim_deadline=_CLAIM_DEADLINE if abi.TIMEOUT in self._ambients else "",
            choose_kernel="".join(_CHOOSE_KERNEL.format(number=number + 1) for number in range(len(names))),
            kernels="\n".join(kernels),
            serial_registers=", ".join(f"%chain_for_{name}" for name in passed),
            serial_arguments="".join(
                _COMPUTED.get(name) or f"\tld.param.b64 %chain_for_{name}, [${name}];\n" for name in passed
            ),
            compare="".join(_COMPARE.format(offset=offset) for offset in self.key_offsets),
        )
        return chained + "".join(text.variant(n, guarded(n), _GUARD_PARAMETERS, _GUARD_CODE) for n in self.foreign)


def guarded(entry: str) -> str:
    return f"{entry}{ENTRY}"


def _inlined(text: PtxText, kernel: str) -> str:
    return _coherent(text.body(kernel, _fetch_for_kernel)).replace("ret;", "bra $chain_done;")


def _coherent(code: str) -> str:
    """What a loop only reads is not read-only for this entry, whose serial code may store there."""
    return code.replace("ld.global.nc.", "ld.global.")


def _fetch_for_kernel(kind: str, register: str, name: str, offset: int) -> str:
    argument = _ARGUMENT.fullmatch(name)
    if argument and (position := int(argument[1]) - abi.OWN_ARGUMENTS) >= 0:
        place = abi.MAILBOX + (abi.FIRST_INPUT + position) * abi.SLOT + offset
        return f"ld.global.{kind} {register}, [%chain_context+{place}];"
    if name == "arg0":
        return f"mov.{kind} {register}, %chain_count;"
    if name == abi.TIMEOUT:
        return f"ld.global.{kind} {register}, [%chain_context+{_TIMEOUT}];"
    return f"ld.param.{kind} {register}, [${name}];"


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

_BY_ROWS = f"""\
\tld.global.b64 %chain_x, [%chain_context+{ROWS}];
\tld.param.b64 %chain_y, [${{name}}_per_row];
\tld.param.b64 {{register}}, [${{name}}];
\tmad.lo.s64 {{register}}, %chain_x, %chain_y, {{register}};
"""

# The ambients of the serial code that are no parameters.
_COMPUTED = {
    abi.REPLY: _BY_ROWS.format(name="reply", register=f"%chain_for_{abi.REPLY}"),
    abi.TIMEOUT: f"""\
\tld.volatile.global.b64 %chain_x, [%chain_context+{abi.GRID_DEADLINE}];
\tmov.u64 %chain_y, %globaltimer;
\tsub.s64 %chain_x, %chain_x, %chain_y;
\tmax.s64 %chain_for_{abi.TIMEOUT}, %chain_x, 0;
""",
}

_GUARD_PARAMETERS = "\n\t.param .b64 $condition,\n\t.param .b64 $record,\n\t.param .b64 $turn"
_GUARD_CODE = f"""\
\t.reg .pred %chain_p;
\t.reg .b32 %chain_a, %chain_b;
\t.reg .b64 %chain_x;
\tld.param.b64 %chain_x, [$record];
\tld.global.b32 %chain_a, [%chain_x+{_TURN}];
\tld.param.b32 %chain_b, [$turn];
\tsetp.ne.u32 %chain_p, %chain_a, %chain_b;
\t@%chain_p ret;"""

# Part of the kernel of moves. With no source, it stores zeros. A thread that compares and finds a difference is never
# counted, so the turn stays.
_MOVE = f"""\
\tmov.u32 %chain_a, %ctaid.x;
\tmov.u32 %chain_b, %tid.x;
\tmul.wide.u32 %chain_x, %chain_b, {MOVE_GRAIN};
\tmad.wide.u32 %chain_x, %chain_a, {MOVE_GRAIN * abi.GRID_THREADS}, %chain_x;
\tmov.u32 %chain_a, %nctaid.x;
\tld.param.b32 %chain_b, [$compares{{number}}];
$chain_move{{number}}:
\tld.param.b64 %chain_y, [$bytes{{number}}];
\tsetp.ge.u64 %chain_p, %chain_x, %chain_y;
\t@%chain_p bra $chain_moved{{number}};
\tld.param.b64 %chain_z, [$source{{number}}];
\tsetp.ne.u64 %chain_p, %chain_z, 0;
\tadd.u64 %chain_y, %chain_z, %chain_x;
\t@%chain_p ld.global.b64 %chain_z, [%chain_y];
\tld.param.b64 %chain_y, [$target{{number}}];
\tadd.u64 %chain_y, %chain_y, %chain_x;
\tmad.wide.u32 %chain_x, %chain_a, {MOVE_GRAIN * abi.GRID_THREADS}, %chain_x;
\tsetp.eq.u32 %chain_p, %chain_b, 0;
\t@%chain_p st.global.b64 [%chain_y], %chain_z;
\t@%chain_p bra $chain_move{{number}};
\tld.global.b64 %chain_y, [%chain_y];
\tsetp.eq.b64 %chain_p, %chain_y, %chain_z;
\t@%chain_p bra $chain_move{{number}};
\tret;
$chain_moved{{number}}:
"""

_CLEAR = f"""\
\tld.param.b64 %chain_x, [$clear];
\tld.param.b64 %chain_y, [$clear_bytes];
\tadd.u64 %chain_y, %chain_x, %chain_y;
$chain_clear:
\tsetp.eq.u64 %chain_p, %chain_x, %chain_y;
\t@%chain_p bra $chain_cleared;
\tst.global.b64 [%chain_x], 0;
\tadd.u64 %chain_x, %chain_x, {MOVE_GRAIN};
\tbra $chain_clear;
$chain_cleared:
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
\t.reg .b64 %chain_context, %chain_count, %chain_x, %chain_y, %chain_z, {{serial_registers}};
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
\tld.param.b32 %chain_a, [$next_turn];
\tsetp.ne.u32 %chain_p, %chain_a, 0;
\t@%chain_p bra $chain_start;
\tld.param.b64 %chain_x, [$condition];
\tcall $chain_set, (%chain_x, 0);
$chain_start:
\tld.global.b32 %chain_a, [%chain_context+{_TURN}];
\tld.param.b32 %chain_b, [$turn];
\tsetp.ne.u32 %chain_p, %chain_a, %chain_b;
\t@%chain_p ret;
\tbarrier.sync 0;
{_BY_ROWS.format(name="arg0", register="%chain_count")}\
\tld.param.b32 %chain_a, [$kernel];
{{choose_kernel}}\
{"".join(_MOVE.format(number=number) for number in range(MOST_MOVES))}\
\tbra $chain_done;
{{kernels}}
$chain_done:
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
\tld.global.b64 %chain_x, [%chain_context+{abi.INSPECTOR}];
\tld.param.b64 %chain_y, [$expected_mask];
\tand.b64 %chain_x, %chain_x, %chain_y;
\tld.param.b64 %chain_y, [$expected];
\tsetp.ne.b64 %chain_p, %chain_x, %chain_y;
\t@%chain_p ret;
\tld.param.b32 %chain_a, [$ends_step];
\tsetp.eq.u32 %chain_p, %chain_a, 0;
\t@%chain_p bra $chain_pass;
\tst.global.b32 [%chain_context+{_TURN}], {NOBODY};
\tld.global.b32 %chain_a, [%chain_context+{_SERVED}];
\tld.global.b32 %chain_b, [%chain_context+{_MOST}];
\tadd.u32 %chain_a, %chain_a, 1;
\tst.global.b32 [%chain_context+{_SERVED}], %chain_a;
\tsetp.ge.u32 %chain_p, %chain_a, %chain_b;
{{serial_arguments}}\
\tcall $chain_serial, ({{serial_registers}});
{{compare}}\
\tld.global.b64 %chain_x, [%chain_context+{ROWS}];
\tld.param.b64 %chain_y, [$fewest_rows];
\tsub.u64 %chain_x, %chain_x, %chain_y;
\tld.param.b64 %chain_y, [$more_rows];
\tsetp.gt.or.u64 %chain_p, %chain_x, %chain_y, %chain_p;
\t@%chain_p ret;
\tst.global.b32 [%chain_context+{abi.FALLBACK}], 0;
$chain_pass:
{_CLEAR}\
\tld.param.b32 %chain_a, [$next_turn];
\tst.global.b32 [%chain_context+{_TURN}], %chain_a;
\tsetp.ne.u32 %chain_p, %chain_a, 0;
\t@%chain_p ret;
\tld.param.b64 %chain_x, [$condition];
\tcall $chain_set, (%chain_x, 1);
\tret;
}}}}
"""
