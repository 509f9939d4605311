"""The compile cache never changes what a compile gives, and never stops one."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tensorwasm as tw
from tensorwasm import pipeline
from tensorwasm.support import cache, sources

ROOT = Path(__file__).parents[2]


def module(answer=1):
    return f'(module (memory 1) (func (export "f") (result i32) (i32.const {answer})) (func (export "g")))'


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORWASM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "source_digest", lambda: "fixed")  # editing the checkout must not upset these tests
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """One item for each time that the compiler really ran."""
    seen, build = [], pipeline.build
    monkeypatch.setattr(pipeline, "build", lambda *args, **keywords: seen.append(1) or build(*args, **keywords))
    return seen


def test_a_hit_is_the_same_program(home, builds):
    sample = ROOT / "wat_samples" / "dense_layer.wat"
    assert tw.compile(sample, timeout=3) == tw.compile(sample.read_bytes(), timeout=3)
    assert len(builds) == len(list(home.iterdir())) == 1
    assert home.stat().st_mode & 0o077 == 0


def test_bytes_options_target_and_version_are_in_the_key(home, builds, monkeypatch):
    variants = [{}, {"arch": "sm_90"}, {"unchecked": True}, {"exports": ["g"]}, {"timeout": 1}, {"timeout": 2}]
    for _ in range(2):
        for options in variants:
            tw.compile(module(), **options)
        assert tw.compile(module(2)).instantiate("sim").exports.f() == 2
        assert len(builds) == len(variants) + 1
    monkeypatch.setattr(cache, "__version__", "99")
    tw.compile(module())
    assert len(builds) == len(variants) + 2


def test_warnings_are_given_on_a_hit(home, builds):
    for _ in range(2):
        with pytest.warns(tw.TensorWasmWarning, match="env.abort") as caught:
            tw.compile('(module (import "env" "abort" (func $abort)) (func (export "f") (call $abort)))')
        assert [warning.filename for warning in caught] == [__file__]
    assert len(builds) == 1


def test_passes_neither_read_nor_write_it(home):
    seen = []
    tw.compile(module(), passes=[seen.append])
    assert not home.exists()
    tw.compile(module())
    tw.compile(module(), passes=[seen.append])
    assert len(seen) == 2


DAMAGE = {
    "empty": lambda content, other: b"",
    "cut": lambda content, other: content[:-40],
    "altered": lambda content, other: content.replace(b"ret;", b"brk;"),
    "another's": lambda content, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_recompiled_and_replaced(home, builds, damage):
    program = tw.compile(module())
    [entry] = home.iterdir()
    tw.compile(module(2))
    [other] = set(home.iterdir()) - {entry}
    sound = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](sound, other.read_bytes()))
    assert tw.compile(module()) == program
    assert (len(builds), entry.read_bytes()) == (3, sound)


def test_the_least_recently_used_go_and_other_files_stay(home, builds, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3 * cache._LEAST_CHARGE)
    home.mkdir()
    (home / "thesis.entry").write_bytes(bytes(cache.MOST_BYTES))
    (home / f"{'0' * 64}.{'0' * 16}.draft").touch()
    for answer in (1, 2, 3, 1, 4):
        for path in home.iterdir():  # the clock of a file system is coarse
            os.utime(path, (0, path.stat().st_mtime - 10))
        tw.compile(module(answer))
    assert sorted(path.suffix for path in home.iterdir()) == [".entry"] * 4
    assert (home / "thesis.entry").exists()
    for answer, built in ((1, 4), (3, 4), (4, 4), (2, 5)):
        tw.compile(module(answer))
        assert len(builds) == built


def test_a_folder_that_cannot_be_made_stops_nothing(home):
    home.write_text("a file")
    assert tw.compile(module()).instantiate("sim").exports.f() == 1
    assert home.read_text() == "a file"


def test_a_write_that_fails_half_way_leaves_nothing(home, monkeypatch):
    def fill_the_disk(path, content, write=Path.write_bytes):
        write(path, content[:100])
        assert not list(home.glob("*.entry"))
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        assert ".entry" in tw.compile(module()).ptx
    assert not list(home.iterdir())


def test_a_reader_never_sees_part_of_an_entry(home):
    path, entry = home / f"{'0' * 64}.entry", cache.Cached("x" * 500_000, ("a warning",))

    def write_and_read(_):
        cache.write(path, entry)
        return cache.read(path) == entry

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(40)))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "/home/me/.cache/tensorwasm"),
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/tensorwasm"),
        ({"XDG_CACHE_HOME": "relative"}, "/home/me/.cache/tensorwasm"),
        ({"XDG_CACHE_HOME": "/xdg", "TENSORWASM_CACHE": "~/mine"}, "/home/me/mine"),
        ({"TENSORWASM_CACHE": "off"}, None),
    ],
)
def test_where_it_is(monkeypatch, variables, expected):
    for name, value in ({"HOME": "/home/me", "XDG_CACHE_HOME": "", "TENSORWASM_CACHE": ""} | variables).items():
        monkeypatch.setenv(name, value)
    assert cache.folder() == (expected and Path(expected))


def test_the_tests_and_the_fuzzer_leave_the_user_s_cache_alone(tmp_path):
    assert cache.folder() is None
    (tmp_path / "case.wat").write_text(module())
    command = [sys.executable, ROOT / "scripts" / "fuzz.py", "--replay", tmp_path / "case.wat"]
    subprocess.run(command, env={**os.environ, "TENSORWASM_CACHE": str(tmp_path / "cache")}, check=True)
    assert not (tmp_path / "cache").exists()


EDITING = f"""
import pathlib, sys, tensorwasm as tw
import tensorwasm.pipeline
source = pathlib.Path(tensorwasm.pipeline.__file__)
if sys.argv[1:]:
    source.write_text(source.read_text().replace("// Written by", "// Drafted by"))
print(tw.compile({module()!r}).ptx.split()[1])
"""


def test_an_edit_to_the_compiler_never_meets_stale_code(tmp_path):
    """The process that makes the edit still runs the old code, and must not file it under the new source."""
    shutil.copytree(Path(sources.__file__).parents[1], tmp_path / "tensorwasm")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "TENSORWASM_CACHE": str(tmp_path / "cache")}

    def compile_in_copy(*arguments):
        command = [sys.executable, "-c", EDITING, *arguments]
        word = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()
        return word, len(list((tmp_path / "cache").iterdir()))

    assert compile_in_copy() == ("Written", 1)
    assert compile_in_copy("and edit") == ("Written", 1)
    assert compile_in_copy() == ("Drafted", 2)
