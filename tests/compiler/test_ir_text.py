"""The IR's text form reads back as what was printed, and bad text is refused."""

import pytest

import tensorwasm as tw
from tensorwasm.options import Options
from tensorwasm.passes.state import Compilation
from tensorwasm.pipeline import PASSES

from .corpus import each_file, each_source, generate


def contents(module):
    """Read from the objects, since two texts would agree about anything that the printer leaves out."""
    numbers = {}

    def names(things):
        return [(numbers.setdefault(thing, len(numbers)), thing.type, thing.bits) for thing in things]

    def inst(function, inst):
        edges = [(function.blocks.index(edge.target), names(edge.args)) for edge in inst.edges]
        return inst.op, inst.offset, names(inst.args), names(inst.results), edges

    return module.declarations, [
        (name, f.results, f.traits, [(names(b.params), [inst(f, i) for i in b.insts]) for b in f.blocks])
        for name, f in module.functions.items()
    ]


def assert_round_trip(module):
    text = str(module)
    again = tw.parse_ir(text)
    assert text.isascii()
    assert str(again) == text
    assert contents(again) == contents(module)


@each_file
def test_round_trip(path):
    assert_round_trip(tw.lower(path))


@each_source
def test_every_pass_leaves_valid_ir_that_reads_back(source):
    for seed in range(4):
        module = tw.lower(generate(seed, source).module)
        compilation = Compilation(module, Options(timeout=1 if seed == 0 else None))
        for run in PASSES:
            run(compilation)
            tw.ir.verify(module, after=run.__name__)
        assert_round_trip(module)


def test_comments_a_byte_order_mark_and_crlf_change_nothing():
    text = str(tw.lower('(module (func (export "f") (param i32) (result i32) (i32.clz (local.get 0))))'))
    assert str(tw.parse_ir("\ufeff; é\r\n" + text.replace("\n", "\r\n  ; note\r\n"))) == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("what is this?", "line 4 of the IR"),
        ("Frobnicate", "there is no op Frobnicate"),
        ("%0: i33 = VecAdd(i32, 1) i32:1, i32:1", "i33"),
        ("%0: i32 = VecAdd(i32, 1, 2) i32:1, i32:1", "no field for 2"),
        ("%0: i32 = VecAdd(i32) i32:1, i32:1", "lanes"),
        ("%0: i32 = VecAdd(i32, 1) i32:one, i32:1", "one"),
        ("func f -> ()", "defined twice"),
        ('declare memories {"pages": "many"}', "declarations"),
        ("declare memories " + "[" * 100_000, "line 4 of the IR"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_text(line, message):
    with pytest.raises(tw.InvalidModule, match=message):
        tw.parse_ir(f"tensorwasm-ir 1\nfunc f -> ()\nb0():\n{line}\nReturn")


def test_the_header_gives_the_version():
    with pytest.raises(tw.InvalidModule, match="starts with"):
        tw.parse_ir("(module)")
    with pytest.raises(tw.Unsupported, match="version 999"):
        tw.parse_ir("tensorwasm-ir 999")
