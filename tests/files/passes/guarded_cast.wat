;; LLVM branches round a cast that could trap. The test rules the trap out, so the branch becomes a select.
;; passes: select_guarded_casts
;; call: main(-7.5) -> -7
;; call: main(3e9) -> -2147483648

(module
  (func (export "main") (param $x f32) (result i32)
    (if (result i32) (f32.lt (f32.abs (local.get $x)) (f32.const 0x1p31))
      (then (i32.trunc_f32_s (local.get $x)))
      (else (i32.const 0x80000000)))))

;; expected:
;; func main$0 -> (i32)
;; b0(%0: f32):
;;   %1: f32 = Unary(f32, 1, abs) %0
;;   %2: pred = Compare(f32, 1, lt) %1, f32:0x4f000000
;;   %3: i32 = Convert(i32, f32, signed=true) %0
;;   %4: i32 = Select(i32) %2, %3, i32:-2147483648
;;   Return %4
