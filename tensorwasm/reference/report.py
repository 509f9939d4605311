"""What `compare` found."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ..errors import Trap, printable
from ..runtime.device import Stats
from ..runtime.values import NDArray


@dataclass(frozen=True)
class Mismatch:
    """The first difference in one place, such as "argument 2, f32[1024]". The values are text, with their bits."""

    where: str
    device: str
    reference: str
    index: tuple[int, ...] | None = None
    count: int = 1  # of the elements or bytes that differ there
    allowed: str | None = None  # the tolerance that it is beyond


@dataclass
class Report:
    """`exact` means that they match with no tolerance needed. `trap` is the device's, if it trapped."""

    export: str
    device: str
    mismatches: list[Mismatch] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # why it shows nothing that the two sides agree
    tolerated: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    trap: Trap | None = None
    stats: Stats | None = None
    outputs: dict[str, NDArray] = field(default_factory=dict, repr=False)  # the device's, as "arg2" or "result0"

    @property
    def match(self) -> bool:
        return not self.mismatches and not self.faults

    @property
    def exact(self) -> bool:
        return self.match and not self.tolerated

    def __bool__(self) -> bool:
        return self.match

    def __str__(self) -> str:
        subject = f"{printable(self.export)} on {self.device}"
        if self.mismatches:
            lines = [f"MISMATCH: {subject} differs from wasmtime"]
        elif self.faults:
            lines = [f"NO MATCH: {subject} cannot be checked against wasmtime"]
        elif self.trap:
            lines = [f"match: {subject} traps as it does under wasmtime: {self.trap}"]
        else:
            lines = [f"match: {subject} equals wasmtime, {'bit for bit' if self.exact else 'within tolerance'}"]
        width = max(len(self.device), len("wasmtime")) + 1
        for mismatch in self.mismatches:
            place = mismatch.where + (f", at index {list(mismatch.index)}" if mismatch.index else "")
            lines.append(f"  {place}" + (f" (the first of {mismatch.count:,})" if mismatch.count > 1 else ""))
            lines.append(f"    {self.device + ':':{width}} {mismatch.device}")
            lines.append(f"    {'wasmtime:':{width}} {mismatch.reference}")
            lines += [f"    {'allowed:':{width}} {mismatch.allowed}"] if mismatch.allowed else []
        return "\n".join([*lines, *(f"  {line}" for line in (*self.faults, *self.tolerated, *self.notes))])

    def to_plain(self) -> dict[str, Any]:
        """For JSON."""
        plain = {
            "match": self.match,
            "exact": self.exact,
            "device": self.device,
            "export": self.export,
            "trap": vars(self.trap) if self.trap else None,
            "mismatches": [dataclasses.asdict(mismatch) for mismatch in self.mismatches],
            "faults": self.faults,
            "tolerated": self.tolerated,
            "notes": self.notes,
        }
        return plain | ({"stats": dataclasses.asdict(self.stats)} if self.stats else {})
