;; A whole WASI program. It counts the primes below 100,000 by trial division, and prints the count.
;;
;;   tensorwasm compare --exec --offload always wat_samples/primes.wat
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)

  (func $is_prime (param $n i32) (result i32) (local $divisor i32)
    (local.set $divisor (i32.const 2))
    (loop $divisors
      (if (i32.gt_u (i32.mul (local.get $divisor) (local.get $divisor)) (local.get $n)) (then (return (i32.const 1))))
      (if (i32.eqz (i32.rem_u (local.get $n) (local.get $divisor))) (then (return (i32.const 0))))
      (local.set $divisor (i32.add (local.get $divisor) (i32.const 1)))
      (br $divisors))
    (unreachable))

  ;; The digits go backwards from address 31, and the one buffer of the write is described at address 0.
  (func $print (param $number i32) (local $at i32)
    (i32.store8 (local.tee $at (i32.const 31)) (i32.const 10))
    (loop $digits
      (i32.store8
        (local.tee $at (i32.sub (local.get $at) (i32.const 1)))
        (i32.add (i32.const 48) (i32.rem_u (local.get $number) (i32.const 10))))
      (br_if $digits (local.tee $number (i32.div_u (local.get $number) (i32.const 10)))))
    (i32.store (i32.const 0) (local.get $at))
    (i32.store (i32.const 4) (i32.sub (i32.const 32) (local.get $at)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))

  (func (export "_start") (local $n i32) (local $count i32)
    (local.set $n (i32.const 2))
    (loop $numbers
      (local.set $count (i32.add (local.get $count) (call $is_prime (local.get $n))))
      (br_if $numbers (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 100000))))
    (call $print (local.get $count))))
