"""Exchanges arrays with the real PyTorch and CuPy, as docs/python.md describes."""

import contextlib
import importlib.util
import itertools
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from numpy.testing import assert_array_equal

import tensorwasm as tw
from tensorwasm.runtime.devices import native_arch

from .skipped import Skipped

ADD = Path(__file__).parents[2] / "wat_samples" / "vector_add.wat"
TWICE = '(module (func (export "twice") (param f32) (result f32) (f32.add (local.get 0) (local.get 0))))'
NUMBERS = np.arange(40 * 25, dtype=np.float32).reshape(40, 25)
COUNT = NUMBERS.size
ROUNDS = 200  # of slow work on a stream


class Torch:
    def __init__(self, device):
        import torch

        if not torch.cuda.is_available():
            raise Skipped(f"PyTorch {torch.__version__} cannot use the GPU")
        torch.cuda.set_device(device)
        self.module, self._device = torch, device

    def upload(self, array):
        return self.module.tensor(array, device=self._device)

    def download(self, array):
        return array.cpu().numpy()

    def views(self, array):
        return [self.module.from_dlpack(array), self.module.as_tensor(array, device=self._device)]

    @contextlib.contextmanager
    def side_stream(self):
        with self.module.cuda.stream(stream := self.module.cuda.Stream()):
            yield stream


class CuPy:
    def __init__(self, device):
        import cupy

        cupy.cuda.Device(int(device.removeprefix("cuda:"))).use()
        self.module = cupy

    def upload(self, array):
        return self.module.array(array)

    def download(self, array):
        return array.get()

    def views(self, array):
        return [self.module.from_dlpack(array), self.module.asarray(array)]

    def side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)


def start(source, device):
    return tw.compile(source, native_arch(device) or "sm_80").instantiate(device)


def arguments(library, device):
    x, out, transposed = (library.upload(each) for each in (NUMBERS, 0 * NUMBERS, 0 * NUMBERS.T.copy()))
    with start(ADD, device) as instance:
        instance.exports.add(COUNT, x, x, out)
        instance.exports.add(COUNT, x, out, transposed.T)
        assert_array_equal(instance.array(x).numpy(), NUMBERS)
    assert_array_equal(library.download(out + 1), 2 * NUMBERS + 1)  # the library's own kernels still run
    assert_array_equal(library.download(transposed), 3 * NUMBERS.T)
    with start(TWICE, device) as instance:
        assert_array_equal(instance.exports.twice.map(x), 2 * NUMBERS)


def array_interface(library, device):
    """DLPack is preferred, so it has to be hidden."""
    x, out = library.upload(NUMBERS), library.upload(0 * NUMBERS)
    bare_x, bare_out = (SimpleNamespace(__cuda_array_interface__=each.__cuda_array_interface__) for each in (x, out))
    with start(ADD, device) as instance:
        instance.exports.add(COUNT, bare_x, bare_x, bare_out)
    assert_array_equal(library.download(out), 2 * NUMBERS)


def views(library, device):
    with start(ADD, device) as instance:
        array = instance.array(NUMBERS)
        first, second = library.views(array)
        first += 1
        second += 1
        instance.exports.add(COUNT, first, second, array)
        assert_array_equal(array.numpy(), 2 * NUMBERS + 4)
    for view in (first, second):  # they outlive the instance
        assert_array_equal(library.download(view), 2 * NUMBERS + 4)


def streams(library, device, ballast_size=1 << 26):
    """The library's work is slow enough that a run which did not wait for it would read too early."""

    def add_slowly(target):
        for _ in range(ROUNDS):
            ballast[...] += 1
        target += ballast[0]

    with start(ADD, device) as instance, library.side_stream() as stream:
        ballast, x = library.upload(np.zeros(ballast_size, np.float32)), library.upload(NUMBERS)
        array = instance.array(NUMBERS)
        view, _ = library.views(array)
        add_slowly(x)
        instance.exports.add(COUNT, x, x, array)
        assert_array_equal(array.numpy(), 2 * (NUMBERS + ROUNDS))

        instance.stream = stream
        add_slowly(view)
        instance.exports.add(COUNT, array, array, array)
        assert_array_equal(array.numpy(), 2 * (2 * (NUMBERS + ROUNDS) + 2 * ROUNDS))


def bfloat16(library, device):
    torch = library.module
    with start(ADD, device) as instance:
        array = instance.array(library.upload(np.float32([1.5, -2])).to(torch.bfloat16))
        torch.from_dlpack(array)[0] = 3
        assert (array.dtype, array.numpy().tolist()) == (ml_dtypes.bfloat16, [3, -2])


def custom_op(library, device, ballast_size=1 << 26):
    """A compiled chain of ops runs on the current stream, behind slow work, with and without waiting."""
    torch = library.module
    with start(ADD, device) as instance:
        signature = "n: i32, x: *f32, y: *f32, out: *mut f32"
        add = instance.exports.add.torch_op("check::add", signature, outputs={"out": lambda n, x, y: x.shape})
        add_into = instance.exports.add.torch_op("check::add_into", signature)

        @torch.compile(fullgraph=True, backend="aot_eager")
        def triple(x, out):
            add_into(x.numel(), add(x.numel(), x, x), x, out)

        torch.library.opcheck(add, (COUNT, library.upload(NUMBERS), library.upload(NUMBERS)))
        resident = [torch.from_dlpack(instance.zeros(NUMBERS.shape, torch.float32)) for _ in range(2)]
        foreign = [library.upload(0 * NUMBERS) for _ in range(2)]
        for (x, out), instance.blocking in itertools.product((resident, foreign), (True, False)):
            with library.side_stream():
                triple(x, out)  # so that compiling does not outlast the slow work
                ballast = library.upload(np.zeros(ballast_size, np.float32))
                x.copy_(library.upload(NUMBERS))
                for _ in range(ROUNDS):
                    ballast += 1
                x += ballast[0]
                triple(x, out)
                assert_array_equal(library.download(out), 3 * (NUMBERS + ROUNDS))
            instance.synchronize()


LIBRARIES = {"torch": Torch, "cupy": CuPy}
CHECKS = {
    **{f"{name}_{case.__name__}": case for name in LIBRARIES for case in (arguments, array_interface, views, streams)},
    "torch_bfloat16": bfloat16,
    "torch_custom_op": custom_op,
}


def check(name, device):
    package = name.partition("_")[0]
    if not importlib.util.find_spec(package):
        raise Skipped(f"{package} is not installed")
    CHECKS[name](LIBRARIES[package](device), device)
