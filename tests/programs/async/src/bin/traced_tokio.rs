// Tasks that move between four worker threads, and count their own polls.
#[path = "../counted.rs"]
mod counted;
use counted::{counted, Yield};
use std::time::Duration;

async fn step(turns: u64) -> u64 {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
    turns
}

async fn worker(number: u64) -> u64 {
    let mut sum = 0;
    for round in 0..3 {
        sum += counted("step", step(number + round)).await;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    sum
}

async fn plain(number: u64) {
    Yield(100 + number).await;
    nested(number).await;
}

async fn nested(number: u64) {
    Yield(number).await;
}

// It never returns, so under panic=abort it has only two states.
async fn endless(done: tokio::sync::mpsc::UnboundedSender<()>) {
    loop {
        Yield(7).await;
        done.send(()).unwrap();
        std::future::pending::<()>().await;
    }
}

#[tokio::main(flavor = "multi_thread", worker_threads = 4)]
async fn main() {
    let workers: Vec<_> = (0..8).map(|n| tokio::spawn(counted("worker", worker(50 * n)))).collect();
    let plains: Vec<_> = (0..4).map(|n| tokio::spawn(plain(n))).collect();
    let (done, mut is_done) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(endless(done));
    is_done.recv().await;
    for task in workers {
        task.await.unwrap();
    }
    for task in plains {
        task.await.unwrap();
    }
}
