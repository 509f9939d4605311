"""What every `Device` must do. These checks run on the simulator, on the stand-in driver and on a real GPU."""

import struct

import numpy as np
import pytest

from tensorwasm.errors import DeviceError, OutOfMemory

from .kernels import KERNELS

ONE = (1, 1, 1)


def words(buffer):
    content = np.full(buffer.size // 4, 0xDEAD, np.uint32)
    buffer.read(0, content.data)
    return content.tolist()


def memory_is_aligned_zeroed_and_copied(device):
    linear, plain = device.allocate(16, linear=True), device.allocate(24)
    assert linear.address % 256 == plain.address % 256 == 0
    assert (words(linear), words(plain)) == ([0] * 4, [0] * 6)
    linear.write(4, np.array([[7, 8, 9]], np.uint32).data)
    linear.write(0, b"\1")
    plain.copy_from(linear, 5)
    plain.copy_from(linear, 7, start=5, to=5)
    linear.zero()
    assert (words(linear), words(plain)) == ([0] * 4, [1, 7, 8, 0, 0, 0])


def lines_that_differ_are_flagged(device):
    now, before = device.allocate(30 * 256, linear=True), device.allocate(28 * 256)
    for offset in (255, 256, 4 * 256 - 1, 9 * 256 + 100, 28 * 256 - 1, 28 * 256):
        now.write(offset, b"\x80")
    assert device.compare(now, 256, before, 256).tolist() == [True]
    assert np.flatnonzero(device.compare(now, 256, before, 27 * 256)).tolist() == [0, 2, 8, 26]
    before.copy_from(now, 4 * 256, start=256)
    assert np.flatnonzero(device.compare(now, 256, before, 27 * 256)).tolist() == [8, 26]
    with pytest.raises(DeviceError, match="outside a buffer"):
        device.compare(now, 0, before, 29 * 256)


def nothing_is_a_legal_size(device):
    empty, other = device.allocate(0, linear=True), device.allocate(4)
    empty.write(0, b"")
    empty.zero()
    empty.prefetch()
    other.copy_from(empty, 0)
    assert (empty.size, words(empty)) == (0, [])


def stray_ranges_and_freed_things_are_refused(device):
    buffer, module = device.allocate(8), device.load(KERNELS)
    for offset in (-1, 5):
        with pytest.raises(DeviceError, match="outside a buffer of 8"):
            buffer.write(offset, b"four")
    with pytest.raises(DeviceError, match="outside a buffer of 4"):
        buffer.copy_from(device.allocate(4), 8)
    with pytest.raises(DeviceError, match="missing"):
        module.launch("missing", ONE, ONE, b"", 0)
    module.free()
    device.close()
    buffer.free()
    with pytest.raises(DeviceError, match="freed"):
        words(buffer)
    with pytest.raises(DeviceError, match="unloaded"):
        module.launch("nothing", ONE, ONE, b"", 0)


def more_than_is_free_is_refused(device):
    with pytest.raises(OutOfMemory, match="cannot allocate"):
        device.allocate(2 * device.free_bytes() + (1 << 40), linear=True)


def a_launch_covers_its_grid(device):
    module, buffer = device.load(KERNELS), device.allocate(4 * 200, linear=True)
    buffer.write(0, np.arange(200, dtype=np.uint32).data)
    buffer.prefetch()
    module.launch("add_one", (3, 1, 1), (64, 1, 1), struct.pack("<Q", buffer.address), 0)
    module.launch("nothing", ONE, ONE, b"", 0)
    assert words(buffer) == [i + (i < 192) for i in range(200)]


def queued_launches_run_in_order(device):
    module, buffer, head = device.load(KERNELS), device.allocate(16), np.zeros(8, np.uint8)
    for total in (3, 6):
        for threads in (1, 2, 4):
            module.queue("add_one", ONE, (threads, 1, 1), struct.pack("<Q", buffer.address), 0)
        module.wait(buffer, head.data)
        assert head.view(np.uint32).tolist() == [total, total * 2 // 3]
    with pytest.raises(DeviceError, match="outside a buffer of 16"):
        module.wait(buffer, memoryview(bytearray(17)))


def shared_memory_can_pass_48_kib(device):
    module, out = device.load(KERNELS), device.allocate(4)
    for size in (1 << 10, 60 << 10, 50 << 10, 64 << 10):
        module.launch("through_shared", ONE, ONE, struct.pack("<IxxxxQ", size - 4, out.address), size)
        assert words(out) == [size - 4]


CHECKS = [
    memory_is_aligned_zeroed_and_copied,
    lines_that_differ_are_flagged,
    nothing_is_a_legal_size,
    stray_ranges_and_freed_things_are_refused,
    more_than_is_free_is_refused,
    a_launch_covers_its_grid,
    queued_launches_run_in_order,
    shared_memory_can_pass_48_kib,
]
