"""The two whole programs in examples/, built from source and run both hosted and under plain wasmtime."""

import json
import runpy
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import wasmtime

import tensorwasm as tw

EXAMPLES = Path(__file__).parents[2] / "examples"
TRANSFORMER, LENS_BLUR = EXAMPLES / "transformer", EXAMPLES / "lens_blur"


def plain(source, args, folder, stdin):
    """Gives what the program prints, and the number of operators that it executes."""
    config, wasi = wasmtime.Config(), wasmtime.WasiConfig()
    config.consume_fuel = True
    wasi.argv, wasi.stdin_file, wasi.stdout_file = [source.name, *args], str(stdin), str(folder / "stdout")
    wasi.preopen_dir(str(folder), ".")
    store = wasmtime.Store(wasmtime.Engine(config))
    store.set_wasi(wasi)
    store.set_fuel(2**62)
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    linker.instantiate(store, wasmtime.Module(store.engine, tw.build(source))).exports(store)["_start"](store)
    return (folder / "stdout").read_bytes(), 2**62 - store.get_fuel()


def hosted(source, args, folder, stdin):
    """Gives what the program prints, and the report."""
    flags = ["--device", "sim", "--offload", "always", "--dir", ".", "--report", "report.json"]
    command = [sys.executable, "-m", "tensorwasm", "exec", *flags, source, *args]
    done = subprocess.run(command, cwd=folder, input=stdin.read_bytes(), capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout, json.loads((folder / "report.json").read_bytes())


def assert_offloaded(report, operators):
    """Almost nothing is left to the CPU, and no thread of the device takes over much of the work."""
    assert report["cpu_operators"] < operators / 1000
    assert report["span"] < report["instructions"] / 1000


def as_ppm(png):
    """Reads the one kind of PNG that to_png.py writes. Its bytes may vary with the version of zlib."""
    width, height = struct.unpack_from(">II", png, 16)
    rows, step = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :]), 1 + 3 * width
    pixels = b"".join(rows[start + 1 : start + step] for start in range(0, len(rows), step))
    return b"P6\n%d %d\n255\n" % (width, height) + pixels


@pytest.mark.slow
@pytest.mark.no_assemble
def test_the_transformer_restores_the_poem_on_the_device(tmp_path):
    (tmp_path / "weights.bin").write_bytes((TRANSFORMER / "weights.bin").read_bytes())
    run = TRANSFORMER / "transformer.c", ["weights.bin"], tmp_path, TRANSFORMER / "gaps.txt"
    expected, operators = plain(*run)
    printed, report = hosted(*run)
    assert printed == expected == (TRANSFORMER / "poem.txt").read_bytes()
    assert_offloaded(report, operators)
    source = (TRANSFORMER / "transformer.c").read_text().splitlines()
    layers = source.index("        const Layer *layer = &model->layers[l];")  # as a line's number, that of its loop
    runs = {nest["source"]: (nest["device_runs"], nest["cpu_runs"]) for nest in report["nests"]}
    assert runs[f"transformer.c:{layers}"] == (1, 0)


@pytest.mark.slow
@pytest.mark.no_assemble
def test_the_blur_gives_the_picture_that_is_shown_on_the_device(tmp_path):
    before = tmp_path / "before.ppm"
    before.write_bytes(as_ppm((LENS_BLUR / "before.png").read_bytes()))
    _, operators = plain(LENS_BLUR / "lens_blur.c", ["9", "before.ppm", "plain.ppm"], tmp_path, before)
    _, report = hosted(LENS_BLUR / "lens_blur.c", ["9", "before.ppm", "hosted.ppm"], tmp_path, before)
    shown = as_ppm((LENS_BLUR / "after.png").read_bytes())
    assert (tmp_path / "hosted.ppm").read_bytes() == (tmp_path / "plain.ppm").read_bytes() == shown
    assert_offloaded(report, operators)


def test_the_scripts_make_the_picture_that_is_shown():
    drawn = subprocess.run([sys.executable, LENS_BLUR / "draw.py"], capture_output=True, check=True).stdout
    to_png = runpy.run_path(str(LENS_BLUR / "to_png.py"))["to_png"]
    assert drawn == as_ppm(to_png(drawn)) == as_ppm((LENS_BLUR / "before.png").read_bytes())


def test_the_transformer_s_page_shows_its_input_and_output():
    gaps, poem = ((TRANSFORMER / name).read_text().splitlines() for name in ("gaps.txt", "poem.txt"))
    shown = "".join(f"{given:42}{restored}\n" for given, restored in zip(gaps, poem, strict=True))
    assert shown in (TRANSFORMER / "README.md").read_text("utf-8")
