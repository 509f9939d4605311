// A kernel with tiles in shared memory, and a vector loop. In both, every index is checked and can panic.
mod tw {
    include!(concat!(env!("TENSORWASM_INCLUDE"), "/tensorwasm.rs"));
}
use core::slice::{from_raw_parts, from_raw_parts_mut};

fn x() -> usize {
    tw::thread_id_x() as usize
}
fn y() -> usize {
    tw::thread_id_y() as usize
}

// A block of 16 x 16.
#[no_mangle]
pub unsafe extern "C" fn matmul(n: usize, a: *const f32, b: *const f32, c: *mut f32) {
    let (a, b, c) = (from_raw_parts(a, n * n), from_raw_parts(b, n * n), from_raw_parts_mut(c, n * n));
    let tiles = tw::shared(0, 2048).cast::<[[[f32; 16]; 16]; 2]>();
    let (row, column) = (tw::block_id_y() as usize * 16 + y(), tw::block_id_x() as usize * 16 + x());
    let mut sum = 0.0;
    for at in (0..n).step_by(16) {
        (*tiles)[0][y()][x()] = a[row * n + at + x()];
        (*tiles)[1][y()][x()] = b[(at + y()) * n + column];
        tw::barrier();
        for i in 0..16 {
            sum += (*tiles)[0][y()][i] * (*tiles)[1][i][x()];
        }
        tw::barrier();
    }
    c[row * n + column] = sum;
}

#[no_mangle]
pub unsafe extern "C" fn square(count: usize, n: usize, x: *const f32, out: *mut f32) {
    let (x, out) = (from_raw_parts(x, n), from_raw_parts_mut(out, n));
    for i in 0..count {
        out[i] = x[i] * x[i];
    }
}
