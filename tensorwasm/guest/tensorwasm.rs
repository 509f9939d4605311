// TensorWasm's custom ops for Rust 1.82 or later, with or without std. Written by scripts/guest_files.py.
// The import "a.b.c" is the function a_b_c. docs/kernels.md and docs/matmul.md say what each one does.
// There are no inner attributes here, so that `include!` works as well as `mod`.

macro_rules! transparent {
    ($($(#[$doc:meta])* $name:ident($visibility:vis $bits:ty);)*) => {$(
        $(#[$doc])*
        #[allow(dead_code)]
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($visibility $bits);
    )*};
}

transparent! {
    /// The bits of an IEEE 16-bit float.
    F16(pub u16);
    /// The bits of a bfloat16.
    Bf16(pub u16);

    // Fragments, by role, shape and element.
    FragAM16n16k16F16(i32);
    FragAM8n32k16F16(i32);
    FragAM32n8k16F16(i32);
    FragAM16n16k16Bf16(i32);
    FragAM8n32k16Bf16(i32);
    FragAM32n8k16Bf16(i32);
    FragAM16n16k16I8(i32);
    FragAM16n16k16U8(i32);
    FragAM8n32k16I8(i32);
    FragAM8n32k16U8(i32);
    FragAM32n8k16I8(i32);
    FragAM32n8k16U8(i32);
    FragAM16n16k8Tf32(i32);
    FragAM8n8k4F64(i32);
    FragBM16n16k16F16(i32);
    FragBM8n32k16F16(i32);
    FragBM32n8k16F16(i32);
    FragBM16n16k16Bf16(i32);
    FragBM8n32k16Bf16(i32);
    FragBM32n8k16Bf16(i32);
    FragBM16n16k16I8(i32);
    FragBM16n16k16U8(i32);
    FragBM8n32k16I8(i32);
    FragBM8n32k16U8(i32);
    FragBM32n8k16I8(i32);
    FragBM32n8k16U8(i32);
    FragBM16n16k8Tf32(i32);
    FragBM8n8k4F64(i32);
    FragCM16n16k16F32(i32);
    FragCM16n16k16F16(i32);
    FragCM8n32k16F32(i32);
    FragCM8n32k16F16(i32);
    FragCM32n8k16F32(i32);
    FragCM32n8k16F16(i32);
    FragCM16n16k16I32(i32);
    FragCM8n32k16I32(i32);
    FragCM32n8k16I32(i32);
    FragCM16n16k8F32(i32);
    FragCM8n8k4F64(i32);
}

#[allow(dead_code)]
#[link(wasm_import_module = "tensorwasm")]
unsafe extern "C" {
    #[link_name = "lane_id"]
    pub safe fn lane_id() -> u32;

    #[link_name = "thread_id.x"]
    pub safe fn thread_id_x() -> u32;
    #[link_name = "thread_id.y"]
    pub safe fn thread_id_y() -> u32;
    #[link_name = "thread_id.z"]
    pub safe fn thread_id_z() -> u32;

    #[link_name = "block_id.x"]
    pub safe fn block_id_x() -> u32;
    #[link_name = "block_id.y"]
    pub safe fn block_id_y() -> u32;
    #[link_name = "block_id.z"]
    pub safe fn block_id_z() -> u32;

    #[link_name = "block_dim.x"]
    pub safe fn block_dim_x() -> u32;
    #[link_name = "block_dim.y"]
    pub safe fn block_dim_y() -> u32;
    #[link_name = "block_dim.z"]
    pub safe fn block_dim_z() -> u32;

    #[link_name = "grid_dim.x"]
    pub safe fn grid_dim_x() -> u32;
    #[link_name = "grid_dim.y"]
    pub safe fn grid_dim_y() -> u32;
    #[link_name = "grid_dim.z"]
    pub safe fn grid_dim_z() -> u32;

    #[link_name = "barrier"]
    pub safe fn barrier();

    #[link_name = "shared"]
    pub safe fn shared(id: u32, bytes: u32) -> *mut u8;

    #[link_name = "ballot"]
    pub safe fn ballot(predicate: bool) -> u32;

    #[link_name = "shuffle.idx.i32"]
    pub safe fn shuffle_idx_i32(value: i32, lane: u32) -> i32;
    #[link_name = "shuffle.idx.f32"]
    pub safe fn shuffle_idx_f32(value: f32, lane: u32) -> f32;
    #[link_name = "shuffle.xor.i32"]
    pub safe fn shuffle_xor_i32(value: i32, lane: u32) -> i32;
    #[link_name = "shuffle.xor.f32"]
    pub safe fn shuffle_xor_f32(value: f32, lane: u32) -> f32;
    #[link_name = "shuffle.up.i32"]
    pub safe fn shuffle_up_i32(value: i32, lane: u32) -> i32;
    #[link_name = "shuffle.up.f32"]
    pub safe fn shuffle_up_f32(value: f32, lane: u32) -> f32;
    #[link_name = "shuffle.down.i32"]
    pub safe fn shuffle_down_i32(value: i32, lane: u32) -> i32;
    #[link_name = "shuffle.down.f32"]
    pub safe fn shuffle_down_f32(value: f32, lane: u32) -> f32;

    #[link_name = "fma.f32"]
    pub safe fn fma_f32(a: f32, b: f32, c: f32) -> f32;
    #[link_name = "fma.f64"]
    pub safe fn fma_f64(a: f64, b: f64, c: f64) -> f64;

    #[link_name = "fast.exp2.f32"]
    pub safe fn fast_exp2_f32(value: f32) -> f32;
    #[link_name = "fast.log2.f32"]
    pub safe fn fast_log2_f32(value: f32) -> f32;
    #[link_name = "fast.sin.f32"]
    pub safe fn fast_sin_f32(value: f32) -> f32;
    #[link_name = "fast.cos.f32"]
    pub safe fn fast_cos_f32(value: f32) -> f32;
    #[link_name = "fast.rsqrt.f32"]
    pub safe fn fast_rsqrt_f32(value: f32) -> f32;
    #[link_name = "fast.tanh.f32"]
    pub safe fn fast_tanh_f32(value: f32) -> f32;

    #[link_name = "f16.to_f32"]
    pub safe fn f16_to_f32(value: F16) -> f32;
    #[link_name = "f16.from_f32"]
    pub safe fn f16_from_f32(value: f32) -> F16;

    #[link_name = "bf16.to_f32"]
    pub safe fn bf16_to_f32(value: Bf16) -> f32;
    #[link_name = "bf16.from_f32"]
    pub safe fn bf16_from_f32(value: f32) -> Bf16;

    #[link_name = "atomic_add.f32"]
    pub unsafe fn atomic_add_f32(address: *mut f32, value: f32) -> f32;
    #[link_name = "atomic_add.f64"]
    pub unsafe fn atomic_add_f64(address: *mut f64, value: f64) -> f64;
    #[link_name = "atomic_add.i32"]
    pub unsafe fn atomic_add_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_add.u32"]
    pub unsafe fn atomic_add_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_add.i64"]
    pub unsafe fn atomic_add_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_add.u64"]
    pub unsafe fn atomic_add_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_sub.i32"]
    pub unsafe fn atomic_sub_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_sub.u32"]
    pub unsafe fn atomic_sub_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_sub.i64"]
    pub unsafe fn atomic_sub_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_sub.u64"]
    pub unsafe fn atomic_sub_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_and.i32"]
    pub unsafe fn atomic_and_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_and.u32"]
    pub unsafe fn atomic_and_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_and.i64"]
    pub unsafe fn atomic_and_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_and.u64"]
    pub unsafe fn atomic_and_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_or.i32"]
    pub unsafe fn atomic_or_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_or.u32"]
    pub unsafe fn atomic_or_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_or.i64"]
    pub unsafe fn atomic_or_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_or.u64"]
    pub unsafe fn atomic_or_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_xor.i32"]
    pub unsafe fn atomic_xor_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_xor.u32"]
    pub unsafe fn atomic_xor_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_xor.i64"]
    pub unsafe fn atomic_xor_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_xor.u64"]
    pub unsafe fn atomic_xor_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_xchg.i32"]
    pub unsafe fn atomic_xchg_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_xchg.u32"]
    pub unsafe fn atomic_xchg_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_xchg.i64"]
    pub unsafe fn atomic_xchg_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_xchg.u64"]
    pub unsafe fn atomic_xchg_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_cmpxchg.i32"]
    pub unsafe fn atomic_cmpxchg_i32(address: *mut i32, expected: i32, value: i32) -> i32;
    #[link_name = "atomic_cmpxchg.u32"]
    pub unsafe fn atomic_cmpxchg_u32(address: *mut u32, expected: u32, value: u32) -> u32;
    #[link_name = "atomic_cmpxchg.i64"]
    pub unsafe fn atomic_cmpxchg_i64(address: *mut i64, expected: i64, value: i64) -> i64;
    #[link_name = "atomic_cmpxchg.u64"]
    pub unsafe fn atomic_cmpxchg_u64(address: *mut u64, expected: u64, value: u64) -> u64;

    #[link_name = "atomic_load.i32"]
    pub unsafe fn atomic_load_i32(address: *const i32) -> i32;
    #[link_name = "atomic_load.u32"]
    pub unsafe fn atomic_load_u32(address: *const u32) -> u32;
    #[link_name = "atomic_load.i64"]
    pub unsafe fn atomic_load_i64(address: *const i64) -> i64;
    #[link_name = "atomic_load.u64"]
    pub unsafe fn atomic_load_u64(address: *const u64) -> u64;

    #[link_name = "atomic_store.i32"]
    pub unsafe fn atomic_store_i32(address: *mut i32, value: i32);
    #[link_name = "atomic_store.u32"]
    pub unsafe fn atomic_store_u32(address: *mut u32, value: u32);
    #[link_name = "atomic_store.i64"]
    pub unsafe fn atomic_store_i64(address: *mut i64, value: i64);
    #[link_name = "atomic_store.u64"]
    pub unsafe fn atomic_store_u64(address: *mut u64, value: u64);

    #[link_name = "atomic_min.i32"]
    pub unsafe fn atomic_min_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_min.u32"]
    pub unsafe fn atomic_min_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_min.i64"]
    pub unsafe fn atomic_min_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_min.u64"]
    pub unsafe fn atomic_min_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_max.i32"]
    pub unsafe fn atomic_max_i32(address: *mut i32, value: i32) -> i32;
    #[link_name = "atomic_max.u32"]
    pub unsafe fn atomic_max_u32(address: *mut u32, value: u32) -> u32;
    #[link_name = "atomic_max.i64"]
    pub unsafe fn atomic_max_i64(address: *mut i64, value: i64) -> i64;
    #[link_name = "atomic_max.u64"]
    pub unsafe fn atomic_max_u64(address: *mut u64, value: u64) -> u64;

    #[link_name = "atomic_fence"]
    pub safe fn atomic_fence();

    #[link_name = "matmul.f16.f32.nn"]
    pub unsafe fn matmul_f16_f32_nn(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f32.nt"]
    pub unsafe fn matmul_f16_f32_nt(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f32.tn"]
    pub unsafe fn matmul_f16_f32_tn(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f32.tt"]
    pub unsafe fn matmul_f16_f32_tt(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f16.nn"]
    pub unsafe fn matmul_f16_f16_nn(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut F16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f16.nt"]
    pub unsafe fn matmul_f16_f16_nt(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut F16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f16.tn"]
    pub unsafe fn matmul_f16_f16_tn(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut F16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f16.f16.tt"]
    pub unsafe fn matmul_f16_f16_tt(
        m: u32, n: u32, k: u32, a: *const F16, lda: u32, b: *const F16, ldb: u32, c: *mut F16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.f32.nn"]
    pub unsafe fn matmul_bf16_f32_nn(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.f32.nt"]
    pub unsafe fn matmul_bf16_f32_nt(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.f32.tn"]
    pub unsafe fn matmul_bf16_f32_tn(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.f32.tt"]
    pub unsafe fn matmul_bf16_f32_tt(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.bf16.nn"]
    pub unsafe fn matmul_bf16_bf16_nn(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut Bf16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.bf16.nt"]
    pub unsafe fn matmul_bf16_bf16_nt(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut Bf16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.bf16.tn"]
    pub unsafe fn matmul_bf16_bf16_tn(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut Bf16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.bf16.bf16.tt"]
    pub unsafe fn matmul_bf16_bf16_tt(
        m: u32, n: u32, k: u32, a: *const Bf16, lda: u32, b: *const Bf16, ldb: u32, c: *mut Bf16, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.i8.i32.nn"]
    pub unsafe fn matmul_i8_i32_nn(
        m: u32, n: u32, k: u32, a: *const i8, lda: u32, b: *const i8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.i8.i32.nt"]
    pub unsafe fn matmul_i8_i32_nt(
        m: u32, n: u32, k: u32, a: *const i8, lda: u32, b: *const i8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.i8.i32.tn"]
    pub unsafe fn matmul_i8_i32_tn(
        m: u32, n: u32, k: u32, a: *const i8, lda: u32, b: *const i8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.i8.i32.tt"]
    pub unsafe fn matmul_i8_i32_tt(
        m: u32, n: u32, k: u32, a: *const i8, lda: u32, b: *const i8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.u8.i32.nn"]
    pub unsafe fn matmul_u8_i32_nn(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.u8.i32.nt"]
    pub unsafe fn matmul_u8_i32_nt(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.u8.i32.tn"]
    pub unsafe fn matmul_u8_i32_tn(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.u8.i32.tt"]
    pub unsafe fn matmul_u8_i32_tt(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut i32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.tf32.f32.nn"]
    pub unsafe fn matmul_tf32_f32_nn(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.tf32.f32.nt"]
    pub unsafe fn matmul_tf32_f32_nt(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.tf32.f32.tn"]
    pub unsafe fn matmul_tf32_f32_tn(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.tf32.f32.tt"]
    pub unsafe fn matmul_tf32_f32_tt(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.e4m3.f32.nn"]
    pub unsafe fn matmul_e4m3_f32_nn(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e4m3.f32.nt"]
    pub unsafe fn matmul_e4m3_f32_nt(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e4m3.f32.tn"]
    pub unsafe fn matmul_e4m3_f32_tn(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e4m3.f32.tt"]
    pub unsafe fn matmul_e4m3_f32_tt(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e5m2.f32.nn"]
    pub unsafe fn matmul_e5m2_f32_nn(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e5m2.f32.nt"]
    pub unsafe fn matmul_e5m2_f32_nt(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e5m2.f32.tn"]
    pub unsafe fn matmul_e5m2_f32_tn(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.e5m2.f32.tt"]
    pub unsafe fn matmul_e5m2_f32_tt(
        m: u32, n: u32, k: u32, a: *const u8, lda: u32, b: *const u8, ldb: u32, c: *mut f32, ldc: u32, accumulate: bool
    );
    #[link_name = "matmul.f32.f32.nn"]
    pub unsafe fn matmul_f32_f32_nn(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f32.f32.nt"]
    pub unsafe fn matmul_f32_f32_nt(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f32.f32.tn"]
    pub unsafe fn matmul_f32_f32_tn(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f32.f32.tt"]
    pub unsafe fn matmul_f32_f32_tt(
        m: u32, n: u32, k: u32, a: *const f32, lda: u32, b: *const f32, ldb: u32, c: *mut f32, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f64.f64.nn"]
    pub unsafe fn matmul_f64_f64_nn(
        m: u32, n: u32, k: u32, a: *const f64, lda: u32, b: *const f64, ldb: u32, c: *mut f64, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f64.f64.nt"]
    pub unsafe fn matmul_f64_f64_nt(
        m: u32, n: u32, k: u32, a: *const f64, lda: u32, b: *const f64, ldb: u32, c: *mut f64, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f64.f64.tn"]
    pub unsafe fn matmul_f64_f64_tn(
        m: u32, n: u32, k: u32, a: *const f64, lda: u32, b: *const f64, ldb: u32, c: *mut f64, ldc: u32,
        accumulate: bool
    );
    #[link_name = "matmul.f64.f64.tt"]
    pub unsafe fn matmul_f64_f64_tt(
        m: u32, n: u32, k: u32, a: *const f64, lda: u32, b: *const f64, ldb: u32, c: *mut f64, ldc: u32,
        accumulate: bool
    );

    #[link_name = "frag.fill.a.m16n16k16.f16"]
    pub safe fn frag_fill_a_m16n16k16_f16(value: f32) -> FragAM16n16k16F16;
    #[link_name = "frag.fill.a.m8n32k16.f16"]
    pub safe fn frag_fill_a_m8n32k16_f16(value: f32) -> FragAM8n32k16F16;
    #[link_name = "frag.fill.a.m32n8k16.f16"]
    pub safe fn frag_fill_a_m32n8k16_f16(value: f32) -> FragAM32n8k16F16;
    #[link_name = "frag.fill.a.m16n16k16.bf16"]
    pub safe fn frag_fill_a_m16n16k16_bf16(value: f32) -> FragAM16n16k16Bf16;
    #[link_name = "frag.fill.a.m8n32k16.bf16"]
    pub safe fn frag_fill_a_m8n32k16_bf16(value: f32) -> FragAM8n32k16Bf16;
    #[link_name = "frag.fill.a.m32n8k16.bf16"]
    pub safe fn frag_fill_a_m32n8k16_bf16(value: f32) -> FragAM32n8k16Bf16;
    #[link_name = "frag.fill.a.m16n16k16.i8"]
    pub safe fn frag_fill_a_m16n16k16_i8(value: i32) -> FragAM16n16k16I8;
    #[link_name = "frag.fill.a.m16n16k16.u8"]
    pub safe fn frag_fill_a_m16n16k16_u8(value: i32) -> FragAM16n16k16U8;
    #[link_name = "frag.fill.a.m8n32k16.i8"]
    pub safe fn frag_fill_a_m8n32k16_i8(value: i32) -> FragAM8n32k16I8;
    #[link_name = "frag.fill.a.m8n32k16.u8"]
    pub safe fn frag_fill_a_m8n32k16_u8(value: i32) -> FragAM8n32k16U8;
    #[link_name = "frag.fill.a.m32n8k16.i8"]
    pub safe fn frag_fill_a_m32n8k16_i8(value: i32) -> FragAM32n8k16I8;
    #[link_name = "frag.fill.a.m32n8k16.u8"]
    pub safe fn frag_fill_a_m32n8k16_u8(value: i32) -> FragAM32n8k16U8;
    #[link_name = "frag.fill.a.m16n16k8.tf32"]
    pub safe fn frag_fill_a_m16n16k8_tf32(value: f32) -> FragAM16n16k8Tf32;
    #[link_name = "frag.fill.a.m8n8k4.f64"]
    pub safe fn frag_fill_a_m8n8k4_f64(value: f64) -> FragAM8n8k4F64;
    #[link_name = "frag.fill.b.m16n16k16.f16"]
    pub safe fn frag_fill_b_m16n16k16_f16(value: f32) -> FragBM16n16k16F16;
    #[link_name = "frag.fill.b.m8n32k16.f16"]
    pub safe fn frag_fill_b_m8n32k16_f16(value: f32) -> FragBM8n32k16F16;
    #[link_name = "frag.fill.b.m32n8k16.f16"]
    pub safe fn frag_fill_b_m32n8k16_f16(value: f32) -> FragBM32n8k16F16;
    #[link_name = "frag.fill.b.m16n16k16.bf16"]
    pub safe fn frag_fill_b_m16n16k16_bf16(value: f32) -> FragBM16n16k16Bf16;
    #[link_name = "frag.fill.b.m8n32k16.bf16"]
    pub safe fn frag_fill_b_m8n32k16_bf16(value: f32) -> FragBM8n32k16Bf16;
    #[link_name = "frag.fill.b.m32n8k16.bf16"]
    pub safe fn frag_fill_b_m32n8k16_bf16(value: f32) -> FragBM32n8k16Bf16;
    #[link_name = "frag.fill.b.m16n16k16.i8"]
    pub safe fn frag_fill_b_m16n16k16_i8(value: i32) -> FragBM16n16k16I8;
    #[link_name = "frag.fill.b.m16n16k16.u8"]
    pub safe fn frag_fill_b_m16n16k16_u8(value: i32) -> FragBM16n16k16U8;
    #[link_name = "frag.fill.b.m8n32k16.i8"]
    pub safe fn frag_fill_b_m8n32k16_i8(value: i32) -> FragBM8n32k16I8;
    #[link_name = "frag.fill.b.m8n32k16.u8"]
    pub safe fn frag_fill_b_m8n32k16_u8(value: i32) -> FragBM8n32k16U8;
    #[link_name = "frag.fill.b.m32n8k16.i8"]
    pub safe fn frag_fill_b_m32n8k16_i8(value: i32) -> FragBM32n8k16I8;
    #[link_name = "frag.fill.b.m32n8k16.u8"]
    pub safe fn frag_fill_b_m32n8k16_u8(value: i32) -> FragBM32n8k16U8;
    #[link_name = "frag.fill.b.m16n16k8.tf32"]
    pub safe fn frag_fill_b_m16n16k8_tf32(value: f32) -> FragBM16n16k8Tf32;
    #[link_name = "frag.fill.b.m8n8k4.f64"]
    pub safe fn frag_fill_b_m8n8k4_f64(value: f64) -> FragBM8n8k4F64;
    #[link_name = "frag.fill.c.m16n16k16.f32"]
    pub safe fn frag_fill_c_m16n16k16_f32(value: f32) -> FragCM16n16k16F32;
    #[link_name = "frag.fill.c.m16n16k16.f16"]
    pub safe fn frag_fill_c_m16n16k16_f16(value: f32) -> FragCM16n16k16F16;
    #[link_name = "frag.fill.c.m8n32k16.f32"]
    pub safe fn frag_fill_c_m8n32k16_f32(value: f32) -> FragCM8n32k16F32;
    #[link_name = "frag.fill.c.m8n32k16.f16"]
    pub safe fn frag_fill_c_m8n32k16_f16(value: f32) -> FragCM8n32k16F16;
    #[link_name = "frag.fill.c.m32n8k16.f32"]
    pub safe fn frag_fill_c_m32n8k16_f32(value: f32) -> FragCM32n8k16F32;
    #[link_name = "frag.fill.c.m32n8k16.f16"]
    pub safe fn frag_fill_c_m32n8k16_f16(value: f32) -> FragCM32n8k16F16;
    #[link_name = "frag.fill.c.m16n16k16.i32"]
    pub safe fn frag_fill_c_m16n16k16_i32(value: i32) -> FragCM16n16k16I32;
    #[link_name = "frag.fill.c.m8n32k16.i32"]
    pub safe fn frag_fill_c_m8n32k16_i32(value: i32) -> FragCM8n32k16I32;
    #[link_name = "frag.fill.c.m32n8k16.i32"]
    pub safe fn frag_fill_c_m32n8k16_i32(value: i32) -> FragCM32n8k16I32;
    #[link_name = "frag.fill.c.m16n16k8.f32"]
    pub safe fn frag_fill_c_m16n16k8_f32(value: f32) -> FragCM16n16k8F32;
    #[link_name = "frag.fill.c.m8n8k4.f64"]
    pub safe fn frag_fill_c_m8n8k4_f64(value: f64) -> FragCM8n8k4F64;

    #[link_name = "frag.load.a.m16n16k16.f16.row"]
    pub unsafe fn frag_load_a_m16n16k16_f16_row(address: *const F16, stride: u32) -> FragAM16n16k16F16;
    #[link_name = "frag.load.a.m16n16k16.f16.col"]
    pub unsafe fn frag_load_a_m16n16k16_f16_col(address: *const F16, stride: u32) -> FragAM16n16k16F16;
    #[link_name = "frag.load.a.m8n32k16.f16.row"]
    pub unsafe fn frag_load_a_m8n32k16_f16_row(address: *const F16, stride: u32) -> FragAM8n32k16F16;
    #[link_name = "frag.load.a.m8n32k16.f16.col"]
    pub unsafe fn frag_load_a_m8n32k16_f16_col(address: *const F16, stride: u32) -> FragAM8n32k16F16;
    #[link_name = "frag.load.a.m32n8k16.f16.row"]
    pub unsafe fn frag_load_a_m32n8k16_f16_row(address: *const F16, stride: u32) -> FragAM32n8k16F16;
    #[link_name = "frag.load.a.m32n8k16.f16.col"]
    pub unsafe fn frag_load_a_m32n8k16_f16_col(address: *const F16, stride: u32) -> FragAM32n8k16F16;
    #[link_name = "frag.load.a.m16n16k16.bf16.row"]
    pub unsafe fn frag_load_a_m16n16k16_bf16_row(address: *const Bf16, stride: u32) -> FragAM16n16k16Bf16;
    #[link_name = "frag.load.a.m16n16k16.bf16.col"]
    pub unsafe fn frag_load_a_m16n16k16_bf16_col(address: *const Bf16, stride: u32) -> FragAM16n16k16Bf16;
    #[link_name = "frag.load.a.m8n32k16.bf16.row"]
    pub unsafe fn frag_load_a_m8n32k16_bf16_row(address: *const Bf16, stride: u32) -> FragAM8n32k16Bf16;
    #[link_name = "frag.load.a.m8n32k16.bf16.col"]
    pub unsafe fn frag_load_a_m8n32k16_bf16_col(address: *const Bf16, stride: u32) -> FragAM8n32k16Bf16;
    #[link_name = "frag.load.a.m32n8k16.bf16.row"]
    pub unsafe fn frag_load_a_m32n8k16_bf16_row(address: *const Bf16, stride: u32) -> FragAM32n8k16Bf16;
    #[link_name = "frag.load.a.m32n8k16.bf16.col"]
    pub unsafe fn frag_load_a_m32n8k16_bf16_col(address: *const Bf16, stride: u32) -> FragAM32n8k16Bf16;
    #[link_name = "frag.load.a.m16n16k16.i8.row"]
    pub unsafe fn frag_load_a_m16n16k16_i8_row(address: *const i8, stride: u32) -> FragAM16n16k16I8;
    #[link_name = "frag.load.a.m16n16k16.i8.col"]
    pub unsafe fn frag_load_a_m16n16k16_i8_col(address: *const i8, stride: u32) -> FragAM16n16k16I8;
    #[link_name = "frag.load.a.m16n16k16.u8.row"]
    pub unsafe fn frag_load_a_m16n16k16_u8_row(address: *const u8, stride: u32) -> FragAM16n16k16U8;
    #[link_name = "frag.load.a.m16n16k16.u8.col"]
    pub unsafe fn frag_load_a_m16n16k16_u8_col(address: *const u8, stride: u32) -> FragAM16n16k16U8;
    #[link_name = "frag.load.a.m8n32k16.i8.row"]
    pub unsafe fn frag_load_a_m8n32k16_i8_row(address: *const i8, stride: u32) -> FragAM8n32k16I8;
    #[link_name = "frag.load.a.m8n32k16.i8.col"]
    pub unsafe fn frag_load_a_m8n32k16_i8_col(address: *const i8, stride: u32) -> FragAM8n32k16I8;
    #[link_name = "frag.load.a.m8n32k16.u8.row"]
    pub unsafe fn frag_load_a_m8n32k16_u8_row(address: *const u8, stride: u32) -> FragAM8n32k16U8;
    #[link_name = "frag.load.a.m8n32k16.u8.col"]
    pub unsafe fn frag_load_a_m8n32k16_u8_col(address: *const u8, stride: u32) -> FragAM8n32k16U8;
    #[link_name = "frag.load.a.m32n8k16.i8.row"]
    pub unsafe fn frag_load_a_m32n8k16_i8_row(address: *const i8, stride: u32) -> FragAM32n8k16I8;
    #[link_name = "frag.load.a.m32n8k16.i8.col"]
    pub unsafe fn frag_load_a_m32n8k16_i8_col(address: *const i8, stride: u32) -> FragAM32n8k16I8;
    #[link_name = "frag.load.a.m32n8k16.u8.row"]
    pub unsafe fn frag_load_a_m32n8k16_u8_row(address: *const u8, stride: u32) -> FragAM32n8k16U8;
    #[link_name = "frag.load.a.m32n8k16.u8.col"]
    pub unsafe fn frag_load_a_m32n8k16_u8_col(address: *const u8, stride: u32) -> FragAM32n8k16U8;
    #[link_name = "frag.load.a.m16n16k8.tf32.row"]
    pub unsafe fn frag_load_a_m16n16k8_tf32_row(address: *const f32, stride: u32) -> FragAM16n16k8Tf32;
    #[link_name = "frag.load.a.m16n16k8.tf32.col"]
    pub unsafe fn frag_load_a_m16n16k8_tf32_col(address: *const f32, stride: u32) -> FragAM16n16k8Tf32;
    #[link_name = "frag.load.a.m8n8k4.f64.row"]
    pub unsafe fn frag_load_a_m8n8k4_f64_row(address: *const f64, stride: u32) -> FragAM8n8k4F64;
    #[link_name = "frag.load.a.m8n8k4.f64.col"]
    pub unsafe fn frag_load_a_m8n8k4_f64_col(address: *const f64, stride: u32) -> FragAM8n8k4F64;
    #[link_name = "frag.load.b.m16n16k16.f16.row"]
    pub unsafe fn frag_load_b_m16n16k16_f16_row(address: *const F16, stride: u32) -> FragBM16n16k16F16;
    #[link_name = "frag.load.b.m16n16k16.f16.col"]
    pub unsafe fn frag_load_b_m16n16k16_f16_col(address: *const F16, stride: u32) -> FragBM16n16k16F16;
    #[link_name = "frag.load.b.m8n32k16.f16.row"]
    pub unsafe fn frag_load_b_m8n32k16_f16_row(address: *const F16, stride: u32) -> FragBM8n32k16F16;
    #[link_name = "frag.load.b.m8n32k16.f16.col"]
    pub unsafe fn frag_load_b_m8n32k16_f16_col(address: *const F16, stride: u32) -> FragBM8n32k16F16;
    #[link_name = "frag.load.b.m32n8k16.f16.row"]
    pub unsafe fn frag_load_b_m32n8k16_f16_row(address: *const F16, stride: u32) -> FragBM32n8k16F16;
    #[link_name = "frag.load.b.m32n8k16.f16.col"]
    pub unsafe fn frag_load_b_m32n8k16_f16_col(address: *const F16, stride: u32) -> FragBM32n8k16F16;
    #[link_name = "frag.load.b.m16n16k16.bf16.row"]
    pub unsafe fn frag_load_b_m16n16k16_bf16_row(address: *const Bf16, stride: u32) -> FragBM16n16k16Bf16;
    #[link_name = "frag.load.b.m16n16k16.bf16.col"]
    pub unsafe fn frag_load_b_m16n16k16_bf16_col(address: *const Bf16, stride: u32) -> FragBM16n16k16Bf16;
    #[link_name = "frag.load.b.m8n32k16.bf16.row"]
    pub unsafe fn frag_load_b_m8n32k16_bf16_row(address: *const Bf16, stride: u32) -> FragBM8n32k16Bf16;
    #[link_name = "frag.load.b.m8n32k16.bf16.col"]
    pub unsafe fn frag_load_b_m8n32k16_bf16_col(address: *const Bf16, stride: u32) -> FragBM8n32k16Bf16;
    #[link_name = "frag.load.b.m32n8k16.bf16.row"]
    pub unsafe fn frag_load_b_m32n8k16_bf16_row(address: *const Bf16, stride: u32) -> FragBM32n8k16Bf16;
    #[link_name = "frag.load.b.m32n8k16.bf16.col"]
    pub unsafe fn frag_load_b_m32n8k16_bf16_col(address: *const Bf16, stride: u32) -> FragBM32n8k16Bf16;
    #[link_name = "frag.load.b.m16n16k16.i8.row"]
    pub unsafe fn frag_load_b_m16n16k16_i8_row(address: *const i8, stride: u32) -> FragBM16n16k16I8;
    #[link_name = "frag.load.b.m16n16k16.i8.col"]
    pub unsafe fn frag_load_b_m16n16k16_i8_col(address: *const i8, stride: u32) -> FragBM16n16k16I8;
    #[link_name = "frag.load.b.m16n16k16.u8.row"]
    pub unsafe fn frag_load_b_m16n16k16_u8_row(address: *const u8, stride: u32) -> FragBM16n16k16U8;
    #[link_name = "frag.load.b.m16n16k16.u8.col"]
    pub unsafe fn frag_load_b_m16n16k16_u8_col(address: *const u8, stride: u32) -> FragBM16n16k16U8;
    #[link_name = "frag.load.b.m8n32k16.i8.row"]
    pub unsafe fn frag_load_b_m8n32k16_i8_row(address: *const i8, stride: u32) -> FragBM8n32k16I8;
    #[link_name = "frag.load.b.m8n32k16.i8.col"]
    pub unsafe fn frag_load_b_m8n32k16_i8_col(address: *const i8, stride: u32) -> FragBM8n32k16I8;
    #[link_name = "frag.load.b.m8n32k16.u8.row"]
    pub unsafe fn frag_load_b_m8n32k16_u8_row(address: *const u8, stride: u32) -> FragBM8n32k16U8;
    #[link_name = "frag.load.b.m8n32k16.u8.col"]
    pub unsafe fn frag_load_b_m8n32k16_u8_col(address: *const u8, stride: u32) -> FragBM8n32k16U8;
    #[link_name = "frag.load.b.m32n8k16.i8.row"]
    pub unsafe fn frag_load_b_m32n8k16_i8_row(address: *const i8, stride: u32) -> FragBM32n8k16I8;
    #[link_name = "frag.load.b.m32n8k16.i8.col"]
    pub unsafe fn frag_load_b_m32n8k16_i8_col(address: *const i8, stride: u32) -> FragBM32n8k16I8;
    #[link_name = "frag.load.b.m32n8k16.u8.row"]
    pub unsafe fn frag_load_b_m32n8k16_u8_row(address: *const u8, stride: u32) -> FragBM32n8k16U8;
    #[link_name = "frag.load.b.m32n8k16.u8.col"]
    pub unsafe fn frag_load_b_m32n8k16_u8_col(address: *const u8, stride: u32) -> FragBM32n8k16U8;
    #[link_name = "frag.load.b.m16n16k8.tf32.row"]
    pub unsafe fn frag_load_b_m16n16k8_tf32_row(address: *const f32, stride: u32) -> FragBM16n16k8Tf32;
    #[link_name = "frag.load.b.m16n16k8.tf32.col"]
    pub unsafe fn frag_load_b_m16n16k8_tf32_col(address: *const f32, stride: u32) -> FragBM16n16k8Tf32;
    #[link_name = "frag.load.b.m8n8k4.f64.row"]
    pub unsafe fn frag_load_b_m8n8k4_f64_row(address: *const f64, stride: u32) -> FragBM8n8k4F64;
    #[link_name = "frag.load.b.m8n8k4.f64.col"]
    pub unsafe fn frag_load_b_m8n8k4_f64_col(address: *const f64, stride: u32) -> FragBM8n8k4F64;
    #[link_name = "frag.load.c.m16n16k16.f32.row"]
    pub unsafe fn frag_load_c_m16n16k16_f32_row(address: *const f32, stride: u32) -> FragCM16n16k16F32;
    #[link_name = "frag.load.c.m16n16k16.f32.col"]
    pub unsafe fn frag_load_c_m16n16k16_f32_col(address: *const f32, stride: u32) -> FragCM16n16k16F32;
    #[link_name = "frag.load.c.m16n16k16.f16.row"]
    pub unsafe fn frag_load_c_m16n16k16_f16_row(address: *const F16, stride: u32) -> FragCM16n16k16F16;
    #[link_name = "frag.load.c.m16n16k16.f16.col"]
    pub unsafe fn frag_load_c_m16n16k16_f16_col(address: *const F16, stride: u32) -> FragCM16n16k16F16;
    #[link_name = "frag.load.c.m8n32k16.f32.row"]
    pub unsafe fn frag_load_c_m8n32k16_f32_row(address: *const f32, stride: u32) -> FragCM8n32k16F32;
    #[link_name = "frag.load.c.m8n32k16.f32.col"]
    pub unsafe fn frag_load_c_m8n32k16_f32_col(address: *const f32, stride: u32) -> FragCM8n32k16F32;
    #[link_name = "frag.load.c.m8n32k16.f16.row"]
    pub unsafe fn frag_load_c_m8n32k16_f16_row(address: *const F16, stride: u32) -> FragCM8n32k16F16;
    #[link_name = "frag.load.c.m8n32k16.f16.col"]
    pub unsafe fn frag_load_c_m8n32k16_f16_col(address: *const F16, stride: u32) -> FragCM8n32k16F16;
    #[link_name = "frag.load.c.m32n8k16.f32.row"]
    pub unsafe fn frag_load_c_m32n8k16_f32_row(address: *const f32, stride: u32) -> FragCM32n8k16F32;
    #[link_name = "frag.load.c.m32n8k16.f32.col"]
    pub unsafe fn frag_load_c_m32n8k16_f32_col(address: *const f32, stride: u32) -> FragCM32n8k16F32;
    #[link_name = "frag.load.c.m32n8k16.f16.row"]
    pub unsafe fn frag_load_c_m32n8k16_f16_row(address: *const F16, stride: u32) -> FragCM32n8k16F16;
    #[link_name = "frag.load.c.m32n8k16.f16.col"]
    pub unsafe fn frag_load_c_m32n8k16_f16_col(address: *const F16, stride: u32) -> FragCM32n8k16F16;
    #[link_name = "frag.load.c.m16n16k16.i32.row"]
    pub unsafe fn frag_load_c_m16n16k16_i32_row(address: *const i32, stride: u32) -> FragCM16n16k16I32;
    #[link_name = "frag.load.c.m16n16k16.i32.col"]
    pub unsafe fn frag_load_c_m16n16k16_i32_col(address: *const i32, stride: u32) -> FragCM16n16k16I32;
    #[link_name = "frag.load.c.m8n32k16.i32.row"]
    pub unsafe fn frag_load_c_m8n32k16_i32_row(address: *const i32, stride: u32) -> FragCM8n32k16I32;
    #[link_name = "frag.load.c.m8n32k16.i32.col"]
    pub unsafe fn frag_load_c_m8n32k16_i32_col(address: *const i32, stride: u32) -> FragCM8n32k16I32;
    #[link_name = "frag.load.c.m32n8k16.i32.row"]
    pub unsafe fn frag_load_c_m32n8k16_i32_row(address: *const i32, stride: u32) -> FragCM32n8k16I32;
    #[link_name = "frag.load.c.m32n8k16.i32.col"]
    pub unsafe fn frag_load_c_m32n8k16_i32_col(address: *const i32, stride: u32) -> FragCM32n8k16I32;
    #[link_name = "frag.load.c.m16n16k8.f32.row"]
    pub unsafe fn frag_load_c_m16n16k8_f32_row(address: *const f32, stride: u32) -> FragCM16n16k8F32;
    #[link_name = "frag.load.c.m16n16k8.f32.col"]
    pub unsafe fn frag_load_c_m16n16k8_f32_col(address: *const f32, stride: u32) -> FragCM16n16k8F32;
    #[link_name = "frag.load.c.m8n8k4.f64.row"]
    pub unsafe fn frag_load_c_m8n8k4_f64_row(address: *const f64, stride: u32) -> FragCM8n8k4F64;
    #[link_name = "frag.load.c.m8n8k4.f64.col"]
    pub unsafe fn frag_load_c_m8n8k4_f64_col(address: *const f64, stride: u32) -> FragCM8n8k4F64;

    #[link_name = "frag.mma.m16n16k16.f16.f32"]
    pub safe fn frag_mma_m16n16k16_f16_f32(
        a: FragAM16n16k16F16, b: FragBM16n16k16F16, c: FragCM16n16k16F32
    ) -> FragCM16n16k16F32;
    #[link_name = "frag.mma.m16n16k16.f16.f16"]
    pub safe fn frag_mma_m16n16k16_f16_f16(
        a: FragAM16n16k16F16, b: FragBM16n16k16F16, c: FragCM16n16k16F16
    ) -> FragCM16n16k16F16;
    #[link_name = "frag.mma.m8n32k16.f16.f32"]
    pub safe fn frag_mma_m8n32k16_f16_f32(
        a: FragAM8n32k16F16, b: FragBM8n32k16F16, c: FragCM8n32k16F32
    ) -> FragCM8n32k16F32;
    #[link_name = "frag.mma.m8n32k16.f16.f16"]
    pub safe fn frag_mma_m8n32k16_f16_f16(
        a: FragAM8n32k16F16, b: FragBM8n32k16F16, c: FragCM8n32k16F16
    ) -> FragCM8n32k16F16;
    #[link_name = "frag.mma.m32n8k16.f16.f32"]
    pub safe fn frag_mma_m32n8k16_f16_f32(
        a: FragAM32n8k16F16, b: FragBM32n8k16F16, c: FragCM32n8k16F32
    ) -> FragCM32n8k16F32;
    #[link_name = "frag.mma.m32n8k16.f16.f16"]
    pub safe fn frag_mma_m32n8k16_f16_f16(
        a: FragAM32n8k16F16, b: FragBM32n8k16F16, c: FragCM32n8k16F16
    ) -> FragCM32n8k16F16;
    #[link_name = "frag.mma.m16n16k16.bf16.f32"]
    pub safe fn frag_mma_m16n16k16_bf16_f32(
        a: FragAM16n16k16Bf16, b: FragBM16n16k16Bf16, c: FragCM16n16k16F32
    ) -> FragCM16n16k16F32;
    #[link_name = "frag.mma.m8n32k16.bf16.f32"]
    pub safe fn frag_mma_m8n32k16_bf16_f32(
        a: FragAM8n32k16Bf16, b: FragBM8n32k16Bf16, c: FragCM8n32k16F32
    ) -> FragCM8n32k16F32;
    #[link_name = "frag.mma.m32n8k16.bf16.f32"]
    pub safe fn frag_mma_m32n8k16_bf16_f32(
        a: FragAM32n8k16Bf16, b: FragBM32n8k16Bf16, c: FragCM32n8k16F32
    ) -> FragCM32n8k16F32;
    #[link_name = "frag.mma.m16n16k16.i8.i32"]
    pub safe fn frag_mma_m16n16k16_i8_i32(
        a: FragAM16n16k16I8, b: FragBM16n16k16I8, c: FragCM16n16k16I32
    ) -> FragCM16n16k16I32;
    #[link_name = "frag.mma.m16n16k16.u8.i32"]
    pub safe fn frag_mma_m16n16k16_u8_i32(
        a: FragAM16n16k16U8, b: FragBM16n16k16U8, c: FragCM16n16k16I32
    ) -> FragCM16n16k16I32;
    #[link_name = "frag.mma.m8n32k16.i8.i32"]
    pub safe fn frag_mma_m8n32k16_i8_i32(
        a: FragAM8n32k16I8, b: FragBM8n32k16I8, c: FragCM8n32k16I32
    ) -> FragCM8n32k16I32;
    #[link_name = "frag.mma.m8n32k16.u8.i32"]
    pub safe fn frag_mma_m8n32k16_u8_i32(
        a: FragAM8n32k16U8, b: FragBM8n32k16U8, c: FragCM8n32k16I32
    ) -> FragCM8n32k16I32;
    #[link_name = "frag.mma.m32n8k16.i8.i32"]
    pub safe fn frag_mma_m32n8k16_i8_i32(
        a: FragAM32n8k16I8, b: FragBM32n8k16I8, c: FragCM32n8k16I32
    ) -> FragCM32n8k16I32;
    #[link_name = "frag.mma.m32n8k16.u8.i32"]
    pub safe fn frag_mma_m32n8k16_u8_i32(
        a: FragAM32n8k16U8, b: FragBM32n8k16U8, c: FragCM32n8k16I32
    ) -> FragCM32n8k16I32;
    #[link_name = "frag.mma.m16n16k8.tf32.f32"]
    pub safe fn frag_mma_m16n16k8_tf32_f32(
        a: FragAM16n16k8Tf32, b: FragBM16n16k8Tf32, c: FragCM16n16k8F32
    ) -> FragCM16n16k8F32;
    #[link_name = "frag.mma.m8n8k4.f64.f64"]
    pub safe fn frag_mma_m8n8k4_f64_f64(a: FragAM8n8k4F64, b: FragBM8n8k4F64, c: FragCM8n8k4F64) -> FragCM8n8k4F64;

    #[link_name = "frag.cast.m16n16k16.f32.f16"]
    pub safe fn frag_cast_m16n16k16_f32_f16(c: FragCM16n16k16F32) -> FragCM16n16k16F16;
    #[link_name = "frag.cast.m16n16k16.f32.i32"]
    pub safe fn frag_cast_m16n16k16_f32_i32(c: FragCM16n16k16F32) -> FragCM16n16k16I32;
    #[link_name = "frag.cast.m16n16k16.f16.f32"]
    pub safe fn frag_cast_m16n16k16_f16_f32(c: FragCM16n16k16F16) -> FragCM16n16k16F32;
    #[link_name = "frag.cast.m8n32k16.f32.f16"]
    pub safe fn frag_cast_m8n32k16_f32_f16(c: FragCM8n32k16F32) -> FragCM8n32k16F16;
    #[link_name = "frag.cast.m8n32k16.f32.i32"]
    pub safe fn frag_cast_m8n32k16_f32_i32(c: FragCM8n32k16F32) -> FragCM8n32k16I32;
    #[link_name = "frag.cast.m8n32k16.f16.f32"]
    pub safe fn frag_cast_m8n32k16_f16_f32(c: FragCM8n32k16F16) -> FragCM8n32k16F32;
    #[link_name = "frag.cast.m32n8k16.f32.f16"]
    pub safe fn frag_cast_m32n8k16_f32_f16(c: FragCM32n8k16F32) -> FragCM32n8k16F16;
    #[link_name = "frag.cast.m32n8k16.f32.i32"]
    pub safe fn frag_cast_m32n8k16_f32_i32(c: FragCM32n8k16F32) -> FragCM32n8k16I32;
    #[link_name = "frag.cast.m32n8k16.f16.f32"]
    pub safe fn frag_cast_m32n8k16_f16_f32(c: FragCM32n8k16F16) -> FragCM32n8k16F32;
    #[link_name = "frag.cast.m16n16k16.i32.f32"]
    pub safe fn frag_cast_m16n16k16_i32_f32(c: FragCM16n16k16I32) -> FragCM16n16k16F32;
    #[link_name = "frag.cast.m8n32k16.i32.f32"]
    pub safe fn frag_cast_m8n32k16_i32_f32(c: FragCM8n32k16I32) -> FragCM8n32k16F32;
    #[link_name = "frag.cast.m32n8k16.i32.f32"]
    pub safe fn frag_cast_m32n8k16_i32_f32(c: FragCM32n8k16I32) -> FragCM32n8k16F32;

    #[link_name = "frag.get.m16n16k16.f32"]
    pub safe fn frag_get_m16n16k16_f32(c: FragCM16n16k16F32, index: u32) -> f32;
    #[link_name = "frag.get.m16n16k16.f16"]
    pub safe fn frag_get_m16n16k16_f16(c: FragCM16n16k16F16, index: u32) -> f32;
    #[link_name = "frag.get.m8n32k16.f32"]
    pub safe fn frag_get_m8n32k16_f32(c: FragCM8n32k16F32, index: u32) -> f32;
    #[link_name = "frag.get.m8n32k16.f16"]
    pub safe fn frag_get_m8n32k16_f16(c: FragCM8n32k16F16, index: u32) -> f32;
    #[link_name = "frag.get.m32n8k16.f32"]
    pub safe fn frag_get_m32n8k16_f32(c: FragCM32n8k16F32, index: u32) -> f32;
    #[link_name = "frag.get.m32n8k16.f16"]
    pub safe fn frag_get_m32n8k16_f16(c: FragCM32n8k16F16, index: u32) -> f32;
    #[link_name = "frag.get.m16n16k16.i32"]
    pub safe fn frag_get_m16n16k16_i32(c: FragCM16n16k16I32, index: u32) -> i32;
    #[link_name = "frag.get.m8n32k16.i32"]
    pub safe fn frag_get_m8n32k16_i32(c: FragCM8n32k16I32, index: u32) -> i32;
    #[link_name = "frag.get.m32n8k16.i32"]
    pub safe fn frag_get_m32n8k16_i32(c: FragCM32n8k16I32, index: u32) -> i32;
    #[link_name = "frag.get.m16n16k8.f32"]
    pub safe fn frag_get_m16n16k8_f32(c: FragCM16n16k8F32, index: u32) -> f32;
    #[link_name = "frag.get.m8n8k4.f64"]
    pub safe fn frag_get_m8n8k4_f64(c: FragCM8n8k4F64, index: u32) -> f64;

    #[link_name = "frag.set.m16n16k16.f32"]
    pub safe fn frag_set_m16n16k16_f32(c: FragCM16n16k16F32, index: u32, value: f32) -> FragCM16n16k16F32;
    #[link_name = "frag.set.m16n16k16.f16"]
    pub safe fn frag_set_m16n16k16_f16(c: FragCM16n16k16F16, index: u32, value: f32) -> FragCM16n16k16F16;
    #[link_name = "frag.set.m8n32k16.f32"]
    pub safe fn frag_set_m8n32k16_f32(c: FragCM8n32k16F32, index: u32, value: f32) -> FragCM8n32k16F32;
    #[link_name = "frag.set.m8n32k16.f16"]
    pub safe fn frag_set_m8n32k16_f16(c: FragCM8n32k16F16, index: u32, value: f32) -> FragCM8n32k16F16;
    #[link_name = "frag.set.m32n8k16.f32"]
    pub safe fn frag_set_m32n8k16_f32(c: FragCM32n8k16F32, index: u32, value: f32) -> FragCM32n8k16F32;
    #[link_name = "frag.set.m32n8k16.f16"]
    pub safe fn frag_set_m32n8k16_f16(c: FragCM32n8k16F16, index: u32, value: f32) -> FragCM32n8k16F16;
    #[link_name = "frag.set.m16n16k16.i32"]
    pub safe fn frag_set_m16n16k16_i32(c: FragCM16n16k16I32, index: u32, value: i32) -> FragCM16n16k16I32;
    #[link_name = "frag.set.m8n32k16.i32"]
    pub safe fn frag_set_m8n32k16_i32(c: FragCM8n32k16I32, index: u32, value: i32) -> FragCM8n32k16I32;
    #[link_name = "frag.set.m32n8k16.i32"]
    pub safe fn frag_set_m32n8k16_i32(c: FragCM32n8k16I32, index: u32, value: i32) -> FragCM32n8k16I32;
    #[link_name = "frag.set.m16n16k8.f32"]
    pub safe fn frag_set_m16n16k8_f32(c: FragCM16n16k8F32, index: u32, value: f32) -> FragCM16n16k8F32;
    #[link_name = "frag.set.m8n8k4.f64"]
    pub safe fn frag_set_m8n8k4_f64(c: FragCM8n8k4F64, index: u32, value: f64) -> FragCM8n8k4F64;

    #[link_name = "frag.store.m16n16k16.f32.row"]
    pub unsafe fn frag_store_m16n16k16_f32_row(address: *mut f32, stride: u32, c: FragCM16n16k16F32);
    #[link_name = "frag.store.m16n16k16.f32.col"]
    pub unsafe fn frag_store_m16n16k16_f32_col(address: *mut f32, stride: u32, c: FragCM16n16k16F32);
    #[link_name = "frag.store.m16n16k16.f16.row"]
    pub unsafe fn frag_store_m16n16k16_f16_row(address: *mut F16, stride: u32, c: FragCM16n16k16F16);
    #[link_name = "frag.store.m16n16k16.f16.col"]
    pub unsafe fn frag_store_m16n16k16_f16_col(address: *mut F16, stride: u32, c: FragCM16n16k16F16);
    #[link_name = "frag.store.m8n32k16.f32.row"]
    pub unsafe fn frag_store_m8n32k16_f32_row(address: *mut f32, stride: u32, c: FragCM8n32k16F32);
    #[link_name = "frag.store.m8n32k16.f32.col"]
    pub unsafe fn frag_store_m8n32k16_f32_col(address: *mut f32, stride: u32, c: FragCM8n32k16F32);
    #[link_name = "frag.store.m8n32k16.f16.row"]
    pub unsafe fn frag_store_m8n32k16_f16_row(address: *mut F16, stride: u32, c: FragCM8n32k16F16);
    #[link_name = "frag.store.m8n32k16.f16.col"]
    pub unsafe fn frag_store_m8n32k16_f16_col(address: *mut F16, stride: u32, c: FragCM8n32k16F16);
    #[link_name = "frag.store.m32n8k16.f32.row"]
    pub unsafe fn frag_store_m32n8k16_f32_row(address: *mut f32, stride: u32, c: FragCM32n8k16F32);
    #[link_name = "frag.store.m32n8k16.f32.col"]
    pub unsafe fn frag_store_m32n8k16_f32_col(address: *mut f32, stride: u32, c: FragCM32n8k16F32);
    #[link_name = "frag.store.m32n8k16.f16.row"]
    pub unsafe fn frag_store_m32n8k16_f16_row(address: *mut F16, stride: u32, c: FragCM32n8k16F16);
    #[link_name = "frag.store.m32n8k16.f16.col"]
    pub unsafe fn frag_store_m32n8k16_f16_col(address: *mut F16, stride: u32, c: FragCM32n8k16F16);
    #[link_name = "frag.store.m16n16k16.i32.row"]
    pub unsafe fn frag_store_m16n16k16_i32_row(address: *mut i32, stride: u32, c: FragCM16n16k16I32);
    #[link_name = "frag.store.m16n16k16.i32.col"]
    pub unsafe fn frag_store_m16n16k16_i32_col(address: *mut i32, stride: u32, c: FragCM16n16k16I32);
    #[link_name = "frag.store.m8n32k16.i32.row"]
    pub unsafe fn frag_store_m8n32k16_i32_row(address: *mut i32, stride: u32, c: FragCM8n32k16I32);
    #[link_name = "frag.store.m8n32k16.i32.col"]
    pub unsafe fn frag_store_m8n32k16_i32_col(address: *mut i32, stride: u32, c: FragCM8n32k16I32);
    #[link_name = "frag.store.m32n8k16.i32.row"]
    pub unsafe fn frag_store_m32n8k16_i32_row(address: *mut i32, stride: u32, c: FragCM32n8k16I32);
    #[link_name = "frag.store.m32n8k16.i32.col"]
    pub unsafe fn frag_store_m32n8k16_i32_col(address: *mut i32, stride: u32, c: FragCM32n8k16I32);
    #[link_name = "frag.store.m16n16k8.f32.row"]
    pub unsafe fn frag_store_m16n16k8_f32_row(address: *mut f32, stride: u32, c: FragCM16n16k8F32);
    #[link_name = "frag.store.m16n16k8.f32.col"]
    pub unsafe fn frag_store_m16n16k8_f32_col(address: *mut f32, stride: u32, c: FragCM16n16k8F32);
    #[link_name = "frag.store.m8n8k4.f64.row"]
    pub unsafe fn frag_store_m8n8k4_f64_row(address: *mut f64, stride: u32, c: FragCM8n8k4F64);
    #[link_name = "frag.store.m8n8k4.f64.col"]
    pub unsafe fn frag_store_m8n8k4_f64_col(address: *mut f64, stride: u32, c: FragCM8n8k4F64);

    #[link_name = "mma.m16n8k8.f16.f32"]
    pub safe fn mma_m16n8k8_f16_f32(a0: u32, a1: u32, b0: u32, c0: f32, c1: f32, c2: f32, c3: f32);
    #[link_name = "mma.m16n8k8.f16.f16"]
    pub safe fn mma_m16n8k8_f16_f16(a0: u32, a1: u32, b0: u32, c0: u32, c1: u32);
    #[link_name = "mma.m16n8k16.f16.f32"]
    pub safe fn mma_m16n8k16_f16_f32(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32
    );
    #[link_name = "mma.m16n8k16.f16.f16"]
    pub safe fn mma_m16n8k16_f16_f16(a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: u32, c1: u32);
    #[link_name = "mma.m16n8k8.bf16.f32"]
    pub safe fn mma_m16n8k8_bf16_f32(a0: u32, a1: u32, b0: u32, c0: f32, c1: f32, c2: f32, c3: f32);
    #[link_name = "mma.m16n8k16.bf16.f32"]
    pub safe fn mma_m16n8k16_bf16_f32(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32
    );
    #[link_name = "mma.m16n8k4.tf32.f32"]
    pub safe fn mma_m16n8k4_tf32_f32(a0: f32, a1: f32, b0: f32, c0: f32, c1: f32, c2: f32, c3: f32);
    #[link_name = "mma.m16n8k8.tf32.f32"]
    pub safe fn mma_m16n8k8_tf32_f32(
        a0: f32, a1: f32, a2: f32, a3: f32, b0: f32, b1: f32, c0: f32, c1: f32, c2: f32, c3: f32
    );
    #[link_name = "mma.m8n8k16.i8.i32"]
    pub safe fn mma_m8n8k16_i8_i32(a0: u32, b0: u32, c0: i32, c1: i32);
    #[link_name = "mma.m8n8k16.u8.i32"]
    pub safe fn mma_m8n8k16_u8_i32(a0: u32, b0: u32, c0: i32, c1: i32);
    #[link_name = "mma.m16n8k16.i8.i32"]
    pub safe fn mma_m16n8k16_i8_i32(a0: u32, a1: u32, b0: u32, c0: i32, c1: i32, c2: i32, c3: i32);
    #[link_name = "mma.m16n8k16.u8.i32"]
    pub safe fn mma_m16n8k16_u8_i32(a0: u32, a1: u32, b0: u32, c0: i32, c1: i32, c2: i32, c3: i32);
    #[link_name = "mma.m16n8k32.i8.i32"]
    pub safe fn mma_m16n8k32_i8_i32(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: i32, c1: i32, c2: i32, c3: i32
    );
    #[link_name = "mma.m16n8k32.u8.i32"]
    pub safe fn mma_m16n8k32_u8_i32(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: i32, c1: i32, c2: i32, c3: i32
    );
    #[link_name = "mma.m8n8k4.f64.f64"]
    pub safe fn mma_m8n8k4_f64_f64(a0: f64, b0: f64, c0: f64, c1: f64);
    #[link_name = "mma.m16n8k4.f64.f64"]
    pub safe fn mma_m16n8k4_f64_f64(a0: f64, a1: f64, b0: f64, c0: f64, c1: f64, c2: f64, c3: f64);
    #[link_name = "mma.m16n8k8.f64.f64"]
    pub safe fn mma_m16n8k8_f64_f64(
        a0: f64, a1: f64, a2: f64, a3: f64, b0: f64, b1: f64, c0: f64, c1: f64, c2: f64, c3: f64
    );
    #[link_name = "mma.m16n8k16.f64.f64"]
    pub safe fn mma_m16n8k16_f64_f64(
        a0: f64, a1: f64, a2: f64, a3: f64, a4: f64, a5: f64, a6: f64, a7: f64, b0: f64, b1: f64, b2: f64, b3: f64,
        c0: f64, c1: f64, c2: f64, c3: f64
    );
    #[link_name = "mma.m16n8k32.e4m3.f32"]
    pub safe fn mma_m16n8k32_e4m3_f32(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32
    );
    #[link_name = "mma.m16n8k32.e5m2.f32"]
    pub safe fn mma_m16n8k32_e5m2_f32(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32
    );
    #[link_name = "mma.m16n8k32.e4m3.f16"]
    pub safe fn mma_m16n8k32_e4m3_f16(a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: u32, c1: u32);
    #[link_name = "mma.m16n8k32.e5m2.f16"]
    pub safe fn mma_m16n8k32_e5m2_f16(a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: u32, c1: u32);
    #[link_name = "mma.m16n8k16.e4m3.f32"]
    pub safe fn mma_m16n8k16_e4m3_f32(a0: u32, a1: u32, b0: u32, c0: f32, c1: f32, c2: f32, c3: f32);
    #[link_name = "mma.m16n8k16.e4m3.f16"]
    pub safe fn mma_m16n8k16_e4m3_f16(a0: u32, a1: u32, b0: u32, c0: u32, c1: u32);
    #[link_name = "mma.m16n8k16.e5m2.f32"]
    pub safe fn mma_m16n8k16_e5m2_f32(a0: u32, a1: u32, b0: u32, c0: f32, c1: f32, c2: f32, c3: f32);
    #[link_name = "mma.m16n8k16.e5m2.f16"]
    pub safe fn mma_m16n8k16_e5m2_f16(a0: u32, a1: u32, b0: u32, c0: u32, c1: u32);

    #[link_name = "mma.scaled.m16n8k32.e4m3.ue8m0"]
    pub safe fn mma_scaled_m16n8k32_e4m3_ue8m0(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32, scale_a: u32,
        scale_b: u32
    );
    #[link_name = "mma.scaled.m16n8k32.e5m2.ue8m0"]
    pub safe fn mma_scaled_m16n8k32_e5m2_ue8m0(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32, scale_a: u32,
        scale_b: u32
    );
    #[link_name = "mma.scaled.m16n8k64.e2m1.ue8m0"]
    pub safe fn mma_scaled_m16n8k64_e2m1_ue8m0(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32, scale_a: u32,
        scale_b: u32
    );
    #[link_name = "mma.scaled.m16n8k64.e2m1.ue4m3"]
    pub safe fn mma_scaled_m16n8k64_e2m1_ue4m3(
        a0: u32, a1: u32, a2: u32, a3: u32, b0: u32, b1: u32, c0: f32, c1: f32, c2: f32, c3: f32, scale_a: u32,
        scale_b: u32
    );

    #[link_name = "mma.result.0.i32"]
    pub safe fn mma_result_0_i32() -> i32;
    #[link_name = "mma.result.1.i32"]
    pub safe fn mma_result_1_i32() -> i32;
    #[link_name = "mma.result.2.i32"]
    pub safe fn mma_result_2_i32() -> i32;
    #[link_name = "mma.result.3.i32"]
    pub safe fn mma_result_3_i32() -> i32;
    #[link_name = "mma.result.0.f32"]
    pub safe fn mma_result_0_f32() -> f32;
    #[link_name = "mma.result.1.f32"]
    pub safe fn mma_result_1_f32() -> f32;
    #[link_name = "mma.result.2.f32"]
    pub safe fn mma_result_2_f32() -> f32;
    #[link_name = "mma.result.3.f32"]
    pub safe fn mma_result_3_f32() -> f32;
    #[link_name = "mma.result.0.f64"]
    pub safe fn mma_result_0_f64() -> f64;
    #[link_name = "mma.result.1.f64"]
    pub safe fn mma_result_1_f64() -> f64;
    #[link_name = "mma.result.2.f64"]
    pub safe fn mma_result_2_f64() -> f64;
    #[link_name = "mma.result.3.f64"]
    pub safe fn mma_result_3_f64() -> f64;

    #[link_name = "mma.row.a.m16n8k8.f16"]
    pub safe fn mma_row_a_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.f16"]
    pub safe fn mma_row_a_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k8.bf16"]
    pub safe fn mma_row_a_m16n8k8_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.bf16"]
    pub safe fn mma_row_a_m16n8k16_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k4.tf32"]
    pub safe fn mma_row_a_m16n8k4_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k8.tf32"]
    pub safe fn mma_row_a_m16n8k8_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m8n8k16.i8"]
    pub safe fn mma_row_a_m8n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m8n8k16.u8"]
    pub safe fn mma_row_a_m8n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.i8"]
    pub safe fn mma_row_a_m16n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.u8"]
    pub safe fn mma_row_a_m16n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k32.i8"]
    pub safe fn mma_row_a_m16n8k32_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k32.u8"]
    pub safe fn mma_row_a_m16n8k32_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m8n8k4.f64"]
    pub safe fn mma_row_a_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k4.f64"]
    pub safe fn mma_row_a_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k8.f64"]
    pub safe fn mma_row_a_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.f64"]
    pub safe fn mma_row_a_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k32.e4m3"]
    pub safe fn mma_row_a_m16n8k32_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k32.e5m2"]
    pub safe fn mma_row_a_m16n8k32_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.e4m3"]
    pub safe fn mma_row_a_m16n8k16_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k16.e5m2"]
    pub safe fn mma_row_a_m16n8k16_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k8.f16"]
    pub safe fn mma_row_b_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.f16"]
    pub safe fn mma_row_b_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k8.bf16"]
    pub safe fn mma_row_b_m16n8k8_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.bf16"]
    pub safe fn mma_row_b_m16n8k16_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k4.tf32"]
    pub safe fn mma_row_b_m16n8k4_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k8.tf32"]
    pub safe fn mma_row_b_m16n8k8_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m8n8k16.i8"]
    pub safe fn mma_row_b_m8n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m8n8k16.u8"]
    pub safe fn mma_row_b_m8n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.i8"]
    pub safe fn mma_row_b_m16n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.u8"]
    pub safe fn mma_row_b_m16n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k32.i8"]
    pub safe fn mma_row_b_m16n8k32_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k32.u8"]
    pub safe fn mma_row_b_m16n8k32_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m8n8k4.f64"]
    pub safe fn mma_row_b_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k4.f64"]
    pub safe fn mma_row_b_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k8.f64"]
    pub safe fn mma_row_b_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.f64"]
    pub safe fn mma_row_b_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k32.e4m3"]
    pub safe fn mma_row_b_m16n8k32_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k32.e5m2"]
    pub safe fn mma_row_b_m16n8k32_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.e4m3"]
    pub safe fn mma_row_b_m16n8k16_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k16.e5m2"]
    pub safe fn mma_row_b_m16n8k16_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k8.f32"]
    pub safe fn mma_row_c_m16n8k8_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k8.f16"]
    pub safe fn mma_row_c_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k16.f32"]
    pub safe fn mma_row_c_m16n8k16_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k16.f16"]
    pub safe fn mma_row_c_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k4.f32"]
    pub safe fn mma_row_c_m16n8k4_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m8n8k16.i32"]
    pub safe fn mma_row_c_m8n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k16.i32"]
    pub safe fn mma_row_c_m16n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k32.i32"]
    pub safe fn mma_row_c_m16n8k32_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m8n8k4.f64"]
    pub safe fn mma_row_c_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k4.f64"]
    pub safe fn mma_row_c_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k8.f64"]
    pub safe fn mma_row_c_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k16.f64"]
    pub safe fn mma_row_c_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k32.f32"]
    pub safe fn mma_row_c_m16n8k32_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k32.f16"]
    pub safe fn mma_row_c_m16n8k32_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.a.m16n8k64.e2m1"]
    pub safe fn mma_row_a_m16n8k64_e2m1(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.b.m16n8k64.e2m1"]
    pub safe fn mma_row_b_m16n8k64_e2m1(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.c.m16n8k64.f32"]
    pub safe fn mma_row_c_m16n8k64_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k8.f32"]
    pub safe fn mma_row_ct_m16n8k8_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k8.f16"]
    pub safe fn mma_row_ct_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k16.f32"]
    pub safe fn mma_row_ct_m16n8k16_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k16.f16"]
    pub safe fn mma_row_ct_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k4.f32"]
    pub safe fn mma_row_ct_m16n8k4_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m8n8k16.i32"]
    pub safe fn mma_row_ct_m8n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k16.i32"]
    pub safe fn mma_row_ct_m16n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k32.i32"]
    pub safe fn mma_row_ct_m16n8k32_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m8n8k4.f64"]
    pub safe fn mma_row_ct_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k4.f64"]
    pub safe fn mma_row_ct_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k8.f64"]
    pub safe fn mma_row_ct_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k16.f64"]
    pub safe fn mma_row_ct_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k32.f32"]
    pub safe fn mma_row_ct_m16n8k32_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k32.f16"]
    pub safe fn mma_row_ct_m16n8k32_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.ct.m16n8k64.f32"]
    pub safe fn mma_row_ct_m16n8k64_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.sa.m16n8k32.ue8m0"]
    pub safe fn mma_row_sa_m16n8k32_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.sa.m16n8k64.ue8m0"]
    pub safe fn mma_row_sa_m16n8k64_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.sa.m16n8k64.ue4m3"]
    pub safe fn mma_row_sa_m16n8k64_ue4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.sb.m16n8k32.ue8m0"]
    pub safe fn mma_row_sb_m16n8k32_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.sb.m16n8k64.ue8m0"]
    pub safe fn mma_row_sb_m16n8k64_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.row.sb.m16n8k64.ue4m3"]
    pub safe fn mma_row_sb_m16n8k64_ue4m3(lane: u32, element: u32) -> u32;

    #[link_name = "mma.col.a.m16n8k8.f16"]
    pub safe fn mma_col_a_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.f16"]
    pub safe fn mma_col_a_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k8.bf16"]
    pub safe fn mma_col_a_m16n8k8_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.bf16"]
    pub safe fn mma_col_a_m16n8k16_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k4.tf32"]
    pub safe fn mma_col_a_m16n8k4_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k8.tf32"]
    pub safe fn mma_col_a_m16n8k8_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m8n8k16.i8"]
    pub safe fn mma_col_a_m8n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m8n8k16.u8"]
    pub safe fn mma_col_a_m8n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.i8"]
    pub safe fn mma_col_a_m16n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.u8"]
    pub safe fn mma_col_a_m16n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k32.i8"]
    pub safe fn mma_col_a_m16n8k32_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k32.u8"]
    pub safe fn mma_col_a_m16n8k32_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m8n8k4.f64"]
    pub safe fn mma_col_a_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k4.f64"]
    pub safe fn mma_col_a_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k8.f64"]
    pub safe fn mma_col_a_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.f64"]
    pub safe fn mma_col_a_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k32.e4m3"]
    pub safe fn mma_col_a_m16n8k32_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k32.e5m2"]
    pub safe fn mma_col_a_m16n8k32_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.e4m3"]
    pub safe fn mma_col_a_m16n8k16_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k16.e5m2"]
    pub safe fn mma_col_a_m16n8k16_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k8.f16"]
    pub safe fn mma_col_b_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.f16"]
    pub safe fn mma_col_b_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k8.bf16"]
    pub safe fn mma_col_b_m16n8k8_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.bf16"]
    pub safe fn mma_col_b_m16n8k16_bf16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k4.tf32"]
    pub safe fn mma_col_b_m16n8k4_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k8.tf32"]
    pub safe fn mma_col_b_m16n8k8_tf32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m8n8k16.i8"]
    pub safe fn mma_col_b_m8n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m8n8k16.u8"]
    pub safe fn mma_col_b_m8n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.i8"]
    pub safe fn mma_col_b_m16n8k16_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.u8"]
    pub safe fn mma_col_b_m16n8k16_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k32.i8"]
    pub safe fn mma_col_b_m16n8k32_i8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k32.u8"]
    pub safe fn mma_col_b_m16n8k32_u8(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m8n8k4.f64"]
    pub safe fn mma_col_b_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k4.f64"]
    pub safe fn mma_col_b_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k8.f64"]
    pub safe fn mma_col_b_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.f64"]
    pub safe fn mma_col_b_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k32.e4m3"]
    pub safe fn mma_col_b_m16n8k32_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k32.e5m2"]
    pub safe fn mma_col_b_m16n8k32_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.e4m3"]
    pub safe fn mma_col_b_m16n8k16_e4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k16.e5m2"]
    pub safe fn mma_col_b_m16n8k16_e5m2(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k8.f32"]
    pub safe fn mma_col_c_m16n8k8_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k8.f16"]
    pub safe fn mma_col_c_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k16.f32"]
    pub safe fn mma_col_c_m16n8k16_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k16.f16"]
    pub safe fn mma_col_c_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k4.f32"]
    pub safe fn mma_col_c_m16n8k4_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m8n8k16.i32"]
    pub safe fn mma_col_c_m8n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k16.i32"]
    pub safe fn mma_col_c_m16n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k32.i32"]
    pub safe fn mma_col_c_m16n8k32_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m8n8k4.f64"]
    pub safe fn mma_col_c_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k4.f64"]
    pub safe fn mma_col_c_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k8.f64"]
    pub safe fn mma_col_c_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k16.f64"]
    pub safe fn mma_col_c_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k32.f32"]
    pub safe fn mma_col_c_m16n8k32_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k32.f16"]
    pub safe fn mma_col_c_m16n8k32_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.a.m16n8k64.e2m1"]
    pub safe fn mma_col_a_m16n8k64_e2m1(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.b.m16n8k64.e2m1"]
    pub safe fn mma_col_b_m16n8k64_e2m1(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.c.m16n8k64.f32"]
    pub safe fn mma_col_c_m16n8k64_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k8.f32"]
    pub safe fn mma_col_ct_m16n8k8_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k8.f16"]
    pub safe fn mma_col_ct_m16n8k8_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k16.f32"]
    pub safe fn mma_col_ct_m16n8k16_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k16.f16"]
    pub safe fn mma_col_ct_m16n8k16_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k4.f32"]
    pub safe fn mma_col_ct_m16n8k4_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m8n8k16.i32"]
    pub safe fn mma_col_ct_m8n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k16.i32"]
    pub safe fn mma_col_ct_m16n8k16_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k32.i32"]
    pub safe fn mma_col_ct_m16n8k32_i32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m8n8k4.f64"]
    pub safe fn mma_col_ct_m8n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k4.f64"]
    pub safe fn mma_col_ct_m16n8k4_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k8.f64"]
    pub safe fn mma_col_ct_m16n8k8_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k16.f64"]
    pub safe fn mma_col_ct_m16n8k16_f64(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k32.f32"]
    pub safe fn mma_col_ct_m16n8k32_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k32.f16"]
    pub safe fn mma_col_ct_m16n8k32_f16(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.ct.m16n8k64.f32"]
    pub safe fn mma_col_ct_m16n8k64_f32(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.sa.m16n8k32.ue8m0"]
    pub safe fn mma_col_sa_m16n8k32_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.sa.m16n8k64.ue8m0"]
    pub safe fn mma_col_sa_m16n8k64_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.sa.m16n8k64.ue4m3"]
    pub safe fn mma_col_sa_m16n8k64_ue4m3(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.sb.m16n8k32.ue8m0"]
    pub safe fn mma_col_sb_m16n8k32_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.sb.m16n8k64.ue8m0"]
    pub safe fn mma_col_sb_m16n8k64_ue8m0(lane: u32, element: u32) -> u32;
    #[link_name = "mma.col.sb.m16n8k64.ue4m3"]
    pub safe fn mma_col_sb_m16n8k64_ue4m3(lane: u32, element: u32) -> u32;

    #[link_name = "ldmatrix.x1"]
    pub unsafe fn ldmatrix_x1(row: *const u8);
    #[link_name = "ldmatrix.x1.trans"]
    pub unsafe fn ldmatrix_x1_trans(row: *const u8);
    #[link_name = "ldmatrix.x2"]
    pub unsafe fn ldmatrix_x2(row: *const u8);
    #[link_name = "ldmatrix.x2.trans"]
    pub unsafe fn ldmatrix_x2_trans(row: *const u8);
    #[link_name = "ldmatrix.x4"]
    pub unsafe fn ldmatrix_x4(row: *const u8);
    #[link_name = "ldmatrix.x4.trans"]
    pub unsafe fn ldmatrix_x4_trans(row: *const u8);

    #[link_name = "stmatrix.x1"]
    pub unsafe fn stmatrix_x1(row: *mut u8, r0: u32);
    #[link_name = "stmatrix.x1.trans"]
    pub unsafe fn stmatrix_x1_trans(row: *mut u8, r0: u32);
    #[link_name = "stmatrix.x2"]
    pub unsafe fn stmatrix_x2(row: *mut u8, r0: u32, r1: u32);
    #[link_name = "stmatrix.x2.trans"]
    pub unsafe fn stmatrix_x2_trans(row: *mut u8, r0: u32, r1: u32);
    #[link_name = "stmatrix.x4"]
    pub unsafe fn stmatrix_x4(row: *mut u8, r0: u32, r1: u32, r2: u32, r3: u32);
    #[link_name = "stmatrix.x4.trans"]
    pub unsafe fn stmatrix_x4_trans(row: *mut u8, r0: u32, r1: u32, r2: u32, r3: u32);
}

/// Use this in place of `core::sync::atomic`, whose types are plain loads and stores on this target.
/// The methods are the same. Every ordering acts as `SeqCst`.
#[allow(dead_code)]
pub mod atomic {
    extern crate core;
    use self::core::cell::UnsafeCell;
    pub use self::core::sync::atomic::Ordering;

    pub fn fence(_: Ordering) {
        super::atomic_fence()
    }

    macro_rules! atomic {
        ($name:ident($int:ty): $load:ident, $store:ident, $cmpxchg:ident; $($method:ident = $import:ident,)*) => {
            #[derive(Default)]
            #[repr(transparent)]
            pub struct $name(UnsafeCell<$int>);

            unsafe impl Sync for $name {}

            impl $name {
                pub const fn new(value: $int) -> Self {
                    Self(UnsafeCell::new(value))
                }

                /// # Safety
                /// The pointer is aligned and valid for `'a`, and no plain access races with an atomic one.
                pub unsafe fn from_ptr<'a>(pointer: *mut $int) -> &'a Self {
                    unsafe { &*pointer.cast() }
                }

                pub const fn as_ptr(&self) -> *mut $int {
                    self.0.get()
                }

                pub fn get_mut(&mut self) -> &mut $int {
                    self.0.get_mut()
                }

                pub fn into_inner(self) -> $int {
                    self.0.into_inner()
                }

                pub fn load(&self, _: Ordering) -> $int {
                    unsafe { super::$load(self.as_ptr().cast()) as $int }
                }

                pub fn store(&self, value: $int, _: Ordering) {
                    unsafe { super::$store(self.as_ptr().cast(), value as _) }
                }

                $(pub fn $method(&self, value: $int, _: Ordering) -> $int {
                    unsafe { super::$import(self.as_ptr().cast(), value as _) as $int }
                })*

                pub fn compare_exchange(
                    &self, current: $int, new: $int, _: Ordering, _: Ordering
                ) -> Result<$int, $int> {
                    let old = unsafe { super::$cmpxchg(self.as_ptr().cast(), current as _, new as _) as $int };
                    if old == current { Ok(old) } else { Err(old) }
                }

                pub fn compare_exchange_weak(
                    &self, current: $int, new: $int, success: Ordering, failure: Ordering
                ) -> Result<$int, $int> {
                    self.compare_exchange(current, new, success, failure)
                }

                pub fn fetch_update(
                    &self, set: Ordering, fetch: Ordering, mut update: impl FnMut($int) -> Option<$int>
                ) -> Result<$int, $int> {
                    let mut old = self.load(fetch);
                    while let Some(new) = update(old) {
                        match self.compare_exchange(old, new, set, fetch) {
                            Ok(_) => return Ok(old),
                            Err(found) => old = found,
                        }
                    }
                    Err(old)
                }
            }
        };
    }

    atomic! {
        AtomicI32(i32): atomic_load_i32, atomic_store_i32, atomic_cmpxchg_i32;
        swap = atomic_xchg_i32,
        fetch_add = atomic_add_i32,
        fetch_sub = atomic_sub_i32,
        fetch_and = atomic_and_i32,
        fetch_or = atomic_or_i32,
        fetch_xor = atomic_xor_i32,
        fetch_min = atomic_min_i32,
        fetch_max = atomic_max_i32,
    }
    atomic! {
        AtomicU32(u32): atomic_load_u32, atomic_store_u32, atomic_cmpxchg_u32;
        swap = atomic_xchg_u32,
        fetch_add = atomic_add_u32,
        fetch_sub = atomic_sub_u32,
        fetch_and = atomic_and_u32,
        fetch_or = atomic_or_u32,
        fetch_xor = atomic_xor_u32,
        fetch_min = atomic_min_u32,
        fetch_max = atomic_max_u32,
    }
    atomic! {
        AtomicI64(i64): atomic_load_i64, atomic_store_i64, atomic_cmpxchg_i64;
        swap = atomic_xchg_i64,
        fetch_add = atomic_add_i64,
        fetch_sub = atomic_sub_i64,
        fetch_and = atomic_and_i64,
        fetch_or = atomic_or_i64,
        fetch_xor = atomic_xor_i64,
        fetch_min = atomic_min_i64,
        fetch_max = atomic_max_i64,
    }
    atomic! {
        AtomicU64(u64): atomic_load_u64, atomic_store_u64, atomic_cmpxchg_u64;
        swap = atomic_xchg_u64,
        fetch_add = atomic_add_u64,
        fetch_sub = atomic_sub_u64,
        fetch_and = atomic_and_u64,
        fetch_or = atomic_or_u64,
        fetch_xor = atomic_xor_u64,
        fetch_min = atomic_min_u64,
        fetch_max = atomic_max_u64,
    }
    #[cfg(target_pointer_width = "32")]
    atomic! {
        AtomicIsize(isize): atomic_load_i32, atomic_store_i32, atomic_cmpxchg_i32;
        swap = atomic_xchg_i32,
        fetch_add = atomic_add_i32,
        fetch_sub = atomic_sub_i32,
        fetch_and = atomic_and_i32,
        fetch_or = atomic_or_i32,
        fetch_xor = atomic_xor_i32,
        fetch_min = atomic_min_i32,
        fetch_max = atomic_max_i32,
    }
    #[cfg(target_pointer_width = "32")]
    atomic! {
        AtomicUsize(usize): atomic_load_u32, atomic_store_u32, atomic_cmpxchg_u32;
        swap = atomic_xchg_u32,
        fetch_add = atomic_add_u32,
        fetch_sub = atomic_sub_u32,
        fetch_and = atomic_and_u32,
        fetch_or = atomic_or_u32,
        fetch_xor = atomic_xor_u32,
        fetch_min = atomic_min_u32,
        fetch_max = atomic_max_u32,
    }
}

// The manual ops again, on arrays of a lane's registers.

#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k8_f16_f32_array(a: [u32; 2], b: [u32; 1], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k8_f16_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k8_f16_f16_array(a: [u32; 2], b: [u32; 1], c: [u32; 2]) -> [u32; 2] {
    mma_m16n8k8_f16_f16(a[0], a[1], b[0], c[0], c[1]);
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_f16_f32_array(a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k16_f16_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_f16_f16_array(a: [u32; 4], b: [u32; 2], c: [u32; 2]) -> [u32; 2] {
    mma_m16n8k16_f16_f16(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1]);
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k8_bf16_f32_array(a: [u32; 2], b: [u32; 1], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k8_bf16_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_bf16_f32_array(a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k16_bf16_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k4_tf32_f32_array(a: [f32; 2], b: [f32; 1], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k4_tf32_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k8_tf32_f32_array(a: [f32; 4], b: [f32; 2], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k8_tf32_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m8n8k16_i8_i32_array(a: [u32; 1], b: [u32; 1], c: [i32; 2]) -> [i32; 2] {
    mma_m8n8k16_i8_i32(a[0], b[0], c[0], c[1]);
    [mma_result_0_i32(), mma_result_1_i32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m8n8k16_u8_i32_array(a: [u32; 1], b: [u32; 1], c: [i32; 2]) -> [i32; 2] {
    mma_m8n8k16_u8_i32(a[0], b[0], c[0], c[1]);
    [mma_result_0_i32(), mma_result_1_i32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_i8_i32_array(a: [u32; 2], b: [u32; 1], c: [i32; 4]) -> [i32; 4] {
    mma_m16n8k16_i8_i32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_i32(), mma_result_1_i32(), mma_result_2_i32(), mma_result_3_i32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_u8_i32_array(a: [u32; 2], b: [u32; 1], c: [i32; 4]) -> [i32; 4] {
    mma_m16n8k16_u8_i32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_i32(), mma_result_1_i32(), mma_result_2_i32(), mma_result_3_i32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k32_i8_i32_array(a: [u32; 4], b: [u32; 2], c: [i32; 4]) -> [i32; 4] {
    mma_m16n8k32_i8_i32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_i32(), mma_result_1_i32(), mma_result_2_i32(), mma_result_3_i32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k32_u8_i32_array(a: [u32; 4], b: [u32; 2], c: [i32; 4]) -> [i32; 4] {
    mma_m16n8k32_u8_i32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_i32(), mma_result_1_i32(), mma_result_2_i32(), mma_result_3_i32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m8n8k4_f64_f64_array(a: [f64; 1], b: [f64; 1], c: [f64; 2]) -> [f64; 2] {
    mma_m8n8k4_f64_f64(a[0], b[0], c[0], c[1]);
    [mma_result_0_f64(), mma_result_1_f64()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k4_f64_f64_array(a: [f64; 2], b: [f64; 1], c: [f64; 4]) -> [f64; 4] {
    mma_m16n8k4_f64_f64(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_f64(), mma_result_1_f64(), mma_result_2_f64(), mma_result_3_f64()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k8_f64_f64_array(a: [f64; 4], b: [f64; 2], c: [f64; 4]) -> [f64; 4] {
    mma_m16n8k8_f64_f64(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_f64(), mma_result_1_f64(), mma_result_2_f64(), mma_result_3_f64()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_f64_f64_array(a: [f64; 8], b: [f64; 4], c: [f64; 4]) -> [f64; 4] {
    mma_m16n8k16_f64_f64(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], b[0], b[1], b[2], b[3], c[0], c[1], c[2], c[3]
    );
    [mma_result_0_f64(), mma_result_1_f64(), mma_result_2_f64(), mma_result_3_f64()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k32_e4m3_f32_array(a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k32_e4m3_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k32_e5m2_f32_array(a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k32_e5m2_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k32_e4m3_f16_array(a: [u32; 4], b: [u32; 2], c: [u32; 2]) -> [u32; 2] {
    mma_m16n8k32_e4m3_f16(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1]);
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k32_e5m2_f16_array(a: [u32; 4], b: [u32; 2], c: [u32; 2]) -> [u32; 2] {
    mma_m16n8k32_e5m2_f16(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1]);
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_e4m3_f32_array(a: [u32; 2], b: [u32; 1], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k16_e4m3_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_e4m3_f16_array(a: [u32; 2], b: [u32; 1], c: [u32; 2]) -> [u32; 2] {
    mma_m16n8k16_e4m3_f16(a[0], a[1], b[0], c[0], c[1]);
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_e5m2_f32_array(a: [u32; 2], b: [u32; 1], c: [f32; 4]) -> [f32; 4] {
    mma_m16n8k16_e5m2_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_m16n8k16_e5m2_f16_array(a: [u32; 2], b: [u32; 1], c: [u32; 2]) -> [u32; 2] {
    mma_m16n8k16_e5m2_f16(a[0], a[1], b[0], c[0], c[1]);
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_scaled_m16n8k32_e4m3_ue8m0_array(
    a: [u32; 4], b: [u32; 2], c: [f32; 4], scale_a: u32, scale_b: u32
) -> [f32; 4] {
    mma_scaled_m16n8k32_e4m3_ue8m0(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_scaled_m16n8k32_e5m2_ue8m0_array(
    a: [u32; 4], b: [u32; 2], c: [f32; 4], scale_a: u32, scale_b: u32
) -> [f32; 4] {
    mma_scaled_m16n8k32_e5m2_ue8m0(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_scaled_m16n8k64_e2m1_ue8m0_array(
    a: [u32; 4], b: [u32; 2], c: [f32; 4], scale_a: u32, scale_b: u32
) -> [f32; 4] {
    mma_scaled_m16n8k64_e2m1_ue8m0(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub fn mma_scaled_m16n8k64_e2m1_ue4m3_array(
    a: [u32; 4], b: [u32; 2], c: [f32; 4], scale_a: u32, scale_b: u32
) -> [f32; 4] {
    mma_scaled_m16n8k64_e2m1_ue4m3(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    [mma_result_0_f32(), mma_result_1_f32(), mma_result_2_f32(), mma_result_3_f32()]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn ldmatrix_x1_array(row: *const u8) -> [u32; 1] {
    unsafe { ldmatrix_x1(row) };
    [mma_result_0_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn ldmatrix_x1_trans_array(row: *const u8) -> [u32; 1] {
    unsafe { ldmatrix_x1_trans(row) };
    [mma_result_0_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn ldmatrix_x2_array(row: *const u8) -> [u32; 2] {
    unsafe { ldmatrix_x2(row) };
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn ldmatrix_x2_trans_array(row: *const u8) -> [u32; 2] {
    unsafe { ldmatrix_x2_trans(row) };
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn ldmatrix_x4_array(row: *const u8) -> [u32; 4] {
    unsafe { ldmatrix_x4(row) };
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32, mma_result_2_i32() as u32, mma_result_3_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn ldmatrix_x4_trans_array(row: *const u8) -> [u32; 4] {
    unsafe { ldmatrix_x4_trans(row) };
    [mma_result_0_i32() as u32, mma_result_1_i32() as u32, mma_result_2_i32() as u32, mma_result_3_i32() as u32]
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn stmatrix_x1_array(row: *mut u8, r: [u32; 1]) {
    unsafe { stmatrix_x1(row, r[0]) };
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn stmatrix_x1_trans_array(row: *mut u8, r: [u32; 1]) {
    unsafe { stmatrix_x1_trans(row, r[0]) };
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn stmatrix_x2_array(row: *mut u8, r: [u32; 2]) {
    unsafe { stmatrix_x2(row, r[0], r[1]) };
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn stmatrix_x2_trans_array(row: *mut u8, r: [u32; 2]) {
    unsafe { stmatrix_x2_trans(row, r[0], r[1]) };
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn stmatrix_x4_array(row: *mut u8, r: [u32; 4]) {
    unsafe { stmatrix_x4(row, r[0], r[1], r[2], r[3]) };
}
#[allow(dead_code)]
#[inline(always)]
pub unsafe fn stmatrix_x4_trans_array(row: *mut u8, r: [u32; 4]) {
    unsafe { stmatrix_x4_trans(row, r[0], r[1], r[2], r[3]) };
}

// What a lane holds of each operand of a manual op.

macro_rules! counts {
    ($($name:ident = $value:literal;)*) => {$(
        #[allow(dead_code)]
        pub const $name: usize = $value;
    )*};
}

counts! {
    MMA_ELEMENTS_A_M16N8K8_F16 = 4;
    MMA_REGISTERS_A_M16N8K8_F16 = 2;
    MMA_ELEMENTS_A_M16N8K16_F16 = 8;
    MMA_REGISTERS_A_M16N8K16_F16 = 4;
    MMA_ELEMENTS_A_M16N8K8_BF16 = 4;
    MMA_REGISTERS_A_M16N8K8_BF16 = 2;
    MMA_ELEMENTS_A_M16N8K16_BF16 = 8;
    MMA_REGISTERS_A_M16N8K16_BF16 = 4;
    MMA_ELEMENTS_A_M16N8K4_TF32 = 2;
    MMA_REGISTERS_A_M16N8K4_TF32 = 2;
    MMA_ELEMENTS_A_M16N8K8_TF32 = 4;
    MMA_REGISTERS_A_M16N8K8_TF32 = 4;
    MMA_ELEMENTS_A_M8N8K16_I8 = 4;
    MMA_REGISTERS_A_M8N8K16_I8 = 1;
    MMA_ELEMENTS_A_M8N8K16_U8 = 4;
    MMA_REGISTERS_A_M8N8K16_U8 = 1;
    MMA_ELEMENTS_A_M16N8K16_I8 = 8;
    MMA_REGISTERS_A_M16N8K16_I8 = 2;
    MMA_ELEMENTS_A_M16N8K16_U8 = 8;
    MMA_REGISTERS_A_M16N8K16_U8 = 2;
    MMA_ELEMENTS_A_M16N8K32_I8 = 16;
    MMA_REGISTERS_A_M16N8K32_I8 = 4;
    MMA_ELEMENTS_A_M16N8K32_U8 = 16;
    MMA_REGISTERS_A_M16N8K32_U8 = 4;
    MMA_ELEMENTS_A_M8N8K4_F64 = 1;
    MMA_REGISTERS_A_M8N8K4_F64 = 1;
    MMA_ELEMENTS_A_M16N8K4_F64 = 2;
    MMA_REGISTERS_A_M16N8K4_F64 = 2;
    MMA_ELEMENTS_A_M16N8K8_F64 = 4;
    MMA_REGISTERS_A_M16N8K8_F64 = 4;
    MMA_ELEMENTS_A_M16N8K16_F64 = 8;
    MMA_REGISTERS_A_M16N8K16_F64 = 8;
    MMA_ELEMENTS_A_M16N8K32_E4M3 = 16;
    MMA_REGISTERS_A_M16N8K32_E4M3 = 4;
    MMA_ELEMENTS_A_M16N8K32_E5M2 = 16;
    MMA_REGISTERS_A_M16N8K32_E5M2 = 4;
    MMA_ELEMENTS_A_M16N8K16_E4M3 = 8;
    MMA_REGISTERS_A_M16N8K16_E4M3 = 2;
    MMA_ELEMENTS_A_M16N8K16_E5M2 = 8;
    MMA_REGISTERS_A_M16N8K16_E5M2 = 2;
    MMA_ELEMENTS_B_M16N8K8_F16 = 2;
    MMA_REGISTERS_B_M16N8K8_F16 = 1;
    MMA_ELEMENTS_B_M16N8K16_F16 = 4;
    MMA_REGISTERS_B_M16N8K16_F16 = 2;
    MMA_ELEMENTS_B_M16N8K8_BF16 = 2;
    MMA_REGISTERS_B_M16N8K8_BF16 = 1;
    MMA_ELEMENTS_B_M16N8K16_BF16 = 4;
    MMA_REGISTERS_B_M16N8K16_BF16 = 2;
    MMA_ELEMENTS_B_M16N8K4_TF32 = 1;
    MMA_REGISTERS_B_M16N8K4_TF32 = 1;
    MMA_ELEMENTS_B_M16N8K8_TF32 = 2;
    MMA_REGISTERS_B_M16N8K8_TF32 = 2;
    MMA_ELEMENTS_B_M8N8K16_I8 = 4;
    MMA_REGISTERS_B_M8N8K16_I8 = 1;
    MMA_ELEMENTS_B_M8N8K16_U8 = 4;
    MMA_REGISTERS_B_M8N8K16_U8 = 1;
    MMA_ELEMENTS_B_M16N8K16_I8 = 4;
    MMA_REGISTERS_B_M16N8K16_I8 = 1;
    MMA_ELEMENTS_B_M16N8K16_U8 = 4;
    MMA_REGISTERS_B_M16N8K16_U8 = 1;
    MMA_ELEMENTS_B_M16N8K32_I8 = 8;
    MMA_REGISTERS_B_M16N8K32_I8 = 2;
    MMA_ELEMENTS_B_M16N8K32_U8 = 8;
    MMA_REGISTERS_B_M16N8K32_U8 = 2;
    MMA_ELEMENTS_B_M8N8K4_F64 = 1;
    MMA_REGISTERS_B_M8N8K4_F64 = 1;
    MMA_ELEMENTS_B_M16N8K4_F64 = 1;
    MMA_REGISTERS_B_M16N8K4_F64 = 1;
    MMA_ELEMENTS_B_M16N8K8_F64 = 2;
    MMA_REGISTERS_B_M16N8K8_F64 = 2;
    MMA_ELEMENTS_B_M16N8K16_F64 = 4;
    MMA_REGISTERS_B_M16N8K16_F64 = 4;
    MMA_ELEMENTS_B_M16N8K32_E4M3 = 8;
    MMA_REGISTERS_B_M16N8K32_E4M3 = 2;
    MMA_ELEMENTS_B_M16N8K32_E5M2 = 8;
    MMA_REGISTERS_B_M16N8K32_E5M2 = 2;
    MMA_ELEMENTS_B_M16N8K16_E4M3 = 4;
    MMA_REGISTERS_B_M16N8K16_E4M3 = 1;
    MMA_ELEMENTS_B_M16N8K16_E5M2 = 4;
    MMA_REGISTERS_B_M16N8K16_E5M2 = 1;
    MMA_ELEMENTS_C_M16N8K8_F32 = 4;
    MMA_REGISTERS_C_M16N8K8_F32 = 4;
    MMA_ELEMENTS_C_M16N8K8_F16 = 4;
    MMA_REGISTERS_C_M16N8K8_F16 = 2;
    MMA_ELEMENTS_C_M16N8K16_F32 = 4;
    MMA_REGISTERS_C_M16N8K16_F32 = 4;
    MMA_ELEMENTS_C_M16N8K16_F16 = 4;
    MMA_REGISTERS_C_M16N8K16_F16 = 2;
    MMA_ELEMENTS_C_M16N8K4_F32 = 4;
    MMA_REGISTERS_C_M16N8K4_F32 = 4;
    MMA_ELEMENTS_C_M8N8K16_I32 = 2;
    MMA_REGISTERS_C_M8N8K16_I32 = 2;
    MMA_ELEMENTS_C_M16N8K16_I32 = 4;
    MMA_REGISTERS_C_M16N8K16_I32 = 4;
    MMA_ELEMENTS_C_M16N8K32_I32 = 4;
    MMA_REGISTERS_C_M16N8K32_I32 = 4;
    MMA_ELEMENTS_C_M8N8K4_F64 = 2;
    MMA_REGISTERS_C_M8N8K4_F64 = 2;
    MMA_ELEMENTS_C_M16N8K4_F64 = 4;
    MMA_REGISTERS_C_M16N8K4_F64 = 4;
    MMA_ELEMENTS_C_M16N8K8_F64 = 4;
    MMA_REGISTERS_C_M16N8K8_F64 = 4;
    MMA_ELEMENTS_C_M16N8K16_F64 = 4;
    MMA_REGISTERS_C_M16N8K16_F64 = 4;
    MMA_ELEMENTS_C_M16N8K32_F32 = 4;
    MMA_REGISTERS_C_M16N8K32_F32 = 4;
    MMA_ELEMENTS_C_M16N8K32_F16 = 4;
    MMA_REGISTERS_C_M16N8K32_F16 = 2;
    MMA_ELEMENTS_A_M16N8K64_E2M1 = 32;
    MMA_REGISTERS_A_M16N8K64_E2M1 = 4;
    MMA_ELEMENTS_B_M16N8K64_E2M1 = 16;
    MMA_REGISTERS_B_M16N8K64_E2M1 = 2;
    MMA_ELEMENTS_C_M16N8K64_F32 = 4;
    MMA_REGISTERS_C_M16N8K64_F32 = 4;
    MMA_ELEMENTS_CT_M16N8K8_F32 = 4;
    MMA_REGISTERS_CT_M16N8K8_F32 = 4;
    MMA_ELEMENTS_CT_M16N8K8_F16 = 4;
    MMA_REGISTERS_CT_M16N8K8_F16 = 2;
    MMA_ELEMENTS_CT_M16N8K16_F32 = 4;
    MMA_REGISTERS_CT_M16N8K16_F32 = 4;
    MMA_ELEMENTS_CT_M16N8K16_F16 = 4;
    MMA_REGISTERS_CT_M16N8K16_F16 = 2;
    MMA_ELEMENTS_CT_M16N8K4_F32 = 4;
    MMA_REGISTERS_CT_M16N8K4_F32 = 4;
    MMA_ELEMENTS_CT_M8N8K16_I32 = 2;
    MMA_REGISTERS_CT_M8N8K16_I32 = 2;
    MMA_ELEMENTS_CT_M16N8K16_I32 = 4;
    MMA_REGISTERS_CT_M16N8K16_I32 = 4;
    MMA_ELEMENTS_CT_M16N8K32_I32 = 4;
    MMA_REGISTERS_CT_M16N8K32_I32 = 4;
    MMA_ELEMENTS_CT_M8N8K4_F64 = 2;
    MMA_REGISTERS_CT_M8N8K4_F64 = 2;
    MMA_ELEMENTS_CT_M16N8K4_F64 = 4;
    MMA_REGISTERS_CT_M16N8K4_F64 = 4;
    MMA_ELEMENTS_CT_M16N8K8_F64 = 4;
    MMA_REGISTERS_CT_M16N8K8_F64 = 4;
    MMA_ELEMENTS_CT_M16N8K16_F64 = 4;
    MMA_REGISTERS_CT_M16N8K16_F64 = 4;
    MMA_ELEMENTS_CT_M16N8K32_F32 = 4;
    MMA_REGISTERS_CT_M16N8K32_F32 = 4;
    MMA_ELEMENTS_CT_M16N8K32_F16 = 4;
    MMA_REGISTERS_CT_M16N8K32_F16 = 2;
    MMA_ELEMENTS_CT_M16N8K64_F32 = 4;
    MMA_REGISTERS_CT_M16N8K64_F32 = 4;
    MMA_ELEMENTS_SA_M16N8K32_UE8M0 = 1;
    MMA_REGISTERS_SA_M16N8K32_UE8M0 = 1;
    MMA_ELEMENTS_SA_M16N8K64_UE8M0 = 2;
    MMA_REGISTERS_SA_M16N8K64_UE8M0 = 1;
    MMA_ELEMENTS_SA_M16N8K64_UE4M3 = 4;
    MMA_REGISTERS_SA_M16N8K64_UE4M3 = 1;
    MMA_ELEMENTS_SB_M16N8K32_UE8M0 = 1;
    MMA_REGISTERS_SB_M16N8K32_UE8M0 = 1;
    MMA_ELEMENTS_SB_M16N8K64_UE8M0 = 2;
    MMA_REGISTERS_SB_M16N8K64_UE8M0 = 1;
    MMA_ELEMENTS_SB_M16N8K64_UE4M3 = 4;
    MMA_REGISTERS_SB_M16N8K64_UE4M3 = 1;
}
