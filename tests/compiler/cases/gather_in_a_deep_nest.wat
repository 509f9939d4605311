;; thread order 31
;; call 0 0x9 0x1 0x0 0x1 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x9 0x0 0x3 0x0 0x1000 0x9000 0x1ffdd 0x19000 0xc00
;; call 0 0x0 0x0 0x1 0x4 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x0 0x28 0x3 0x2c 0x1000 0x9000 0x19000 0x19000 0x18fec
;; call 0 0x21 0x8 0xc 0x22 0x1000 0x9000 0x11000 0x19000 0xfffffffc
;; call 0 0x0 0x1 0x0 0x0 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x21 0x28 0xc 0x29 0x1000 0x9000 0x11000 0x1eae4 0xc00
;; call 0 0x21 0xd 0xc 0x22 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x14 0x8 0x1 0x15 0x1000 0x9001 0x11000 0x19000 0xc00
;; call 0 0x0 0xd 0x0 0xe 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x21 0x1 0xc 0x22 0x1000 0x9000 0x11001 0x19000 0xc00
;; call 0 0x4 0x5 0x1 0x4 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x9 0x8 0x9 0x8 0x1000 0x9000 0x11000 0x19000 0xc00
;; call 0 0x5 0x28 0x1 0x28 0x1000 0x9000 0x11000 0x19000 0xc00
(module
(memory i32 2 2)
(global $__stack_pointer (mut i32) (i32.const 2048))
(func $helper (param $x f32) (param $y f32) (result f32) (local $frame i32)
(global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 32))))
(f32.store (local.get $frame) (local.get $x)) 
(if (i32.eq (i32.and (i32.reinterpret_f32 (local.get $y)) (i32.const 1)) (i32.const 0)) (then (f32.store offset=16 (local.get $frame) (local.get $y))))
(f32.add (f32.load (local.get $frame)) (local.get $y))
(global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 32))))
(func (export "main") (param $n i32) (param $m i32) (param $k i32) (param $s i32) (param $a i32) (param $b i32) (param $c i32) (param $d i32) (param $cell i32) (result i32) (local $v0 f32) (local $v1 f32) (local $v2 i32) (local $v3 i32) (local $v4 i32) (local $v5 i32) (local $v6 i32)
(local.set $v0 (f32.load (i32.const 64))) (local.set $v1 (f32.load (i32.const 64)))
(block $out
(block $exit3 (local.set $v3 (local.get $n)) (if (i32.gt_s (local.get $v3) (i32.add (i32.const 0) (i32.const 0))) (then (loop (drop (local.tee $v3 (i32.add (local.get $v3) (i32.const -1))))
(br_if $exit3 (i32.eq (i32.and (i32.reinterpret_f32 (f32.load 0 offset=0 (i32.add (local.get $b) (i32.mul (i32.add (local.get $v3) (i32.const 0)) (i32.const 4))))) (i32.const 15)) (i32.const 5)))
(local.set $v4 (i32.and (i32.reinterpret_f32 (f32.load 0 offset=0 (i32.add (local.get $b) (i32.mul (i32.add (local.get $v3) (i32.const -1)) (i32.const 4))))) (i32.const 15)))(block $exit5 (local.set $v5 (i32.add (i32.const 0) (i32.const 0))) (if (i32.lt_s (local.get $v5) (local.get $v4)) (then (loop
(block $exit6 (local.set $v6 (i32.add (i32.const 1) (i32.const 0))) (block (loop (br_if 1 (i32.ge_s (local.get $v6) (local.get $k)))
(if (i32.lt_s (local.get $v6) (local.get $v3)) (then (local.set $v2 (local.get $v6))))
(drop (local.tee $v6 (i32.add (local.get $v6) (i32.const 1)))) (br 0))))
(f32.store (i32.add (local.get $c) (i32.mul (i32.add (i32.mul (local.get $v3) (local.get $s)) (local.get $v5)) (i32.const 4))) (f32.max (f32.load 0 offset=0 (i32.add (local.get $a) (i32.mul (i32.add (local.get $v5) (i32.const -1)) (i32.const 4)))) (f32.load 0 (i32.add (local.get $b) (i32.mul (i32.and (i32.reinterpret_f32 (f32.load 0 offset=0 (i32.add (local.get $b) (i32.mul (i32.add (local.get $v3) (i32.const 0)) (i32.const 4))))) (i32.const 7)) (i32.const 1))))))
(br_if 0 (i32.lt_s (local.tee $v5 (i32.add (local.get $v5) (i32.const 1))) (local.get $v4)))))))
(br_if 0 (i32.gt_s (local.get $v3) (i32.add (i32.const 0) (i32.const 0)))))))))
(local.get $v2)
))
