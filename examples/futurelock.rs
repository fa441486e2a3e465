//! A futurelock: a select! leaves a future in a lock's queue, and the task then wants the same lock.
//! `symtrail async tree --pid PID` says that the lock went to the future that nobody polls.

use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::sleep;

struct Ledger(u64);

async fn post(ledger: Arc<Mutex<Ledger>>) {
    ledger.lock().await.0 += 1;
}

async fn checkout(ledger: Arc<Mutex<Ledger>>) {
    let audit = ledger.clone().lock_owned().await;
    let mut first = Box::pin(post(ledger.clone()));
    tokio::select! {
        _ = &mut first => {}
        _ = sleep(Duration::from_millis(20)) => {
            drop(audit);
            println!("process {} hangs", std::process::id());
            post(ledger.clone()).await;
        }
    }
}

#[tokio::main]
async fn main() {
    let ledger = Arc::new(Mutex::new(Ledger(0)));
    checkout(ledger).await;
}
