// TensorWasm's custom ops for C and C++, on wasm32 and wasm64. Written by scripts/guest_files.py.
// The import "a.b.c" is the function tw_a_b_c. docs/kernels.md and docs/matmul.md say what each one does.
#ifndef TENSORWASM_H
#define TENSORWASM_H

#include <stddef.h>
#include <stdint.h>

// Without -matomics, clang turns every atomic into a plain load and store. It does the same without -mbulk-memory, if
// the file uses a thread-local such as errno. One function's features hold for its whole file, so this supplies both.
#if defined(__wasm__) && !(defined(__wasm_atomics__) && defined(__wasm_bulk_memory__))
__attribute__((target("atomics,bulk-memory"), used)) static void tw_keep_atomics_(void) {}
#endif

// As in: void TW_EXPORT(scale)(int n, float *x) { ... }
#define TW_EXPORT(name) __attribute__((export_name(#name))) name

#define TW_IMPORT(name) __attribute__((import_module("tensorwasm"), import_name(name)))
// Threads meet here, so the optimiser must not move or copy the call into a branch.
#define TW_COLLECTIVE_(name) TW_IMPORT(name) __attribute__((convergent))
#define TW_PURE_(name) TW_IMPORT(name) __attribute__((const))

// Declares a matmul import under a name of one's own.
#define TW_MATMUL(name, import, In, Out) \
    TW_IMPORT(import) \
    void name(int m, int n, int k, const In *a, int lda, const In *b, int ldb, Out *c, int ldc, int accumulate)

// The bits of a 16-bit float.
typedef uint16_t tw_f16;
typedef uint16_t tw_bf16;

// Any fragment. The kinds are enums, which convert to it, and not silently to each other.
typedef int32_t tw_frag;
#define TW_FRAGMENT_(name) typedef enum { name##_opaque_ = INT32_MIN } name
TW_FRAGMENT_(tw_frag_a_m16n16k16_f16);
TW_FRAGMENT_(tw_frag_a_m8n32k16_f16);
TW_FRAGMENT_(tw_frag_a_m32n8k16_f16);
TW_FRAGMENT_(tw_frag_a_m16n16k16_bf16);
TW_FRAGMENT_(tw_frag_a_m8n32k16_bf16);
TW_FRAGMENT_(tw_frag_a_m32n8k16_bf16);
TW_FRAGMENT_(tw_frag_a_m16n16k16_i8);
TW_FRAGMENT_(tw_frag_a_m16n16k16_u8);
TW_FRAGMENT_(tw_frag_a_m8n32k16_i8);
TW_FRAGMENT_(tw_frag_a_m8n32k16_u8);
TW_FRAGMENT_(tw_frag_a_m32n8k16_i8);
TW_FRAGMENT_(tw_frag_a_m32n8k16_u8);
TW_FRAGMENT_(tw_frag_a_m16n16k8_tf32);
TW_FRAGMENT_(tw_frag_a_m8n8k4_f64);
TW_FRAGMENT_(tw_frag_b_m16n16k16_f16);
TW_FRAGMENT_(tw_frag_b_m8n32k16_f16);
TW_FRAGMENT_(tw_frag_b_m32n8k16_f16);
TW_FRAGMENT_(tw_frag_b_m16n16k16_bf16);
TW_FRAGMENT_(tw_frag_b_m8n32k16_bf16);
TW_FRAGMENT_(tw_frag_b_m32n8k16_bf16);
TW_FRAGMENT_(tw_frag_b_m16n16k16_i8);
TW_FRAGMENT_(tw_frag_b_m16n16k16_u8);
TW_FRAGMENT_(tw_frag_b_m8n32k16_i8);
TW_FRAGMENT_(tw_frag_b_m8n32k16_u8);
TW_FRAGMENT_(tw_frag_b_m32n8k16_i8);
TW_FRAGMENT_(tw_frag_b_m32n8k16_u8);
TW_FRAGMENT_(tw_frag_b_m16n16k8_tf32);
TW_FRAGMENT_(tw_frag_b_m8n8k4_f64);
TW_FRAGMENT_(tw_frag_c_m16n16k16_f32);
TW_FRAGMENT_(tw_frag_c_m16n16k16_f16);
TW_FRAGMENT_(tw_frag_c_m8n32k16_f32);
TW_FRAGMENT_(tw_frag_c_m8n32k16_f16);
TW_FRAGMENT_(tw_frag_c_m32n8k16_f32);
TW_FRAGMENT_(tw_frag_c_m32n8k16_f16);
TW_FRAGMENT_(tw_frag_c_m16n16k16_i32);
TW_FRAGMENT_(tw_frag_c_m8n32k16_i32);
TW_FRAGMENT_(tw_frag_c_m32n8k16_i32);
TW_FRAGMENT_(tw_frag_c_m16n16k8_f32);
TW_FRAGMENT_(tw_frag_c_m8n8k4_f64);

#ifdef __cplusplus
extern "C" {
#endif

TW_IMPORT("lane_id") int tw_lane_id(void);

TW_IMPORT("thread_id.x") int tw_thread_id_x(void);
TW_IMPORT("thread_id.y") int tw_thread_id_y(void);
TW_IMPORT("thread_id.z") int tw_thread_id_z(void);

TW_IMPORT("block_id.x") int tw_block_id_x(void);
TW_IMPORT("block_id.y") int tw_block_id_y(void);
TW_IMPORT("block_id.z") int tw_block_id_z(void);

TW_IMPORT("block_dim.x") int tw_block_dim_x(void);
TW_IMPORT("block_dim.y") int tw_block_dim_y(void);
TW_IMPORT("block_dim.z") int tw_block_dim_z(void);

TW_IMPORT("grid_dim.x") int tw_grid_dim_x(void);
TW_IMPORT("grid_dim.y") int tw_grid_dim_y(void);
TW_IMPORT("grid_dim.z") int tw_grid_dim_z(void);

TW_COLLECTIVE_("barrier") void tw_barrier(void);

TW_IMPORT("shared") void *tw_shared(int id, int bytes);

TW_COLLECTIVE_("ballot") uint32_t tw_ballot(int predicate);

TW_COLLECTIVE_("shuffle.idx.i32") int32_t tw_shuffle_idx_i32(int32_t value, int lane);
TW_COLLECTIVE_("shuffle.idx.f32") float tw_shuffle_idx_f32(float value, int lane);
TW_COLLECTIVE_("shuffle.xor.i32") int32_t tw_shuffle_xor_i32(int32_t value, int lane);
TW_COLLECTIVE_("shuffle.xor.f32") float tw_shuffle_xor_f32(float value, int lane);
TW_COLLECTIVE_("shuffle.up.i32") int32_t tw_shuffle_up_i32(int32_t value, int lane);
TW_COLLECTIVE_("shuffle.up.f32") float tw_shuffle_up_f32(float value, int lane);
TW_COLLECTIVE_("shuffle.down.i32") int32_t tw_shuffle_down_i32(int32_t value, int lane);
TW_COLLECTIVE_("shuffle.down.f32") float tw_shuffle_down_f32(float value, int lane);

TW_PURE_("fma.f32") float tw_fma_f32(float a, float b, float c);
TW_PURE_("fma.f64") double tw_fma_f64(double a, double b, double c);

TW_PURE_("fast.exp2.f32") float tw_fast_exp2_f32(float value);
TW_PURE_("fast.log2.f32") float tw_fast_log2_f32(float value);
TW_PURE_("fast.sin.f32") float tw_fast_sin_f32(float value);
TW_PURE_("fast.cos.f32") float tw_fast_cos_f32(float value);
TW_PURE_("fast.rsqrt.f32") float tw_fast_rsqrt_f32(float value);
TW_PURE_("fast.tanh.f32") float tw_fast_tanh_f32(float value);

TW_PURE_("f16.to_f32") float tw_f16_to_f32(tw_f16 value);
TW_PURE_("f16.from_f32") uint32_t tw_f16_from_f32(float value);

TW_PURE_("bf16.to_f32") float tw_bf16_to_f32(tw_bf16 value);
TW_PURE_("bf16.from_f32") uint32_t tw_bf16_from_f32(float value);

TW_IMPORT("atomic_add.f32") float tw_atomic_add_f32(float *address, float value);
TW_IMPORT("atomic_add.f64") double tw_atomic_add_f64(double *address, double value);
TW_IMPORT("atomic_add.i32") int32_t tw_atomic_add_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_add.u32") uint32_t tw_atomic_add_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_add.i64") int64_t tw_atomic_add_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_add.u64") uint64_t tw_atomic_add_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_sub.i32") int32_t tw_atomic_sub_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_sub.u32") uint32_t tw_atomic_sub_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_sub.i64") int64_t tw_atomic_sub_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_sub.u64") uint64_t tw_atomic_sub_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_and.i32") int32_t tw_atomic_and_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_and.u32") uint32_t tw_atomic_and_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_and.i64") int64_t tw_atomic_and_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_and.u64") uint64_t tw_atomic_and_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_or.i32") int32_t tw_atomic_or_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_or.u32") uint32_t tw_atomic_or_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_or.i64") int64_t tw_atomic_or_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_or.u64") uint64_t tw_atomic_or_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_xor.i32") int32_t tw_atomic_xor_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_xor.u32") uint32_t tw_atomic_xor_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_xor.i64") int64_t tw_atomic_xor_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_xor.u64") uint64_t tw_atomic_xor_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_xchg.i32") int32_t tw_atomic_xchg_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_xchg.u32") uint32_t tw_atomic_xchg_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_xchg.i64") int64_t tw_atomic_xchg_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_xchg.u64") uint64_t tw_atomic_xchg_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_cmpxchg.i32") int32_t tw_atomic_cmpxchg_i32(int32_t *address, int32_t expected, int32_t value);
TW_IMPORT("atomic_cmpxchg.u32") uint32_t tw_atomic_cmpxchg_u32(uint32_t *address, uint32_t expected, uint32_t value);
TW_IMPORT("atomic_cmpxchg.i64") int64_t tw_atomic_cmpxchg_i64(int64_t *address, int64_t expected, int64_t value);
TW_IMPORT("atomic_cmpxchg.u64") uint64_t tw_atomic_cmpxchg_u64(uint64_t *address, uint64_t expected, uint64_t value);

TW_IMPORT("atomic_load.i32") int32_t tw_atomic_load_i32(const int32_t *address);
TW_IMPORT("atomic_load.u32") uint32_t tw_atomic_load_u32(const uint32_t *address);
TW_IMPORT("atomic_load.i64") int64_t tw_atomic_load_i64(const int64_t *address);
TW_IMPORT("atomic_load.u64") uint64_t tw_atomic_load_u64(const uint64_t *address);

TW_IMPORT("atomic_store.i32") void tw_atomic_store_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_store.u32") void tw_atomic_store_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_store.i64") void tw_atomic_store_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_store.u64") void tw_atomic_store_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_min.i32") int32_t tw_atomic_min_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_min.u32") uint32_t tw_atomic_min_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_min.i64") int64_t tw_atomic_min_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_min.u64") uint64_t tw_atomic_min_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_max.i32") int32_t tw_atomic_max_i32(int32_t *address, int32_t value);
TW_IMPORT("atomic_max.u32") uint32_t tw_atomic_max_u32(uint32_t *address, uint32_t value);
TW_IMPORT("atomic_max.i64") int64_t tw_atomic_max_i64(int64_t *address, int64_t value);
TW_IMPORT("atomic_max.u64") uint64_t tw_atomic_max_u64(uint64_t *address, uint64_t value);

TW_IMPORT("atomic_fence") void tw_atomic_fence(void);

TW_MATMUL(tw_matmul_f16_f32_nn, "matmul.f16.f32.nn", tw_f16, float);
TW_MATMUL(tw_matmul_f16_f32_nt, "matmul.f16.f32.nt", tw_f16, float);
TW_MATMUL(tw_matmul_f16_f32_tn, "matmul.f16.f32.tn", tw_f16, float);
TW_MATMUL(tw_matmul_f16_f32_tt, "matmul.f16.f32.tt", tw_f16, float);
TW_MATMUL(tw_matmul_f16_f16_nn, "matmul.f16.f16.nn", tw_f16, tw_f16);
TW_MATMUL(tw_matmul_f16_f16_nt, "matmul.f16.f16.nt", tw_f16, tw_f16);
TW_MATMUL(tw_matmul_f16_f16_tn, "matmul.f16.f16.tn", tw_f16, tw_f16);
TW_MATMUL(tw_matmul_f16_f16_tt, "matmul.f16.f16.tt", tw_f16, tw_f16);
TW_MATMUL(tw_matmul_bf16_f32_nn, "matmul.bf16.f32.nn", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_f32_nt, "matmul.bf16.f32.nt", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_f32_tn, "matmul.bf16.f32.tn", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_f32_tt, "matmul.bf16.f32.tt", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_bf16_nn, "matmul.bf16.bf16.nn", tw_bf16, tw_bf16);
TW_MATMUL(tw_matmul_bf16_bf16_nt, "matmul.bf16.bf16.nt", tw_bf16, tw_bf16);
TW_MATMUL(tw_matmul_bf16_bf16_tn, "matmul.bf16.bf16.tn", tw_bf16, tw_bf16);
TW_MATMUL(tw_matmul_bf16_bf16_tt, "matmul.bf16.bf16.tt", tw_bf16, tw_bf16);
TW_MATMUL(tw_matmul_i8_i32_nn, "matmul.i8.i32.nn", int8_t, int32_t);
TW_MATMUL(tw_matmul_i8_i32_nt, "matmul.i8.i32.nt", int8_t, int32_t);
TW_MATMUL(tw_matmul_i8_i32_tn, "matmul.i8.i32.tn", int8_t, int32_t);
TW_MATMUL(tw_matmul_i8_i32_tt, "matmul.i8.i32.tt", int8_t, int32_t);
TW_MATMUL(tw_matmul_u8_i32_nn, "matmul.u8.i32.nn", uint8_t, int32_t);
TW_MATMUL(tw_matmul_u8_i32_nt, "matmul.u8.i32.nt", uint8_t, int32_t);
TW_MATMUL(tw_matmul_u8_i32_tn, "matmul.u8.i32.tn", uint8_t, int32_t);
TW_MATMUL(tw_matmul_u8_i32_tt, "matmul.u8.i32.tt", uint8_t, int32_t);
TW_MATMUL(tw_matmul_tf32_f32_nn, "matmul.tf32.f32.nn", float, float);
TW_MATMUL(tw_matmul_tf32_f32_nt, "matmul.tf32.f32.nt", float, float);
TW_MATMUL(tw_matmul_tf32_f32_tn, "matmul.tf32.f32.tn", float, float);
TW_MATMUL(tw_matmul_tf32_f32_tt, "matmul.tf32.f32.tt", float, float);
TW_MATMUL(tw_matmul_e4m3_f32_nn, "matmul.e4m3.f32.nn", uint8_t, float);
TW_MATMUL(tw_matmul_e4m3_f32_nt, "matmul.e4m3.f32.nt", uint8_t, float);
TW_MATMUL(tw_matmul_e4m3_f32_tn, "matmul.e4m3.f32.tn", uint8_t, float);
TW_MATMUL(tw_matmul_e4m3_f32_tt, "matmul.e4m3.f32.tt", uint8_t, float);
TW_MATMUL(tw_matmul_e5m2_f32_nn, "matmul.e5m2.f32.nn", uint8_t, float);
TW_MATMUL(tw_matmul_e5m2_f32_nt, "matmul.e5m2.f32.nt", uint8_t, float);
TW_MATMUL(tw_matmul_e5m2_f32_tn, "matmul.e5m2.f32.tn", uint8_t, float);
TW_MATMUL(tw_matmul_e5m2_f32_tt, "matmul.e5m2.f32.tt", uint8_t, float);
TW_MATMUL(tw_matmul_f32_f32_nn, "matmul.f32.f32.nn", float, float);
TW_MATMUL(tw_matmul_f32_f32_nt, "matmul.f32.f32.nt", float, float);
TW_MATMUL(tw_matmul_f32_f32_tn, "matmul.f32.f32.tn", float, float);
TW_MATMUL(tw_matmul_f32_f32_tt, "matmul.f32.f32.tt", float, float);
TW_MATMUL(tw_matmul_f64_f64_nn, "matmul.f64.f64.nn", double, double);
TW_MATMUL(tw_matmul_f64_f64_nt, "matmul.f64.f64.nt", double, double);
TW_MATMUL(tw_matmul_f64_f64_tn, "matmul.f64.f64.tn", double, double);
TW_MATMUL(tw_matmul_f64_f64_tt, "matmul.f64.f64.tt", double, double);

TW_COLLECTIVE_("frag.fill.a.m16n16k16.f16") tw_frag_a_m16n16k16_f16 tw_frag_fill_a_m16n16k16_f16(float value);
TW_COLLECTIVE_("frag.fill.a.m8n32k16.f16") tw_frag_a_m8n32k16_f16 tw_frag_fill_a_m8n32k16_f16(float value);
TW_COLLECTIVE_("frag.fill.a.m32n8k16.f16") tw_frag_a_m32n8k16_f16 tw_frag_fill_a_m32n8k16_f16(float value);
TW_COLLECTIVE_("frag.fill.a.m16n16k16.bf16") tw_frag_a_m16n16k16_bf16 tw_frag_fill_a_m16n16k16_bf16(float value);
TW_COLLECTIVE_("frag.fill.a.m8n32k16.bf16") tw_frag_a_m8n32k16_bf16 tw_frag_fill_a_m8n32k16_bf16(float value);
TW_COLLECTIVE_("frag.fill.a.m32n8k16.bf16") tw_frag_a_m32n8k16_bf16 tw_frag_fill_a_m32n8k16_bf16(float value);
TW_COLLECTIVE_("frag.fill.a.m16n16k16.i8") tw_frag_a_m16n16k16_i8 tw_frag_fill_a_m16n16k16_i8(int32_t value);
TW_COLLECTIVE_("frag.fill.a.m16n16k16.u8") tw_frag_a_m16n16k16_u8 tw_frag_fill_a_m16n16k16_u8(int32_t value);
TW_COLLECTIVE_("frag.fill.a.m8n32k16.i8") tw_frag_a_m8n32k16_i8 tw_frag_fill_a_m8n32k16_i8(int32_t value);
TW_COLLECTIVE_("frag.fill.a.m8n32k16.u8") tw_frag_a_m8n32k16_u8 tw_frag_fill_a_m8n32k16_u8(int32_t value);
TW_COLLECTIVE_("frag.fill.a.m32n8k16.i8") tw_frag_a_m32n8k16_i8 tw_frag_fill_a_m32n8k16_i8(int32_t value);
TW_COLLECTIVE_("frag.fill.a.m32n8k16.u8") tw_frag_a_m32n8k16_u8 tw_frag_fill_a_m32n8k16_u8(int32_t value);
TW_COLLECTIVE_("frag.fill.a.m16n16k8.tf32") tw_frag_a_m16n16k8_tf32 tw_frag_fill_a_m16n16k8_tf32(float value);
TW_COLLECTIVE_("frag.fill.a.m8n8k4.f64") tw_frag_a_m8n8k4_f64 tw_frag_fill_a_m8n8k4_f64(double value);
TW_COLLECTIVE_("frag.fill.b.m16n16k16.f16") tw_frag_b_m16n16k16_f16 tw_frag_fill_b_m16n16k16_f16(float value);
TW_COLLECTIVE_("frag.fill.b.m8n32k16.f16") tw_frag_b_m8n32k16_f16 tw_frag_fill_b_m8n32k16_f16(float value);
TW_COLLECTIVE_("frag.fill.b.m32n8k16.f16") tw_frag_b_m32n8k16_f16 tw_frag_fill_b_m32n8k16_f16(float value);
TW_COLLECTIVE_("frag.fill.b.m16n16k16.bf16") tw_frag_b_m16n16k16_bf16 tw_frag_fill_b_m16n16k16_bf16(float value);
TW_COLLECTIVE_("frag.fill.b.m8n32k16.bf16") tw_frag_b_m8n32k16_bf16 tw_frag_fill_b_m8n32k16_bf16(float value);
TW_COLLECTIVE_("frag.fill.b.m32n8k16.bf16") tw_frag_b_m32n8k16_bf16 tw_frag_fill_b_m32n8k16_bf16(float value);
TW_COLLECTIVE_("frag.fill.b.m16n16k16.i8") tw_frag_b_m16n16k16_i8 tw_frag_fill_b_m16n16k16_i8(int32_t value);
TW_COLLECTIVE_("frag.fill.b.m16n16k16.u8") tw_frag_b_m16n16k16_u8 tw_frag_fill_b_m16n16k16_u8(int32_t value);
TW_COLLECTIVE_("frag.fill.b.m8n32k16.i8") tw_frag_b_m8n32k16_i8 tw_frag_fill_b_m8n32k16_i8(int32_t value);
TW_COLLECTIVE_("frag.fill.b.m8n32k16.u8") tw_frag_b_m8n32k16_u8 tw_frag_fill_b_m8n32k16_u8(int32_t value);
TW_COLLECTIVE_("frag.fill.b.m32n8k16.i8") tw_frag_b_m32n8k16_i8 tw_frag_fill_b_m32n8k16_i8(int32_t value);
TW_COLLECTIVE_("frag.fill.b.m32n8k16.u8") tw_frag_b_m32n8k16_u8 tw_frag_fill_b_m32n8k16_u8(int32_t value);
TW_COLLECTIVE_("frag.fill.b.m16n16k8.tf32") tw_frag_b_m16n16k8_tf32 tw_frag_fill_b_m16n16k8_tf32(float value);
TW_COLLECTIVE_("frag.fill.b.m8n8k4.f64") tw_frag_b_m8n8k4_f64 tw_frag_fill_b_m8n8k4_f64(double value);
TW_COLLECTIVE_("frag.fill.c.m16n16k16.f32") tw_frag_c_m16n16k16_f32 tw_frag_fill_c_m16n16k16_f32(float value);
TW_COLLECTIVE_("frag.fill.c.m16n16k16.f16") tw_frag_c_m16n16k16_f16 tw_frag_fill_c_m16n16k16_f16(float value);
TW_COLLECTIVE_("frag.fill.c.m8n32k16.f32") tw_frag_c_m8n32k16_f32 tw_frag_fill_c_m8n32k16_f32(float value);
TW_COLLECTIVE_("frag.fill.c.m8n32k16.f16") tw_frag_c_m8n32k16_f16 tw_frag_fill_c_m8n32k16_f16(float value);
TW_COLLECTIVE_("frag.fill.c.m32n8k16.f32") tw_frag_c_m32n8k16_f32 tw_frag_fill_c_m32n8k16_f32(float value);
TW_COLLECTIVE_("frag.fill.c.m32n8k16.f16") tw_frag_c_m32n8k16_f16 tw_frag_fill_c_m32n8k16_f16(float value);
TW_COLLECTIVE_("frag.fill.c.m16n16k16.i32") tw_frag_c_m16n16k16_i32 tw_frag_fill_c_m16n16k16_i32(int32_t value);
TW_COLLECTIVE_("frag.fill.c.m8n32k16.i32") tw_frag_c_m8n32k16_i32 tw_frag_fill_c_m8n32k16_i32(int32_t value);
TW_COLLECTIVE_("frag.fill.c.m32n8k16.i32") tw_frag_c_m32n8k16_i32 tw_frag_fill_c_m32n8k16_i32(int32_t value);
TW_COLLECTIVE_("frag.fill.c.m16n16k8.f32") tw_frag_c_m16n16k8_f32 tw_frag_fill_c_m16n16k8_f32(float value);
TW_COLLECTIVE_("frag.fill.c.m8n8k4.f64") tw_frag_c_m8n8k4_f64 tw_frag_fill_c_m8n8k4_f64(double value);

TW_COLLECTIVE_("frag.load.a.m16n16k16.f16.row")
tw_frag_a_m16n16k16_f16 tw_frag_load_a_m16n16k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.f16.col")
tw_frag_a_m16n16k16_f16 tw_frag_load_a_m16n16k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.f16.row")
tw_frag_a_m8n32k16_f16 tw_frag_load_a_m8n32k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.f16.col")
tw_frag_a_m8n32k16_f16 tw_frag_load_a_m8n32k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.f16.row")
tw_frag_a_m32n8k16_f16 tw_frag_load_a_m32n8k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.f16.col")
tw_frag_a_m32n8k16_f16 tw_frag_load_a_m32n8k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.bf16.row")
tw_frag_a_m16n16k16_bf16 tw_frag_load_a_m16n16k16_bf16_row(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.bf16.col")
tw_frag_a_m16n16k16_bf16 tw_frag_load_a_m16n16k16_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.bf16.row")
tw_frag_a_m8n32k16_bf16 tw_frag_load_a_m8n32k16_bf16_row(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.bf16.col")
tw_frag_a_m8n32k16_bf16 tw_frag_load_a_m8n32k16_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.bf16.row")
tw_frag_a_m32n8k16_bf16 tw_frag_load_a_m32n8k16_bf16_row(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.bf16.col")
tw_frag_a_m32n8k16_bf16 tw_frag_load_a_m32n8k16_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.i8.row")
tw_frag_a_m16n16k16_i8 tw_frag_load_a_m16n16k16_i8_row(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.i8.col")
tw_frag_a_m16n16k16_i8 tw_frag_load_a_m16n16k16_i8_col(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.u8.row")
tw_frag_a_m16n16k16_u8 tw_frag_load_a_m16n16k16_u8_row(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.u8.col")
tw_frag_a_m16n16k16_u8 tw_frag_load_a_m16n16k16_u8_col(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.i8.row")
tw_frag_a_m8n32k16_i8 tw_frag_load_a_m8n32k16_i8_row(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.i8.col")
tw_frag_a_m8n32k16_i8 tw_frag_load_a_m8n32k16_i8_col(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.u8.row")
tw_frag_a_m8n32k16_u8 tw_frag_load_a_m8n32k16_u8_row(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n32k16.u8.col")
tw_frag_a_m8n32k16_u8 tw_frag_load_a_m8n32k16_u8_col(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.i8.row")
tw_frag_a_m32n8k16_i8 tw_frag_load_a_m32n8k16_i8_row(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.i8.col")
tw_frag_a_m32n8k16_i8 tw_frag_load_a_m32n8k16_i8_col(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.u8.row")
tw_frag_a_m32n8k16_u8 tw_frag_load_a_m32n8k16_u8_row(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m32n8k16.u8.col")
tw_frag_a_m32n8k16_u8 tw_frag_load_a_m32n8k16_u8_col(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k8.tf32.row")
tw_frag_a_m16n16k8_tf32 tw_frag_load_a_m16n16k8_tf32_row(const float *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k8.tf32.col")
tw_frag_a_m16n16k8_tf32 tw_frag_load_a_m16n16k8_tf32_col(const float *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n8k4.f64.row")
tw_frag_a_m8n8k4_f64 tw_frag_load_a_m8n8k4_f64_row(const double *address, int stride);
TW_COLLECTIVE_("frag.load.a.m8n8k4.f64.col")
tw_frag_a_m8n8k4_f64 tw_frag_load_a_m8n8k4_f64_col(const double *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.f16.row")
tw_frag_b_m16n16k16_f16 tw_frag_load_b_m16n16k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.f16.col")
tw_frag_b_m16n16k16_f16 tw_frag_load_b_m16n16k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.f16.row")
tw_frag_b_m8n32k16_f16 tw_frag_load_b_m8n32k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.f16.col")
tw_frag_b_m8n32k16_f16 tw_frag_load_b_m8n32k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.f16.row")
tw_frag_b_m32n8k16_f16 tw_frag_load_b_m32n8k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.f16.col")
tw_frag_b_m32n8k16_f16 tw_frag_load_b_m32n8k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.bf16.row")
tw_frag_b_m16n16k16_bf16 tw_frag_load_b_m16n16k16_bf16_row(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.bf16.col")
tw_frag_b_m16n16k16_bf16 tw_frag_load_b_m16n16k16_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.bf16.row")
tw_frag_b_m8n32k16_bf16 tw_frag_load_b_m8n32k16_bf16_row(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.bf16.col")
tw_frag_b_m8n32k16_bf16 tw_frag_load_b_m8n32k16_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.bf16.row")
tw_frag_b_m32n8k16_bf16 tw_frag_load_b_m32n8k16_bf16_row(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.bf16.col")
tw_frag_b_m32n8k16_bf16 tw_frag_load_b_m32n8k16_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.i8.row")
tw_frag_b_m16n16k16_i8 tw_frag_load_b_m16n16k16_i8_row(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.i8.col")
tw_frag_b_m16n16k16_i8 tw_frag_load_b_m16n16k16_i8_col(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.u8.row")
tw_frag_b_m16n16k16_u8 tw_frag_load_b_m16n16k16_u8_row(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.u8.col")
tw_frag_b_m16n16k16_u8 tw_frag_load_b_m16n16k16_u8_col(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.i8.row")
tw_frag_b_m8n32k16_i8 tw_frag_load_b_m8n32k16_i8_row(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.i8.col")
tw_frag_b_m8n32k16_i8 tw_frag_load_b_m8n32k16_i8_col(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.u8.row")
tw_frag_b_m8n32k16_u8 tw_frag_load_b_m8n32k16_u8_row(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n32k16.u8.col")
tw_frag_b_m8n32k16_u8 tw_frag_load_b_m8n32k16_u8_col(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.i8.row")
tw_frag_b_m32n8k16_i8 tw_frag_load_b_m32n8k16_i8_row(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.i8.col")
tw_frag_b_m32n8k16_i8 tw_frag_load_b_m32n8k16_i8_col(const int8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.u8.row")
tw_frag_b_m32n8k16_u8 tw_frag_load_b_m32n8k16_u8_row(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m32n8k16.u8.col")
tw_frag_b_m32n8k16_u8 tw_frag_load_b_m32n8k16_u8_col(const uint8_t *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k8.tf32.row")
tw_frag_b_m16n16k8_tf32 tw_frag_load_b_m16n16k8_tf32_row(const float *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k8.tf32.col")
tw_frag_b_m16n16k8_tf32 tw_frag_load_b_m16n16k8_tf32_col(const float *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n8k4.f64.row")
tw_frag_b_m8n8k4_f64 tw_frag_load_b_m8n8k4_f64_row(const double *address, int stride);
TW_COLLECTIVE_("frag.load.b.m8n8k4.f64.col")
tw_frag_b_m8n8k4_f64 tw_frag_load_b_m8n8k4_f64_col(const double *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.f32.row")
tw_frag_c_m16n16k16_f32 tw_frag_load_c_m16n16k16_f32_row(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.f32.col")
tw_frag_c_m16n16k16_f32 tw_frag_load_c_m16n16k16_f32_col(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.f16.row")
tw_frag_c_m16n16k16_f16 tw_frag_load_c_m16n16k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.f16.col")
tw_frag_c_m16n16k16_f16 tw_frag_load_c_m16n16k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n32k16.f32.row")
tw_frag_c_m8n32k16_f32 tw_frag_load_c_m8n32k16_f32_row(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n32k16.f32.col")
tw_frag_c_m8n32k16_f32 tw_frag_load_c_m8n32k16_f32_col(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n32k16.f16.row")
tw_frag_c_m8n32k16_f16 tw_frag_load_c_m8n32k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n32k16.f16.col")
tw_frag_c_m8n32k16_f16 tw_frag_load_c_m8n32k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m32n8k16.f32.row")
tw_frag_c_m32n8k16_f32 tw_frag_load_c_m32n8k16_f32_row(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m32n8k16.f32.col")
tw_frag_c_m32n8k16_f32 tw_frag_load_c_m32n8k16_f32_col(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m32n8k16.f16.row")
tw_frag_c_m32n8k16_f16 tw_frag_load_c_m32n8k16_f16_row(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m32n8k16.f16.col")
tw_frag_c_m32n8k16_f16 tw_frag_load_c_m32n8k16_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.i32.row")
tw_frag_c_m16n16k16_i32 tw_frag_load_c_m16n16k16_i32_row(const int32_t *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.i32.col")
tw_frag_c_m16n16k16_i32 tw_frag_load_c_m16n16k16_i32_col(const int32_t *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n32k16.i32.row")
tw_frag_c_m8n32k16_i32 tw_frag_load_c_m8n32k16_i32_row(const int32_t *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n32k16.i32.col")
tw_frag_c_m8n32k16_i32 tw_frag_load_c_m8n32k16_i32_col(const int32_t *address, int stride);
TW_COLLECTIVE_("frag.load.c.m32n8k16.i32.row")
tw_frag_c_m32n8k16_i32 tw_frag_load_c_m32n8k16_i32_row(const int32_t *address, int stride);
TW_COLLECTIVE_("frag.load.c.m32n8k16.i32.col")
tw_frag_c_m32n8k16_i32 tw_frag_load_c_m32n8k16_i32_col(const int32_t *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k8.f32.row")
tw_frag_c_m16n16k8_f32 tw_frag_load_c_m16n16k8_f32_row(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k8.f32.col")
tw_frag_c_m16n16k8_f32 tw_frag_load_c_m16n16k8_f32_col(const float *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n8k4.f64.row")
tw_frag_c_m8n8k4_f64 tw_frag_load_c_m8n8k4_f64_row(const double *address, int stride);
TW_COLLECTIVE_("frag.load.c.m8n8k4.f64.col")
tw_frag_c_m8n8k4_f64 tw_frag_load_c_m8n8k4_f64_col(const double *address, int stride);

TW_COLLECTIVE_("frag.mma.m16n16k16.f16.f32")
tw_frag_c_m16n16k16_f32 tw_frag_mma_m16n16k16_f16_f32(
    tw_frag_a_m16n16k16_f16 a, tw_frag_b_m16n16k16_f16 b, tw_frag_c_m16n16k16_f32 c
);
TW_COLLECTIVE_("frag.mma.m16n16k16.f16.f16")
tw_frag_c_m16n16k16_f16 tw_frag_mma_m16n16k16_f16_f16(
    tw_frag_a_m16n16k16_f16 a, tw_frag_b_m16n16k16_f16 b, tw_frag_c_m16n16k16_f16 c
);
TW_COLLECTIVE_("frag.mma.m8n32k16.f16.f32")
tw_frag_c_m8n32k16_f32 tw_frag_mma_m8n32k16_f16_f32(
    tw_frag_a_m8n32k16_f16 a, tw_frag_b_m8n32k16_f16 b, tw_frag_c_m8n32k16_f32 c
);
TW_COLLECTIVE_("frag.mma.m8n32k16.f16.f16")
tw_frag_c_m8n32k16_f16 tw_frag_mma_m8n32k16_f16_f16(
    tw_frag_a_m8n32k16_f16 a, tw_frag_b_m8n32k16_f16 b, tw_frag_c_m8n32k16_f16 c
);
TW_COLLECTIVE_("frag.mma.m32n8k16.f16.f32")
tw_frag_c_m32n8k16_f32 tw_frag_mma_m32n8k16_f16_f32(
    tw_frag_a_m32n8k16_f16 a, tw_frag_b_m32n8k16_f16 b, tw_frag_c_m32n8k16_f32 c
);
TW_COLLECTIVE_("frag.mma.m32n8k16.f16.f16")
tw_frag_c_m32n8k16_f16 tw_frag_mma_m32n8k16_f16_f16(
    tw_frag_a_m32n8k16_f16 a, tw_frag_b_m32n8k16_f16 b, tw_frag_c_m32n8k16_f16 c
);
TW_COLLECTIVE_("frag.mma.m16n16k16.bf16.f32")
tw_frag_c_m16n16k16_f32 tw_frag_mma_m16n16k16_bf16_f32(
    tw_frag_a_m16n16k16_bf16 a, tw_frag_b_m16n16k16_bf16 b, tw_frag_c_m16n16k16_f32 c
);
TW_COLLECTIVE_("frag.mma.m8n32k16.bf16.f32")
tw_frag_c_m8n32k16_f32 tw_frag_mma_m8n32k16_bf16_f32(
    tw_frag_a_m8n32k16_bf16 a, tw_frag_b_m8n32k16_bf16 b, tw_frag_c_m8n32k16_f32 c
);
TW_COLLECTIVE_("frag.mma.m32n8k16.bf16.f32")
tw_frag_c_m32n8k16_f32 tw_frag_mma_m32n8k16_bf16_f32(
    tw_frag_a_m32n8k16_bf16 a, tw_frag_b_m32n8k16_bf16 b, tw_frag_c_m32n8k16_f32 c
);
TW_COLLECTIVE_("frag.mma.m16n16k16.i8.i32")
tw_frag_c_m16n16k16_i32 tw_frag_mma_m16n16k16_i8_i32(
    tw_frag_a_m16n16k16_i8 a, tw_frag_b_m16n16k16_i8 b, tw_frag_c_m16n16k16_i32 c
);
TW_COLLECTIVE_("frag.mma.m16n16k16.u8.i32")
tw_frag_c_m16n16k16_i32 tw_frag_mma_m16n16k16_u8_i32(
    tw_frag_a_m16n16k16_u8 a, tw_frag_b_m16n16k16_u8 b, tw_frag_c_m16n16k16_i32 c
);
TW_COLLECTIVE_("frag.mma.m8n32k16.i8.i32")
tw_frag_c_m8n32k16_i32 tw_frag_mma_m8n32k16_i8_i32(
    tw_frag_a_m8n32k16_i8 a, tw_frag_b_m8n32k16_i8 b, tw_frag_c_m8n32k16_i32 c
);
TW_COLLECTIVE_("frag.mma.m8n32k16.u8.i32")
tw_frag_c_m8n32k16_i32 tw_frag_mma_m8n32k16_u8_i32(
    tw_frag_a_m8n32k16_u8 a, tw_frag_b_m8n32k16_u8 b, tw_frag_c_m8n32k16_i32 c
);
TW_COLLECTIVE_("frag.mma.m32n8k16.i8.i32")
tw_frag_c_m32n8k16_i32 tw_frag_mma_m32n8k16_i8_i32(
    tw_frag_a_m32n8k16_i8 a, tw_frag_b_m32n8k16_i8 b, tw_frag_c_m32n8k16_i32 c
);
TW_COLLECTIVE_("frag.mma.m32n8k16.u8.i32")
tw_frag_c_m32n8k16_i32 tw_frag_mma_m32n8k16_u8_i32(
    tw_frag_a_m32n8k16_u8 a, tw_frag_b_m32n8k16_u8 b, tw_frag_c_m32n8k16_i32 c
);
TW_COLLECTIVE_("frag.mma.m16n16k8.tf32.f32")
tw_frag_c_m16n16k8_f32 tw_frag_mma_m16n16k8_tf32_f32(
    tw_frag_a_m16n16k8_tf32 a, tw_frag_b_m16n16k8_tf32 b, tw_frag_c_m16n16k8_f32 c
);
TW_COLLECTIVE_("frag.mma.m8n8k4.f64.f64")
tw_frag_c_m8n8k4_f64 tw_frag_mma_m8n8k4_f64_f64(tw_frag_a_m8n8k4_f64 a, tw_frag_b_m8n8k4_f64 b, tw_frag_c_m8n8k4_f64 c);

TW_COLLECTIVE_("frag.cast.m16n16k16.f32.f16")
tw_frag_c_m16n16k16_f16 tw_frag_cast_m16n16k16_f32_f16(tw_frag_c_m16n16k16_f32 c);
TW_COLLECTIVE_("frag.cast.m16n16k16.f32.i32")
tw_frag_c_m16n16k16_i32 tw_frag_cast_m16n16k16_f32_i32(tw_frag_c_m16n16k16_f32 c);
TW_COLLECTIVE_("frag.cast.m16n16k16.f16.f32")
tw_frag_c_m16n16k16_f32 tw_frag_cast_m16n16k16_f16_f32(tw_frag_c_m16n16k16_f16 c);
TW_COLLECTIVE_("frag.cast.m8n32k16.f32.f16")
tw_frag_c_m8n32k16_f16 tw_frag_cast_m8n32k16_f32_f16(tw_frag_c_m8n32k16_f32 c);
TW_COLLECTIVE_("frag.cast.m8n32k16.f32.i32")
tw_frag_c_m8n32k16_i32 tw_frag_cast_m8n32k16_f32_i32(tw_frag_c_m8n32k16_f32 c);
TW_COLLECTIVE_("frag.cast.m8n32k16.f16.f32")
tw_frag_c_m8n32k16_f32 tw_frag_cast_m8n32k16_f16_f32(tw_frag_c_m8n32k16_f16 c);
TW_COLLECTIVE_("frag.cast.m32n8k16.f32.f16")
tw_frag_c_m32n8k16_f16 tw_frag_cast_m32n8k16_f32_f16(tw_frag_c_m32n8k16_f32 c);
TW_COLLECTIVE_("frag.cast.m32n8k16.f32.i32")
tw_frag_c_m32n8k16_i32 tw_frag_cast_m32n8k16_f32_i32(tw_frag_c_m32n8k16_f32 c);
TW_COLLECTIVE_("frag.cast.m32n8k16.f16.f32")
tw_frag_c_m32n8k16_f32 tw_frag_cast_m32n8k16_f16_f32(tw_frag_c_m32n8k16_f16 c);
TW_COLLECTIVE_("frag.cast.m16n16k16.i32.f32")
tw_frag_c_m16n16k16_f32 tw_frag_cast_m16n16k16_i32_f32(tw_frag_c_m16n16k16_i32 c);
TW_COLLECTIVE_("frag.cast.m8n32k16.i32.f32")
tw_frag_c_m8n32k16_f32 tw_frag_cast_m8n32k16_i32_f32(tw_frag_c_m8n32k16_i32 c);
TW_COLLECTIVE_("frag.cast.m32n8k16.i32.f32")
tw_frag_c_m32n8k16_f32 tw_frag_cast_m32n8k16_i32_f32(tw_frag_c_m32n8k16_i32 c);

TW_COLLECTIVE_("frag.get.m16n16k16.f32") float tw_frag_get_m16n16k16_f32(tw_frag_c_m16n16k16_f32 c, int index);
TW_COLLECTIVE_("frag.get.m16n16k16.f16") float tw_frag_get_m16n16k16_f16(tw_frag_c_m16n16k16_f16 c, int index);
TW_COLLECTIVE_("frag.get.m8n32k16.f32") float tw_frag_get_m8n32k16_f32(tw_frag_c_m8n32k16_f32 c, int index);
TW_COLLECTIVE_("frag.get.m8n32k16.f16") float tw_frag_get_m8n32k16_f16(tw_frag_c_m8n32k16_f16 c, int index);
TW_COLLECTIVE_("frag.get.m32n8k16.f32") float tw_frag_get_m32n8k16_f32(tw_frag_c_m32n8k16_f32 c, int index);
TW_COLLECTIVE_("frag.get.m32n8k16.f16") float tw_frag_get_m32n8k16_f16(tw_frag_c_m32n8k16_f16 c, int index);
TW_COLLECTIVE_("frag.get.m16n16k16.i32") int32_t tw_frag_get_m16n16k16_i32(tw_frag_c_m16n16k16_i32 c, int index);
TW_COLLECTIVE_("frag.get.m8n32k16.i32") int32_t tw_frag_get_m8n32k16_i32(tw_frag_c_m8n32k16_i32 c, int index);
TW_COLLECTIVE_("frag.get.m32n8k16.i32") int32_t tw_frag_get_m32n8k16_i32(tw_frag_c_m32n8k16_i32 c, int index);
TW_COLLECTIVE_("frag.get.m16n16k8.f32") float tw_frag_get_m16n16k8_f32(tw_frag_c_m16n16k8_f32 c, int index);
TW_COLLECTIVE_("frag.get.m8n8k4.f64") double tw_frag_get_m8n8k4_f64(tw_frag_c_m8n8k4_f64 c, int index);

TW_COLLECTIVE_("frag.set.m16n16k16.f32")
tw_frag_c_m16n16k16_f32 tw_frag_set_m16n16k16_f32(tw_frag_c_m16n16k16_f32 c, int index, float value);
TW_COLLECTIVE_("frag.set.m16n16k16.f16")
tw_frag_c_m16n16k16_f16 tw_frag_set_m16n16k16_f16(tw_frag_c_m16n16k16_f16 c, int index, float value);
TW_COLLECTIVE_("frag.set.m8n32k16.f32")
tw_frag_c_m8n32k16_f32 tw_frag_set_m8n32k16_f32(tw_frag_c_m8n32k16_f32 c, int index, float value);
TW_COLLECTIVE_("frag.set.m8n32k16.f16")
tw_frag_c_m8n32k16_f16 tw_frag_set_m8n32k16_f16(tw_frag_c_m8n32k16_f16 c, int index, float value);
TW_COLLECTIVE_("frag.set.m32n8k16.f32")
tw_frag_c_m32n8k16_f32 tw_frag_set_m32n8k16_f32(tw_frag_c_m32n8k16_f32 c, int index, float value);
TW_COLLECTIVE_("frag.set.m32n8k16.f16")
tw_frag_c_m32n8k16_f16 tw_frag_set_m32n8k16_f16(tw_frag_c_m32n8k16_f16 c, int index, float value);
TW_COLLECTIVE_("frag.set.m16n16k16.i32")
tw_frag_c_m16n16k16_i32 tw_frag_set_m16n16k16_i32(tw_frag_c_m16n16k16_i32 c, int index, int32_t value);
TW_COLLECTIVE_("frag.set.m8n32k16.i32")
tw_frag_c_m8n32k16_i32 tw_frag_set_m8n32k16_i32(tw_frag_c_m8n32k16_i32 c, int index, int32_t value);
TW_COLLECTIVE_("frag.set.m32n8k16.i32")
tw_frag_c_m32n8k16_i32 tw_frag_set_m32n8k16_i32(tw_frag_c_m32n8k16_i32 c, int index, int32_t value);
TW_COLLECTIVE_("frag.set.m16n16k8.f32")
tw_frag_c_m16n16k8_f32 tw_frag_set_m16n16k8_f32(tw_frag_c_m16n16k8_f32 c, int index, float value);
TW_COLLECTIVE_("frag.set.m8n8k4.f64")
tw_frag_c_m8n8k4_f64 tw_frag_set_m8n8k4_f64(tw_frag_c_m8n8k4_f64 c, int index, double value);

TW_COLLECTIVE_("frag.store.m16n16k16.f32.row")
void tw_frag_store_m16n16k16_f32_row(float *address, int stride, tw_frag_c_m16n16k16_f32 c);
TW_COLLECTIVE_("frag.store.m16n16k16.f32.col")
void tw_frag_store_m16n16k16_f32_col(float *address, int stride, tw_frag_c_m16n16k16_f32 c);
TW_COLLECTIVE_("frag.store.m16n16k16.f16.row")
void tw_frag_store_m16n16k16_f16_row(tw_f16 *address, int stride, tw_frag_c_m16n16k16_f16 c);
TW_COLLECTIVE_("frag.store.m16n16k16.f16.col")
void tw_frag_store_m16n16k16_f16_col(tw_f16 *address, int stride, tw_frag_c_m16n16k16_f16 c);
TW_COLLECTIVE_("frag.store.m8n32k16.f32.row")
void tw_frag_store_m8n32k16_f32_row(float *address, int stride, tw_frag_c_m8n32k16_f32 c);
TW_COLLECTIVE_("frag.store.m8n32k16.f32.col")
void tw_frag_store_m8n32k16_f32_col(float *address, int stride, tw_frag_c_m8n32k16_f32 c);
TW_COLLECTIVE_("frag.store.m8n32k16.f16.row")
void tw_frag_store_m8n32k16_f16_row(tw_f16 *address, int stride, tw_frag_c_m8n32k16_f16 c);
TW_COLLECTIVE_("frag.store.m8n32k16.f16.col")
void tw_frag_store_m8n32k16_f16_col(tw_f16 *address, int stride, tw_frag_c_m8n32k16_f16 c);
TW_COLLECTIVE_("frag.store.m32n8k16.f32.row")
void tw_frag_store_m32n8k16_f32_row(float *address, int stride, tw_frag_c_m32n8k16_f32 c);
TW_COLLECTIVE_("frag.store.m32n8k16.f32.col")
void tw_frag_store_m32n8k16_f32_col(float *address, int stride, tw_frag_c_m32n8k16_f32 c);
TW_COLLECTIVE_("frag.store.m32n8k16.f16.row")
void tw_frag_store_m32n8k16_f16_row(tw_f16 *address, int stride, tw_frag_c_m32n8k16_f16 c);
TW_COLLECTIVE_("frag.store.m32n8k16.f16.col")
void tw_frag_store_m32n8k16_f16_col(tw_f16 *address, int stride, tw_frag_c_m32n8k16_f16 c);
TW_COLLECTIVE_("frag.store.m16n16k16.i32.row")
void tw_frag_store_m16n16k16_i32_row(int32_t *address, int stride, tw_frag_c_m16n16k16_i32 c);
TW_COLLECTIVE_("frag.store.m16n16k16.i32.col")
void tw_frag_store_m16n16k16_i32_col(int32_t *address, int stride, tw_frag_c_m16n16k16_i32 c);
TW_COLLECTIVE_("frag.store.m8n32k16.i32.row")
void tw_frag_store_m8n32k16_i32_row(int32_t *address, int stride, tw_frag_c_m8n32k16_i32 c);
TW_COLLECTIVE_("frag.store.m8n32k16.i32.col")
void tw_frag_store_m8n32k16_i32_col(int32_t *address, int stride, tw_frag_c_m8n32k16_i32 c);
TW_COLLECTIVE_("frag.store.m32n8k16.i32.row")
void tw_frag_store_m32n8k16_i32_row(int32_t *address, int stride, tw_frag_c_m32n8k16_i32 c);
TW_COLLECTIVE_("frag.store.m32n8k16.i32.col")
void tw_frag_store_m32n8k16_i32_col(int32_t *address, int stride, tw_frag_c_m32n8k16_i32 c);
TW_COLLECTIVE_("frag.store.m16n16k8.f32.row")
void tw_frag_store_m16n16k8_f32_row(float *address, int stride, tw_frag_c_m16n16k8_f32 c);
TW_COLLECTIVE_("frag.store.m16n16k8.f32.col")
void tw_frag_store_m16n16k8_f32_col(float *address, int stride, tw_frag_c_m16n16k8_f32 c);
TW_COLLECTIVE_("frag.store.m8n8k4.f64.row")
void tw_frag_store_m8n8k4_f64_row(double *address, int stride, tw_frag_c_m8n8k4_f64 c);
TW_COLLECTIVE_("frag.store.m8n8k4.f64.col")
void tw_frag_store_m8n8k4_f64_col(double *address, int stride, tw_frag_c_m8n8k4_f64 c);

TW_COLLECTIVE_("mma.m16n8k8.f16.f32")
void tw_mma_m16n8k8_f16_f32(uint32_t a0, uint32_t a1, uint32_t b0, float c0, float c1, float c2, float c3);
TW_COLLECTIVE_("mma.m16n8k8.f16.f16")
void tw_mma_m16n8k8_f16_f16(uint32_t a0, uint32_t a1, uint32_t b0, uint32_t c0, uint32_t c1);
TW_COLLECTIVE_("mma.m16n8k16.f16.f32")
void tw_mma_m16n8k16_f16_f32(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2, float c3
);
TW_COLLECTIVE_("mma.m16n8k16.f16.f16")
void tw_mma_m16n8k16_f16_f16(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, uint32_t c0, uint32_t c1
);
TW_COLLECTIVE_("mma.m16n8k8.bf16.f32")
void tw_mma_m16n8k8_bf16_f32(uint32_t a0, uint32_t a1, uint32_t b0, float c0, float c1, float c2, float c3);
TW_COLLECTIVE_("mma.m16n8k16.bf16.f32")
void tw_mma_m16n8k16_bf16_f32(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2, float c3
);
TW_COLLECTIVE_("mma.m16n8k4.tf32.f32")
void tw_mma_m16n8k4_tf32_f32(float a0, float a1, float b0, float c0, float c1, float c2, float c3);
TW_COLLECTIVE_("mma.m16n8k8.tf32.f32")
void tw_mma_m16n8k8_tf32_f32(
    float a0, float a1, float a2, float a3, float b0, float b1, float c0, float c1, float c2, float c3
);
TW_COLLECTIVE_("mma.m8n8k16.i8.i32") void tw_mma_m8n8k16_i8_i32(uint32_t a0, uint32_t b0, int32_t c0, int32_t c1);
TW_COLLECTIVE_("mma.m8n8k16.u8.i32") void tw_mma_m8n8k16_u8_i32(uint32_t a0, uint32_t b0, int32_t c0, int32_t c1);
TW_COLLECTIVE_("mma.m16n8k16.i8.i32")
void tw_mma_m16n8k16_i8_i32(uint32_t a0, uint32_t a1, uint32_t b0, int32_t c0, int32_t c1, int32_t c2, int32_t c3);
TW_COLLECTIVE_("mma.m16n8k16.u8.i32")
void tw_mma_m16n8k16_u8_i32(uint32_t a0, uint32_t a1, uint32_t b0, int32_t c0, int32_t c1, int32_t c2, int32_t c3);
TW_COLLECTIVE_("mma.m16n8k32.i8.i32")
void tw_mma_m16n8k32_i8_i32(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, int32_t c0, int32_t c1, int32_t c2,
    int32_t c3
);
TW_COLLECTIVE_("mma.m16n8k32.u8.i32")
void tw_mma_m16n8k32_u8_i32(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, int32_t c0, int32_t c1, int32_t c2,
    int32_t c3
);
TW_COLLECTIVE_("mma.m8n8k4.f64.f64") void tw_mma_m8n8k4_f64_f64(double a0, double b0, double c0, double c1);
TW_COLLECTIVE_("mma.m16n8k4.f64.f64")
void tw_mma_m16n8k4_f64_f64(double a0, double a1, double b0, double c0, double c1, double c2, double c3);
TW_COLLECTIVE_("mma.m16n8k8.f64.f64")
void tw_mma_m16n8k8_f64_f64(
    double a0, double a1, double a2, double a3, double b0, double b1, double c0, double c1, double c2, double c3
);
TW_COLLECTIVE_("mma.m16n8k16.f64.f64")
void tw_mma_m16n8k16_f64_f64(
    double a0, double a1, double a2, double a3, double a4, double a5, double a6, double a7, double b0, double b1,
    double b2, double b3, double c0, double c1, double c2, double c3
);
TW_COLLECTIVE_("mma.m16n8k32.e4m3.f32")
void tw_mma_m16n8k32_e4m3_f32(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2, float c3
);
TW_COLLECTIVE_("mma.m16n8k32.e5m2.f32")
void tw_mma_m16n8k32_e5m2_f32(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2, float c3
);
TW_COLLECTIVE_("mma.m16n8k32.e4m3.f16")
void tw_mma_m16n8k32_e4m3_f16(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, uint32_t c0, uint32_t c1
);
TW_COLLECTIVE_("mma.m16n8k32.e5m2.f16")
void tw_mma_m16n8k32_e5m2_f16(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, uint32_t c0, uint32_t c1
);
TW_COLLECTIVE_("mma.m16n8k16.e4m3.f32")
void tw_mma_m16n8k16_e4m3_f32(uint32_t a0, uint32_t a1, uint32_t b0, float c0, float c1, float c2, float c3);
TW_COLLECTIVE_("mma.m16n8k16.e4m3.f16")
void tw_mma_m16n8k16_e4m3_f16(uint32_t a0, uint32_t a1, uint32_t b0, uint32_t c0, uint32_t c1);
TW_COLLECTIVE_("mma.m16n8k16.e5m2.f32")
void tw_mma_m16n8k16_e5m2_f32(uint32_t a0, uint32_t a1, uint32_t b0, float c0, float c1, float c2, float c3);
TW_COLLECTIVE_("mma.m16n8k16.e5m2.f16")
void tw_mma_m16n8k16_e5m2_f16(uint32_t a0, uint32_t a1, uint32_t b0, uint32_t c0, uint32_t c1);

TW_COLLECTIVE_("mma.scaled.m16n8k32.e4m3.ue8m0")
void tw_mma_scaled_m16n8k32_e4m3_ue8m0(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2,
    float c3, uint32_t scale_a, uint32_t scale_b
);
TW_COLLECTIVE_("mma.scaled.m16n8k32.e5m2.ue8m0")
void tw_mma_scaled_m16n8k32_e5m2_ue8m0(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2,
    float c3, uint32_t scale_a, uint32_t scale_b
);
TW_COLLECTIVE_("mma.scaled.m16n8k64.e2m1.ue8m0")
void tw_mma_scaled_m16n8k64_e2m1_ue8m0(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2,
    float c3, uint32_t scale_a, uint32_t scale_b
);
TW_COLLECTIVE_("mma.scaled.m16n8k64.e2m1.ue4m3")
void tw_mma_scaled_m16n8k64_e2m1_ue4m3(
    uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1, float c0, float c1, float c2,
    float c3, uint32_t scale_a, uint32_t scale_b
);

TW_IMPORT("mma.result.0.i32") int32_t tw_mma_result_0_i32(void);
TW_IMPORT("mma.result.1.i32") int32_t tw_mma_result_1_i32(void);
TW_IMPORT("mma.result.2.i32") int32_t tw_mma_result_2_i32(void);
TW_IMPORT("mma.result.3.i32") int32_t tw_mma_result_3_i32(void);
TW_IMPORT("mma.result.0.f32") float tw_mma_result_0_f32(void);
TW_IMPORT("mma.result.1.f32") float tw_mma_result_1_f32(void);
TW_IMPORT("mma.result.2.f32") float tw_mma_result_2_f32(void);
TW_IMPORT("mma.result.3.f32") float tw_mma_result_3_f32(void);
TW_IMPORT("mma.result.0.f64") double tw_mma_result_0_f64(void);
TW_IMPORT("mma.result.1.f64") double tw_mma_result_1_f64(void);
TW_IMPORT("mma.result.2.f64") double tw_mma_result_2_f64(void);
TW_IMPORT("mma.result.3.f64") double tw_mma_result_3_f64(void);

TW_IMPORT("mma.row.a.m16n8k8.f16") int tw_mma_row_a_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.f16") int tw_mma_row_a_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k8.bf16") int tw_mma_row_a_m16n8k8_bf16(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.bf16") int tw_mma_row_a_m16n8k16_bf16(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k4.tf32") int tw_mma_row_a_m16n8k4_tf32(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k8.tf32") int tw_mma_row_a_m16n8k8_tf32(int lane, int element);
TW_IMPORT("mma.row.a.m8n8k16.i8") int tw_mma_row_a_m8n8k16_i8(int lane, int element);
TW_IMPORT("mma.row.a.m8n8k16.u8") int tw_mma_row_a_m8n8k16_u8(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.i8") int tw_mma_row_a_m16n8k16_i8(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.u8") int tw_mma_row_a_m16n8k16_u8(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k32.i8") int tw_mma_row_a_m16n8k32_i8(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k32.u8") int tw_mma_row_a_m16n8k32_u8(int lane, int element);
TW_IMPORT("mma.row.a.m8n8k4.f64") int tw_mma_row_a_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k4.f64") int tw_mma_row_a_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k8.f64") int tw_mma_row_a_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.f64") int tw_mma_row_a_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k32.e4m3") int tw_mma_row_a_m16n8k32_e4m3(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k32.e5m2") int tw_mma_row_a_m16n8k32_e5m2(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.e4m3") int tw_mma_row_a_m16n8k16_e4m3(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k16.e5m2") int tw_mma_row_a_m16n8k16_e5m2(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k8.f16") int tw_mma_row_b_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.f16") int tw_mma_row_b_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k8.bf16") int tw_mma_row_b_m16n8k8_bf16(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.bf16") int tw_mma_row_b_m16n8k16_bf16(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k4.tf32") int tw_mma_row_b_m16n8k4_tf32(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k8.tf32") int tw_mma_row_b_m16n8k8_tf32(int lane, int element);
TW_IMPORT("mma.row.b.m8n8k16.i8") int tw_mma_row_b_m8n8k16_i8(int lane, int element);
TW_IMPORT("mma.row.b.m8n8k16.u8") int tw_mma_row_b_m8n8k16_u8(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.i8") int tw_mma_row_b_m16n8k16_i8(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.u8") int tw_mma_row_b_m16n8k16_u8(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k32.i8") int tw_mma_row_b_m16n8k32_i8(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k32.u8") int tw_mma_row_b_m16n8k32_u8(int lane, int element);
TW_IMPORT("mma.row.b.m8n8k4.f64") int tw_mma_row_b_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k4.f64") int tw_mma_row_b_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k8.f64") int tw_mma_row_b_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.f64") int tw_mma_row_b_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k32.e4m3") int tw_mma_row_b_m16n8k32_e4m3(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k32.e5m2") int tw_mma_row_b_m16n8k32_e5m2(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.e4m3") int tw_mma_row_b_m16n8k16_e4m3(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k16.e5m2") int tw_mma_row_b_m16n8k16_e5m2(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k8.f32") int tw_mma_row_c_m16n8k8_f32(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k8.f16") int tw_mma_row_c_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k16.f32") int tw_mma_row_c_m16n8k16_f32(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k16.f16") int tw_mma_row_c_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k4.f32") int tw_mma_row_c_m16n8k4_f32(int lane, int element);
TW_IMPORT("mma.row.c.m8n8k16.i32") int tw_mma_row_c_m8n8k16_i32(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k16.i32") int tw_mma_row_c_m16n8k16_i32(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k32.i32") int tw_mma_row_c_m16n8k32_i32(int lane, int element);
TW_IMPORT("mma.row.c.m8n8k4.f64") int tw_mma_row_c_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k4.f64") int tw_mma_row_c_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k8.f64") int tw_mma_row_c_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k16.f64") int tw_mma_row_c_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k32.f32") int tw_mma_row_c_m16n8k32_f32(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k32.f16") int tw_mma_row_c_m16n8k32_f16(int lane, int element);
TW_IMPORT("mma.row.a.m16n8k64.e2m1") int tw_mma_row_a_m16n8k64_e2m1(int lane, int element);
TW_IMPORT("mma.row.b.m16n8k64.e2m1") int tw_mma_row_b_m16n8k64_e2m1(int lane, int element);
TW_IMPORT("mma.row.c.m16n8k64.f32") int tw_mma_row_c_m16n8k64_f32(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k8.f32") int tw_mma_row_ct_m16n8k8_f32(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k8.f16") int tw_mma_row_ct_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k16.f32") int tw_mma_row_ct_m16n8k16_f32(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k16.f16") int tw_mma_row_ct_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k4.f32") int tw_mma_row_ct_m16n8k4_f32(int lane, int element);
TW_IMPORT("mma.row.ct.m8n8k16.i32") int tw_mma_row_ct_m8n8k16_i32(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k16.i32") int tw_mma_row_ct_m16n8k16_i32(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k32.i32") int tw_mma_row_ct_m16n8k32_i32(int lane, int element);
TW_IMPORT("mma.row.ct.m8n8k4.f64") int tw_mma_row_ct_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k4.f64") int tw_mma_row_ct_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k8.f64") int tw_mma_row_ct_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k16.f64") int tw_mma_row_ct_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k32.f32") int tw_mma_row_ct_m16n8k32_f32(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k32.f16") int tw_mma_row_ct_m16n8k32_f16(int lane, int element);
TW_IMPORT("mma.row.ct.m16n8k64.f32") int tw_mma_row_ct_m16n8k64_f32(int lane, int element);
TW_IMPORT("mma.row.sa.m16n8k32.ue8m0") int tw_mma_row_sa_m16n8k32_ue8m0(int lane, int element);
TW_IMPORT("mma.row.sa.m16n8k64.ue8m0") int tw_mma_row_sa_m16n8k64_ue8m0(int lane, int element);
TW_IMPORT("mma.row.sa.m16n8k64.ue4m3") int tw_mma_row_sa_m16n8k64_ue4m3(int lane, int element);
TW_IMPORT("mma.row.sb.m16n8k32.ue8m0") int tw_mma_row_sb_m16n8k32_ue8m0(int lane, int element);
TW_IMPORT("mma.row.sb.m16n8k64.ue8m0") int tw_mma_row_sb_m16n8k64_ue8m0(int lane, int element);
TW_IMPORT("mma.row.sb.m16n8k64.ue4m3") int tw_mma_row_sb_m16n8k64_ue4m3(int lane, int element);

TW_IMPORT("mma.col.a.m16n8k8.f16") int tw_mma_col_a_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.f16") int tw_mma_col_a_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k8.bf16") int tw_mma_col_a_m16n8k8_bf16(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.bf16") int tw_mma_col_a_m16n8k16_bf16(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k4.tf32") int tw_mma_col_a_m16n8k4_tf32(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k8.tf32") int tw_mma_col_a_m16n8k8_tf32(int lane, int element);
TW_IMPORT("mma.col.a.m8n8k16.i8") int tw_mma_col_a_m8n8k16_i8(int lane, int element);
TW_IMPORT("mma.col.a.m8n8k16.u8") int tw_mma_col_a_m8n8k16_u8(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.i8") int tw_mma_col_a_m16n8k16_i8(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.u8") int tw_mma_col_a_m16n8k16_u8(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k32.i8") int tw_mma_col_a_m16n8k32_i8(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k32.u8") int tw_mma_col_a_m16n8k32_u8(int lane, int element);
TW_IMPORT("mma.col.a.m8n8k4.f64") int tw_mma_col_a_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k4.f64") int tw_mma_col_a_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k8.f64") int tw_mma_col_a_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.f64") int tw_mma_col_a_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k32.e4m3") int tw_mma_col_a_m16n8k32_e4m3(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k32.e5m2") int tw_mma_col_a_m16n8k32_e5m2(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.e4m3") int tw_mma_col_a_m16n8k16_e4m3(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k16.e5m2") int tw_mma_col_a_m16n8k16_e5m2(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k8.f16") int tw_mma_col_b_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.f16") int tw_mma_col_b_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k8.bf16") int tw_mma_col_b_m16n8k8_bf16(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.bf16") int tw_mma_col_b_m16n8k16_bf16(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k4.tf32") int tw_mma_col_b_m16n8k4_tf32(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k8.tf32") int tw_mma_col_b_m16n8k8_tf32(int lane, int element);
TW_IMPORT("mma.col.b.m8n8k16.i8") int tw_mma_col_b_m8n8k16_i8(int lane, int element);
TW_IMPORT("mma.col.b.m8n8k16.u8") int tw_mma_col_b_m8n8k16_u8(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.i8") int tw_mma_col_b_m16n8k16_i8(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.u8") int tw_mma_col_b_m16n8k16_u8(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k32.i8") int tw_mma_col_b_m16n8k32_i8(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k32.u8") int tw_mma_col_b_m16n8k32_u8(int lane, int element);
TW_IMPORT("mma.col.b.m8n8k4.f64") int tw_mma_col_b_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k4.f64") int tw_mma_col_b_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k8.f64") int tw_mma_col_b_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.f64") int tw_mma_col_b_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k32.e4m3") int tw_mma_col_b_m16n8k32_e4m3(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k32.e5m2") int tw_mma_col_b_m16n8k32_e5m2(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.e4m3") int tw_mma_col_b_m16n8k16_e4m3(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k16.e5m2") int tw_mma_col_b_m16n8k16_e5m2(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k8.f32") int tw_mma_col_c_m16n8k8_f32(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k8.f16") int tw_mma_col_c_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k16.f32") int tw_mma_col_c_m16n8k16_f32(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k16.f16") int tw_mma_col_c_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k4.f32") int tw_mma_col_c_m16n8k4_f32(int lane, int element);
TW_IMPORT("mma.col.c.m8n8k16.i32") int tw_mma_col_c_m8n8k16_i32(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k16.i32") int tw_mma_col_c_m16n8k16_i32(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k32.i32") int tw_mma_col_c_m16n8k32_i32(int lane, int element);
TW_IMPORT("mma.col.c.m8n8k4.f64") int tw_mma_col_c_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k4.f64") int tw_mma_col_c_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k8.f64") int tw_mma_col_c_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k16.f64") int tw_mma_col_c_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k32.f32") int tw_mma_col_c_m16n8k32_f32(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k32.f16") int tw_mma_col_c_m16n8k32_f16(int lane, int element);
TW_IMPORT("mma.col.a.m16n8k64.e2m1") int tw_mma_col_a_m16n8k64_e2m1(int lane, int element);
TW_IMPORT("mma.col.b.m16n8k64.e2m1") int tw_mma_col_b_m16n8k64_e2m1(int lane, int element);
TW_IMPORT("mma.col.c.m16n8k64.f32") int tw_mma_col_c_m16n8k64_f32(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k8.f32") int tw_mma_col_ct_m16n8k8_f32(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k8.f16") int tw_mma_col_ct_m16n8k8_f16(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k16.f32") int tw_mma_col_ct_m16n8k16_f32(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k16.f16") int tw_mma_col_ct_m16n8k16_f16(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k4.f32") int tw_mma_col_ct_m16n8k4_f32(int lane, int element);
TW_IMPORT("mma.col.ct.m8n8k16.i32") int tw_mma_col_ct_m8n8k16_i32(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k16.i32") int tw_mma_col_ct_m16n8k16_i32(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k32.i32") int tw_mma_col_ct_m16n8k32_i32(int lane, int element);
TW_IMPORT("mma.col.ct.m8n8k4.f64") int tw_mma_col_ct_m8n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k4.f64") int tw_mma_col_ct_m16n8k4_f64(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k8.f64") int tw_mma_col_ct_m16n8k8_f64(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k16.f64") int tw_mma_col_ct_m16n8k16_f64(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k32.f32") int tw_mma_col_ct_m16n8k32_f32(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k32.f16") int tw_mma_col_ct_m16n8k32_f16(int lane, int element);
TW_IMPORT("mma.col.ct.m16n8k64.f32") int tw_mma_col_ct_m16n8k64_f32(int lane, int element);
TW_IMPORT("mma.col.sa.m16n8k32.ue8m0") int tw_mma_col_sa_m16n8k32_ue8m0(int lane, int element);
TW_IMPORT("mma.col.sa.m16n8k64.ue8m0") int tw_mma_col_sa_m16n8k64_ue8m0(int lane, int element);
TW_IMPORT("mma.col.sa.m16n8k64.ue4m3") int tw_mma_col_sa_m16n8k64_ue4m3(int lane, int element);
TW_IMPORT("mma.col.sb.m16n8k32.ue8m0") int tw_mma_col_sb_m16n8k32_ue8m0(int lane, int element);
TW_IMPORT("mma.col.sb.m16n8k64.ue8m0") int tw_mma_col_sb_m16n8k64_ue8m0(int lane, int element);
TW_IMPORT("mma.col.sb.m16n8k64.ue4m3") int tw_mma_col_sb_m16n8k64_ue4m3(int lane, int element);

TW_COLLECTIVE_("ldmatrix.x1") void tw_ldmatrix_x1(const void *row);
TW_COLLECTIVE_("ldmatrix.x1.trans") void tw_ldmatrix_x1_trans(const void *row);
TW_COLLECTIVE_("ldmatrix.x2") void tw_ldmatrix_x2(const void *row);
TW_COLLECTIVE_("ldmatrix.x2.trans") void tw_ldmatrix_x2_trans(const void *row);
TW_COLLECTIVE_("ldmatrix.x4") void tw_ldmatrix_x4(const void *row);
TW_COLLECTIVE_("ldmatrix.x4.trans") void tw_ldmatrix_x4_trans(const void *row);

TW_COLLECTIVE_("stmatrix.x1") void tw_stmatrix_x1(void *row, uint32_t r0);
TW_COLLECTIVE_("stmatrix.x1.trans") void tw_stmatrix_x1_trans(void *row, uint32_t r0);
TW_COLLECTIVE_("stmatrix.x2") void tw_stmatrix_x2(void *row, uint32_t r0, uint32_t r1);
TW_COLLECTIVE_("stmatrix.x2.trans") void tw_stmatrix_x2_trans(void *row, uint32_t r0, uint32_t r1);
TW_COLLECTIVE_("stmatrix.x4") void tw_stmatrix_x4(void *row, uint32_t r0, uint32_t r1, uint32_t r2, uint32_t r3);
TW_COLLECTIVE_("stmatrix.x4.trans")
void tw_stmatrix_x4_trans(void *row, uint32_t r0, uint32_t r1, uint32_t r2, uint32_t r3);

// The manual ops again, on arrays of a lane's registers. `d` takes the results, and may be `c`.

#define TW_ON_ARRAYS_ static inline __attribute__((always_inline, convergent, unused)) void

TW_ON_ARRAYS_ tw_mma_m16n8k8_f16_f32_array(float d[4], const uint32_t a[2], const uint32_t b[1], const float c[4]) {
    tw_mma_m16n8k8_f16_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k8_f16_f16_array(
    uint32_t d[2], const uint32_t a[2], const uint32_t b[1], const uint32_t c[2]
) {
    tw_mma_m16n8k8_f16_f16(a[0], a[1], b[0], c[0], c[1]);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_f16_f32_array(float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4]) {
    tw_mma_m16n8k16_f16_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_f16_f16_array(
    uint32_t d[2], const uint32_t a[4], const uint32_t b[2], const uint32_t c[2]
) {
    tw_mma_m16n8k16_f16_f16(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1]);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k8_bf16_f32_array(float d[4], const uint32_t a[2], const uint32_t b[1], const float c[4]) {
    tw_mma_m16n8k8_bf16_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_bf16_f32_array(float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4]) {
    tw_mma_m16n8k16_bf16_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k4_tf32_f32_array(float d[4], const float a[2], const float b[1], const float c[4]) {
    tw_mma_m16n8k4_tf32_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k8_tf32_f32_array(float d[4], const float a[4], const float b[2], const float c[4]) {
    tw_mma_m16n8k8_tf32_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m8n8k16_i8_i32_array(int32_t d[2], const uint32_t a[1], const uint32_t b[1], const int32_t c[2]) {
    tw_mma_m8n8k16_i8_i32(a[0], b[0], c[0], c[1]);
    d[0] = tw_mma_result_0_i32();
    d[1] = tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m8n8k16_u8_i32_array(int32_t d[2], const uint32_t a[1], const uint32_t b[1], const int32_t c[2]) {
    tw_mma_m8n8k16_u8_i32(a[0], b[0], c[0], c[1]);
    d[0] = tw_mma_result_0_i32();
    d[1] = tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_i8_i32_array(int32_t d[4], const uint32_t a[2], const uint32_t b[1], const int32_t c[4]) {
    tw_mma_m16n8k16_i8_i32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_i32();
    d[1] = tw_mma_result_1_i32();
    d[2] = tw_mma_result_2_i32();
    d[3] = tw_mma_result_3_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_u8_i32_array(int32_t d[4], const uint32_t a[2], const uint32_t b[1], const int32_t c[4]) {
    tw_mma_m16n8k16_u8_i32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_i32();
    d[1] = tw_mma_result_1_i32();
    d[2] = tw_mma_result_2_i32();
    d[3] = tw_mma_result_3_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k32_i8_i32_array(int32_t d[4], const uint32_t a[4], const uint32_t b[2], const int32_t c[4]) {
    tw_mma_m16n8k32_i8_i32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_i32();
    d[1] = tw_mma_result_1_i32();
    d[2] = tw_mma_result_2_i32();
    d[3] = tw_mma_result_3_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k32_u8_i32_array(int32_t d[4], const uint32_t a[4], const uint32_t b[2], const int32_t c[4]) {
    tw_mma_m16n8k32_u8_i32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_i32();
    d[1] = tw_mma_result_1_i32();
    d[2] = tw_mma_result_2_i32();
    d[3] = tw_mma_result_3_i32();
}
TW_ON_ARRAYS_ tw_mma_m8n8k4_f64_f64_array(double d[2], const double a[1], const double b[1], const double c[2]) {
    tw_mma_m8n8k4_f64_f64(a[0], b[0], c[0], c[1]);
    d[0] = tw_mma_result_0_f64();
    d[1] = tw_mma_result_1_f64();
}
TW_ON_ARRAYS_ tw_mma_m16n8k4_f64_f64_array(double d[4], const double a[2], const double b[1], const double c[4]) {
    tw_mma_m16n8k4_f64_f64(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f64();
    d[1] = tw_mma_result_1_f64();
    d[2] = tw_mma_result_2_f64();
    d[3] = tw_mma_result_3_f64();
}
TW_ON_ARRAYS_ tw_mma_m16n8k8_f64_f64_array(double d[4], const double a[4], const double b[2], const double c[4]) {
    tw_mma_m16n8k8_f64_f64(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f64();
    d[1] = tw_mma_result_1_f64();
    d[2] = tw_mma_result_2_f64();
    d[3] = tw_mma_result_3_f64();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_f64_f64_array(double d[4], const double a[8], const double b[4], const double c[4]) {
    tw_mma_m16n8k16_f64_f64(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], b[0], b[1], b[2], b[3], c[0], c[1], c[2], c[3]
    );
    d[0] = tw_mma_result_0_f64();
    d[1] = tw_mma_result_1_f64();
    d[2] = tw_mma_result_2_f64();
    d[3] = tw_mma_result_3_f64();
}
TW_ON_ARRAYS_ tw_mma_m16n8k32_e4m3_f32_array(float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4]) {
    tw_mma_m16n8k32_e4m3_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k32_e5m2_f32_array(float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4]) {
    tw_mma_m16n8k32_e5m2_f32(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k32_e4m3_f16_array(
    uint32_t d[2], const uint32_t a[4], const uint32_t b[2], const uint32_t c[2]
) {
    tw_mma_m16n8k32_e4m3_f16(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1]);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k32_e5m2_f16_array(
    uint32_t d[2], const uint32_t a[4], const uint32_t b[2], const uint32_t c[2]
) {
    tw_mma_m16n8k32_e5m2_f16(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1]);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_e4m3_f32_array(float d[4], const uint32_t a[2], const uint32_t b[1], const float c[4]) {
    tw_mma_m16n8k16_e4m3_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_e4m3_f16_array(
    uint32_t d[2], const uint32_t a[2], const uint32_t b[1], const uint32_t c[2]
) {
    tw_mma_m16n8k16_e4m3_f16(a[0], a[1], b[0], c[0], c[1]);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_e5m2_f32_array(float d[4], const uint32_t a[2], const uint32_t b[1], const float c[4]) {
    tw_mma_m16n8k16_e5m2_f32(a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_m16n8k16_e5m2_f16_array(
    uint32_t d[2], const uint32_t a[2], const uint32_t b[1], const uint32_t c[2]
) {
    tw_mma_m16n8k16_e5m2_f16(a[0], a[1], b[0], c[0], c[1]);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_mma_scaled_m16n8k32_e4m3_ue8m0_array(
    float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4], uint32_t scale_a, uint32_t scale_b
) {
    tw_mma_scaled_m16n8k32_e4m3_ue8m0(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_scaled_m16n8k32_e5m2_ue8m0_array(
    float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4], uint32_t scale_a, uint32_t scale_b
) {
    tw_mma_scaled_m16n8k32_e5m2_ue8m0(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_scaled_m16n8k64_e2m1_ue8m0_array(
    float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4], uint32_t scale_a, uint32_t scale_b
) {
    tw_mma_scaled_m16n8k64_e2m1_ue8m0(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_mma_scaled_m16n8k64_e2m1_ue4m3_array(
    float d[4], const uint32_t a[4], const uint32_t b[2], const float c[4], uint32_t scale_a, uint32_t scale_b
) {
    tw_mma_scaled_m16n8k64_e2m1_ue4m3(a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3], scale_a, scale_b);
    d[0] = tw_mma_result_0_f32();
    d[1] = tw_mma_result_1_f32();
    d[2] = tw_mma_result_2_f32();
    d[3] = tw_mma_result_3_f32();
}
TW_ON_ARRAYS_ tw_ldmatrix_x1_array(uint32_t d[1], const void *row) {
    tw_ldmatrix_x1(row);
    d[0] = (uint32_t)tw_mma_result_0_i32();
}
TW_ON_ARRAYS_ tw_ldmatrix_x1_trans_array(uint32_t d[1], const void *row) {
    tw_ldmatrix_x1_trans(row);
    d[0] = (uint32_t)tw_mma_result_0_i32();
}
TW_ON_ARRAYS_ tw_ldmatrix_x2_array(uint32_t d[2], const void *row) {
    tw_ldmatrix_x2(row);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_ldmatrix_x2_trans_array(uint32_t d[2], const void *row) {
    tw_ldmatrix_x2_trans(row);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
}
TW_ON_ARRAYS_ tw_ldmatrix_x4_array(uint32_t d[4], const void *row) {
    tw_ldmatrix_x4(row);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
    d[2] = (uint32_t)tw_mma_result_2_i32();
    d[3] = (uint32_t)tw_mma_result_3_i32();
}
TW_ON_ARRAYS_ tw_ldmatrix_x4_trans_array(uint32_t d[4], const void *row) {
    tw_ldmatrix_x4_trans(row);
    d[0] = (uint32_t)tw_mma_result_0_i32();
    d[1] = (uint32_t)tw_mma_result_1_i32();
    d[2] = (uint32_t)tw_mma_result_2_i32();
    d[3] = (uint32_t)tw_mma_result_3_i32();
}
TW_ON_ARRAYS_ tw_stmatrix_x1_array(void *row, const uint32_t r[1]) {
    tw_stmatrix_x1(row, r[0]);
}
TW_ON_ARRAYS_ tw_stmatrix_x1_trans_array(void *row, const uint32_t r[1]) {
    tw_stmatrix_x1_trans(row, r[0]);
}
TW_ON_ARRAYS_ tw_stmatrix_x2_array(void *row, const uint32_t r[2]) {
    tw_stmatrix_x2(row, r[0], r[1]);
}
TW_ON_ARRAYS_ tw_stmatrix_x2_trans_array(void *row, const uint32_t r[2]) {
    tw_stmatrix_x2_trans(row, r[0], r[1]);
}
TW_ON_ARRAYS_ tw_stmatrix_x4_array(void *row, const uint32_t r[4]) {
    tw_stmatrix_x4(row, r[0], r[1], r[2], r[3]);
}
TW_ON_ARRAYS_ tw_stmatrix_x4_trans_array(void *row, const uint32_t r[4]) {
    tw_stmatrix_x4_trans(row, r[0], r[1], r[2], r[3]);
}

// What a lane holds of each operand of a manual op.

#define TW_MMA_ELEMENTS_A_M16N8K8_F16 4
#define TW_MMA_REGISTERS_A_M16N8K8_F16 2
#define TW_MMA_ELEMENTS_A_M16N8K16_F16 8
#define TW_MMA_REGISTERS_A_M16N8K16_F16 4
#define TW_MMA_ELEMENTS_A_M16N8K8_BF16 4
#define TW_MMA_REGISTERS_A_M16N8K8_BF16 2
#define TW_MMA_ELEMENTS_A_M16N8K16_BF16 8
#define TW_MMA_REGISTERS_A_M16N8K16_BF16 4
#define TW_MMA_ELEMENTS_A_M16N8K4_TF32 2
#define TW_MMA_REGISTERS_A_M16N8K4_TF32 2
#define TW_MMA_ELEMENTS_A_M16N8K8_TF32 4
#define TW_MMA_REGISTERS_A_M16N8K8_TF32 4
#define TW_MMA_ELEMENTS_A_M8N8K16_I8 4
#define TW_MMA_REGISTERS_A_M8N8K16_I8 1
#define TW_MMA_ELEMENTS_A_M8N8K16_U8 4
#define TW_MMA_REGISTERS_A_M8N8K16_U8 1
#define TW_MMA_ELEMENTS_A_M16N8K16_I8 8
#define TW_MMA_REGISTERS_A_M16N8K16_I8 2
#define TW_MMA_ELEMENTS_A_M16N8K16_U8 8
#define TW_MMA_REGISTERS_A_M16N8K16_U8 2
#define TW_MMA_ELEMENTS_A_M16N8K32_I8 16
#define TW_MMA_REGISTERS_A_M16N8K32_I8 4
#define TW_MMA_ELEMENTS_A_M16N8K32_U8 16
#define TW_MMA_REGISTERS_A_M16N8K32_U8 4
#define TW_MMA_ELEMENTS_A_M8N8K4_F64 1
#define TW_MMA_REGISTERS_A_M8N8K4_F64 1
#define TW_MMA_ELEMENTS_A_M16N8K4_F64 2
#define TW_MMA_REGISTERS_A_M16N8K4_F64 2
#define TW_MMA_ELEMENTS_A_M16N8K8_F64 4
#define TW_MMA_REGISTERS_A_M16N8K8_F64 4
#define TW_MMA_ELEMENTS_A_M16N8K16_F64 8
#define TW_MMA_REGISTERS_A_M16N8K16_F64 8
#define TW_MMA_ELEMENTS_A_M16N8K32_E4M3 16
#define TW_MMA_REGISTERS_A_M16N8K32_E4M3 4
#define TW_MMA_ELEMENTS_A_M16N8K32_E5M2 16
#define TW_MMA_REGISTERS_A_M16N8K32_E5M2 4
#define TW_MMA_ELEMENTS_A_M16N8K16_E4M3 8
#define TW_MMA_REGISTERS_A_M16N8K16_E4M3 2
#define TW_MMA_ELEMENTS_A_M16N8K16_E5M2 8
#define TW_MMA_REGISTERS_A_M16N8K16_E5M2 2
#define TW_MMA_ELEMENTS_B_M16N8K8_F16 2
#define TW_MMA_REGISTERS_B_M16N8K8_F16 1
#define TW_MMA_ELEMENTS_B_M16N8K16_F16 4
#define TW_MMA_REGISTERS_B_M16N8K16_F16 2
#define TW_MMA_ELEMENTS_B_M16N8K8_BF16 2
#define TW_MMA_REGISTERS_B_M16N8K8_BF16 1
#define TW_MMA_ELEMENTS_B_M16N8K16_BF16 4
#define TW_MMA_REGISTERS_B_M16N8K16_BF16 2
#define TW_MMA_ELEMENTS_B_M16N8K4_TF32 1
#define TW_MMA_REGISTERS_B_M16N8K4_TF32 1
#define TW_MMA_ELEMENTS_B_M16N8K8_TF32 2
#define TW_MMA_REGISTERS_B_M16N8K8_TF32 2
#define TW_MMA_ELEMENTS_B_M8N8K16_I8 4
#define TW_MMA_REGISTERS_B_M8N8K16_I8 1
#define TW_MMA_ELEMENTS_B_M8N8K16_U8 4
#define TW_MMA_REGISTERS_B_M8N8K16_U8 1
#define TW_MMA_ELEMENTS_B_M16N8K16_I8 4
#define TW_MMA_REGISTERS_B_M16N8K16_I8 1
#define TW_MMA_ELEMENTS_B_M16N8K16_U8 4
#define TW_MMA_REGISTERS_B_M16N8K16_U8 1
#define TW_MMA_ELEMENTS_B_M16N8K32_I8 8
#define TW_MMA_REGISTERS_B_M16N8K32_I8 2
#define TW_MMA_ELEMENTS_B_M16N8K32_U8 8
#define TW_MMA_REGISTERS_B_M16N8K32_U8 2
#define TW_MMA_ELEMENTS_B_M8N8K4_F64 1
#define TW_MMA_REGISTERS_B_M8N8K4_F64 1
#define TW_MMA_ELEMENTS_B_M16N8K4_F64 1
#define TW_MMA_REGISTERS_B_M16N8K4_F64 1
#define TW_MMA_ELEMENTS_B_M16N8K8_F64 2
#define TW_MMA_REGISTERS_B_M16N8K8_F64 2
#define TW_MMA_ELEMENTS_B_M16N8K16_F64 4
#define TW_MMA_REGISTERS_B_M16N8K16_F64 4
#define TW_MMA_ELEMENTS_B_M16N8K32_E4M3 8
#define TW_MMA_REGISTERS_B_M16N8K32_E4M3 2
#define TW_MMA_ELEMENTS_B_M16N8K32_E5M2 8
#define TW_MMA_REGISTERS_B_M16N8K32_E5M2 2
#define TW_MMA_ELEMENTS_B_M16N8K16_E4M3 4
#define TW_MMA_REGISTERS_B_M16N8K16_E4M3 1
#define TW_MMA_ELEMENTS_B_M16N8K16_E5M2 4
#define TW_MMA_REGISTERS_B_M16N8K16_E5M2 1
#define TW_MMA_ELEMENTS_C_M16N8K8_F32 4
#define TW_MMA_REGISTERS_C_M16N8K8_F32 4
#define TW_MMA_ELEMENTS_C_M16N8K8_F16 4
#define TW_MMA_REGISTERS_C_M16N8K8_F16 2
#define TW_MMA_ELEMENTS_C_M16N8K16_F32 4
#define TW_MMA_REGISTERS_C_M16N8K16_F32 4
#define TW_MMA_ELEMENTS_C_M16N8K16_F16 4
#define TW_MMA_REGISTERS_C_M16N8K16_F16 2
#define TW_MMA_ELEMENTS_C_M16N8K4_F32 4
#define TW_MMA_REGISTERS_C_M16N8K4_F32 4
#define TW_MMA_ELEMENTS_C_M8N8K16_I32 2
#define TW_MMA_REGISTERS_C_M8N8K16_I32 2
#define TW_MMA_ELEMENTS_C_M16N8K16_I32 4
#define TW_MMA_REGISTERS_C_M16N8K16_I32 4
#define TW_MMA_ELEMENTS_C_M16N8K32_I32 4
#define TW_MMA_REGISTERS_C_M16N8K32_I32 4
#define TW_MMA_ELEMENTS_C_M8N8K4_F64 2
#define TW_MMA_REGISTERS_C_M8N8K4_F64 2
#define TW_MMA_ELEMENTS_C_M16N8K4_F64 4
#define TW_MMA_REGISTERS_C_M16N8K4_F64 4
#define TW_MMA_ELEMENTS_C_M16N8K8_F64 4
#define TW_MMA_REGISTERS_C_M16N8K8_F64 4
#define TW_MMA_ELEMENTS_C_M16N8K16_F64 4
#define TW_MMA_REGISTERS_C_M16N8K16_F64 4
#define TW_MMA_ELEMENTS_C_M16N8K32_F32 4
#define TW_MMA_REGISTERS_C_M16N8K32_F32 4
#define TW_MMA_ELEMENTS_C_M16N8K32_F16 4
#define TW_MMA_REGISTERS_C_M16N8K32_F16 2
#define TW_MMA_ELEMENTS_A_M16N8K64_E2M1 32
#define TW_MMA_REGISTERS_A_M16N8K64_E2M1 4
#define TW_MMA_ELEMENTS_B_M16N8K64_E2M1 16
#define TW_MMA_REGISTERS_B_M16N8K64_E2M1 2
#define TW_MMA_ELEMENTS_C_M16N8K64_F32 4
#define TW_MMA_REGISTERS_C_M16N8K64_F32 4
#define TW_MMA_ELEMENTS_CT_M16N8K8_F32 4
#define TW_MMA_REGISTERS_CT_M16N8K8_F32 4
#define TW_MMA_ELEMENTS_CT_M16N8K8_F16 4
#define TW_MMA_REGISTERS_CT_M16N8K8_F16 2
#define TW_MMA_ELEMENTS_CT_M16N8K16_F32 4
#define TW_MMA_REGISTERS_CT_M16N8K16_F32 4
#define TW_MMA_ELEMENTS_CT_M16N8K16_F16 4
#define TW_MMA_REGISTERS_CT_M16N8K16_F16 2
#define TW_MMA_ELEMENTS_CT_M16N8K4_F32 4
#define TW_MMA_REGISTERS_CT_M16N8K4_F32 4
#define TW_MMA_ELEMENTS_CT_M8N8K16_I32 2
#define TW_MMA_REGISTERS_CT_M8N8K16_I32 2
#define TW_MMA_ELEMENTS_CT_M16N8K16_I32 4
#define TW_MMA_REGISTERS_CT_M16N8K16_I32 4
#define TW_MMA_ELEMENTS_CT_M16N8K32_I32 4
#define TW_MMA_REGISTERS_CT_M16N8K32_I32 4
#define TW_MMA_ELEMENTS_CT_M8N8K4_F64 2
#define TW_MMA_REGISTERS_CT_M8N8K4_F64 2
#define TW_MMA_ELEMENTS_CT_M16N8K4_F64 4
#define TW_MMA_REGISTERS_CT_M16N8K4_F64 4
#define TW_MMA_ELEMENTS_CT_M16N8K8_F64 4
#define TW_MMA_REGISTERS_CT_M16N8K8_F64 4
#define TW_MMA_ELEMENTS_CT_M16N8K16_F64 4
#define TW_MMA_REGISTERS_CT_M16N8K16_F64 4
#define TW_MMA_ELEMENTS_CT_M16N8K32_F32 4
#define TW_MMA_REGISTERS_CT_M16N8K32_F32 4
#define TW_MMA_ELEMENTS_CT_M16N8K32_F16 4
#define TW_MMA_REGISTERS_CT_M16N8K32_F16 2
#define TW_MMA_ELEMENTS_CT_M16N8K64_F32 4
#define TW_MMA_REGISTERS_CT_M16N8K64_F32 4
#define TW_MMA_ELEMENTS_SA_M16N8K32_UE8M0 1
#define TW_MMA_REGISTERS_SA_M16N8K32_UE8M0 1
#define TW_MMA_ELEMENTS_SA_M16N8K64_UE8M0 2
#define TW_MMA_REGISTERS_SA_M16N8K64_UE8M0 1
#define TW_MMA_ELEMENTS_SA_M16N8K64_UE4M3 4
#define TW_MMA_REGISTERS_SA_M16N8K64_UE4M3 1
#define TW_MMA_ELEMENTS_SB_M16N8K32_UE8M0 1
#define TW_MMA_REGISTERS_SB_M16N8K32_UE8M0 1
#define TW_MMA_ELEMENTS_SB_M16N8K64_UE8M0 2
#define TW_MMA_REGISTERS_SB_M16N8K64_UE8M0 1
#define TW_MMA_ELEMENTS_SB_M16N8K64_UE4M3 4
#define TW_MMA_REGISTERS_SB_M16N8K64_UE4M3 1

// Short names. A fragment is m16n16k16 and row-major, and sums are f32 or i32, unless the name says otherwise.

TW_IMPORT("thread_id.x") int tw_thread_x(void);
TW_IMPORT("thread_id.y") int tw_thread_y(void);
TW_IMPORT("thread_id.z") int tw_thread_z(void);

TW_IMPORT("block_id.x") int tw_block_x(void);
TW_IMPORT("block_id.y") int tw_block_y(void);
TW_IMPORT("block_id.z") int tw_block_z(void);

TW_COLLECTIVE_("shuffle.idx.i32") int32_t tw_shuffle_i32(int32_t value, int lane);
TW_COLLECTIVE_("shuffle.idx.f32") float tw_shuffle_f32(float value, int lane);

TW_PURE_("fma.f32") float tw_fma(float a, float b, float c);

TW_MATMUL(tw_matmul_f16_nn, "matmul.f16.f32.nn", tw_f16, float);
TW_MATMUL(tw_matmul_f16_nt, "matmul.f16.f32.nt", tw_f16, float);
TW_MATMUL(tw_matmul_f16_tn, "matmul.f16.f32.tn", tw_f16, float);
TW_MATMUL(tw_matmul_f16_tt, "matmul.f16.f32.tt", tw_f16, float);
TW_MATMUL(tw_matmul_bf16_nn, "matmul.bf16.f32.nn", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_nt, "matmul.bf16.f32.nt", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_tn, "matmul.bf16.f32.tn", tw_bf16, float);
TW_MATMUL(tw_matmul_bf16_tt, "matmul.bf16.f32.tt", tw_bf16, float);
TW_MATMUL(tw_matmul_i8_nn, "matmul.i8.i32.nn", int8_t, int32_t);
TW_MATMUL(tw_matmul_i8_nt, "matmul.i8.i32.nt", int8_t, int32_t);
TW_MATMUL(tw_matmul_i8_tn, "matmul.i8.i32.tn", int8_t, int32_t);
TW_MATMUL(tw_matmul_i8_tt, "matmul.i8.i32.tt", int8_t, int32_t);
TW_MATMUL(tw_matmul_u8_nn, "matmul.u8.i32.nn", uint8_t, int32_t);
TW_MATMUL(tw_matmul_u8_nt, "matmul.u8.i32.nt", uint8_t, int32_t);
TW_MATMUL(tw_matmul_u8_tn, "matmul.u8.i32.tn", uint8_t, int32_t);
TW_MATMUL(tw_matmul_u8_tt, "matmul.u8.i32.tt", uint8_t, int32_t);

TW_COLLECTIVE_("frag.fill.c.m16n16k16.f32") tw_frag tw_frag_fill(float value);

TW_COLLECTIVE_("frag.load.a.m16n16k16.f16.row") tw_frag tw_frag_load_a_f16(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.f16.col") tw_frag tw_frag_load_a_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.bf16.row") tw_frag tw_frag_load_a_bf16(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.a.m16n16k16.bf16.col") tw_frag tw_frag_load_a_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.f16.row") tw_frag tw_frag_load_b_f16(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.f16.col") tw_frag tw_frag_load_b_f16_col(const tw_f16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.bf16.row") tw_frag tw_frag_load_b_bf16(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.b.m16n16k16.bf16.col") tw_frag tw_frag_load_b_bf16_col(const tw_bf16 *address, int stride);
TW_COLLECTIVE_("frag.load.c.m16n16k16.f32.row") tw_frag tw_frag_load_c(const float *address, int stride);

TW_COLLECTIVE_("frag.mma.m16n16k16.f16.f32") tw_frag tw_frag_mma_f16(tw_frag a, tw_frag b, tw_frag c);
TW_COLLECTIVE_("frag.mma.m16n16k16.bf16.f32") tw_frag tw_frag_mma_bf16(tw_frag a, tw_frag b, tw_frag c);

TW_COLLECTIVE_("frag.get.m16n16k16.f32") float tw_frag_get(tw_frag c, int index);

TW_COLLECTIVE_("frag.set.m16n16k16.f32") tw_frag tw_frag_set(tw_frag c, int index, float value);

TW_COLLECTIVE_("frag.store.m16n16k16.f32.row") void tw_frag_store(float *address, int stride, tw_frag c);

#ifdef __cplusplus
}
#endif

#endif
