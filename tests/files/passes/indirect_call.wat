;; An indirect call becomes a search among direct calls of the functions that have its type.
;; passes: dispatch_indirect_calls simplify_all
;; call: main(1) -> 2
;; call: main(2) -> trap: indirect call type mismatch

(module
  (table funcref (elem $one $two $other))
  (func $one (result i32) (i32.const 1))
  (func $two (result i32) (i32.const 2))
  (func $other)
  (func (export "main") (param $slot i32) (result i32) (call_indirect (result i32) (local.get $slot))))

;; expected:
;; func one$0 -> (i32)
;; b0():
;;   Return i32:1
;;
;; func two$1 -> (i32)
;; b0():
;;   Return i32:2
;;
;; func other$2 -> ()
;; b0():
;;   Return
;;
;; func main$3 -> (i32)
;; b0(%0: i32):
;;   %1: i32 = Call($call_indirect0) i32:80, %0
;;   Return %1
;;
;; func $call_indirect0 -> (i32)
;; b0(%0: i32, %1: i32):
;;   %2: i32 = TableOp(size)
;;   %3: pred = Compare(i32, 1, ge_u) %1, %2
;;   TrapIf("undefined element", sited=true) %3, %0
;;   %4: i32 = TableOp(get) %1
;;   %5: pred = Compare(i32, 1, eq) %4, i32:0
;;   TrapIf("uninitialized element", sited=true) %5, %0
;;   %6: pred = Compare(i32, 1, lt_u) %4, i32:2
;;   Branch %6 -> b1(), b2()
;; b1():
;;   %7: pred = Compare(i32, 1, ne) %4, i32:1
;;   TrapIf("indirect call type mismatch", sited=true) %7, %0
;;   %8: i32 = Call(one$0, tail=true)
;;   Return %8
;; b2():
;;   %9: pred = Compare(i32, 1, ne) %4, i32:2
;;   TrapIf("indirect call type mismatch", sited=true) %9, %0
;;   %10: i32 = Call(two$1, tail=true)
;;   Return %10
