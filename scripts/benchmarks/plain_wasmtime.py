"""Runs a WASI command under wasmtime with its defaults, as `wasmtime run --dir .` does. It imports nothing of ours.

    python plain_wasmtime.py FIGURES.json (seconds | operators) APP [ARG]...

The figures leave out Python's own start. Counting operators slows the run, so its seconds then mean nothing.
"""

import json
import sys
import time
from pathlib import Path

import wasmtime

_ALL_FUEL = 1 << 62


def main(figures: str, measure: str, app: str, *args: str) -> int:
    start, config, wasi = time.process_time(), wasmtime.Config(), wasmtime.WasiConfig()
    config.consume_fuel = counts = measure == "operators"
    wasi.argv = [Path(app).name, *args]
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    wasi.preopen_dir(".", ".")
    engine = wasmtime.Engine(config)
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    store.set_wasi(wasi)
    linker.define_wasi()
    if counts:
        store.set_fuel(_ALL_FUEL)
    exports = linker.instantiate(store, wasmtime.Module.from_file(engine, app)).exports(store)
    entry, memory = exports["_start"], exports["memory"]
    assert isinstance(entry, wasmtime.Func) and isinstance(memory, wasmtime.Memory)
    try:
        entry(store)
        status = 0
    except wasmtime.ExitTrap as ending:
        status = ending.code
    except wasmtime.Trap:
        status = 134
    measured = _ALL_FUEL - store.get_fuel() if counts else time.process_time() - start
    Path(figures).write_text(json.dumps({measure: measured, "memory_bytes": memory.data_len(store)}), "utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
