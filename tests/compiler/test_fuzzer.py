"""The fuzzer passes a sound compiler, catches broken ones, and cannot pass without doing any work."""

import re
from collections import Counter
from random import Random
from typing import NamedTuple

import fuzz
import fuzzing.tools
import pytest
from fuzzing import damage, sources
from fuzzing.case import Case
from fuzzing.expressions import Expressions
from fuzzing.instructions import ACCESSES, OPERATORS
from fuzzing.trial import Tally
from fuzzing.values import TYPES

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.checks.predicates import ALWAYS
from tensorwasm.checks.prover import Prover
from tensorwasm.hosted.mailbox import Mailbox
from tensorwasm.hosted.mirror import Mirror
from tensorwasm.ir import parser
from tensorwasm.ir.core import constant
from tensorwasm.ir.types import PRED
from tensorwasm.loops import dependence, footprints, monoids
from tensorwasm.passes import nans
from tensorwasm.passes.state import Compilation

from .. import tools
from .corpus import each_source, generate


@pytest.fixture
def run(tmp_path, capsys):
    def run(*arguments):
        status = fuzz.main([*map(str, arguments), "--failures", str(tmp_path)])
        return status, capsys.readouterr().out

    return run


def test_a_short_run(run, tmp_path):
    status, output = run("--seed", 4, "--modules", 13)
    counts = re.fullmatch(
        r"9 compiled: (\d+) ran to the end, (\d+) launched .* 27 damaged inputs\n"
        r"4 hosted: (\d+) ran to the end, (\d+) offloaded .*\n"
        r"13 modules in \d+ s; 0 failed\n",
        output,
    )
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert all(int(count) >= least for count, least in zip(counts.groups(), (5, 1, 2, 1), strict=True))


@each_source
def test_a_seed_gives_one_module_and_its_file_reads_back(source):
    case = generate(5, source)
    assert case == generate(5, source) != generate(6, source)
    assert Case.parse(str(case)) == Case(case.wat().strip(), case.calls, case.timed, case.order)


def test_the_generators_know_the_type_of_every_instruction():
    maker = Expressions(Random(0), list(TYPES), "", trap_rate=1)
    bodies = [(op.result, maker.apply(op, 0)) for op in OPERATORS]
    bodies += [(access.result or "", maker.access(access, 0, 0, "(i32.const 0)", 0)) for access in ACCESSES]
    module = wasm.load(f"(module (memory 1) {' '.join(f'(func (result {type}) {body})' for type, body in bodies)})")
    assert len(module.declarations.functions) > 470


class Breakage(NamedTuple):
    source: str
    owner: object
    name: str
    broken: object
    message: str
    first_seed: int = 0


def classify_each_alone(iteration, components, fast_math):
    """Both the graph and the monoid analysis see that two values feed each other, so this blinds both."""
    classifier = monoids._Classifier(iteration, fast_math)
    classifier._is_carried_by_another = lambda *_: False
    return [classifier.classify(carried) for component in components for carried in component]


def forget_last_block(function):
    function.blocks[-1].insts.pop()


TWINS_PASS = dependence, "classify", classify_each_alone, "Mismatch"
BREAKAGES = {
    "NaNs are not canonicalised": Breakage("floats", nans, "_canonicalise", lambda *_: None, "Mismatch"),
    "overlap is not tested": Breakage(
        "loops", footprints, "_are_independent", lambda *_: constant(PRED, 1), "Mismatch: memory 0"
    ),
    "premises are ignored": Breakage("proofs", Prover, "_validity", lambda *_: ALWAYS, "DeviceError"),
    "the compiler crashes": Breakage("simd", Compilation, "functions", None, "TypeError"),
    "a pass leaves invalid IR": Breakage(
        "floats",
        nans,
        "canonicalise_function",
        forget_last_block,
        "InvalidModule: invalid IR after the pass canonicalise_nans",
    ),
    # One module in thirty shows this, and one C nest in a hundred, so each search starts near some that do.
    "entangled values pass for reductions": Breakage("carried", *TWINS_PASS, first_seed=8),
    "entangled values in C pass for reductions": Breakage("c", *TWINS_PASS, first_seed=305),
}


@pytest.mark.no_assemble  # a broken compiler may emit anything
@pytest.mark.parametrize(Breakage._fields, BREAKAGES.values(), ids=BREAKAGES)
@pytest.mark.slow
def test_a_broken_compiler_is_caught(run, tmp_path, monkeypatch, source, owner, name, broken, message, first_seed):
    tools.require(sources.why_missing(source))
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, broken)
        runs = (run("--source", source, "--seed", first_seed + n, "--modules", 1) for n in range(60))
        status, output = next(result for result in runs if result[0])
        (saved,) = tmp_path.glob("*.wat")
        assert status == 1
        assert f"FAILED {saved}: {message}" in output
        assert output.endswith("1 failed\n")
        assert run("--replay", saved)[0] == 1
    assert run("--replay", saved)[0] == 0


def forget_first_output(box, results, answer=Mailbox.answer):
    answer(box, [results[0], *(0 for _ in results[1:2]), *results[2:]])


def keep_discarded_stores(mirror):
    mirror._take_stored()
    mirror._stale.clear()


HOSTING_BREAKAGES = {
    "a live-out is not written back": (Mailbox, "answer", forget_first_output, 0),
    "the CPU's writes are missed": (Mirror, "_find_changes", lambda *_: None, 0),
    "a discarded run stays on the device": (Mirror, "discard", keep_discarded_stores, 4),
}


@pytest.mark.no_assemble
@pytest.mark.parametrize(("owner", "name", "broken", "first_seed"), HOSTING_BREAKAGES.values(), ids=HOSTING_BREAKAGES)
def test_broken_hosting_is_caught(run, tmp_path, monkeypatch, owner, name, broken, first_seed):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, broken)
        runs = (run("--source", "interrupted", "--seed", first_seed + n, "--modules", 1) for n in range(30))
        _, output = next(result for result in runs if result[0])
        (saved,) = tmp_path.glob("hosted-*.wat")
        assert f"FAILED {saved}: Mismatch" in output
        assert run("--replay", saved)[0] == 1
    assert run("--replay", saved)[0] == 0


def test_shrinking_keeps_only_what_matters(run, tmp_path, monkeypatch):
    monkeypatch.setattr(nans, "_canonicalise", lambda *_: None)
    (tmp_path / "large.wat").write_text(""";; call 0 0x3f800000
;; call 0 0x0
(module (memory 1) (func (export "f") (param f32) (result f32)
  (i32.store (i32.const 8) (i32.const 1))
  (if (result f32) (i32.load (i32.const 8))
    (then (f32.abs (f32.div (local.get 0) (local.get 0))))
    (else (unreachable)))))
""")
    assert run("--shrink", tmp_path / "large.wat") == (
        1,
        ';; call 0 0x0\n(module (func (export "f") (param f32) (result f32) (f32.div (local.get 0) (local.get 0))))\n',
    )


def test_a_reader_that_leaks_another_error_is_caught(run, tmp_path, monkeypatch):
    monkeypatch.setattr(damage, "FORMS", {"ir": damage.FORMS["ir"]})
    monkeypatch.setattr(parser, "InvalidModule", KeyError)
    status, output = run("--modules", 2)
    assert status == 1
    assert "KeyError" in output
    with pytest.raises(KeyError):
        tw.parse_ir(next(tmp_path.glob("damaged-*.ir")).read_text(errors="replace"))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({}, "no module was tried"),
        ({"modules": 100, "finished": 10, "parallel": 10}, "ran to the end"),
        ({"modules": 100, "finished": 100}, "launched a parallel loop"),
        ({"modules": 25, "finished": 25, "launches": 100, "proven": 10}, "used a proven entry"),
    ],
)
def test_a_run_that_shows_nothing_fails(run, monkeypatch, counts, message):
    tally = Tally()
    tally.counts.update(counts)
    monkeypatch.setattr(fuzz, "run_seeds", lambda *_: [tally])
    status, output = run("--modules", 1)
    assert status == 1
    assert re.search(f"FAILED: .*{message}", output)


def test_a_hosted_run_that_offloads_nothing_fails(run, monkeypatch):
    monkeypatch.setattr(fuzz, "run_seeds", lambda *_: [Tally(hosted=Counter(modules=100, finished=100))])
    status, output = run("--modules", 1)
    assert (status, output.splitlines()[0]) == (1, "FAILED: fewer than one module in 25 offloaded a nest")


@pytest.fixture
def no_clang(monkeypatch):
    monkeypatch.setattr(fuzzing.tools, "_clang_path", lambda: None)
    monkeypatch.delenv("CI", raising=False)


def test_with_no_clang_the_c_source_is_a_visible_skip(no_clang, tmp_path, capsys):
    seed = sources.TURNS.index("c")
    assert fuzz.main(["--seed", str(seed), "--modules", "1", "--failures", str(tmp_path)]) == 0
    assert "SKIPPED: the source c, since no clang" in capsys.readouterr().err


@pytest.mark.parametrize(("ci", "arguments"), [("true", []), ("", ["--source", "c"])])
def test_with_no_clang_ci_fails_and_so_does_asking_for_c(no_clang, monkeypatch, capsys, ci, arguments):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(SystemExit, match="2"):
        fuzz.main([*arguments, "--modules", "1"])
    assert "the source c cannot run, since no clang" in capsys.readouterr().err
