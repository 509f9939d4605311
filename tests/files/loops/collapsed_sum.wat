;; Features compose: a collapsed nest may have a reduction.
;;
;;     for (i = 0; i < n; i++) for (j = 0; j < n; j++) sum += *(int *)(table + a[i * n + j]) + j;
;;
;; show: schedule
;; call: main(20, 0, 0) -> 3800

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (param $table i32) (result i32)
    (local $i i32) (local $j i32) (local $sum i32)
    (loop
      (local.set $j (i32.const 0))
      (loop
        (local.set $sum (i32.add (local.get $sum) (i32.add (local.get $j)
          (i32.load (i32.add (local.get $table) (i32.load
            (i32.add (local.get $a) (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $j)) (i32.const 2)))))))))
        (br_if 0 (i32.lt_u (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))

;; expected:
;; main$0$call:
;;   loop @0x64: grid of 2, a thread each; reduce 1; at least 64
;;     | induction i
;;     | recurrence i32 @0x50: add.i32 reduction
;;     | load @0x48 arg1 + 4*arg0*i + 4*j
;;     | load @0x4c arg2 + data0
;;     loop @0x40: grid of 1, a thread each; reduce 1; at least 210
;;       | induction i
;;       | recurrence i32 @0x50: add.i32 reduction
;;       | load @0x48 arg1 + 4*fixed0*arg0 + 4*i
;;       | load @0x4c arg2 + data1
