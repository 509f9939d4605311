"""One small library that the tests of hosted instances share, so that its nests are compiled once."""

import numpy as np
import pytest

import tensorwasm as tw

PAGE = 4096
DATA, WORDS = 65536, 16 * 1024  # sixteen pages of the module's own

LIBRARY = """(module
  (import "env" "host" (func $host (param i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (memory (export "memory") 4)
  (global $step (export "step") (mut i32) (i32.const 1))
  ;; to[i] = from[i] + step
  (func $add (export "add") (param $n i32) (param $from i32) (param $to i32) (local $i i32)
    (loop $each
      (i32.store (i32.add (local.get $to) (i32.shl (local.get $i) (i32.const 2)))
        (i32.add (global.get $step) (i32.load (i32.add (local.get $from) (i32.shl (local.get $i) (i32.const 2))))))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  ;; x[i] = 1000 / x[i]
  (func (export "divide") (param $n i32) (param $x i32) (local $i i32) (local $at i32)
    (loop $each
      (i32.store (local.tee $at (i32.add (local.get $x) (i32.shl (local.get $i) (i32.const 2))))
        (i32.div_u (i32.const 1000) (i32.load (local.get $at))))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  (func (export "add around the host") (param $n i32) (param $x i32)
    (call $add (local.get $n) (local.get $x) (local.get $x))
    (call $host (local.get $x))
    (call $add (local.get $n) (local.get $x) (local.get $x)))
  (func (export "poke") (param i32 i32) (i32.store (local.get 0) (local.get 1)))
  (func (export "peek") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "random") (param i32 i32) (drop (call $random (local.get 0) (local.get 1))))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0))))"""

shares_compiles = pytest.mark.usefixtures("shared_cache")


def library(device, host=lambda _: None, **options):
    """The words at DATA count up from 1."""
    instance = tw.instantiate(LIBRARY, device, {"env": {"host": host}}, offload="always", **options)
    instance.memory.write(DATA, counting())
    return instance


def counting(start=1):
    return np.arange(start, start + WORDS, dtype=np.int32)


def words(instance, address=DATA):
    return np.frombuffer(instance.memory.read(address, 4 * WORDS), np.int32)


def device_runs(instance):
    return sum(nest["device_runs"] for nest in instance.report()["nests"])
