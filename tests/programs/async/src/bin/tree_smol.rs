//! Tasks on smol's global executor and on a local one. It says "ready" once all hang.

use smol::{future, LocalExecutor, Timer};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

static ASLEEP: AtomicUsize = AtomicUsize::new(0);

async fn nap() {
    ASLEEP.fetch_add(1, SeqCst);
    Timer::after(Duration::from_secs(100_000)).await; // @nap
}

async fn global() {
    nap().await; // @global
}

async fn zipped() {
    future::zip(nap(), global()).await; // @zipped
}

async fn local() {
    nap().await; // @local
}

async fn doomed() {
    future::pending::<()>().await;
}

async fn top() {
    smol::spawn(global()).detach();
    smol::spawn(zipped()).detach();
    let cancelled: Vec<_> = (0..20).map(|_| smol::spawn(doomed())).collect();
    while ASLEEP.load(SeqCst) < 4 {
        Timer::after(Duration::from_millis(1)).await;
    }
    for task in cancelled {
        task.cancel().await;
    }
    println!("ready");
    future::pending::<()>().await; // @top
}

fn main() {
    let executor = LocalExecutor::new();
    executor.spawn(local()).detach();
    smol::block_on(executor.run(top()));
}
