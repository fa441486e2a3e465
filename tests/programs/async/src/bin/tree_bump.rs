//! A future drops a box that it has polled, in a program whose allocator never frees.

use std::alloc::{GlobalAlloc, Layout};
use std::future::{pending, poll_fn, Future};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};

struct Bump;

static mut HEAP: [u128; 1 << 16] = [0; 1 << 16];
static USED: AtomicUsize = AtomicUsize::new(0);

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let first = USED.fetch_add(layout.size().div_ceil(16), Ordering::Relaxed);
        (&raw mut HEAP).cast::<u128>().add(first).cast()
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Bump = Bump;

async fn doomed() {
    pending::<()>().await
}

async fn forgetful() {
    let mut dropped = Box::pin(doomed());
    let _ = poll_fn(|cx| Poll::Ready(dropped.as_mut().poll(cx))).await;
    drop(dropped);
    pending::<()>().await
}

fn main() {
    let mut future = pin!(forgetful());
    let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    println!("ready");
    loop {
        std::thread::park();
    }
}
