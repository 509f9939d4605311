;; Every iteration uses the same array on the stack, so each thread gets a copy of it.
;;
;;     for (i = 0; i < n; i++) { int t[64] = {0}; t[a[i] & 63] = i; b[i] = t[i & 63]; }
;;
;; show: schedule

(module
  (memory 1)
  (global $__stack_pointer (mut i32) (i32.const 65536))
  (func (export "main") (param $n i32) (param $a i32) (param $b i32)
    (local $i i32) (local $t i32)
    (global.set $__stack_pointer (local.tee $t (i32.sub (global.get $__stack_pointer) (i32.const 256))))
    (loop
      (memory.fill (local.get $t) (i32.const 0) (i32.const 256))
      (i32.store
        (i32.add (local.get $t) (i32.shl
          (i32.and (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))) (i32.const 63))
          (i32.const 2)))
        (local.get $i))
      (i32.store (i32.add (local.get $b) (i32.shl (local.get $i) (i32.const 2)))
        (i32.load (i32.add (local.get $t) (i32.shl (i32.and (local.get $i) (i32.const 63)) (i32.const 2)))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (global.set $__stack_pointer (i32.add (local.get $t) (i32.const 256)))))

;; expected:
;; main$0$call:
;;   loop @0x48: grid of 1, a thread each; privatise 256 bytes; at least 4
;;     | induction i
;;     | load @0x55 arg1 + 4*i
;;     | store @0x7a arg2 + 4*i
;;     | assumed absent @0x7a -> @0x55 @0x7a
