;; Each iteration overwrites what the one before it read.
;;
;;     for (i = 0; i < n; i++) a[i] = a[i + 1] + 1;
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32)
    (local $i i32)
    (loop
      (i32.store (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))
        (i32.add (i32.load offset=4 (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))) (i32.const 1)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))

;; expected:
;; main$0$call:
;;   loop @0x32: grid of 1, a thread each; with a snapshot; at least 64, if that pays
;;     | induction i
;;     | load @0x3c arg1 + 4 + 4*i
;;     | store @0x42 arg1 + 4*i
;;     | anti @0x42 -> @0x3c, distance 1 in i
