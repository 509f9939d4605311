;; A warp could not test the gather, so both loops become part of the grid.
;;
;;     for (i = 0; i < n; i++) for (j = 0; j < n; j++) b[i * n + j] = *(int *)(table + a[i * n + j]);
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (param $b i32) (param $table i32)
    (local $i i32) (local $j i32)
    (loop
      (local.set $j (i32.const 0))
      (loop
        (i32.store
          (i32.add (local.get $b) (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $j)) (i32.const 2)))
          (i32.load (i32.add (local.get $table) (i32.load
            (i32.add (local.get $a) (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $j)) (i32.const 2)))))))
        (br_if 0 (i32.lt_u (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))

;; expected:
;; main$0$call:
;;   loop @0x6d: grid of 2, a thread each; at least 64
;;     | induction i
;;     | load @0x52 arg1 + 4*arg0*i + 4*j
;;     | load @0x56 arg3 + data0
;;     | store @0x59 arg2 + 4*arg0*i + 4*j
;;     | assumed absent @0x59 -> @0x52 @0x56 @0x59
;;     loop @0x3a: grid of 1, a thread each; at least 210
;;       | induction i
;;       | load @0x52 arg1 + 4*fixed0*arg0 + 4*i
;;       | load @0x56 arg3 + data1
;;       | store @0x59 arg2 + 4*fixed0*arg0 + 4*i
;;       | assumed absent @0x59 -> @0x52 @0x56 @0x59
