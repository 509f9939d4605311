"""The examples on the pages about kernels, matrix products, loops, performance and WebAssembly run as they say."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
EXACT = "equals wasmtime, bit for bit\n"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(shell):
    """Saves a page's sources under the names in their first lines, and runs its block of commands with those words."""

    def run(page, words):
        for source in blocks(page, "(?:c|rust)"):
            Path(source.split()[1]).write_text(source)
        [commands] = [block for block in blocks(page, "sh") if words in block]
        return shell(commands.splitlines())

    return run


@pytest.mark.parametrize("words", ["compare reverse.c", "clang", "rustc"])
def test_a_kernel_matches_wasmtime(follow, words):
    assert follow("kernels.md", words).endswith(EXACT)


@pytest.mark.usefixtures("rustc")
def test_the_rust_kernel_runs_from_its_source(follow):
    assert follow("kernels.md", "compare scale.rs").endswith(EXACT)


def test_the_matrix_product_matches_wasmtime(follow):
    assert follow("matmul.md", "compare").startswith("match")


def test_the_loops_get_the_remarks_that_are_shown(follow):
    [shown] = blocks("loops.md", "text")
    assert shown in follow("loops.md", "inspect")
    assert follow("loops.md", "--require-parallel").startswith("match")


def test_the_profile_has_the_rows_and_the_advice_that_are_shown(follow):
    def without_times(text):
        return re.sub(r"[\d.]+ [mu]s|\d+%", "", text).split()

    [shown] = blocks("performance.md", "text")
    assert without_times(follow("performance.md", "profile")) == without_times(shown)


@pytest.mark.parametrize("page", ["kernels.md", "webassembly.md"])
def test_the_python_example_runs(page):
    [example] = blocks(page, "python")
    assert "assert" in example
    exec(example, {})
