;; A random number generator is a recurrence with no associative operator.
;;
;;     for (i = 0; i < n; i++) seed = seed * seed + a[i];
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (result i32)
    (local $i i32) (local $seed i32)
    (loop
      (local.set $seed (i32.add (i32.mul (local.get $seed) (local.get $seed))
        (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2))))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $seed)))

;; expected:
;; main$0$call:
;;   loop @0x31: in order, by one team: each iteration needs the i32 at offset 0x3d from the one before; at least 297
;;     | induction i
;;     | recurrence i32 @0x3d: no monoid
;;     | load @0x3a arg1 + 4*i
