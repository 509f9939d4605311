// A kernel with atomics. Each block counts its bytes in shared memory, and then adds its counts to the grid's.
//
// $ export TENSORWASM_INCLUDE="$(tensorwasm include)"
// $ rustc --edition 2021 --target wasm32-unknown-unknown --crate-type cdylib -C opt-level=3 -C strip=debuginfo histogram.rs
// $ tensorwasm compare histogram.wasm histogram 1000 u8:1000 u64:256:zeros --grid 2 --block 64
mod tw {
    include!(concat!(env!("TENSORWASM_INCLUDE"), "/tensorwasm.rs"));
}

// Not `std::sync::atomic`, whose types are plain loads and stores on this target.
use tw::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

#[no_mangle]
pub unsafe extern "C" fn histogram(n: u32, data: *const u8, bins: &[AtomicU64; 256]) {
    let counts = &*tw::shared(0, 256 * 4).cast::<[AtomicU32; 256]>(); // they start as zeros

    let mut i = tw::block_id_x() * tw::block_dim_x() + tw::thread_id_x();
    while i < n {
        counts[*data.add(i as usize) as usize].fetch_add(1, Relaxed);
        i += tw::grid_dim_x() * tw::block_dim_x();
    }
    tw::barrier();
    let mut bin = tw::thread_id_x() as usize;
    while bin < 256 {
        // No thread adds to the counts after the barrier, so a plain load will do.
        bins[bin].fetch_add(counts[bin].as_ptr().read().into(), Relaxed);
        bin += tw::block_dim_x() as usize;
    }
}
