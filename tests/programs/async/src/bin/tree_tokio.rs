//! Every way to await on tokio. The argument picks the scheduler. It says "ready" once all hang.

use futures_util::stream::{FuturesUnordered, StreamExt};
use std::future::{pending, Future};
use std::hint::black_box;
use std::pin::{pin, Pin};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const LONG: Duration = Duration::from_secs(100_000);
static ASLEEP: AtomicUsize = AtomicUsize::new(0);

async fn nap() {
    ASLEEP.fetch_add(1, SeqCst);
    sleep(LONG).await; // @nap
}

async fn quick() {}

async fn plain() {
    quick().await;
    nap().await; // @plain
}

async fn boxed() {
    Box::pin(nap()).await; // @boxed
}

async fn erased() {
    let future: Pin<Box<dyn Future<Output = ()> + Send>> = black_box(Box::pin(plain()));
    future.await; // @erased
}

async fn joined() {
    tokio::join!(nap(), quick(), plain()); // @joined
}

async fn selected() {
    let mut outside = pin!(plain());
    tokio::select! { biased; _ = nap() => {}, _ = &mut outside => {} } // @selected
}

async fn timed() {
    let _ = timeout(LONG, nap()).await; // @timed
}

async fn maybe(sleeps: bool) {
    if sleeps {
        nap().await; // @maybe
    }
}

async fn unordered() {
    let mut set: FuturesUnordered<_> = [true, false, true].map(maybe).into_iter().collect();
    while set.next().await.is_some() {} // @unordered
}

async fn all() {
    futures_util::future::join_all([false, true].map(maybe)).await; // @all
}

/// It is too large for a task's own memory, so tokio boxes it.
async fn large() {
    let buffer = black_box([1u8; 20_000]);
    nap().await; // @large
    black_box(&buffer);
}

/// It polls a future once, and keeps it while it waits for another.
async fn neglectful() {
    let mut kept = Box::pin(boxed());
    let _ = timeout(Duration::ZERO, &mut kept).await;
    nap().await; // @neglectful
    kept.await;
}

/// The same, but it drops that future. The variable stays in its state.
async fn forgetful() {
    let mut dropped = Box::pin(doomed());
    let _ = timeout(Duration::ZERO, &mut dropped).await;
    drop(dropped);
    nap().await; // @forgetful
}

async fn doomed() {
    let ballast = black_box([0u8; 200]);
    pending::<()>().await;
    black_box(&ballast);
}

struct Server;

impl Server {
    async fn serve<T: Send>(&self, _request: T) {
        nap().await; // @serve
    }
}

async fn supervisor() {
    let _ = tokio::spawn(Server.serve(1u8)).await; // @supervisor
}

async fn top() {
    tokio::spawn(plain());
    tokio::spawn(boxed());
    tokio::spawn(erased());
    tokio::spawn(joined());
    tokio::spawn(selected());
    tokio::spawn(timed());
    tokio::spawn(unordered());
    tokio::spawn(all());
    tokio::spawn(large());
    tokio::spawn(neglectful());
    tokio::spawn(forgetful());
    tokio::spawn(supervisor());

    // These leave their remains in the heap, and one stays behind its handle.
    let aborted: Vec<_> = (0..20).map(|_| tokio::spawn(doomed())).collect();
    let finished = tokio::spawn(quick());
    while ASLEEP.load(SeqCst) < 16 || !finished.is_finished() {
        sleep(Duration::from_millis(1)).await;
    }
    for task in aborted {
        task.abort();
        let _ = task.await;
    }
    println!("ready");
    pending::<()>().await; // @top
    drop(finished);
}

fn main() {
    let mut builder = match std::env::args().nth(1).as_deref() {
        Some("current") => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    builder.worker_threads(2).enable_time().build().unwrap().block_on(top());
}
