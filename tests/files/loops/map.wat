;; No edge is certain. Those from the store are assumed absent, and tested at run time.
;;
;;     for (i = 0; i < n; i++) b[i] = a[i] + i;
;;
;; show: schedule
;; call: main(100, 0, 1000) -> 99
;; call: main(100, 996, 1000) -> 4950
;; call: main(100, 0, 65200) -> trap: out of bounds memory access

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $a i32) (param $b i32) (result i32)
    (local $i i32)
    (loop
      (i32.store (i32.add (local.get $b) (i32.shl (local.get $i) (i32.const 2)))
        (i32.add (i32.load (i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))) (local.get $i)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (i32.load offset=396 (local.get $b))))

;; expected:
;; main$0$call:
;;   loop @0x34: grid of 1, a thread each; at least 64
;;     | induction i
;;     | load @0x3e arg1 + 4*i
;;     | store @0x44 arg2 + 4*i
;;     | assumed absent @0x44 -> @0x3e @0x44
