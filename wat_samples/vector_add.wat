;; out[i] = a[i] + b[i] for n floats, as a C compiler would vectorise it.
;;
;; This is ordinary sequential Wasm. TensorWasm gives each iteration of the first loop a GPU thread of its own, once a
;; run-time test has shown that the arrays are in bounds and that no iteration touches another's data.
;;
;;   tensorwasm compare wat_samples/vector_add.wat add 1003 f32:1003 f32:1003 f32:1003:zeros
(module
  (memory (export "memory") 1)

  (func $add (export "add") (param $n i32) (param $a i32) (param $b i32) (param $out i32)
    (local $at i32) (local $end i32)

    ;; Four floats at a time: two LoadUnified, a VecAdd and a StoreUnified.
    (local.set $end (i32.shl (i32.and (local.get $n) (i32.const -4)) (i32.const 2)))
    (block $done
      (loop $vectors
        (br_if $done (i32.ge_u (local.get $at) (local.get $end)))
        (v128.store (i32.add (local.get $out) (local.get $at))
          (f32x4.add
            (v128.load (i32.add (local.get $a) (local.get $at)))
            (v128.load (i32.add (local.get $b) (local.get $at)))))
        (local.set $at (i32.add (local.get $at) (i32.const 16)))
        (br $vectors)))

    ;; The last n % 4, one by one.
    (local.set $end (i32.shl (local.get $n) (i32.const 2)))
    (block $done
      (loop $remainder
        (br_if $done (i32.ge_u (local.get $at) (local.get $end)))
        (f32.store (i32.add (local.get $out) (local.get $at))
          (f32.add
            (f32.load (i32.add (local.get $a) (local.get $at)))
            (f32.load (i32.add (local.get $b) (local.get $at)))))
        (local.set $at (i32.add (local.get $at) (i32.const 4)))
        (br $remainder)))))
