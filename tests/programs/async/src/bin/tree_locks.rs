//! Tokio tasks that wait for locks. The argument picks a scene. It says "ready" once all hang.

use std::future::pending;
use std::sync::Arc;
use tokio::sync::{Mutex, RwLock};
use tokio::task::yield_now;

async fn twice(lock: Arc<Mutex<u8>>) {
    let _first = lock.clone().lock_owned().await;
    let _second = lock.lock().await;
}

async fn writer(table: Arc<RwLock<u16>>, lock: Arc<Mutex<u8>>) {
    let _writing = table.write().await;
    yield_now().await;
    let _locked = lock.lock().await;
}

async fn reader(table: Arc<RwLock<u16>>, lock: Arc<Mutex<u8>>) {
    let _locked = lock.lock().await;
    yield_now().await;
    let _reading = table.read().await;
}

/// Its first guard stays in its state after the drop, so it seems to wait for itself.
async fn polite(lock: Arc<Mutex<u8>>) {
    let mut early = lock.lock().await;
    *early += 1;
    yield_now().await;
    drop(early);
    let _late = lock.lock().await;
}

async fn sleeper(lock: Arc<Mutex<u8>>) {
    let _kept = lock.lock().await;
    pending::<()>().await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let lock = Arc::new(Mutex::new(0));
    let table = Arc::new(RwLock::new(0));
    match std::env::args().nth(1).unwrap().as_str() {
        "twice" => drop(tokio::spawn(twice(lock))),
        "mixed" => {
            tokio::spawn(writer(table.clone(), lock.clone()));
            tokio::spawn(reader(table, lock));
        }
        _ => {
            tokio::spawn(polite(lock.clone()));
            tokio::spawn(sleeper(lock));
        }
    }
    println!("ready");
    pending::<()>().await;
}
