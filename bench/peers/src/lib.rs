//! What the two peer drivers share: reading addresses and timing warm lookups.

use std::io::{self, BufWriter, Read, StdoutLock};
use std::time::{Duration, Instant};

/// Timed passes over the addresses; `bench/warm.c` makes as many.
const WARM_PASSES: usize = 7;

/// No further pass starts after this long.
const WARM_TIME: Duration = Duration::from_secs(3);

/// Reads one hexadecimal address a line from standard input.
pub fn read_addresses() -> Vec<u64> {
    let mut text = String::new();
    io::stdin()
        .read_to_string(&mut text)
        .expect("addresses on standard input");
    text.lines()
        .map(|line| u64::from_str_radix(line.trim_start_matches("0x"), 16).expect("a hex address"))
        .collect()
}

/// Standard output behind a large buffer, so that no peer pays for a write per line.
pub fn output() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Runs `pass` once to fill the caches, then prints the best pass in nanoseconds per lookup.
pub fn report_warm(lookups: usize, mut pass: impl FnMut()) {
    pass();
    let began = Instant::now();
    let best = (0..WARM_PASSES)
        .take_while(|_| began.elapsed() < WARM_TIME)
        .map(|_| {
            let start = Instant::now();
            pass();
            start.elapsed()
        })
        .min()
        .unwrap_or_default();
    println!("{:.1}", best.as_nanos() as f64 / lookups as f64);
}
