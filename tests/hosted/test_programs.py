"""Whole programs, against plain wasmtime. `scripts/bench.py --check-hosted` runs them all, under every policy."""

from dataclasses import replace

import pytest

from scripts.benchmarks import commands, hosting

PROGRAMS = {(program.name, program.group): program for program in commands.PROGRAMS}


@pytest.mark.parametrize("name", ["clusters", "unwind"])
def test_a_hot_program_gives_wasmtimes_output_files_and_status(name):
    run = commands.hosted(PROGRAMS[name, "hot"], "always")
    assert run == commands.plain(PROGRAMS[name, "hot"]) and run.figures["launches"]


def test_a_cold_program_never_reaches_the_device():
    program = replace(PROGRAMS["words", "cold"], args=["200000"])
    run = commands.hosted(program, "auto")
    assert run == commands.plain(program) and run.stdout
    assert run.figures["launches"] == run.figures["bytes_to_device"] == 0


def test_the_check_finds_each_kind_of_fault():
    sound = {"name": "app", "group": "hot", "differs": [], "gain": 20, "uploads": 4}
    changes = [{}, {"differs": ["auto"]}, {"gain": 19.9}, {"uploads": 4.1}]
    assert [len(list(hosting.faults(sound | change))) for change in changes] == [0, 1, 1, 1]
