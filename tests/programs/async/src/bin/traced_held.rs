//! Handlers that a library's boxed async functions await: once, on a condition, and in a loop.
//! The library is src/framework.rs. Each handler counts its calls.

use std::future::Future;
use std::hint::black_box;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

static CALLS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

async fn always(pauses: u32) {
    CALLS[0].fetch_add(1, Relaxed);
    framework::Pause(pauses).await
}

async fn sometimes(pauses: u32) {
    CALLS[1].fetch_add(1, Relaxed);
    framework::Pause(pauses).await
}

async fn at_once(_: u32) {
    CALLS[2].fetch_add(1, Relaxed);
}

async fn repeated(pauses: u32) {
    CALLS[3].fetch_add(1, Relaxed);
    framework::Pause(pauses).await
}

fn run(future: Pin<Box<dyn Future<Output = ()>>>) {
    let mut future = black_box(future);
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())) == Poll::Pending {}
}

fn main() {
    for round in 0..12 {
        run(Box::pin(framework::call(always, round % 3)));
        run(Box::pin(framework::guard(sometimes, round % 3, round % 4 == 0)));
        run(Box::pin(framework::guard(at_once, round % 3, round % 2 == 0)));
        run(Box::pin(framework::retry(repeated, round % 3, 3)));
    }
    for (name, calls) in ["always", "sometimes", "at_once", "repeated"].iter().zip(&CALLS) {
        println!("polls {name} {}", calls.load(Relaxed));
    }
}
