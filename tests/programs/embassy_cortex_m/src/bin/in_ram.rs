//! A function that runs from RAM, beside a variable that has left its first value.
#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

static COUNT: AtomicU32 = AtomicU32::new(1);

#[inline(never)]
#[link_section = ".data.ram_func"]
fn count() -> u32 {
    COUNT.fetch_add(1, Relaxed)
}

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    core::hint::black_box(count());
    board::print("counted\n");
    core::future::pending::<()>().await;
}
