//! Futures behind a subtrait of Future, and in a Shared. It says "ready" once all hang.

use futures_util::future::{select, FutureExt};
use std::fmt::Debug;
use std::future::{pending, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const LONG: Duration = Duration::from_secs(100_000);

static WAITING: AtomicU32 = AtomicU32::new(4);

trait Named {
    fn name(&self) -> &str {
        "job"
    }
}
trait Job: Named + Future<Output = ()> + Send {}
impl<F: Future<Output = ()>> Named for F {}
impl<F: Future<Output = ()> + Send> Job for F {}

fn arrive() {
    if WAITING.fetch_sub(1, Ordering::SeqCst) == 1 {
        println!("ready");
    }
}

async fn upload() {
    arrive();
    sleep(LONG).await // @upload
}

async fn limited(job: Pin<Box<dyn Job>>) {
    black_box(job.as_ref().get_ref().name());
    timeout(LONG, job).await.unwrap() // @limited
}

async fn borrowed(mut job: Pin<Box<dyn Job>>) {
    select(&mut job, pending::<()>()).await; // @borrowed
}

async fn user(ready: impl Future<Output = ()>) {
    ready.await // @user
}

/// It has a clone that it has never polled.
async fn late(ready: impl Future<Output = ()>) {
    pending::<()>().await; // @late
    ready.await
}

trait Setting: Debug + Send {}
impl Setting for u32 {}

/// Its trait object is no future.
struct Configured(Box<dyn Setting>);

impl Future for Configured {
    type Output = ();
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        black_box(&self.0);
        arrive();
        Poll::Pending
    }
}

async fn configured() {
    Configured(Box::new(7)).await // @configured
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let ready = upload().shared();
    tokio::spawn(late(ready.clone()));
    tokio::spawn(user(ready.clone()));
    tokio::spawn(user(ready));
    tokio::spawn(configured());
    tokio::spawn(borrowed(Box::pin(upload())));
    tokio::spawn(limited(Box::pin(upload()))).await.unwrap() // @main
}
