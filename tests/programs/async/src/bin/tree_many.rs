//! As many tokio tasks as the argument says, three futures deep. It says "ready" once all hang.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

static ASLEEP: AtomicUsize = AtomicUsize::new(0);

async fn wait() {
    ASLEEP.fetch_add(1, SeqCst);
    tokio::time::sleep(Duration::from_secs(100_000)).await;
}

async fn read(id: usize) {
    if id % 2 == 0 {
        wait().await;
    } else {
        wait().await;
    }
}

async fn connection(id: usize) {
    read(id).await;
    black_box(id);
}

fn main() {
    let count = std::env::args().nth(1).unwrap().parse().unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    for id in 0..count {
        runtime.spawn(connection(id));
    }
    while ASLEEP.load(SeqCst) < count {
        std::thread::sleep(Duration::from_millis(1));
    }
    println!("ready");
    loop {
        std::thread::park();
    }
}
