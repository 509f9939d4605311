;; The recurrence is a monoid, but the store uses its partial values. That is a scan, which stays serial.
;;
;;     for (i = 0; i < n; i++) b[i] = sum += a[i];
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (param $b i32)
    (local $i i32) (local $sum i32)
    (loop
      (local.set $sum (i32.add (local.get $sum) (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2))))))
      (i32.store (i32.add (local.get $b) (i32.shl (local.get $i) (i32.const 2))) (local.get $sum))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))

;; expected:
;; main$0$call:
;;   loop @0x35: grid of 1, a thread each; with a scan; reduce 1; at least 64, if that pays
;;     | induction i
;;     | recurrence i32 @0x35: last reduction
;;     | load @0x37 arg1 + 4*i
;;     | load @0x37 arg1 + 4*i
;;     | store @0x47 arg2 + 4*i
;;     | assumed absent @0x47 -> @0x37 @0x37 @0x47
