;; One comparison chooses both carried values, so together they are an argmax reduction.
;;
;;     for (i = 0; i < n; i++) if ((x = a[i] + i % 37) > best) where = i, best = x;
;;
;; show: schedule
;; call: main(100, 0) -> 36

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (result i32)
    (local $i i32) (local $x i32) (local $best i32) (local $where i32)
    (loop
      (local.set $x (i32.add (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2))))
        (i32.rem_u (local.get $i) (i32.const 37))))
      (local.set $where (select (local.get $i) (local.get $where) (i32.gt_s (local.get $x) (local.get $best))))
      (local.set $best (select (local.get $x) (local.get $best) (i32.gt_s (local.get $x) (local.get $best))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $where)))

;; expected:
;; main$0$call:
;;   loop @0x33: grid of 1, a thread each; reduce 1; at least 64
;;     | induction i
;;     | recurrence i32 @0x55: argmax reduction
;;     | recurrence i32 @0x49: argmax reduction
;;     | load @0x35 arg1 + 4*i
