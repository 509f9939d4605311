//! Filters that append to a vector, with and without room reserved.
use std::slice::{from_raw_parts, from_raw_parts_mut};

unsafe fn copy_out(kept: &[i32], out: *mut i32) -> usize {
    from_raw_parts_mut(out, kept.len()).copy_from_slice(kept);
    kept.len()
}

#[no_mangle]
pub unsafe extern "C" fn push_positive(n: usize, x: *const i32, out: *mut i32) -> usize {
    let mut kept = Vec::with_capacity(n);
    for &value in from_raw_parts(x, n) {
        if value > 0 {
            kept.push(value / 3);
        }
    }
    copy_out(&kept, out)
}

#[no_mangle]
pub unsafe extern "C" fn collect_positive(n: usize, x: *const i32, out: *mut i32) -> usize {
    let kept: Vec<i32> = from_raw_parts(x, n).iter().copied().filter(|&value| value > 0).collect();
    copy_out(&kept, out)
}
