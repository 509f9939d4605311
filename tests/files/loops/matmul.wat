;; The sum over k, inside two parallel loops, is a matmul.
;;
;;     for (i = 0; i < n; i++) for (j = 0; j < n; j++) {
;;       for (sum = k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
;;       c[i * n + j] = sum;
;;     }
;;
;; show: schedule

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (param $b i32) (param $c i32)
    (local $i i32) (local $j i32) (local $k i32) (local $sum i32)
    (loop
      (local.set $j (i32.const 0))
      (loop
        (local.set $sum (i32.const 0))
        (local.set $k (i32.const 0))
        (loop
          (local.set $sum (i32.add (local.get $sum) (i32.mul
            (i32.load8_s (i32.add (local.get $a) (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $k))))
            (i32.load8_s (i32.add (local.get $b) (i32.add (i32.mul (local.get $k) (local.get $n)) (local.get $j)))))))
          (br_if 0 (i32.lt_u (local.tee $k (i32.add (local.get $k) (i32.const 1))) (local.get $n))))
        (i32.store
          (i32.add (local.get $c) (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $j)) (i32.const 2)))
          (local.get $sum))
        (br_if 0 (i32.lt_u (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))

;; expected:
;; main$0$call:
;;   loop @0x91: grid of 2, a warp each; matmul i8; at least 64
;;     | induction i
;;     | load @0x4b arg1 + inner0 + arg0*i
;;     | load @0x59 arg2 + j + arg0*inner0
;;     | store @0x7d arg3 + 4*arg0*i + 4*j
;;     | assumed absent @0x7d -> @0x4b @0x59 @0x7d
;;     loop @0x76: a level of the grid around it
;;       loop @0x46: grid of 1, a thread each; reduce 1; at least 64
;;         | induction i
;;         | recurrence i32 @0x5d: add.i32 reduction
;;         | load @0x4b arg1 + i + fixed0*arg0
;;         | load @0x59 arg2 + fixed1 + arg0*i
