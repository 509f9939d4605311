"""The CUDA device, through the real bindings and the stand-in driver. A process loads libcuda once, so each test's body
runs in a child.
"""

import ctypes
import gc
import os
import signal
import struct
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.errors import DeviceError, OutOfMemory, TensorWasmWarning, Trap
from tensorwasm.runtime.cuda import assembling
from tensorwasm.runtime.cuda import driver as cuda_driver
from tensorwasm.runtime.cuda.context import CudaContext
from tensorwasm.runtime.devices import describe_device, native_arch, open_device, resolve_device, why_no_gpu

from ..workloads.check import CASES, compiled
from . import contract
from .kernels import KERNELS, register_hog

ONE = (1, 1, 1)
MIB = 1 << 20


def in_child(status=0, **settings):
    def decorate(body):
        def test(on_stand_in):
            child = on_stand_in(
                "-c", f"import {__name__} as a, {body.__module__} as b; b.{body.__name__}.body(a.StandIn())", **settings
            )
            assert (child.returncode, "Traceback" in child.stderr) == (status, False), child.stderr

        test.body = body
        return test

    return decorate


class StandIn:
    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        assert self.holdings() == 0  # a real driver has no such function, so no test goes on to touch one

    def holdings(self):
        return self.library.stand_in_holdings()

    def calls(self, function):
        return self.library.stand_in_calls(function.encode())

    def bytes_prefetched_by(self, work):
        self.library.stand_in_prefetched.restype = ctypes.c_size_t
        before = self.library.stand_in_prefetched()
        work()
        return self.library.stand_in_prefetched() - before

    def stream(self, which):
        """The handle of the "side" stream, or of the one that was used "last"."""
        function = getattr(self.library, f"stand_in_{which}_stream")
        function.restype = ctypes.c_void_p
        return function() or 0

    def fail_next(self, function, code):
        self.library.stand_in_fail_next(function.encode(), code)


def add_one(module, buffer, threads=1):
    module.launch("add_one", ONE, (threads, 1, 1), struct.pack("<Q", buffer.address), 0)


@in_child(STAND_IN_CAPABILITY=87, TENSORWASM_DEVICE="")
def test_a_card_is_found_and_named(driver):
    assert why_no_gpu() is None
    assert [resolve_device(name) for name in (None, "auto", "cuda", "cuda:0")] == ["cuda:0"] * 4
    assert native_arch("cuda:0") == "sm_86"
    assert describe_device("cuda:0") == "cuda:0 (Stand-in GPU, sm_87, driver for CUDA 13.0)"
    with pytest.raises(DeviceError, match=r"cannot use cuda:1: .* sees 1 GPU$"):
        resolve_device("cuda:1")
    assert driver.calls("cuDevicePrimaryCtxRetain") == 0


@in_child(STAND_IN_CARDS=0)
def test_only_auto_falls_back_when_there_is_no_card(driver):
    assert resolve_device("auto") == "sim"
    with pytest.raises(DeviceError, match="sees no GPU"):
        resolve_device("cuda")


@in_child(STAND_IN_CAPABILITY=70)
def test_a_card_older_than_every_target_is_no_gpu(driver):
    assert why_no_gpu() == "the Stand-in GPU is sm_70, and the oldest target is sm_75"


SPINNING = '(module (func (export "spin") (loop (br 0))))'


@in_child(STAND_IN_CAPABILITY=89)
def test_ptx_that_reads_the_clock_is_loaded_for_the_card_s_own_target(driver):
    loaded, load = [], assembling.load
    with mock.patch.object(assembling, "load", lambda *args: loaded.append(args[1]) or load(*args)):
        tw.compile('(module (func (export "f")))', "sm_75").instantiate("cuda").exports.f()
        timed = tw.load(tw.compile(SPINNING, "sm_75", timeout=0.2).ptx.replace("\n", "\r\n")).instantiate("cuda")
        with pytest.raises(tw.Trap, match="timeout"):
            timed.exports.spin()
    assert ".target sm_75" in loaded[0] and ".version 7.8\n.target sm_89" in loaded[1]


@in_child(STAND_IN_CAPABILITY=130)
def test_a_timeout_is_refused_on_a_card_whose_target_is_unknown(driver):
    with pytest.raises(tw.DeviceError, match="does not know sm_130; compile without a timeout"):
        tw.compile(SPINNING, timeout=1).instantiate("cuda")


@in_child()
def test_it_keeps_the_contract_of_a_device(driver):
    for memory in ("managed", "device"):
        for check in contract.CHECKS:
            device = open_device("cuda:0", memory)
            check(device)
            device.close()
            assert driver.holdings() == 0
    assert driver.library.stand_in_bound() == 0


@in_child()
def test_only_linear_memory_is_managed_and_only_what_was_written_is_prefetched(driver):
    device = open_device("cuda:0")
    plain = device.allocate(64)
    plain.write(0, b"x")
    plain.prefetch()
    assert (driver.calls("cuMemAllocManaged"), driver.calls("cuMemPrefetchAsync")) == (0, 0)
    linear = device.allocate(64, linear=True)
    linear.prefetch()
    assert (driver.calls("cuMemAllocManaged"), driver.calls("cuMemPrefetchAsync")) == (1, 1)
    linear.write(8, b"x")
    linear.prefetch()
    assert driver.calls("cuMemPrefetchAsync") == 2


@in_child()
def test_what_lies_between_two_writes_is_not_prefetched(driver):
    linear = open_device("cuda:0").allocate(1024 * MIB + 8, linear=True)
    for offset in (1024 * MIB, 2 * MIB - 1, 0):
        linear.write(offset, b"xy")
    assert driver.bytes_prefetched_by(linear.prefetch) == 4 * MIB + 8
    assert driver.calls("cuMemPrefetchAsync") == 1 + 2


@in_child()
def test_part_of_a_buffer_can_be_zeroed(driver):
    buffer = open_device("cuda:0").allocate(20)
    buffer.write(0, np.arange(1, 6, dtype=np.uint32).data)
    buffer.zero(4, 8)
    buffer.zero(16)
    assert contract.words(buffer) == [1, 0, 0, 4, 0]
    for stray in ((21,), (16, 8), (-1, 2)):
        with pytest.raises(DeviceError, match="outside a buffer of 20"):
            buffer.zero(*stray)


@in_child(TENSORWASM_MEMORY="device", STAND_IN_MANAGED=0)
def test_device_memory_never_touches_managed_memory(driver):
    for check in contract.CHECKS:
        check(open_device("cuda:0"))
    assert (driver.calls("cuMemAllocManaged"), driver.calls("cuMemPrefetchAsync")) == (0, 0)
    with pytest.raises(DeviceError, match="no managed memory; use --memory device"):
        open_device("cuda:0", "managed")


@in_child(STAND_IN_MIB=64)
def test_it_never_asks_for_more_than_is_free(driver):
    device = open_device("cuda:0")
    first = device.allocate(40 * MIB, linear=True)
    assert device.free_bytes() == 24 * MIB
    for linear in (True, False):
        with pytest.raises(OutOfMemory, match=r"41,943,040 bytes: .* has 25,165,824 free"):
            device.allocate(40 * MIB, linear)
    first.free()
    assert device.allocate(64 * MIB, linear=True).size == 64 * MIB


@in_child(STAND_IN_MIB=64, STAND_IN_CONCURRENT=0)
def test_managed_memory_that_cannot_be_prefetched_is_counted_once(driver):
    device, other = open_device("cuda:0"), open_device("cuda:0")
    buffer = device.allocate(40 * MIB, linear=True)
    buffer.write(0, b"x")
    buffer.prefetch()
    with pytest.raises(OutOfMemory):
        other.allocate(40 * MIB, linear=True)
    assert other.free_bytes() == 24 * MIB
    add_one(device.load(KERNELS), buffer)
    assert other.free_bytes() == 24 * MIB
    assert driver.calls("cuMemPrefetchAsync") == 0


@in_child()
def test_each_failure_is_reported_and_nothing_leaks(driver):
    def use_everything():
        device = open_device("cuda:0")
        linear, plain, module = device.allocate(64, linear=True), device.allocate(64), device.load(KERNELS)
        linear.write(0, b"x")
        plain.copy_from(linear, 64)
        module.launch("through_shared", ONE, ONE, struct.pack("<IxxxxQ", 0, plain.address), 64 << 10)
        plain.read(0, memoryview(bytearray(4)))
        module.wait(plain, memoryview(bytearray(4)))

    functions = (
        "cuInit cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute cuDriverGetVersion "
        "cuDevicePrimaryCtxRetain cuCtxPushCurrent cuMemGetInfo cuMemAllocManaged cuMemPrefetchAsync cuMemsetD8Async "
        "cuMemAlloc cuModuleLoadDataEx cuMemcpyHtoDAsync cuMemcpyDtoDAsync cuModuleGetFunction cuFuncGetAttribute "
        "cuFuncSetAttribute cuLaunchKernel cuStreamQuery cuMemAllocHost cuMemcpyDtoHAsync"
    )
    for function in functions.split():
        driver.fail_next(function, 999)
        with pytest.raises(DeviceError, match=f"{function} gave CUDA_ERROR_UNKNOWN"):
            use_everything()
        assert (driver.holdings(), driver.library.stand_in_bound()) == (0, 0), function
    driver.fail_next("cuMemAlloc", 2)
    with pytest.raises(OutOfMemory):
        use_everything()
    use_everything()


@in_child()
def test_any_thread_can_launch_and_collect(driver):
    device = open_device("cuda:0")
    module = device.load(KERNELS)

    def count_to(goal):
        buffer = device.allocate(4, linear=True)
        for _ in range(goal):
            add_one(module, buffer)
        return contract.words(buffer)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_to, range(6))) == [[goal] for goal in range(6)]
        gc.disable()
        cycle = [device.allocate(4), device.load(KERNELS)]
        cycle.append(cycle)
        del cycle
        assert driver.holdings() == 3
        pool.submit(gc.collect).result()
    assert driver.holdings() == 1


@in_child()
def test_a_forked_child_frees_nothing_and_is_told_to_spawn(driver):
    buffer = open_device("cuda:0").allocate(4)
    if (child := os.fork()) == 0:
        buffer.free()
        os._exit("'spawn'" not in why_no_gpu())
    assert os.waitpid(child, 0)[1] == 0


@in_child()
def test_refusals_to_load_or_launch_say_why(driver):
    device = open_device("cuda:0")
    rejected = {
        r"(?s)INVALID_PTX.*line \d+.*frobnicate": KERNELS.replace("add.u32", "frobnicate.u32"),
        r"CUDA 13\.0: this PTX is newer than the driver": KERNELS.replace(".version 7.0", ".version 99.0"),
        r"for sm_90, which the Stand-in GPU \(sm_86\) cannot run": KERNELS.replace("sm_80", "sm_90"),
        r"for sm_80a, which": KERNELS.replace("sm_80", "sm_80a"),
    }
    for message, ptx in rejected.items():
        with pytest.raises(DeviceError, match=message):
            device.load(ptx)
    buffer, hog = device.allocate(512), device.load(register_hog(100).replace("words)", "words) .maxnreg 128"))
    with pytest.raises(DeviceError, match=r"hog uses 1\d\d registers .* can have 512 threads .* not 1024"):
        hog.launch("hog", ONE, (32, 32, 1), struct.pack("<Q", buffer.address), 0)
    with pytest.raises(DeviceError, match=r"needs 204,800 bytes of shared memory, .* 101,376"):
        device.load(KERNELS).launch("nothing", ONE, ONE, b"", 200 << 10)


@in_child()
def test_an_entry_with_too_many_registers_for_its_block_is_assembled_again(driver):
    device = open_device("cuda:0")
    buffer, hog = device.allocate(400), device.load(register_hog(100))
    with pytest.warns(TensorWasmWarning, match="can have 512 threads .* not 1024, so it was assembled again") as caught:
        for block in ((32, 32, 1), (1024, 1, 1), (512, 1, 1)):
            hog.launch("hog", ONE, block, struct.pack("<Q", buffer.address), 0)
    assert len(caught) == 1
    device.close()


@in_child()
def test_a_fault_ruins_the_context_and_cleaning_up_is_still_quiet(driver):
    device = open_device("cuda:0")
    module, buffer = device.load(KERNELS), device.allocate(4)
    with pytest.raises(cuda_driver.ContextRuined, match=r"restart the process.*ILLEGAL_ADDRESS"):
        add_one(module, buffer, threads=2)
    with pytest.raises(cuda_driver.ContextRuined):
        device.load(KERNELS)
    device.close()


def interrupt_a_launch(driver):
    device = open_device("cuda:0")
    module, buffer = device.load(KERNELS), device.allocate(4)
    add_one(module, buffer)
    driver.library.stand_in_hold_launches(1)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        add_one(module, buffer)
    return device, module, buffer


@in_child()
def test_ctrl_c_ends_the_wait_and_the_process_can_exit(driver):
    device, *_ = interrupt_a_launch(driver)
    device.close()
    assert driver.calls("cuMemFree") == 0  # it would never have returned


@in_child()
def test_work_goes_on_once_an_interrupted_launch_has_ended(driver):
    _, module, buffer = interrupt_a_launch(driver)
    module.free()
    threading.Timer(0.1, driver.library.stand_in_hold_launches, (0,)).start()
    assert contract.words(buffer) == [2]
    assert driver.holdings() == 1


@in_child()
def test_a_short_launch_does_not_sleep(driver):
    device = open_device("cuda:0")
    module, naps = device.load(KERNELS), []
    time.monotonic, time.sleep = lambda: 0.0, naps.append
    driver.fail_next("cuStreamQuery", 600)
    module.launch("nothing", ONE, ONE, b"", 0)
    assert driver.calls("cuStreamQuery") > 1
    assert not naps


@in_child()
def test_a_warm_call_asks_little_of_the_driver(driver):
    instance = compiled(CASES["saxpy"]).instantiate(device="cuda")
    x, y = instance.array(np.ones(1024, np.float32)), instance.array(np.zeros(1024, np.float32))
    names = ("cuLaunchKernel", "cuMemcpyDtoHAsync", "cuMemcpyDtoH", "cuMemcpyHtoDAsync", "cuMemPrefetchAsync")
    instance.exports.saxpy(1023, 1.0, x, y)
    for n, expected in ((1024, [1, 0, 0, 0, 0]), (1023, [2, 1, 0, 0, 0])):
        before = np.array([driver.calls(name) for name in names])
        instance.exports.saxpy(n, 1.0, x, y)
        assert ([driver.calls(name) for name in names] - before).tolist() == expected
    assert y.numpy().tolist() == [3] * 1023 + [1]
    with pytest.raises(Trap, match="out of bounds"):
        instance.exports.saxpy(4, 1.0, x, 1 << 31)


@in_child()
def test_a_large_copy_goes_through_pinned_memory(driver):
    buffer = open_device("cuda:0").allocate(6 * MIB)
    sent = np.random.default_rng(0).integers(0, 256, 5 * MIB + 3, np.uint8)
    back = np.zeros_like(sent)
    buffer.write(5, sent.data)
    buffer.read(5, back.data)
    assert (back == sent).all()
    assert (driver.library.stand_in_pinned_bytes(), driver.calls("cuMemAllocHost")) == (2 * sent.size, 1)


@in_child()
def test_a_stage_is_not_filled_again_too_soon_if_a_buffer_is_collected_meanwhile(driver):
    device = open_device("cuda:0")
    buffer, garbage = device.allocate(6 * MIB), [device.allocate(1) for _ in range(3)]
    context, steps = CudaContext.numbered(0), []
    call, finish = context.call, context.finish

    def collect_and_call(function, *args):
        if function == "cuMemcpyHtoDAsync":
            garbage.pop()
            steps.append("copy")
        return call(function, *args)

    def noted_finish(*args):
        steps.append(len(garbage))
        finish(*args)

    with mock.patch.multiple(context, call=collect_and_call, finish=noted_finish):
        buffer.write(0, bytes(6 * MIB))
    # The number of buffers that are left tells a wait after a copy from the next collection's.
    assert [steps[place + 1] for place, step in enumerate(steps) if step == "copy"] == [2, 1, 0]


KERNEL_AND_CALL = """(module
  (import "tensorwasm" "thread_id.x" (func $thread (result i32)))
  (memory 1)
  (func (export "count") (param $at i32)
    (local.set $at (i32.add (local.get $at) (i32.shl (call $thread) (i32.const 2))))
    (i32.store (local.get $at) (i32.add (i32.load (local.get $at)) (i32.const 1))))
  (func (export "seven") (result i32) (i32.const 7)))"""


@in_child()
def test_an_entry_is_assembled_when_it_is_first_used(driver):
    instance = tw.compile(KERNEL_AND_CALL).instantiate("cuda")
    assert driver.calls("cuModuleLoadDataEx") == 0
    loaded, load = [], assembling.load
    with mock.patch.object(assembling, "load", lambda *args: loaded.append(args[1]) or load(*args)):
        assert instance.exports.seven() == instance.exports.seven() == 7
    assert [ptx.count(".entry") for ptx in loaded] == [1]


@in_child()
def test_assembling_does_not_count_towards_a_timeout(driver):
    grows = '(module (memory 1) (func (export "grow") (result i32) (memory.grow (i32.const 1))))'
    instance = tw.compile(grows, timeout=60).instantiate("cuda")
    minutes, load, now = [], assembling.load, time.monotonic
    with (
        mock.patch.object(assembling, "load", lambda *args: minutes.append(2) or load(*args)),
        mock.patch.object(time, "monotonic", lambda: now() + 60 * sum(minutes)),
    ):
        assert instance.exports.grow() == 1
    assert minutes


@in_child()
def test_a_name_in_a_comment_is_not_taken_for_a_call(driver):
    source = """(module (import "env" "on call f,g" (func $h))
      (func (export "f") (param i32) (result i32) (call $h) (local.get 0)))"""
    with pytest.warns(TensorWasmWarning):
        instance = tw.compile(source).instantiate("cuda")
    with pytest.raises(Trap, match="unresolved import"):
        instance.exports.f.map([1])


@in_child()
def test_long_serial_code_is_linked_once_and_then_comes_from_the_cache(driver):
    program = tw.compile(KERNEL_AND_CALL)
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(assembling, "_LONG_SERIAL_CODE", 1):
        os.environ["TENSORWASM_CACHE"] = folder
        for _ in range(2):
            with program.instantiate("cuda") as instance:
                assert instance.exports.seven() == 7
        assert (driver.calls("cuLinkComplete"), driver.calls("cuModuleLoadDataEx")) == (1, 2)
        with pytest.raises(DeviceError, match=r"(?s)INVALID_PTX.*frobnicate"):
            tw.load(program.ptx.replace("st.global", "frobnicate")).instantiate("cuda").exports.seven()


@in_child()
def test_a_launch_goes_to_the_caller_s_stream_and_need_not_wait(driver):
    instance = tw.compile(KERNEL_AND_CALL).instantiate("cuda")
    count, counters = instance.exports.count[1, 4], instance.array(np.zeros(4, np.int32))
    instance.stream = driver.stream("side")
    count(counters)
    assert driver.stream("last") == driver.stream("side")

    instance.blocking = False
    driver.library.stand_in_hold_launches(1)
    count(counters)
    instance.stream = None  # the default stream is made to wait for the other, and the host is not
    assert driver.library.stand_in_kernels_run() == 1
    driver.library.stand_in_hold_launches(0)
    count(counters)
    assert driver.stream("last") == 0
    assert counters.numpy().tolist() == [3] * 4


@pytest.mark.parametrize("wait", ["synchronize", "read", "call", "staged", "close"])
def test_the_trap_of_a_launch_that_did_not_wait_comes_from_the_next_wait(wait, device):
    instance = tw.compile(KERNEL_AND_CALL).instantiate(device)
    count, counters = instance.exports.count[1, 4], instance.array(np.zeros(4, np.int32))
    instance.blocking = False
    count(1 << 30)
    count(counters)
    assert instance.machine.launches_and_waits == (2, 0)
    waits = {"read": counters.numpy, "call": instance.exports.seven, "staged": lambda: count(np.zeros(4, np.int32))}
    with pytest.raises(Trap, match="out of bounds"):
        (waits.get(wait) or getattr(instance, wait))()
    if wait != "close":
        count(counters)
        instance.synchronize()


# The stand-in's own checks can fail.


@in_child(status=-signal.SIGSEGV)
def test_the_host_cannot_read_plain_device_memory(driver):
    buffer = open_device("cuda:0").allocate(4)
    ctypes.string_at(buffer.address, 4)


@in_child(complaint="cuMemAlloc: no context on this thread")
def test_the_stand_in_notices_a_missing_context(driver):
    open_device("cuda:0")
    with pytest.raises(DeviceError, match="INVALID_CONTEXT"):
        cuda_driver.call("cuMemAlloc", 4)


@in_child(complaint="never freed")
def test_the_stand_in_notices_a_leak(driver):
    buffer = open_device("cuda:0").allocate(4)
    buffer._release.detach()


@in_child(complaint="not ordered after the other stream's work")
def test_the_stand_in_notices_a_race_between_streams(driver):
    device = open_device("cuda:0")
    buffer = device.allocate(4)
    device._context.call("cuMemsetD8Async", buffer.address, 0, 4, driver.stream("side"))
