//! Tokio tasks that never rest, and fill the heap with remains. It says "ready" once all have begun.

use std::future::{pending, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::time::Duration;
use tokio::task::yield_now;

async fn spin(turns: usize) {
    for turn in 0..turns {
        black_box(vec![3u8; 16 + turn * 24]);
        yield_now().await;
    }
}

async fn stuck() {
    let ballast = black_box([3u8; 100]);
    pending::<()>().await;
    black_box(&ballast);
}

/// It is the only one to spawn a `stuck`, and has at most one at a time.
async fn spawner() {
    loop {
        let task = tokio::spawn(stuck());
        spin(2).await;
        task.abort();
        let _ = task.await;
    }
}

async fn racer() {
    loop {
        let loser: Pin<Box<dyn Future<Output = ()> + Send>> = black_box(Box::pin(spin(9)));
        tokio::select! { _ = loser => {}, _ = spin(2) => {} }
        tokio::join!(spin(1), spin(3));
        let _ = tokio::time::timeout(Duration::from_secs(100), Box::pin(spin(2))).await;
    }
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build();
    let runtime = runtime.unwrap();
    runtime.spawn(spawner());
    for _ in 0..5 {
        runtime.spawn(racer());
    }
    runtime.block_on(spin(100));
    println!("ready");
    loop {
        std::thread::park();
    }
}
