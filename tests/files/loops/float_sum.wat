;; Adding floats is not associative, so this sum stays serial without --fast-math.
;;
;;     for (i = 0; i < n; i++) sum += a[i];
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (result i32)
    (local $i i32) (local $sum f32)
    (loop
      (local.set $sum (f32.add (local.get $sum)
        (f32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2))))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (i32.reinterpret_f32 (local.get $sum))))

;; expected:
;; main$0$call:
;;   loop @0x37: in order, by one team: the f32 sum at offset 0x3c depends on order; --fast-math allows it; at least 297
;;     | induction i
;;     | recurrence f32 @0x3c: add.f32 reduction
;;     | load @0x39 arg1 + 4*i
