//! A service whose checkouts are slow. `symtrail profile --async --wall` shows why: they queue for
//! a lock, which each one holds while it calls the bank.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::sleep;

async fn query(ms: u64) {
    sleep(Duration::from_millis(ms)).await
}

async fn load_cart() {
    query(12).await;
}

async fn charge_card() {
    query(8).await;
}

async fn reserve(stock: &Mutex<u64>) {
    let mut sold = stock.lock().await;
    charge_card().await;
    *sold += 1;
}

#[inline(never)]
fn render() {
    (0..1_500_000u64).for_each(|n| _ = black_box(n));
}

async fn checkout(stock: &Mutex<u64>) {
    load_cart().await;
    reserve(stock).await;
    render();
}

async fn browse() {
    query(20).await;
    render();
}

async fn customer(stock: Arc<Mutex<u64>>) {
    loop {
        browse().await;
        checkout(&stock).await;
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let stock = Arc::new(Mutex::new(0));
    for _ in 0..12 {
        tokio::spawn(customer(stock.clone()));
    }
    std::future::pending().await
}
