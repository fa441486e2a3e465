// embassy: the main task awaits `run`, which awaits a timer for each tick, and at last for good.
use embassy_executor::Spawner;
use embassy_time::Timer;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

static mut POLLS: u64 = 1;

/// Each time that it is pending, the task is polled once more.
struct Tick(Timer);

impl Future for Tick {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let result = Pin::new(&mut self.0).poll(cx);
        unsafe { POLLS += result.is_pending() as u64 };
        result
    }
}

async fn run() {
    for _ in 0..5 {
        Tick(Timer::after_millis(2)).await;
    }
    println!("polls run {}", unsafe { POLLS });
    Timer::after_secs(3600).await; // @forever
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    run().await; // @run
}
