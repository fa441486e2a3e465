//! Tasks of embassy-executor 0.7, whose pools lie in one arena. It says "ready" once all hang.

extern crate embassy_arena as embassy_executor;

use embassy_executor::Spawner;
use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Poll;

const HEADER_WORDS: usize = 8;

static STARTED: AtomicU32 = AtomicU32::new(0);

/// It keeps a copy of its own header, as the padding of a future may.
#[embassy_executor::task(pool_size = 3)]
async fn blink() {
    let header = poll_fn(|cx| Poll::Ready(cx.waker().data() as usize)).await;
    let copy = [unsafe { *(header as *const [usize; HEADER_WORDS]) }; 2];
    if STARTED.fetch_add(1, Ordering::Relaxed) == 1 {
        println!("ready");
    }
    pending::<()>().await; // @blink
    black_box(copy);
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    spawner.spawn(blink()).unwrap();
    spawner.spawn(blink()).unwrap();
    pending::<()>().await; // @main
}
