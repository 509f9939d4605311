"""What a hosted instance has asked of its device."""

from __future__ import annotations

from dataclasses import dataclass, fields


@dataclass
class Counts:
    launches: int = 0
    waits: int = 0
    bytes_to_device: int = 0  # of linear memory and of a map's columns, as is the next
    bytes_to_host: int = 0
    # Only the simulator has the rest.
    instructions: int = 0
    span: int = 0
    mma: int = 0
    rough_seconds: float = 0  # on a GPU, by the counts above. The policy goes by this, whether profiling or not
    # Only a profile has the rest.
    global_sectors: int = 0
    bank_conflicts: int = 0
    estimated_seconds: float = 0

    def add(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            setattr(self, name, getattr(self, name) + amount)

    def since(self, earlier: Counts) -> Counts:
        return Counts(*(getattr(self, field.name) - getattr(earlier, field.name) for field in fields(self)))
