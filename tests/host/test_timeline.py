"""What `stats` and `timeline` say of a run's copies, waits and time."""

import numpy as np
import pytest

import tensorwasm as tw

MODULE = """(module
  (import "tensorwasm" "thread_id.x" (func $id (result i32)))
  (memory (export "memory") 1)
  (func (export "double") (param $n i32) (param $x i32) (local $i i32) (local $at i32)
    (loop $next
      (local.set $at (i32.add (local.get $x) (i32.shl (local.get $i) (i32.const 2))))
      (i32.store (local.get $at) (i32.shl (i32.load (local.get $at)) (i32.const 1)))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  (func (export "number") (param $x i32)
    (i32.store (i32.add (local.get $x) (i32.shl (call $id) (i32.const 2))) (call $id)))
  (func (export "negate") (param f32) (result f32) (f32.neg (local.get 0))))"""
COUNT = 1 << 16
BYTES = 4 * COUNT


@pytest.fixture(scope="module")
def program():
    return tw.compile(MODULE)


def seconds_of(timeline, kind):
    return sum(event.seconds for event in timeline.events if event.kind == kind)


def test_resident_arrays_are_not_copied_and_later_reads_are_no_part_of_the_run(program):
    instance = program.instantiate("sim", profile=True)
    x = instance.array(np.ones(COUNT, np.int32))
    instance.exports.double(COUNT, x)
    assert (x.numpy() == 2).all()
    stats, timeline = instance.stats, instance.timeline
    assert (stats.waits, stats.bytes_to_device, stats.bytes_to_host) == (1, 0, 0)
    assert timeline.is_estimated and stats.estimated_seconds == pytest.approx(timeline.seconds)
    loop, wait = timeline.events
    assert (loop.kind, wait.kind) == ("kernel", "wait")
    assert program.manifest.declarations.function_at(loop.offset) == "double" and wait.offset is None
    assert loop.name in program.ptx and loop.launch.instructions == stats.instructions


def test_arguments_that_are_copied_count_with_their_time(program):
    instance = program.instantiate("sim", profile=True)
    instance.exports.double(COUNT, np.ones(COUNT, np.int32))
    stats, timeline = instance.stats, instance.timeline
    assert BYTES <= stats.bytes_to_device < 1.2 * BYTES and BYTES <= stats.bytes_to_host < 1.2 * BYTES
    assert seconds_of(timeline, "upload") > 3 * seconds_of(timeline, "kernel") / stats.launches
    assert stats.estimated_seconds == pytest.approx(timeline.seconds)


def test_launches_and_maps_are_counted_without_a_profile(program):
    instance = program.instantiate("sim")
    instance.exports.number[1, 64](instance.array(np.zeros(64, np.int32)))
    assert (instance.stats.waits, instance.stats.bytes_to_device, instance.stats.estimated_seconds) == (1, 0, None)
    instance.exports.negate.map(np.ones(COUNT, np.float32))
    assert (instance.stats.bytes_to_device, instance.stats.bytes_to_host, instance.timeline) == (BYTES, BYTES, None)


def test_a_hosted_timeline_grows_and_its_stats_are_of_the_last_run():
    with tw.instantiate(MODULE, "sim", offload="always", profile=True) as instance:
        assert instance.timeline.events == []
        instance.exports.double(COUNT, np.ones(COUNT, np.int32))
        assert instance.stats.bytes_to_device >= BYTES and instance.stats.bytes_to_host >= BYTES
        before = instance.timeline.seconds
        assert before >= instance.stats.estimated_seconds > 0
        instance.exports.double(COUNT, np.ones(COUNT, np.int32))
        assert instance.stats.estimated_seconds == pytest.approx(instance.timeline.seconds - before)
        instance.exports.negate.map(np.ones(COUNT, np.float32))
        assert instance.stats.bytes_to_device >= BYTES and instance.stats.global_sectors >= 2 * BYTES // 32
