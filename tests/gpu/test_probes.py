"""The probes are valid PTX, and the simulator runs them."""

import pytest

from tensorwasm.abi.targets import Target
from tensorwasm.ptx.assembler import assemble, why_no_assembler

from .. import tools
from . import probes


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", probes.GROUPS)
def test_a_group_assembles_and_runs(name, arch):
    tools.require(why_no_assembler())
    target = Target.of(arch)
    group = [probe for probe in probes.GROUPS[name]() if probe.since <= target.capability]
    ptx = probes.to_ptx(group, target)
    assert len(assemble(ptx, arch).entries) == len(group)
    for probe, results in zip(group, probes.run(group, ptx, "sim"), strict=True):
        assert results.any(), probe.title
