"""Arrays exchanged on a GPU, through the stand-in driver. A second instance's arrays play another library's."""

import ctypes
import gc
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.function import Function

from ..host.producers import CudaArray, LegacyTensor, Tensor
from ..host.test_arrays import MODULE, WITHOUT_GROWTH, numbers
from .test_cuda import in_child

RAMPED = list(range(100, 124, 2))


def instances(*memories):
    program = tw.compile(MODULE, exports=WITHOUT_GROWTH)
    return [program.instantiate("cuda", memory=memory) for memory in memories]


def queue_fill(driver, array, byte):
    """Gives a stream that does not wait for the default one, on which a fill of the array has yet to run."""
    driver.library.stand_in_queue_fill.restype = ctypes.c_void_p
    address = ctypes.c_void_p(array.__cuda_array_interface__["data"][0])
    return driver.library.stand_in_queue_fill(address, byte, ctypes.c_size_t(array.nbytes))


def a_gpu_array_is_copied_on_the_card(driver):
    def all_uploads():
        return driver.calls("cuMemcpyHtoD") + driver.calls("cuMemcpyHtoDAsync")

    ours, theirs = instances("managed", "device")
    ours.exports.ramp(12, numbers(), numbers())
    for producer in (Tensor, LegacyTensor, CudaArray):
        source, target = theirs.array(numbers()), theirs.array(0 * numbers())
        arguments = producer(source), producer(target)
        uploads = all_uploads() + 3 + 2  # of the guard zones around two arrays, and then around one
        ours.exports.ramp(12, *arguments)
        assert not driver.library.stand_in_copying()
        placed, mapped = ours.array(arguments[1]), ours.exports.distance.map(*arguments)
        assert ours.exports.distance(arguments[0], producer(source)) == 0
        assert all_uploads() == uploads
        assert target.numpy().ravel().tolist() == placed.numpy().ravel().tolist() == RAMPED
        assert mapped.ravel().tolist() == list(range(12))
    ours.array(tensor := Tensor(source))
    assert tensor.asked["stream"] == 1
    assert ours.exports.address(CudaArray(placed)) == ours.exports.address(Tensor(placed)) == placed.ptr
    assert ours.array(Tensor(theirs.array(np.ones(2, ml_dtypes.bfloat16)))).dtype == ml_dtypes.bfloat16
    assert ours.array(CudaArray(theirs.array(np.ones((0, 2))))).shape == (0, 2)

    # What one copy cannot move goes through the host.
    column = CudaArray(source, shape=(3,), strides=(16,))
    ours.exports.ramp(3, np.zeros(3, np.int32), column)
    assert source.numpy()[:, :2].tolist() == [[0, 101], [1, 105], [2, 109]]
    assert ours.exports.distance.map(column, [[5], [6]]).tolist() == [[5, 4, 3], [6, 5, 4]]
    ours.exports.ramp(12, numbers(), Tensor(source))
    tw.compile(MODULE).instantiate("wasmtime").exports.ramp(12, Tensor(source), Tensor(target))
    assert target.numpy().ravel().tolist() == list(range(100, 136, 3))

    refusals = {
        "read-only": {"data": (column.__cuda_array_interface__["data"][0], True)},
        "not in a GPU's memory": {"data": (4096, False)},
        "masked": {"mask": source},
    }
    for message, overrides in refusals.items():
        with pytest.raises(tw.UsageError, match=message):
            ours.exports.ramp(12, 0 * numbers(), CudaArray(source, **overrides))
    assert driver.calls("cuDevicePrimaryCtxRetain") == 1


def views_are_offered_and_streams_waited_for(driver):
    managed, plain = instances("managed", "device")
    near, far = managed.array(numbers()), plain.array(numbers())
    interface = far.__cuda_array_interface__
    assert not driver.library.stand_in_copying()
    assert interface == {
        "shape": (3, 4), "typestr": "<i4", "strides": None, "data": (interface["data"][0], False), "stream": None,
        "version": 3,
    }  # fmt: skip
    assert near.__dlpack_device__() == far.__dlpack_device__() == (2, 0)
    for narrow in (ml_dtypes.bfloat16, ml_dtypes.float8_e5m2):
        assert not hasattr(plain.array(np.ones(2, narrow)), "__cuda_array_interface__")

    views = [np.from_dlpack(array, device="cpu") for array in (near, far)]
    twin = Tensor(far)
    capsule = far.__dlpack__(copy=True)
    twin.__dlpack__ = lambda **_: capsule
    managed.exports.ramp(12, numbers(), near)
    plain.exports.ramp(12, numbers(), far)
    assert views[0].ravel().tolist() == RAMPED
    assert views[1].tolist() == managed.array(twin).numpy().tolist() == numbers().tolist()
    with pytest.raises(BufferError, match="cannot reach"):
        np.from_dlpack(far, device="cpu", copy=False)
    with pytest.raises(tw.UsageError, match="cannot reach"):
        np.asarray(far, copy=False)

    assert managed.array(CudaArray(far, stream=queue_fill(driver, far, 0))).numpy().sum() == 0
    kinds = [
        int,
        lambda handle: SimpleNamespace(cuda_stream=handle),
        lambda handle: SimpleNamespace(ptr=handle),
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
    ]
    for kind in kinds:
        plain.stream = kind(queue_fill(driver, far, 255))
        plain.exports.ramp(12, far, far)
        assert far.numpy().ravel().tolist() == list(range(-1, 11))


def zeros_are_made_on_the_card_and_a_new_stream_follows_the_old(driver):
    (instance,) = instances("device")
    anchor, used = instance.zeros(4), instance.array(numbers())
    used.free()
    uploads = driver.calls("cuMemcpyHtoD") + driver.calls("cuMemcpyHtoDAsync")
    cleared = instance.zeros(12, np.int32)
    assert driver.calls("cuMemcpyHtoD") + driver.calls("cuMemcpyHtoDAsync") == uploads
    assert (cleared.ptr, cleared.numpy().tolist()) == (used.ptr, [0] * 12)

    instance.stream = queue_fill(driver, anchor, 255)  # the work of another library, while the instance is idle
    events = driver.calls("cuStreamWaitEvent")
    instance.stream = None
    assert driver.calls("cuStreamWaitEvent") == events + 1
    instance.close()


def only_stores_come_back_to_a_gpu_array(driver):
    ours, theirs = instances("device", "device")
    run = Function._run_for_bits
    for dtype, overrides in [("i4", {}), ("u1", {}), ("i4", {"shape": (4, 3), "strides": (4, 16)})]:
        target = theirs.array(numbers().view(dtype))

        def run_while_another_stores(*args, target=target):
            theirs.memory.write(target.ptr + 44, np.int32([-1]))
            return run(*args)

        with mock.patch.object(Function, "_run_for_bits", run_while_another_stores):
            ours.exports.ramp(1, np.int32([7]), CudaArray(target, **overrides))
        assert target.numpy().view("i4").ravel().tolist() == [7, *range(101, 111), -1]

    source = theirs.array(numbers())
    with pytest.raises(tw.UsageError, match="past the end of argument 2"):
        ours.exports.ramp(100, np.arange(100, dtype=np.int32), CudaArray(source))
    assert source.numpy().tolist() == numbers().tolist()


def a_view_never_goes_stale_or_dangles(driver):
    warnings.simplefilter("error", tw.TensorWasmWarning)
    (instance,) = instances("managed")
    array = instance.array(numbers())
    view = np.asarray(array, copy=False)
    assert instance.memory.grow(1024) > 0
    for grow in (lambda: instance.memory.grow(1024), lambda: instance.array(np.zeros(64 << 20, np.uint8))):
        with pytest.raises(tw.OutOfMemory, match="while views of its arrays exist"):
            grow()
    instance.exports.ramp(12, array, array)
    assert view.ravel().tolist() == RAMPED
    del view
    assert instance.memory.grow(1024) > 0
    view = np.asarray(array, copy=False)
    instance.close()
    assert (view.ravel().tolist(), driver.holdings()) == (RAMPED, 1)
    del view
    gc.collect()
    assert driver.holdings() == 0

    (instance,) = instances("device")
    instance.array(numbers()).__dlpack__()  # a view that is gone holds nothing back
    assert instance.memory.grow(2000) > 0
    lent = CudaArray(instance.array(numbers()))
    instance.close()
    assert instances("device")[0].array(lent).numpy().tolist() == numbers().tolist()


def what_a_host_view_may_have_touched_is_prefetched(driver):
    (instance,) = instances("managed")
    array = instance.array(np.zeros(1 << 20, np.int32))

    def prefetched():
        return driver.bytes_prefetched_by(lambda: instance.exports.ramp(12, array, array))

    instance.array(np.zeros(16 << 20, np.uint8))
    on_gpu = array.__dlpack__()
    prefetched()
    assert on_gpu and prefetched() == 0

    view = np.asarray(array, copy=False)
    for _ in range(2):
        view[:] = 1
        assert array.nbytes <= prefetched() <= array.nbytes + (2 << 20)
    view[:] = 2
    del view
    assert prefetched() >= array.nbytes
    assert prefetched() == 0
    instance.close()


def a_heap_has_a_share_of_the_card(driver):
    module = Path(__file__).parents[1] / "host/modules/mirror_assemblyscript_stub.wasm"
    with warnings.catch_warnings(action="ignore"):
        program = tw.compile(module)
    x, y = np.arange(50_000, dtype=np.float32), np.zeros(50_000, np.float32)
    with program.instantiate("cuda", memory="device") as instance:
        instance.exports.mirror(x.size, x, y)
        assert (y == x.size - 1).all() and 64 << 20 <= instance.array(x).ptr < 66 << 20
    assert tw.compare(program, "mirror", x.size, x, y, device="cuda").exact


@in_child(STAND_IN_MIB="512")
def test_exchange(driver):
    """One child for all, since starting it is most of the cost."""
    for check in (
        a_gpu_array_is_copied_on_the_card,
        views_are_offered_and_streams_waited_for,
        what_a_host_view_may_have_touched_is_prefetched,
        zeros_are_made_on_the_card_and_a_new_stream_follows_the_old,
        only_stores_come_back_to_a_gpu_array,
        a_view_never_goes_stale_or_dangles,
        a_heap_has_a_share_of_the_card,
    ):
        check(driver)
        gc.collect()
        assert driver.holdings() == 0, check.__name__
