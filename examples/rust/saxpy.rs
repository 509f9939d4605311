// An ordinary Rust function, which imports nothing. TensorWasm parallelises its loop.
//
// $ rustc --edition 2021 --target wasm32-unknown-unknown --crate-type cdylib -C opt-level=3 -C strip=debuginfo saxpy.rs
// $ tensorwasm compare saxpy.wasm saxpy 1000 2.5 f32:1000 f32:1000
use std::slice;

#[no_mangle]
pub unsafe extern "C" fn saxpy(n: usize, a: f32, x: *const f32, y: *mut f32) {
    for (x, y) in slice::from_raw_parts(x, n).iter().zip(slice::from_raw_parts_mut(y, n)) {
        *y += a * x;
    }
}
