"""The modules that several of these tests go through."""

from pathlib import Path

import pytest
from fuzzing import sources

from .. import tools

TESTS = Path(__file__).parent.parent
FILES = sorted([*TESTS.glob("workloads/*.wasm"), *TESTS.glob("edges/*.wat")])
assert len(FILES) > 30

each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
each_source = pytest.mark.parametrize("source", sources.SOURCES)


def generate(seed, source):
    """A case of the fuzzer's. The test is skipped if the source lacks its tool."""
    tools.require(sources.why_missing(source))
    return sources.generate(seed, source)
