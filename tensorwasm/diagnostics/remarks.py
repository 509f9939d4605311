"""What became of each loop of the source, and the change that would most help one that stays serial."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..abi.manifest import CompiledFunction, LoopRemark, Manifest
from ..support.records import Record, changed

_MIXED = "; another copy of it is parallel"

# By words of a reason, whether the compiler's, a fallback's or a hosted nest's. The first that matches is taken.
_ADVICE = {
    r"--serial was given": "Leave out --serial",
    r"--fast-math allows it": "Pass --fast-math, or put a parallel loop around it",
    r"without --exact-nans": "Pass --exact-nans",
    r"from the one before": "Compute the value from the loop's index, or run many such recurrences in an outer loop",
    r"where another iteration stores": "Read one array and write another",
    r"may write what another reads or writes": "Pass arrays that do not overlap, and give each iteration its own part",
    r"address that depends on data": "Turn the store into a gather, or pass --fast-math if it is a float histogram",
    r"does not move by a fixed step": "Give each iteration its own part of the array that it writes",
    r"array on the stack at": "Declare a smaller array inside the loop, or give each iteration its own row of scratch",
    r"keeps an array on the stack": "Reduce the arguments of sinf and cosf first",
    r"is not known when it starts|no counter|no count\b|could not be measured|before its count runs out": (
        "Give it a count, as in for (i = 0; i < n; i++), with a break if need be"
    ),
    r"recursive|recursion": "Make the recursion a loop",
    r"(calls|needs?) the host": "Move the input, output or other call of the host out of the loop",
    r"allocates memory|grows memory": "Allocate before the loop",
    r"indirect call": "Call the function directly, and not through a pointer",
    r"atomic instruction|has a fence|calls matmul|uses (table|elem|data|ref|memory)\.": "Move that out of the loop",
    r"uses references|second memory|memories of two widths": "Keep the loop to numbers in the first memory",
    r"more than [\d,]+ (instructions|places)|too many (values|locals)|too large": "Split the loop",
    r"may leave memory": "Check the counts and strides that were passed",
    r"not as a matrix product": "Make the rows equally long and evenly spaced",
    r"traps or needs the CPU": "Move the rare path, such as an error or a print, out of the loop",
    r"serial work": "Make the serial loops inside it parallel, or move them out",
    r"scratch array may be too large": "Give each iteration its own row of scratch",
    r"the full 4 GiB": "Keep the memory at least one page smaller",
    r"no room for its?\b": "Use less memory, or a GPU that has more",
    r"too short|too few iterations|long enough|slower on the device|fell behind": (
        "Give it more work at a time: a larger input, or many small ones in an outer loop"
    ),
}


class Remark(Record):
    """One loop of the source. `reason` follows the words "the loop", and `offsets` are those of all its copies."""

    source: str
    function: str | None
    file: str | None
    line: int | None
    offset: int  # of the copy that the reason is about
    offsets: tuple[int, ...]
    parallel: bool
    reason: str
    is_users: bool

    @property
    def advice(self) -> str:
        if self.parallel:
            return ""
        return advice_for(self.reason) if self.is_users else "Do this work in loops of your own, if it takes long"

    def __str__(self) -> str:
        return f"{self.source}: the loop {self.reason}"


def advice_for(reason: str) -> str:
    """The one change that would help most, for a remark's reason, a warning or a hosted nest's `why`; or else ""."""
    return next((advice for words, advice in _ADVICE.items() if re.search(words, reason)), "")


def main_copy(copies: Sequence[LoopRemark]) -> LoopRemark:
    """Of one source loop. One that stays serial is the one to hear about."""
    main = min(copies, key=lambda loop: loop.parallel)
    is_mixed = not main.parallel and any(loop.parallel for loop in copies)
    return changed(main, reason=main.reason.removesuffix(_MIXED) + _MIXED) if is_mixed else main


def remarks_of(manifest: Manifest, functions: Iterable[CompiledFunction]) -> list[Remark]:
    groups: defaultdict[tuple[int, ...], list[LoopRemark]] = defaultdict(list)
    for loop in (loop for function in functions for loop in function.loops):
        groups[loop.copies or (loop.offset or 0,)].append(loop)
    # A call of a library, once inlined, may leave several loops at one line. Those that would read alike are one.
    places, alike = manifest.places, defaultdict(list)
    for offsets, copies in groups.items():
        loop = main_copy(copies)
        at = places.loop_place(loop.offset or 0)
        alike[at.file, at.line or at.offset, loop.reason.removesuffix(_MIXED)].append((loop, at, offsets))
    remarks = []
    for (loop, at, own), *others in alike.values():
        offsets = tuple(sorted({*own, *(offset for *_, more in others for offset in more)}))
        remarks.append(
            Remark(str(at), at.function, at.file, at.line, at.offset, offsets, loop.parallel, loop.reason, at.is_users)
        )
    return sorted(remarks, key=lambda r: (not r.is_users, r.file is None, r.file, r.line, r.offsets))
