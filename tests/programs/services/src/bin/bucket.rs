//! A healthy token bucket, by `mem::forget`. What a program can forget matters, so it stands alone.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

async fn spend(bucket: Arc<Semaphore>) {
    let token = bucket.acquire().await.unwrap();
    std::hint::black_box(&token);
    std::mem::forget(token);
    std::mem::forget(bucket.acquire().await.unwrap());
}

async fn refill(bucket: Arc<Semaphore>) {
    tokio::time::sleep(Duration::from_secs(100_000)).await;
    bucket.add_permits(1);
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let bucket = Arc::new(Semaphore::new(1));
        tokio::spawn(spend(bucket.clone()));
        tokio::spawn(refill(bucket));
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
        println!("ready");
        pending::<()>().await;
    })
}
