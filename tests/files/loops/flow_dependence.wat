;; Each iteration reads what the fifth before it wrote.
;;
;;     for (i = 0; i < n; i++) a[i + 5] = a[i] + 1;
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32)
    (local $i i32)
    (loop
      (i32.store offset=20 (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))
        (i32.add (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))) (i32.const 1)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))

;; expected:
;; main$0$call:
;;   loop @0x32: serial: the load at offset 0x3c goes where another iteration stores
;;     | induction i
;;     | load @0x3c arg1 + 4*i
;;     | store @0x42 arg1 + 20 + 4*i
;;     | flow @0x42 -> @0x3c, distance 5 in i
