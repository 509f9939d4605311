;; The lanes of a warp share each row. The inner loop has its own schedule, for when the outer one runs in order.
;;
;;     for (i = 0; i < n; i++) for (j = 0; j < n; j++) b[i * n + j] = a[j * n + i];
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (param $b i32)
    (local $i i32) (local $j i32)
    (loop
      (local.set $j (i32.const 0))
      (loop
        (i32.store
          (i32.add (local.get $b) (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $j)) (i32.const 2)))
          (i32.load
            (i32.add (local.get $a) (i32.shl (i32.add (i32.mul (local.get $j) (local.get $n)) (local.get $i)) (i32.const 2)))))
        (br_if 0 (i32.lt_u (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))

;; expected:
;; main$0$call:
;;   loop @0x66: grid of 1, a warp each; at least 4
;;     | induction i
;;     | load @0x4f arg1 + 4*arg0*inner0 + 4*i
;;     | store @0x52 arg2 + 4*arg0*i + 4*inner0
;;     | assumed absent @0x52 -> @0x4f @0x52
;;     loop @0x39: grid of 1, a thread each; at least 64
;;       | induction i
;;       | load @0x4f arg1 + 4*arg0*i + 4*fixed0
;;       | store @0x52 arg2 + 4*fixed0*arg0 + 4*i
;;       | assumed absent @0x52 -> @0x4f @0x52
