;; out = max(x * transpose(weights), 0), with x (m x k) and weights (n x k) in f16 and out (m x n) in f32.
;; An ordinary call: the matmul runs on the tensor cores at any size, and the loop after it is parallelised.
;;
;;   tensorwasm compare wat_samples/dense_layer.wat dense 37 50 70 f16:37x70 f16:50x70 f32:37x50:zeros
(module
  ;; (m, n, k, a, lda, b, ldb, c, ldc, accumulate). "nt" says that B is stored transposed.
  (import "tensorwasm" "matmul.f16.f32.nt" (func $matmul (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (memory (export "memory") 1)

  (func $dense (export "dense")
    (param $m i32) (param $n i32) (param $k i32) (param $x i32) (param $weights i32) (param $out i32)
    (local $left i32)
    (call $matmul (local.get $m) (local.get $n) (local.get $k)
      (local.get $x) (local.get $k)
      (local.get $weights) (local.get $k)
      (local.get $out) (local.get $n)
      (i32.const 0))

    (local.set $left (i32.mul (local.get $m) (local.get $n)))
    (block $done
      (loop $relu
        (br_if $done (i32.eqz (local.get $left)))
        (f32.store (local.get $out) (f32.max (f32.load (local.get $out)) (f32.const 0)))
        (local.set $out (i32.add (local.get $out) (i32.const 4)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $relu)))))
