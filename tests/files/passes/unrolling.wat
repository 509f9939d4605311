;; The inner loop runs three times, so it becomes straight-line code. The outer one stays, though it is short too.
;; passes: make_entries unroll_short_loops
;; call: main(2) -> 1598

(module
  (func (export "main") (param $x i32) (result i32) (local $i i32) (local $k i32)
    (loop
      (local.set $k (i32.const 0))
      (loop
        (local.set $x (i32.add (i32.mul (local.get $x) (i32.const 3)) (local.get $k)))
        (br_if 0 (i32.lt_u (local.tee $k (i32.add (local.get $k) (i32.const 1))) (i32.const 3))))
      (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 2))))
    (local.get $x)))

;; expected:
;; func main$0 -> (i32)
;; b0(%0: i32):
;;   Jump -> b1(i32:0, %0)
;; b1(%1: i32, %2: i32):
;;   %3: i32 = VecMul(i32, 1) %2, i32:3
;;   %4: i32 = VecMul(i32, 1) %3, i32:3
;;   %5: i32 = VecAdd(i32, 1) %4, i32:1
;;   %6: i32 = VecMul(i32, 1) %5, i32:3
;;   %7: i32 = VecAdd(i32, 1) %6, i32:2
;;   %8: i32 = VecAdd(i32, 1) %1, i32:1
;;   %9: pred = Compare(i32, 1, ne) %8, i32:2
;;   Branch %9 -> b1(%8, %7), b2()
;; b2():
;;   Return %7
;;
;; func main$0$call -> ()
;; b0(%0: i32):
;;   %1: i32 = Call(main$0) %0
;;   %2: i64 = Ambient(context)
;;   RawStore(i32, offset=48) %2, %1
;;   Return
;;
;; func main$0$map -> ()
;; b0(%0: i64, %1: i64, %2: i64, %3: i64):
;;   %4: i32 = GridQuery(block_id.x)
;;   %5: i64 = Convert(i64, i32) %4
;;   %6: i32 = GridQuery(thread_id.x)
;;   %7: i64 = Convert(i64, i32) %6
;;   %8: i64 = VecMul(i64, 1) %5, i64:256
;;   %9: i64 = VecAdd(i64, 1) %8, %7
;;   %10: pred = Compare(i64, 1, ge_u) %9, %0
;;   Branch %10 -> b1(), b2()
;; b1():
;;   Return
;; b2():
;;   %11: i64 = VecMul(i64, 1) %9, %2
;;   %12: i64 = VecAdd(i64, 1) %1, %11
;;   %13: i32 = RawLoad(i32) %12
;;   %14: i32 = Call(main$0) %13
;;   %15: i64 = VecMul(i64, 1) %9, i64:4
;;   %16: i64 = VecAdd(i64, 1) %3, %15
;;   RawStore(i32) %16, %14
;;   Return
