//! Ten short ticks, and then a sleep that outlasts any test.
#![no_std]
#![no_main]

mod board;

use embassy_executor::Spawner;
use embassy_time::Timer;

async fn run() {
    for _ in 0..10 {
        Timer::after_millis(2).await;
    }
    board::print("asleep\n");
    Timer::after_secs(100_000).await;
}

#[embassy_executor::task]
async fn watchdog() {
    Timer::after_secs(200_000).await;
}

#[embassy_executor::main(entry = "export_name = \"boot\"")]
async fn main(spawner: Spawner) {
    spawner.spawn(watchdog()).unwrap();
    run().await;
}
