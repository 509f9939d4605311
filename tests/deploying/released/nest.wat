;; The kernel of this nest has no bounds checks, and the assembler miscounts the inner loop if it unrolls it.
(module
  (memory (export "memory") 1)
  (func (export "fill") (param $rows i32) (param $first i32) (param $end i32) (param $out i32)
    (local $row i32) (local $i i32) (local $sum i32)
    (loop $each_row
      (local.set $i (local.get $first))
      (local.set $sum (local.get $row))
      (loop $each
        (local.set $sum (i32.xor (i32.mul (local.get $sum) (i32.const 31)) (local.get $i)))
        (br_if $each (i32.lt_s (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $end))))
      (i32.store (i32.add (local.get $out) (i32.shl (local.get $row) (i32.const 2))) (local.get $sum))
      (br_if $each_row (i32.lt_u (local.tee $row (i32.add (local.get $row) (i32.const 1))) (local.get $rows))))))
