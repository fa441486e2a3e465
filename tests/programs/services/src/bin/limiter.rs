//! Each request holds one permit and waits for another. Nothing here forgets or adds one.

use std::future::pending;
use std::sync::Arc;
use tokio::sync::Semaphore;

async fn request(limit: Arc<Semaphore>) {
    let _outer = limit.acquire().await.unwrap();
    tokio::task::yield_now().await;
    let _inner = limit.acquire().await.unwrap();
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let limit = Arc::new(Semaphore::new(2));
        tokio::spawn(request(limit.clone()));
        tokio::spawn(request(limit));
        for _ in 0..20 {
            tokio::task::yield_now().await;
        }
        println!("ready");
        pending::<()>().await;
    })
}
