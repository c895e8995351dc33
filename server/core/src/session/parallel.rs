//! Spreads the reading of a long log over the machine's cores.

use std::ops::Range;

const MAX_THREADS: usize = 4;

/// Splits `0..length` into parts of at least `min_part`, and runs `work` on all of them at once.
pub fn in_parts<T: Send>(
    length: usize,
    min_part: usize,
    work: impl Fn(Range<usize>) -> T + Sync,
) -> Vec<T> {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let parts = match length / min_part {
        0 | 1 => 1,
        most => most.min(cores()).min(MAX_THREADS),
    };
    let size = length.div_ceil(parts);
    let run = |part: usize| work((part * size).min(length)..((part + 1) * size).min(length));
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..parts).map(|part| scope.spawn(move || run(part))).collect();
        let finish = |other: std::thread::ScopedJoinHandle<T>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        std::iter::once(run(0)).chain(others.into_iter().map(finish)).collect()
    })
}

/// Call before this thread makes small allocations of about `bytes` in all. glibc extends a
/// thread's heap a page at a time, with a system call that stalls the other threads too. This
/// extends it in long strides instead, and leaves no memory in use.
pub fn expect_allocations(bytes: usize) {
    // Just under the size that gets a mapping of its own, and no further than one heap reaches.
    const STRIDE: usize = 120 << 10;
    let strides = if cfg!(target_env = "gnu") { bytes.min(48 << 20) / STRIDE } else { 0 };
    std::hint::black_box(Vec::from_iter((0..strides).map(|_| Vec::<u8>::with_capacity(STRIDE))));
}
