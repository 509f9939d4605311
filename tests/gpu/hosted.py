"""The whole programs of tests/hosted/programs, with their nests on the GPU, against plain wasmtime."""

import time

from scripts.benchmarks import commands

PROGRAMS = {f"{program.group}:{program.name}": program for program in commands.PROGRAMS if program.group != "cold"}


def check(name, device):
    """A device that fails leaves the work to the CPU, with the right output, so the report is looked at too."""
    program = PROGRAMS[name]
    run = commands.hosted(program, "always", device=device)
    assert run == commands.plain(program), "its output, files or exit status are not wasmtime's"
    for nest in run.figures["nests"]:
        assert not nest["why"].startswith(("the device failed", "there was no room")), nest["why"]
    assert run.figures["launches"] or program.group != "hot", "nothing was offloaded"


def time_programs(device):
    """Each at its long size under `auto`, from the start of its process to the end."""
    lines = []
    for program in (program.lengthened() for program in PROGRAMS.values() if program.long):
        start, expected = time.perf_counter(), commands.plain(program)
        middle, run = time.perf_counter(), commands.hosted(program, "auto", is_reported=False, device=device)
        assert run == expected, f"{program.name}: its output, files or exit status are not wasmtime's"
        lines.append(f"{program.name}: {time.perf_counter() - middle:.2f} s, and wasmtime {middle - start:.2f} s")
    return "\n".join(["whole programs", *lines])
