(module
  (import "tensorwasm" "thread_id.x" (func $thread (result i32)))
  (import "tensorwasm" "matmul.f32.f32.nn" (func $matmul (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (global $gain (export "gain") (mut f32) (f32.const 0))
  (data (i32.const 16) "\2a")
  (func $start (global.set $gain (f32.const 2)))
  (start $start)
  (func $scale (export "scale") (param f32) (result f32) (f32.mul (local.get 0) (global.get $gain)))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "sum") (param $n i32) (param $x i32) (result i32) (local $i i32) (local $sum i32)
    (loop $each
      (local.set $sum
        (i32.add (local.get $sum) (i32.load (i32.add (local.get $x) (i32.shl (local.get $i) (i32.const 2))))))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (i32.add (local.get $sum) (i32.load8_u (i32.const 16))))
  (func (export "square") (param $n i32) (param $a i32) (param $c i32)
    (call $matmul (local.get $n) (local.get $n) (local.get $n)
      (local.get $a) (local.get $n) (local.get $a) (local.get $n) (local.get $c) (local.get $n) (i32.const 0)))
  ;; Its proven entry has no bounds check, and the assembler deletes the loop that stands in for one.
  (func (export "mark") (param $index i32) (param $n i32) (param $out i32) (local $i i32)
    (local.set $i (i32.load (i32.add (local.get $index) (i32.shl (call $thread) (i32.const 2)))))
    (loop (br_if 0 (i32.ge_u (local.get $i) (local.get $n))))
    (i32.store (i32.add (local.get $out) (i32.shl (local.get $i) (i32.const 2))) (i32.const 1))))
