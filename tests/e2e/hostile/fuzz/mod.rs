//! Seeded fuzzers for the parsers of dsh. Each runs a few cases; `DSH_FUZZ_SECONDS` runs it for
//! that long instead, and `DSH_FUZZ_SEED` sets the first seed. Each prints its last seed.

mod buffers;
mod config;
mod frames;
mod guidance;
mod logs;
mod mutator;
mod streams;

use std::time::Instant;

use mutator::Mutator;

struct Cases {
    first: u64,
    count: u64,
    quick_count: u64,
    seconds: Option<u64>,
    started: Instant,
}

fn cases(quick_count: u64) -> Cases {
    let number = |name| Some(std::env::var(name).ok()?.parse().expect("it is a whole number"));
    let (first, seconds) = (number("DSH_FUZZ_SEED").unwrap_or(0), number("DSH_FUZZ_SECONDS"));
    Cases { first, count: 0, quick_count, seconds, started: Instant::now() }
}

impl Iterator for Cases {
    type Item = Mutator;

    fn next(&mut self) -> Option<Mutator> {
        let in_time = |seconds| self.started.elapsed().as_secs() < seconds;
        self.seconds.map_or(self.count < self.quick_count, in_time).then(|| {
            self.count += 1;
            Mutator::new(self.first + self.count - 1)
        })
    }
}

impl Drop for Cases {
    fn drop(&mut self) {
        let (last, seconds) = ((self.first + self.count).saturating_sub(1), self.started.elapsed());
        eprintln!("{} cases in {} s; the last seed was {last}", self.count, seconds.as_secs());
    }
}
