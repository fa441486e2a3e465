//! What larger tokio programs are made of. It says "ready" once all hang.

use std::future::{pending, Future};
use std::pin::Pin;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{spawn_blocking, spawn_local, yield_now, JoinSet, LocalSet};

type Boxed<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

trait Service: Sync {
    fn call(&self) -> Boxed<'_>;
}

struct Echo;

impl Service for Echo {
    fn call(&self) -> Boxed<'_> {
        Box::pin(async {
            pending::<()>().await; // @call
        })
    }
}

async fn client(service: &'static dyn Service) {
    service.call().await; // @client
}

async fn recurse(depth: usize) {
    if depth > 0 {
        Box::pin(recurse(depth - 1)).await; // @recurse
    }
    pending::<()>().await; // @bottom
}

async fn consumer(mut queue: mpsc::Receiver<Boxed<'static>>) {
    while let Some(job) = queue.recv().await { // @consumer
        job.await;
    }
}

async fn ticker() {
    let mut interval = tokio::time::interval(Duration::from_secs(100_000));
    loop {
        interval.tick().await; // @ticker
    }
}

async fn apply(step: impl AsyncFn(u8)) {
    step(1).await; // @apply
}

async fn member() {
    pending::<()>().await; // @member
}

async fn leader() {
    let mut set = JoinSet::new();
    set.spawn(member());
    set.join_next().await; // @leader
}

async fn bridged(ready: oneshot::Sender<()>) {
    ready.send(()).unwrap();
    tokio::sync::Notify::new().notified().await; // @bridged
}

async fn top() {
    let (_sender, queue) = mpsc::channel(1);
    let (ready, is_ready) = oneshot::channel();
    let handle = tokio::runtime::Handle::current();
    tokio::spawn(client(&Echo));
    tokio::spawn(consumer(queue));
    tokio::spawn(ticker());
    tokio::spawn(leader());
    spawn_local(recurse(2));
    spawn_local(apply(async |_| pending().await)); // @closure
    spawn_blocking(move || handle.block_on(bridged(ready)));
    is_ready.await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await; // the first tick is due before this
    yield_now().await;
    println!("ready");
    pending::<()>().await; // @top
}

#[tokio::main(worker_threads = 1)]
async fn main() {
    LocalSet::new().run_until(top()).await; // @main
}
