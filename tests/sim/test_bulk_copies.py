"""Bulk tensor copies: where each byte goes, and what is refused."""

import numpy as np
import pytest

from tensorwasm.sim import Fault, Simulator

from .harness import Mapped, launch, module_text
from .hopper import SHARED, swizzle

ACQUIRE = "fence.proxy.tensormap::generic.acquire.sys [%rd0], 128;"
LOAD = """mbarrier.init.shared.b64 [s+8192], 1;
mbarrier.arrive.expect_tx.shared.b64 _, [s+8192], {size};
cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes [%r1], [%rd0, {corner}], [s+8192];
again: mbarrier.try_wait.parity.shared.b64 %p0, [s+8192], 0; @!%p0 bra again;
next: ld.shared.u32 %r2, [%r1]; st.global.u32 [%rd1], %r2; {step}"""
STORE = """next: ld.global.u32 %r2, [%rd1]; st.shared.u32 [%r1], %r2; {step}
fence.proxy.async;
cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group [%rd0, {corner}], [s];
cp.async.bulk.commit_group;
cp.async.bulk.wait_group 0;"""


def copy(template, tensor, corner, image, edit=("", ""), profile=False):
    step = "add.u32 %r1, %r1, 4; add.u64 %rd1, %rd1, 4; setp.lt.u32 %p1, %r1, %r3; @%p1 bra next;"
    coordinates = "{" + ", ".join(map(str, corner[::-1])) + "}"
    body = template.format(size=image.nbytes, rank=len(corner), corner=coordinates, step=step)
    text = module_text(
        f"mov.u32 %r1, s; add.u32 %r3, %r1, {image.nbytes}; prefetch.tensormap [%rd0];\n{body}",
        arrays=2,
        top=SHARED,
        target="sm_90",
    )
    if tensor.in_memory:
        text = text.replace("prefetch", f"{ACQUIRE} prefetch")
    else:
        text = text.replace(".param .u64 p0", ".param .align 64 .b8 p0[128]")
        text = text.replace("ld.param.u64 %rd0, [p0];", "mov.b64 %rd0, p0; cvta.param.u64 %rd0, %rd0;")
    assert edit[0] in text
    sim = Simulator(profile=profile)
    return launch(sim, sim.load(text.replace(*edit)), "k", [tensor, image], shared=8200)


def test_the_profile_counts_the_part_of_a_box_that_is_inside_the_tensor():
    tensor, image = Mapped(np.zeros((8, 64), np.uint32), (4, 16)), np.zeros((4, 16), np.uint32)
    load, store = (copy(template, tensor, (6, 56), image, profile=True).work for template in (LOAD, STORE))
    assert (load.bulk_bytes, load.sectors_read) == (store.bulk_bytes, store.sectors_written) == (2 * 32, 2)


def numbered(shape, dtype):
    return np.random.default_rng(0).integers(1, 256, shape).astype(dtype)


def window(corner, box):
    """Into an array that has been padded by 64."""
    return tuple(slice(64 + start, 64 + start + side) for start, side in zip(corner, box, strict=True))


@pytest.mark.parametrize(
    ("shape", "dtype", "box", "width", "corner", "columns"),
    [
        ((40, 128), np.uint16, (16, 64), 128, (3, 8), 128),
        ((40, 128), np.uint16, (16, 64), 128, (30, 96), 101),
        ((40, 64), np.uint8, (16, 64), 64, (-5, -16), 41),
        ((40, 16), np.uint32, (24, 8), 32, (20, 12), 16),
        ((3, 5, 8), np.uint64, (2, 4, 6), 0, (2, -1, 4), 7),
        ((48,), np.uint32, (32,), 0, (24,), 47),
    ],
)
@pytest.mark.parametrize("in_memory", [False, True], ids=["parameter", "global"])
def test_a_load_swizzles_and_fills_with_zeros(shape, dtype, box, width, corner, columns, in_memory):
    array, image = numbered(shape, dtype), np.zeros(box, dtype)
    assert copy(LOAD, Mapped(array, box, width, columns, in_memory), corner, image).races == ()
    expected = np.pad(array[..., :columns], 64)[window(corner, box)].copy()
    np.testing.assert_array_equal(image.view(np.uint8).ravel(), swizzle(expected.view(np.uint8).ravel(), width))


@pytest.mark.parametrize(("box", "width"), [((16, 64), 128), ((16, 32), 64), ((16, 16), 32), ((16, 24), 0)])
def test_a_store_is_clipped_to_whole_chunks(box, width):
    array, tile, corner = np.zeros((20, 48), np.uint16), numbered(box, np.uint16), (9, 32)
    image = swizzle(tile.view(np.uint8).ravel(), width)
    assert copy(STORE, Mapped(array, box, width, columns=35), corner, image).races == ()
    expected = np.zeros_like(array)
    expected[9:, 32:40] = tile[:11, :8]
    np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize(
    ("template", "corner", "edit", "message"),
    [
        (LOAD, (0, 1), ("", ""), "multiple of 16 bytes"),
        (STORE, (-1, 0), ("", ""), "not negative"),
        (LOAD, (0, 0), ("bytes [%r1]", "bytes [%r1+64]"), "multiple of 128"),
        (LOAD, (0, 0), ("bytes [%r1]", "bytes [%r1+8064]"), "outside the block's shared memory"),
        (LOAD, (0, 0), ("[%rd0, ", "[%rd1, "), "no tensor map of rank 2"),
        (LOAD, (0, 0, 0), ("", ""), "no tensor map of rank 3"),
        (LOAD, (0, 0), ("prefetch", "add.u64 %rd0, %rd0, 16; prefetch"), "multiple of 64"),
        (LOAD, (0, 0), ("prefetch", "add.u64 %rd0, %rd0, 64; prefetch"), "in no allocation"),
        (LOAD, (0, 0), ("cvta.param.u64 %rd0, %rd0;", ""), "in no allocation"),
        (LOAD, (0, 0), ("again:", "ret; again:"), "ended without waiting"),
        (STORE, (0, 0), ("wait_group 0", "wait_group 1"), "ended without waiting"),
    ],
)
def test_faults(template, corner, edit, message):
    with pytest.raises(Fault, match=message):
        copy(template, Mapped(numbered((8, 8), np.uint32), (8, 8)), corner, np.zeros(64, np.uint32), edit)


@pytest.mark.parametrize("template", [LOAD, STORE], ids=["load", "store"])
@pytest.mark.parametrize("instead", ["", ACQUIRE.replace("%rd0", "%rd1")], ids=["none", "another"])
def test_a_map_in_memory_must_be_acquired(template, instead):
    tensor = Mapped(numbered((8, 8), np.uint32), (8, 8), in_memory=True)
    with pytest.raises(Fault, match=r"no fence\.proxy\.tensormap"):
        copy(template, tensor, (0, 0), np.zeros(64, np.uint32), (ACQUIRE, instead))


def test_a_map_cannot_reach_past_its_allocation():
    class TooTall(Mapped):
        def encode(self, address):
            return Mapped(np.zeros((9, 8), np.uint32), self.box).encode(address)

    with pytest.raises(Fault, match="in no allocation"):
        copy(LOAD, TooTall(numbered((8, 8), np.uint32), (8, 8)), (1, 0), np.zeros(64, np.uint32))
