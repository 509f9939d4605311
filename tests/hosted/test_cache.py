"""Hooked modules and nests in the compile cache."""

import pytest

from tensorwasm.hosted import compiling, process
from tensorwasm.support import cache

from .library import DATA, WORDS, counting, device_runs, library, words


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Runs a nest with these settings, and gives what had to be made for it."""
    monkeypatch.setenv("TENSORWASM_CACHE", str(tmp_path / "cache"))
    made = []
    for owner, name in [(process, "hook"), (compiling, "_lower")]:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, name=name, make=original: made.append(name) or make(*args))

    def run(**settings):
        made.clear()
        instance = library("sim", **settings)
        instance.exports.add(WORDS, DATA, DATA)
        assert (words(instance) == counting(2)).all() and device_runs(instance) == 1
        return list(dict.fromkeys(made))

    return run


def test_each_is_made_again_only_when_something_that_it_depends_on_changes(work, monkeypatch):
    assert (work(), work(seed=1)) == (["hook", "_lower"], [])
    assert work(exact_nans=True) == ["hook"]
    assert work(arch="sm_90") == ["_lower"]
    monkeypatch.setattr(cache, "__version__", "another")
    assert work() == ["hook", "_lower"]


def test_damaged_entries_are_replaced(work, tmp_path):
    work()
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9] + b"damaged!!")
    assert (work(), work()) == (["hook", "_lower"], [])


def test_a_cache_that_cannot_be_written_stops_nothing(work, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert work() == ["hook", "_lower"]
