;; thread order 26
;; call 0 0x26 0x23 0x12 0xffffffd6 0xfffff91c 0x1000 0x16000 0x202e2 0x16000
;; call 0 0x47 0x49 0x0 0x4d 0x1729 0x1000 0x8000 0xf050 0x16000
;; call 0 0x49 0x46 0x1 0xffffffb3 0xffffe8d7 0x1000 0x8000 0x15fff 0x16000
;; call 0 0x47 0x15 0x0 0x4b 0x15f9 0x1000 0x8000 0x804c 0x20000
;; call 0 0x14 0x17 0x12 0x1b 0x2d9 0x1000 0x8000 0xf022 0x16000
;; call 0 0x46 0x48 0x1 0x48 0x1560 0x1000 0x8000 0xf050 0x16000
;; | // clang -O3 -msimd128 -mbulk-memory -fwrapv -fno-strict-aliasing
;; | typedef unsigned char T; static inline T max(T x, T y) { return x > y ? x : y; }
;; | __attribute__((export_name("main"))) T nest(int n, int m, int k, int s, int t, T *a, T *b, T *c, T *d) {
;; |   T x = 0, y = 0; int p = 0;
;; |   for (int i = 0; i < n; i += 1) {
;; |     for (int j = 0; j < m; j += 2) {
;; |       c[((i * s) + j)] = (max(c[(((i + -1) * s) + j)], a[(i + j)]) | a[i]);
;; |     }
;; |   }
;; |   out: return x + y * 3 + p;
;; | }
(module $nest.wasm
  (type (;0;) (func (param i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)))
  (table (;0;) 1 1 funcref)
  (memory (;0;) 2)
  (global $__stack_pointer (;0;) (mut i32) (i32.const 2048))
  (export "memory" (memory 0))
  (export "main" (func $nest))
  (func $nest (;0;) (type 0) (param i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
    (local i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 v128 v128 i32 i32 i32)
    (block ;; label = @1
      (br_if 0 (;@1;)
        (i32.lt_s
          (local.get 0)
          (i32.const 1)))
      (br_if 0 (;@1;)
        (i32.lt_s
          (local.get 1)
          (i32.const 1)))
      (local.set 9
        (i32.const 0))
      (local.set 16
        (i32.or
          (i32.and
            (i32.gt_u
              (i32.add
                (local.tee 10
                  (i32.add
                    (local.get 5)
                    (local.get 0)))
                (local.tee 12
                  (i32.and
                    (local.tee 11
                      (i32.add
                        (local.get 1)
                        (i32.const -1)))
                    (i32.const -2))))
              (local.get 7))
            (local.tee 14
              (i32.gt_u
                (local.tee 13
                  (i32.add
                    (i32.add
                      (i32.add
                        (local.get 7)
                        (i32.mul
                          (i32.add
                            (local.get 0)
                            (i32.const -1))
                          (local.get 3)))
                      (local.get 12))
                    (i32.const 1)))
                (local.get 5))))
          (i32.or
            (i32.and
              (local.get 14)
              (i32.gt_u
                (local.get 10)
                (local.get 7)))
            (i32.or
              (i32.and
                (i32.gt_u
                  (i32.add
                    (i32.add
                      (i32.add
                        (local.get 7)
                        (i32.mul
                          (i32.add
                            (local.get 0)
                            (i32.const -2))
                          (local.get 3)))
                      (local.get 12))
                    (i32.const 1))
                  (local.get 7))
                (i32.lt_u
                  (local.tee 15
                    (i32.sub
                      (local.get 7)
                      (local.get 3)))
                  (local.get 13)))
              (i32.lt_s
                (local.get 3)
                (i32.const 0))))))
      (local.set 17
        (i32.sub
          (i32.const 0)
          (local.get 3)))
      (local.set 20
        (i32.shl
          (local.tee 19
            (i32.and
              (local.tee 18
                (i32.add
                  (i32.shr_u
                    (local.get 11)
                    (i32.const 1))
                  (i32.const 1)))
              (i32.const -16)))
          (i32.const 1)))
      (local.set 21
        (i32.lt_u
          (local.get 1)
          (i32.const 95)))
      (local.set 22
        (local.get 7))
      (local.set 23
        (local.get 5))
      (loop ;; label = @2
        (local.set 24
          (i32.add
            (local.get 5)
            (local.get 9)))
        (local.set 14
          (i32.const 0))
        (block ;; label = @3
          (block ;; label = @4
            (br_if 0 (;@4;)
              (local.get 21))
            (local.set 14
              (i32.const 0))
            (br_if 0 (;@4;)
              (i32.and
                (i32.or
                  (i32.or
                    (i32.or
                      (i32.lt_u
                        (i32.add
                          (local.tee 11
                            (i32.add
                              (local.get 7)
                              (local.tee 10
                                (i32.mul
                                  (local.get 9)
                                  (local.get 3)))))
                          (local.get 12))
                        (local.get 11))
                      (i32.lt_u
                        (i32.add
                          (local.tee 10
                            (i32.add
                              (local.get 7)
                              (i32.sub
                                (local.get 10)
                                (local.get 3))))
                          (local.get 12))
                        (local.get 10)))
                    (i32.lt_u
                      (i32.add
                        (local.get 24)
                        (local.get 12))
                      (local.get 24)))
                  (local.get 16))
                (i32.const 1)))
            (local.set 25
              (v128.load8_splat
                (local.get 24)))
            (local.set 13
              (i32.const 0))
            (local.set 14
              (local.get 19))
            (loop ;; label = @5
              (v128.store8_lane 15
                (i32.add
                  (local.tee 10
                    (i32.add
                      (local.get 22)
                      (local.get 13)))
                  (i32.const 30))
                (local.tee 26
                  (v128.or
                    (i8x16.max_u
                      (v128.load8_lane 15
                        (i32.add
                          (local.tee 11
                            (i32.add
                              (local.get 15)
                              (local.get 13)))
                          (i32.const 30))
                        (v128.load8_lane 14
                          (i32.add
                            (local.get 11)
                            (i32.const 28))
                          (v128.load8_lane 13
                            (i32.add
                              (local.get 11)
                              (i32.const 26))
                            (v128.load8_lane 12
                              (i32.add
                                (local.get 11)
                                (i32.const 24))
                              (v128.load8_lane 11
                                (i32.add
                                  (local.get 11)
                                  (i32.const 22))
                                (v128.load8_lane 10
                                  (i32.add
                                    (local.get 11)
                                    (i32.const 20))
                                  (v128.load8_lane 9
                                    (i32.add
                                      (local.get 11)
                                      (i32.const 18))
                                    (v128.load8_lane 8
                                      (i32.add
                                        (local.get 11)
                                        (i32.const 16))
                                      (v128.load8_lane 7
                                        (i32.add
                                          (local.get 11)
                                          (i32.const 14))
                                        (v128.load8_lane 6
                                          (i32.add
                                            (local.get 11)
                                            (i32.const 12))
                                          (v128.load8_lane 5
                                            (i32.add
                                              (local.get 11)
                                              (i32.const 10))
                                            (v128.load8_lane 4
                                              (i32.add
                                                (local.get 11)
                                                (i32.const 8))
                                              (v128.load8_lane 3
                                                (i32.add
                                                  (local.get 11)
                                                  (i32.const 6))
                                                (v128.load8_lane 2
                                                  (i32.add
                                                    (local.get 11)
                                                    (i32.const 4))
                                                  (v128.load8_lane 1
                                                    (i32.add
                                                      (local.get 11)
                                                      (i32.const 2))
                                                    (v128.load8_splat
                                                      (local.get 11)))))))))))))))))
                      (v128.load8_lane 15
                        (i32.add
                          (local.tee 11
                            (i32.add
                              (local.get 23)
                              (local.get 13)))
                          (i32.const 30))
                        (v128.load8_lane 14
                          (i32.add
                            (local.get 11)
                            (i32.const 28))
                          (v128.load8_lane 13
                            (i32.add
                              (local.get 11)
                              (i32.const 26))
                            (v128.load8_lane 12
                              (i32.add
                                (local.get 11)
                                (i32.const 24))
                              (v128.load8_lane 11
                                (i32.add
                                  (local.get 11)
                                  (i32.const 22))
                                (v128.load8_lane 10
                                  (i32.add
                                    (local.get 11)
                                    (i32.const 20))
                                  (v128.load8_lane 9
                                    (i32.add
                                      (local.get 11)
                                      (i32.const 18))
                                    (v128.load8_lane 8
                                      (i32.add
                                        (local.get 11)
                                        (i32.const 16))
                                      (v128.load8_lane 7
                                        (i32.add
                                          (local.get 11)
                                          (i32.const 14))
                                        (v128.load8_lane 6
                                          (i32.add
                                            (local.get 11)
                                            (i32.const 12))
                                          (v128.load8_lane 5
                                            (i32.add
                                              (local.get 11)
                                              (i32.const 10))
                                            (v128.load8_lane 4
                                              (i32.add
                                                (local.get 11)
                                                (i32.const 8))
                                              (v128.load8_lane 3
                                                (i32.add
                                                  (local.get 11)
                                                  (i32.const 6))
                                                (v128.load8_lane 2
                                                  (i32.add
                                                    (local.get 11)
                                                    (i32.const 4))
                                                  (v128.load8_lane 1
                                                    (i32.add
                                                      (local.get 11)
                                                      (i32.const 2))
                                                    (v128.load8_splat
                                                      (local.get 11))))))))))))))))))
                    (local.get 25))))
              (v128.store8_lane 14
                (i32.add
                  (local.get 10)
                  (i32.const 28))
                (local.get 26))
              (v128.store8_lane 13
                (i32.add
                  (local.get 10)
                  (i32.const 26))
                (local.get 26))
              (v128.store8_lane 12
                (i32.add
                  (local.get 10)
                  (i32.const 24))
                (local.get 26))
              (v128.store8_lane 11
                (i32.add
                  (local.get 10)
                  (i32.const 22))
                (local.get 26))
              (v128.store8_lane 10
                (i32.add
                  (local.get 10)
                  (i32.const 20))
                (local.get 26))
              (v128.store8_lane 9
                (i32.add
                  (local.get 10)
                  (i32.const 18))
                (local.get 26))
              (v128.store8_lane 8
                (i32.add
                  (local.get 10)
                  (i32.const 16))
                (local.get 26))
              (v128.store8_lane 7
                (i32.add
                  (local.get 10)
                  (i32.const 14))
                (local.get 26))
              (v128.store8_lane 6
                (i32.add
                  (local.get 10)
                  (i32.const 12))
                (local.get 26))
              (v128.store8_lane 5
                (i32.add
                  (local.get 10)
                  (i32.const 10))
                (local.get 26))
              (v128.store8_lane 4
                (i32.add
                  (local.get 10)
                  (i32.const 8))
                (local.get 26))
              (v128.store8_lane 3
                (i32.add
                  (local.get 10)
                  (i32.const 6))
                (local.get 26))
              (v128.store8_lane 2
                (i32.add
                  (local.get 10)
                  (i32.const 4))
                (local.get 26))
              (v128.store8_lane 1
                (i32.add
                  (local.get 10)
                  (i32.const 2))
                (local.get 26))
              (v128.store8_lane 0
                (local.get 10)
                (local.get 26))
              (local.set 13
                (i32.add
                  (local.get 13)
                  (i32.const 32)))
              (br_if 0 (;@5;)
                (local.tee 14
                  (i32.add
                    (local.get 14)
                    (i32.const -16)))))
            (local.set 14
              (local.get 20))
            (br_if 1 (;@3;)
              (i32.eq
                (local.get 18)
                (local.get 19))))
          (local.set 27
            (i32.add
              (local.get 23)
              (local.get 14)))
          (local.set 29
            (i32.add
              (local.tee 28
                (i32.add
                  (local.get 22)
                  (local.get 14)))
              (local.get 17)))
          (local.set 10
            (i32.const 0))
          (loop ;; label = @4
            (i32.store8
              (i32.add
                (local.get 28)
                (local.get 10))
              (i32.or
                (select
                  (local.tee 11
                    (i32.load8_u
                      (i32.add
                        (local.get 29)
                        (local.get 10))))
                  (local.tee 13
                    (i32.load8_u
                      (i32.add
                        (local.get 27)
                        (local.get 10))))
                  (i32.gt_u
                    (local.get 11)
                    (local.get 13)))
                (i32.load8_u
                  (local.get 24))))
            (br_if 0 (;@4;)
              (i32.lt_s
                (i32.add
                  (local.get 14)
                  (local.tee 10
                    (i32.add
                      (local.get 10)
                      (i32.const 2))))
                (local.get 1)))))
        (local.set 15
          (i32.add
            (local.get 15)
            (local.get 3)))
        (local.set 22
          (i32.add
            (local.get 22)
            (local.get 3)))
        (local.set 23
          (i32.add
            (local.get 23)
            (i32.const 1)))
        (br_if 0 (;@2;)
          (i32.ne
            (local.tee 9
              (i32.add
                (local.get 9)
                (i32.const 1)))
            (local.get 0)))))
    (i32.const 0)
  )
  (@producers
    (processed-by "Debian clang" "19.1.7 (3~deb12u1)")
  )
  (@custom "target_features" (after code) "\06+\0bbulk-memory+\0amultivalue+\0fmutable-globals+\0freference-types+\08sign-ext+\07simd128")
)
