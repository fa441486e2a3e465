//! Tokio tasks that block their workers, beside suspended twins. It says "ready" once all hang.

use std::future::pending;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

static SETTLED: AtomicUsize = AtomicUsize::new(0);

fn settle() {
    if SETTLED.fetch_add(1, SeqCst) == 4 {
        println!("ready");
    }
}

#[inline(always)]
fn inlined() {
    settle();
    loop {
        std::thread::sleep(Duration::from_secs(100_000)); // @inlined
    }
}

#[inline(never)]
fn crunch() {
    if black_box(true) {
        inlined(); // @crunch
    }
}

async fn step(blocks: bool) {
    tokio::task::yield_now().await; // its state names this line while it blocks
    if blocks {
        crunch(); // @step_blocks
    }
    settle();
    pending::<()>().await; // @step_waits
}

async fn worker(blocks: bool) {
    step(blocks).await; // @worker
}

async fn idle() {
    settle();
    pending::<()>().await; // @idle
}

async fn pair() {
    tokio::join!(idle(), step(true)); // @pair
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
    // One at a time: a task that waits in the queue of a worker that blocks might never run.
    for (before, blocks) in [false, false, true].into_iter().enumerate() {
        runtime.spawn(worker(blocks));
        while SETTLED.load(SeqCst) == before {
            std::thread::yield_now();
        }
    }
    runtime.spawn(pair());
    loop {
        std::thread::park();
    }
}
