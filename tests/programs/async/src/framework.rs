//! A library for bin/traced_held.rs, which awaits the handlers that it is given.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

/// It is pending so many times.
pub struct Pause(pub u32);

impl Future for Pause {
    type Output = ();

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if self.0 == 0 {
            return Poll::Ready(());
        }
        self.0 -= 1;
        Poll::Pending
    }
}

pub async fn call<F: Future<Output = ()>>(handler: impl Fn(u32) -> F, pauses: u32) {
    handler(pauses).await
}

pub async fn guard<F: Future<Output = ()>>(handler: impl Fn(u32) -> F, pauses: u32, passes: bool) {
    Pause(1).await;
    if passes {
        handler(pauses).await
    }
}

pub async fn retry<F: Future<Output = ()>>(handler: impl Fn(u32) -> F, pauses: u32, tries: u32) {
    for _ in 0..tries {
        handler(pauses).await
    }
}
