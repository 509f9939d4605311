"""Arrays exchanged with other libraries, and how long they and their views last."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.values import DTYPES

from .producers import LegacyTensor, Tensor
from .test_arrays import LAYOUTS, MODULE, numbers, read_only, without_growth

RAMPED = list(range(100, 124, 2))


@pytest.fixture(scope="module")
def program():
    return tw.compile(MODULE)


@pytest.fixture(params=["sim", "wasmtime"])
def on_cpu(request):
    return request.param


@pytest.fixture
def instance(program, on_cpu):
    return program.instantiate(on_cpu)


@pytest.mark.parametrize("producer", [Tensor, LegacyTensor])
def test_a_dlpack_producer_is_an_argument_and_takes_the_stores(start, producer):
    instance = start(MODULE)
    for name in LAYOUTS.keys() - {"other byte order"}:
        target = LAYOUTS[name](0 * numbers())
        instance.exports.ramp(12, producer(LAYOUTS[name](numbers())), producer(target))
        assert target.ravel().tolist() == RAMPED, name
    target = numbers()
    assert instance.exports.distance(producer(target[1:]), target) == -16
    assert instance.array(producer(numbers().T)).numpy().tolist() == numbers().T.tolist()
    assert instance.exports.distance.map(producer(numbers()[0]), 110).tolist() == [10, 9, 8, 7]


def test_a_producer_is_let_go_after_the_call(instance):
    array = numbers()
    watcher = weakref.ref(array)
    instance.exports.address(Tensor(array))
    del array
    assert watcher() is None


def test_a_store_that_would_be_lost_or_is_forbidden_is_an_error(instance):
    broadcast = np.lib.stride_tricks.as_strided(np.zeros(1, np.int32), (12,), (0,))
    immutable = type("Array", (LegacyTensor,), {"__module__": "jaxlib._jax"})
    copying = Tensor(instance.array(numbers()), copy=True)
    for target in (Tensor(read_only(numbers())), copying, Tensor(broadcast), immutable(numbers())):
        instance.exports.ramp(12, target, numbers())
        with pytest.raises(tw.UsageError, match="argument 2 is read-only"):
            instance.exports.ramp(12, numbers(), target)


def test_a_producer_that_cannot_be_taken_is_a_usage_error(instance):
    elsewhere, broken = Tensor(numbers()), Tensor(numbers())
    elsewhere.__dlpack_device__ = lambda: (8, 0)
    broken.__dlpack__ = lambda **_: 7
    for message, value in {"type 8": elsewhere, "capsule": broken, "DLPack": Tensor(np.array(["text"]))}.items():
        with pytest.raises(tw.UsageError, match=f"argument 0: .*{message}"):
            instance.exports.address(value)


def test_a_view_shares_the_memory_both_ways(instance):
    array = instance.array(np.zeros((3, 4), np.int32))
    views = [np.from_dlpack(array), np.from_dlpack(LegacyTensor(array)), np.asarray(array, copy=False)]
    copies = [np.from_dlpack(Tensor(array, copy=True)), np.asarray(array), array.numpy()]
    instance.exports.ramp(12, numbers(), array)
    assert [view.ravel().tolist() for view in views] == [RAMPED] * 3
    assert not any(copy.any() for copy in copies)
    views[2][0, 0] = 7
    assert array.numpy()[0, 0] == 7
    assert not hasattr(array, "__cuda_array_interface__")


def test_the_consumer_chooses_the_kind_of_capsule(instance):
    array = instance.array(numbers())
    assert array.__dlpack_device__() == (1, 0)
    assert '"dltensor"' in repr(array.__dlpack__()) + repr(array.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(array.__dlpack__(max_version=(1, 0)))
    for keywords in ({"dl_device": (2, 0)}, {"stream": 5}):
        with pytest.raises(BufferError):
            array.__dlpack__(**keywords)
    with pytest.raises(BufferError, match="no type"):
        instance.array(np.zeros(2, "i4,f4")).__dlpack__()


def test_every_type_and_shape_crosses_dlpack(instance):
    for dtype in [*DTYPES.values(), np.dtype(bool), np.dtype(np.complex64), np.dtype(np.complex128)]:
        for shape in [(), (0, 3), (2, 3)]:
            content = np.full(shape, 3).astype(dtype)
            crossed = instance.array(Tensor(instance.array(content))).numpy()
            assert (crossed.dtype, crossed.shape, crossed.tobytes()) == (dtype, shape, content.tobytes())


def test_a_view_of_linear_memory_is_passed_without_a_copy(instance):
    array = instance.array(numbers())
    view = np.asarray(array, copy=False)
    assert instance.exports.address(view[1:]) == array.ptr + 16
    instance.exports.ramp(4, view[:, 0], array)  # the strided view is copied in, and must not undo the stores
    assert view[0, :3].tolist() == [100, 105, 110]
    instance.exports.ramp(3, np.full(3, 9, np.int32), view[:, 0])
    instance.exports.ramp(1, view[:, 1], array)
    assert view[:, 0].tolist() == [105, 10, 11]


@pytest.mark.filterwarnings("error")
def test_a_view_stays_live_as_memory_grows(instance):
    array = instance.array(numbers())
    view = np.from_dlpack(array)
    assert instance.exports.grow() > 0
    assert instance.memory.grow(20_000) > 0
    instance.exports.ramp(12, numbers(), array)
    assert view.ravel().tolist() == RAMPED


def test_a_view_of_a_64_bit_memory_stays_live_past_4_gib(on_cpu):
    instance = tw.compile("(module (memory i64 1))").instantiate(on_cpu)
    array = instance.array(np.zeros(4, np.uint8))
    view = np.from_dlpack(array)
    assert instance.memory.grow(70_000) > 0
    instance.memory.write(array.ptr, b"\1\2\3\4")
    assert view.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("close", [True, False])
def test_a_view_outlives_its_instance(program, on_cpu, close):
    instance = program.instantiate(on_cpu)
    view = np.from_dlpack(instance.array(numbers()))
    if close:
        instance.close()
    del instance
    gc.collect()
    assert view.tolist() == numbers().tolist()


def test_freed_room_is_reused_once_no_view_is_left(instance):
    array = instance.array(numbers())
    view = np.from_dlpack(array)[1:]
    array.free()
    array.free()
    for use in (array.numpy, array.__dlpack__, lambda: instance.exports.address(array)):
        with pytest.raises(tw.UsageError, match="freed"):
            use()
    assert instance.array(0 * numbers()).ptr != array.ptr
    assert view.tolist() == numbers()[1:].tolist()
    del view
    assert instance.array(numbers()).ptr == array.ptr
    assert instance.array(numbers()).ptr == array.ptr + 512  # freeing twice gave the room back once


def test_zeros_clears_room_that_was_used(start):
    instance = start(MODULE)
    kept, used = instance.empty(1), instance.array(numbers())
    used.free()
    cleared = instance.zeros((3, 4), np.int32)
    assert (cleared.ptr, cleared.numpy().tolist()) == (used.ptr, [[0] * 4] * 3)
    instance.exports.ramp(12, numbers(), cleared)
    assert (cleared.numpy().ravel().tolist(), kept.dtype, kept.shape) == (RAMPED, np.float32, (1,))


def test_an_empty_array_lasts_as_long_as_it_or_a_view_is_held(instance):
    anchor, array = instance.empty(1), instance.empty(12, "i32")
    address, view = array.ptr, np.from_dlpack(array)[3:]
    del array
    assert instance.empty(12).ptr != address
    del view
    again = instance.empty(12)
    assert again.ptr == address
    again.free()
    del again
    both = [instance.empty(12), instance.empty(12)]  # the room went back once
    assert len({anchor.ptr, *(each.ptr for each in both)}) == 3


def test_empty_takes_dtypes_by_any_name_and_refuses_nonsense(instance):
    names = {"bf16": ml_dtypes.bfloat16, tw.ElemType.I8: np.int8, "float16": np.float16, ">i4": np.int32}
    for name, dtype in names.items():
        assert instance.zeros((0, 2), name).dtype == dtype
    refused = [(-1, "f32", "a shape"), ((2, 0.5), "f32", "a shape"), (1, "i8", "write 'int8'"), (1, object, "objects")]
    for shape, dtype, message in [*refused, (1, "real", "not a dtype"), (2**40, "f32", "cannot grow")]:
        with pytest.raises(tw.UsageError, match=message):
            instance.empty(shape, dtype)


def test_room_that_was_given_by_address_is_not_reused(instance):
    instance.array(numbers(), at=256).free()
    assert instance.array(numbers()).ptr >= 65536


def test_repeated_calls_do_not_grow_memory(start):
    instance = start(without_growth())
    for size in range(7000, 0, -200):
        instance.exports.distance(np.zeros(size, np.int32), Tensor(np.zeros(size, np.int32)))
        instance.array(np.zeros(size)).free()
        with pytest.raises(tw.Trap):
            instance.exports["poke then trap"](np.zeros(size))
        with pytest.raises(tw.UsageError):
            instance.exports.distance(np.zeros(size), np.array([None]))
    assert instance.memory.size == 2 * 65536


def test_threads_share_an_instance_and_make_their_own(start):
    shared = start(MODULE)

    def work(number):
        for instance in [shared] * 10 + [start(MODULE)]:
            source, target = instance.array(np.full(5000 * number, number, np.int32)), np.zeros(64, np.int32)
            instance.exports.ramp(64, source, target)
            source.free()
            assert target.tolist() == list(range(number, number + 64))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_a_stream_is_checked_and_means_nothing_on_the_cpu(instance):
    instance.stream = 7
    assert (instance.stream, instance.exports.address(3)) == (7, 3)
    with pytest.raises(tw.UsageError, match="a stream is"):
        instance.stream = "default"


def test_pytorch(instance):
    torch = pytest.importorskip("torch")
    source, target = torch.arange(100, 112, dtype=torch.int32), torch.zeros(4, 3, dtype=torch.int32).T
    instance.exports.ramp(12, source, target)
    assert target.flatten().tolist() == RAMPED
    assert instance.exports.distance.map(source[:2], 110).tolist() == [10, 9]
    narrow = {
        torch.bfloat16: ml_dtypes.bfloat16,
        torch.float8_e4m3fn: DTYPES["e4m3"],
        torch.float8_e5m2: DTYPES["e5m2"],
    }
    for theirs, ours in narrow.items():
        array = instance.array(torch.tensor([1.5, -2]).to(theirs))
        views = [torch.from_dlpack(array), torch.from_dlpack(array.__dlpack__())]
        views[0][0] = 3
        assert (array.dtype, array.numpy().tolist()) == (ours, [3, -2])
        assert (views[1].dtype, views[1].float().tolist()) == (theirs, [3, -2])
    with pytest.raises(tw.UsageError, match="detach"):
        instance.array(torch.ones(2, requires_grad=True))
