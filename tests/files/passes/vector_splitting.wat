;; A vector that is only put together from scalars and taken apart again is split into scalars.
;; passes: split_vectors simplify_all
;; call: main(3, 4) -> 24

(module
  (func (export "main") (param $x i32) (param $y i32) (result i32)
    (i32x4.extract_lane 1
      (i32x4.add (i32x4.replace_lane 1 (i32x4.splat (local.get $x)) (local.get $y)) (v128.const i32x4 10 20 30 40)))))

;; expected:
;; func main$0 -> (i32)
;; b0(%0: i32, %1: i32):
;;   %2: i32 = VecAdd(i32, 1) %1, i32:20
;;   Return %2
