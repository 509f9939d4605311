"""The GPU architectures that the compiler writes PTX for."""

from __future__ import annotations

from ..errors import UsageError
from ..support.records import Record


class Target(Record):
    name: str
    capability: int
    ptx_version: tuple[int, int]  # the first that knows this target; a driver rejects a version newer than its own
    shared_bytes: int  # the most that one block can opt in to

    @property
    def has_warpgroups(self) -> bool:
        """Whether it has wgmma, which no later target does."""
        return self.name == "sm_90a"

    @staticmethod
    def of(name: str) -> Target:
        if not isinstance(name, str) or name not in TARGETS:
            raise UsageError(f"unknown architecture {name!r}; choose one of {', '.join(TARGETS)}")
        return TARGETS[name]

    @staticmethod
    def for_capability(capability: int) -> Target | None:
        """The newest plain target that a GPU of this compute capability (86 for 8.6) can run, or that with wgmma."""
        if capability == TARGETS["sm_90a"].capability:
            return TARGETS["sm_90a"]
        runnable = [t for t in TARGETS.values() if t.capability <= capability and not t.name.endswith("a")]
        return runnable[-1] if runnable else None


TARGETS = {
    target.name: target
    for target in (
        Target("sm_75", 75, (6, 3), 64 << 10),
        Target("sm_80", 80, (7, 0), 163 << 10),
        Target("sm_86", 86, (7, 1), 99 << 10),
        Target("sm_89", 89, (7, 8), 99 << 10),
        Target("sm_90", 90, (7, 8), 227 << 10),
        Target("sm_90a", 90, (8, 0), 227 << 10),
        Target("sm_100", 100, (8, 6), 227 << 10),
        Target("sm_120", 120, (8, 7), 99 << 10),
        Target("sm_120a", 120, (8, 7), 99 << 10),
    )
}
