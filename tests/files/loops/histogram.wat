;; Two iterations may update one bin. Nothing else sees a bin's value, so the updates become atomic.
;;
;;     for (i = 0; i < n; i++) bins[bytes[i]]++;
;;
;; show: schedule
;; call: main(100, 0, 1000) -> 100

(module
  (memory 1)
  (func (export "main") (param $n i32) (param $bytes i32) (param $bins i32) (result i32)
    (local $i i32) (local $bin i32)
    (loop
      (local.set $bin (i32.add (local.get $bins)
        (i32.shl (i32.load8_u (i32.add (local.get $bytes) (local.get $i))) (i32.const 2))))
      (i32.store (local.get $bin) (i32.add (i32.load (local.get $bin)) (i32.const 1)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (i32.load (local.get $bins))))

;; expected:
;; main$0$call:
;;   loop @0x34: grid of 1, a thread each; histogram; at least 64
;;     | induction i
;;     | load @0x35 arg1 + i
;;     | update @0x48 arg2 + 4*data0
;;     | assumed absent @0x48 -> @0x35 @0x48
