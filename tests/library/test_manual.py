"""The pages on the library run, and say exactly what is public."""

import dataclasses
import re
from pathlib import Path

import tensorwasm as tw

DOCS = Path(__file__).parents[2] / "docs"


def test_the_examples_run():
    examples = re.findall(r"^```python\n(.*?)^```", (DOCS / "passes.md").read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert all("assert" in example for example in examples)
    exec("\n".join(examples), {})


def test_every_public_name_and_builder_method_is_described():
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (DOCS / "passes.md").read_text("utf-8")))))
    classes = tw.ir.FunctionBuilder, tw.ir.ModuleBuilder, tw.ir.Variable
    members = {name for class_ in classes for name in vars(class_) if not name.startswith("_")}
    assert {*tw.ir.__all__, *members} - quoted == set()


def test_the_listed_ops_are_the_public_ones_with_their_fields_in_order():
    tables = (DOCS / "passes.md").read_text("utf-8").split("## Public names")[1]
    listed = dict(re.findall(r"`([A-Z]\w+)\((.*?)\)`", tables))
    assert set(listed) == set(tw.ir.__all__) & set(tw.TensorWasmOp.registry)
    for name, text in listed.items():
        positional, _, by_keyword = (re.findall(r"(?:^|, )(\w+)", part) for part in text.partition("*"))
        fields = [field.name for field in dataclasses.fields(getattr(tw.ir, name))]
        assert fields[: len(positional)] == positional
        assert set(by_keyword) <= set(fields)
