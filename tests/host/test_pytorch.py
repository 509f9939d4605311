"""Exports as PyTorch's custom ops, and tensors that lie in linear memory."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest

import tensorwasm as tw

torch = pytest.importorskip("torch")

ADD = (Path(__file__).parents[2] / "wat_samples" / "vector_add.wat").read_text("utf-8")
SIGNATURE = "n: i32, x: *f32, y: *f32, out: *mut f32"
LIKE_X = {"out": lambda n, x, y: x.shape}
MODULE = """(module (import "tensorwasm" "thread_id.x" (func $thread (result i32))) (memory 1)
  (func (export "number") (param $out i32)
    (i32.store (i32.add (local.get $out) (i32.shl (call $thread) (i32.const 2))) (call $thread)))
  (func (export "scale") (param $x i32) (param $by f32) (result f32 i32)
    (f32.store (local.get $x) (f32.mul (f32.load (local.get $x)) (local.get $by)))
    (f32.load (local.get $x)) (local.get $x))
  (func (export "address") (param i32) (result i32) (local.get 0)))"""


@pytest.fixture(scope="module")
def adder():
    return tw.compile(ADD)


@pytest.fixture(scope="module")
def program():
    return tw.compile(MODULE)


@pytest.fixture
def instance(adder):
    return adder.instantiate("sim")


@pytest.fixture
def add(instance):
    return instance.exports.add.torch_op("test::add", SIGNATURE, outputs=LIKE_X)


@pytest.fixture
def add_into(instance):
    return instance.exports.add.torch_op("test::add_into", SIGNATURE)


def numbers():
    return torch.arange(12.0).reshape(3, 4)


def test_importing_and_running_do_not_import_pytorch():
    script = "import sys; from tensorwasm import *; compile('(module (memory 1))').instantiate('sim').zeros(3)"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True)


def test_opcheck_passes(add, add_into):
    torch.library.opcheck(add, (12, numbers(), numbers()))
    torch.library.opcheck(add_into, (12, numbers(), numbers(), torch.zeros(4, 3).T))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_one_graph_serves_every_size(add, add_into, instance, backend):
    @torch.compile(fullgraph=True, dynamic=True, backend=backend)
    def model(x, total):
        doubled = add(x.numel(), x.T + 1, x.T)
        add_into(x.numel(), total, doubled, total)
        return doubled * 2

    for rows, stance in [(3, "default"), (5, "fail_on_recompile")]:
        x, total = torch.rand(rows, 4), torch.from_dlpack(instance.zeros((4, rows)))
        with torch.compiler.set_stance(stance):
            assert torch.equal(model(x, total), (x.T + 1 + x.T) * 2)
        assert torch.equal(total, x.T + 1 + x.T)


@pytest.mark.parametrize("where", ["wasmtime", "hosted"])
def test_an_instance_on_the_cpu_serves_too(adder, where):
    instance = tw.instantiate(ADD, "sim") if where == "hosted" else adder.instantiate(where)
    add = instance.exports.add.torch_op("test::add_on_cpu", SIGNATURE, outputs=LIKE_X)
    assert torch.equal(add(12, add(12, numbers(), numbers()), numbers()), 3 * numbers())


@pytest.mark.parametrize("backend", [None, pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_chain_on_resident_tensors_copies_nothing_and_need_not_wait(backend):
    load = tw.LoadUnified("f32", 1)
    blueprint = tw.Blueprint("add", [load, load, tw.VecAdd("f32", 1), tw.StoreUnified("f32", 1)], (1, 8))
    instance = tw.compile(blueprint).instantiate("sim")
    add = instance.exports.add.torch_op("test::sum", SIGNATURE, outputs=LIKE_X)
    add_into = instance.exports.add.torch_op("test::sum_into", SIGNATURE)

    def chain(x, out):
        add_into(4, add(8, x[1:], x[:2])[1], x.view(-1)[1:5], out)

    x, out = (torch.from_dlpack(instance.empty(shape, torch.float32)) for shape in ((3, 4), 4))
    instance.blocking = False
    (torch.compile(chain, fullgraph=True, backend=backend) if backend else chain)(x.copy_(numbers()), out)
    assert (instance.stats.bytes_to_device, instance.stats.bytes_to_host, instance.stats.waits) == (0, 0, 0)
    instance.synchronize()
    assert torch.equal(out, x[2] + x[1] + x.view(-1)[1:5])


def test_a_slice_is_passed_by_address_and_outlives_all_else(program):
    instance = program.instantiate("sim")
    address = instance.exports.address.torch_op("test::address", "x: *void")
    array = instance.zeros((3, 4), torch.bfloat16)
    start, row = array.ptr, torch.from_dlpack(array)[2].fill_(3)
    del array
    gc.collect()
    torch.from_dlpack(instance.zeros((3, 4)))
    instance.memory.grow(100)
    assert address(row) == instance.exports.address(row) == start + 16
    assert address(row[1]) == start + 18
    instance.close()
    assert row.tolist() == [3] * 4
    with pytest.raises(tw.UsageError, match="closed"):
        address(row)


def test_outputs_start_as_zeros_and_their_room_is_reused(add, instance):
    x, kept = torch.ones(20_000), add(12, numbers(), numbers())
    sizes = set()
    for count in (8, 4, 0):
        assert add(count, x, x).sum() == 2 * count
        sizes.add(instance.memory.size)
    assert len(sizes) == 1 and torch.equal(kept, 2 * numbers())


def test_any_layout_gives_the_right_result(add, add_into, instance):
    resident = torch.from_dlpack(instance.array(numbers()))
    for x in (
        numbers().T,
        resident.T,
        resident[:, ::2],
        numbers()[0].expand(3, 4),
        torch.tensor(2.0),
        torch.ones(0, 3),
    ):
        assert torch.equal(add(x.numel(), x, x), 2 * x)
    add_into(3, torch.ones(3), resident[:, 1], resident[:, 0])
    assert resident[:, :2].tolist() == [[2, 1], [6, 5], [10, 9]]


def test_a_wrong_tensor_is_refused(add, add_into):
    for dtype in (torch.float64, torch.int32, torch.uint8):
        for device in ("cpu", "meta"):
            with pytest.raises(tw.UsageError, match=f"y must be of torch.float32, not {dtype}"):
                add(12, numbers().to(device), numbers().to(device, dtype))
    with pytest.raises(tw.UsageError, match="read-only"):
        add_into(12, numbers(), numbers(), torch.zeros(1).expand(12))


def test_a_gradient_needs_a_formula_and_can_be_given_one(add):
    x = numbers().requires_grad_()
    with pytest.raises(RuntimeError, match="no autograd formula"):
        add(12, x, x).sum().backward()
    add.register_autograd(lambda context, gradient: (None, gradient, gradient))
    add(12, x, x).sum().backward()
    assert torch.equal(x.grad, torch.full((3, 4), 2.0))


def test_a_kernel_takes_its_grid_and_a_blueprint_needs_none(program):
    kernel = program.instantiate("sim").exports.number
    number = kernel.torch_op("test::number", "out: *mut i32", grid=1, block=lambda out: len(out))
    number(out := torch.zeros(5, dtype=torch.int32))
    assert out.tolist() == [0, 1, 2, 3, 4]
    assert kernel.torch_op("test::iota", "out: *mut i32", outputs={"out": 3}, grid=1, block=3)().tolist() == [0, 1, 2]

    ops = [tw.LoadUnified("f32", 1), tw.ir.Unary("f32", 1, "abs"), tw.StoreUnified("f32", 1)]
    export = tw.compile(tw.Blueprint("abs", ops, (1, 4))).instantiate("sim").exports.abs
    absolute = export.torch_op("test::abs", "n: i32, x: *f32, out: *mut f32", outputs={"out": lambda n, x: n})
    assert absolute(2, torch.tensor([-1.0, 2.0])).tolist() == [1, 2]


def test_results_come_as_tensors(program):
    instance = program.instantiate("sim")
    scale = instance.exports.scale.torch_op("test::scale", "x: *mut f32, by: f32")
    array = instance.array(torch.tensor([3.0]))
    scaled, address = torch.compile(scale, fullgraph=True, backend="eager")(torch.from_dlpack(array), 0.5)
    assert (scaled.dtype, scaled.item(), address.dtype, address.item()) == (torch.float32, 1.5, torch.int32, array.ptr)
    assert array.numpy().tolist() == [1.5]


def test_a_source_file_gives_the_signature(tmp_path):
    pytest.importorskip("ziglang")
    (path := tmp_path / "widen.c").write_text("void widen(int at, const short *in, double *out) { out[at] = in[at]; }")
    export = tw.compile(path).instantiate("sim").exports.widen
    export.torch_op("test::widen")
    assert str(torch.ops.test.widen.default._schema) == "test::widen(SymInt at, Tensor in_, Tensor(a2!) out) -> ()"
    torch.ops.test.widen(
        1, in_=torch.tensor([1, -2], dtype=torch.int16), out=(out := torch.zeros(2, dtype=torch.float64))
    )
    assert out.tolist() == [0, -2]


@pytest.mark.parametrize(
    ("export", "signature", "options", "message"),
    [
        ("address", None, {}, "give a signature"),
        ("address", "Tensor x", {}, "cannot read 'Tensor x'"),
        ("address", "x: *f32, y: i32", {}, "has 1 parameter, but the signature has 2"),
        ("address", "x: *float", {}, "a pointer is to i8"),
        ("address", "x: f32", {}, "it is an i32 in the export"),
        ("address", "x: *f32", {"outputs": {"x": 3}}, "those are: none"),
        ("address", "x: *f32", {"grid": 1, "block": 1}, "is not a kernel"),
        ("address", "x: *f32", {"name": "address"}, "my_library::add"),
        ("scale", "x: *f32, by: f32", {}, r"write \*mut f32"),
        ("scale", "x: *mut f32, by: *f32", {}, "address, which is an i32"),
        ("scale", "x: *mut f32, x: f32", {}, "a name of its own"),
        ("number", "out: *mut i32", {}, "needs a grid"),
        ("number", "out: *mut i32", {"grid": 1}, "both a grid and a block"),
        ("number", "out: i32", {"grid": 1, "block": 1}, "would drop it"),
    ],
)
def test_a_wrong_definition_is_refused(program, export, signature, options, message):
    function = program.instantiate("sim").exports[export]
    with pytest.raises(tw.UsageError, match=message):
        function.torch_op(**{"name": "test::wrong", "signature": signature, **options})
