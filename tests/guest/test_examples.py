"""The C and Rust examples, and the two pages that teach them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw

ROOT = Path(__file__).parents[2]
SOURCES = sorted([*ROOT.glob("examples/c/*.c"), *ROOT.glob("examples/rust/*.rs")])
each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)


def whole_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return np.random.default_rng(np.prod(shape)).integers(-4, 5, shape).astype(dtype)


def saxpy(function):
    x, y = whole_numbers(99, "f4"), np.ones(99, "f4")
    function(99, 2.5, x, y)
    return y, 2.5 * x + 1


def row_sums(function):
    x, sums = whole_numbers((3, 101), "f4"), np.zeros(3, "f4")
    function[3, 96](101, x, sums)
    return sums, x.sum(axis=1)


def histogram(function):
    data, bins = whole_numbers(1000, "u1"), np.full(256, 2**32 - 1, "u8")
    function[3, 96](1000, data, bins)
    return bins, np.bincount(data, minlength=256) + (2**32 - 1)


def gemm(function):
    a, b, c = whole_numbers((32, 16), "f2"), whole_numbers((16, 48), "f2"), np.zeros((32, 48), "f4")
    function[(3, 2), 32](48, 16, a, b, c)
    return c, a @ b


def dense(function):
    x, w, bias = whole_numbers((5, 7), "f2"), whole_numbers((7, 3), "f2"), whole_numbers(3, "f4")
    y = np.zeros((5, 3), "f4")
    function(5, 3, 7, x, w, bias, y)
    return y, np.maximum(x @ w + bias, 0)


def attention(function):
    """Each query matches two keys far better than the rest, so it gets the mean of their values."""
    k, v, out = 16 * np.eye(64, dtype="f2")[np.arange(40) % 20], whole_numbers((40, 64), "f2"), np.zeros((20, 64), "f4")
    function[1, 64](20, 40, 1.0, k[:20].copy(), k, v, out)
    return out, (v[:20] + v[20:]) / 2


def commands_in(source):
    return re.findall(r"^// \$ (.*)", source.read_text(), re.MULTILINE)


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def save_sources(page, language):
    for block in blocks(page, language):
        Path(block.split()[1]).write_text(block)


@each_source
def test_the_committed_module_matches_numpy(source, device):
    with tw.compile(source.with_suffix(".wasm")).instantiate(device) as instance:
        np.testing.assert_array_equal(*globals()[source.stem](instance.exports[source.stem]))


@each_source
def test_an_example_builds_and_compares_as_it_says(source, shell):
    shutil.copy(source, ".")
    assert shell(commands_in(source)).startswith("match")


@pytest.mark.parametrize("name", ["c/gemm.c", pytest.param("rust/gemm.rs", marks=pytest.mark.no_assemble)])
def test_fragments_work_unoptimised(name, shell):
    source = Path(shutil.copy(ROOT / "examples" / name, "."))
    assert shell([re.sub(r"(-O|opt-level=)3", r"\g<1>0", line) for line in commands_in(source)]).startswith("match")


def test_getting_started(shell):
    save_sources("start.md", "c")
    _install, *steps = blocks("start.md", "sh")
    printed = shell("".join(steps).splitlines())
    assert [shown in printed for shown in blocks("start.md", "text")] == [True] * 3
    [python] = blocks("start.md", "python")
    exec(python, {})
