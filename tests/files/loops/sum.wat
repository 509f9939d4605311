;; The only recurrence is a monoid, so it is a reduction.
;;
;;     for (i = 0; i < n; i++) sum += a[i] ^ i;
;;
;; show: schedule
;; call: main(100, 0) -> 4950

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (result i32)
    (local $i i32) (local $sum i32)
    (loop
      (local.set $sum (i32.add (local.get $sum)
        (i32.xor (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))) (local.get $i))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))

;; expected:
;; main$0$call:
;;   loop @0x35: grid of 1, a thread each; reduce 1; at least 64
;;     | induction i
;;     | recurrence i32 @0x3d: add.i32 reduction
;;     | load @0x37 arg1 + 4*i
