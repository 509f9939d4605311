"""NVIDIA's assembler behind `assemble`."""

import sys

import pytest

from tensorwasm.ptx.assembler import AssemblerMissing, AssemblyError, assemble, why_no_assembler

from .. import tools
from .kernels import KERNELS, register_hog


@pytest.fixture(autouse=True)
def assembler():
    tools.require(why_no_assembler())


def test_it_makes_a_cubin_and_counts_resources():
    cubin = assemble(KERNELS, "sm_80")
    assert cubin.image.startswith(b"\x7fELF")
    assert set(cubin.entries) == {"add_one", "through_shared", "nothing"}
    assert 4 <= cubin.entries["add_one"].registers <= 16
    assert cubin.entries["add_one"].spill_stores == 0
    assert "add_one" in cubin.log


def test_it_reports_spills():
    hog = assemble(register_hog(300), "sm_80").entries["hog"]
    assert hog.registers == 255
    assert min(hog.spill_stores, hog.spill_loads, hog.stack_bytes) >= 4 * (300 - 255)


def test_a_rejection_carries_the_log():
    with pytest.raises(AssemblyError, match=r"line \d+.*frobnicate"):
        assemble(KERNELS.replace("add.u32", "frobnicate.u32"), "sm_80")


def test_an_unknown_architecture_is_named():
    with pytest.raises(AssemblyError, match="sm_1234"):
        assemble(KERNELS, "sm_1234")


def test_a_missing_assembler_names_the_extra(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(AssemblerMissing, match="`cubin` extra"):
        assemble(KERNELS, "sm_80")


def test_machine_code_can_be_read(sass):
    assert "STG" in sass(KERNELS)
