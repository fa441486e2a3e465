// What the traced programs share: futures that count their own polls.
#![allow(dead_code)]
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Prints "polls NAME COUNT" when it is dropped.
pub struct Counted<F> {
    name: &'static str,
    polls: u64,
    inner: F,
}

pub fn counted<F>(name: &'static str, inner: F) -> Counted<F> {
    Counted { name, polls: 0, inner }
}

impl<F: Future> Future for Counted<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = unsafe { self.get_unchecked_mut() };
        this.polls += 1;
        unsafe { Pin::new_unchecked(&mut this.inner) }.poll(cx)
    }
}

impl<F> Drop for Counted<F> {
    fn drop(&mut self) {
        println!("polls {} {}", self.name, self.polls);
    }
}

/// Pending this many times, and then ready.
pub struct Yield(pub u64);

impl Future for Yield {
    type Output = ();

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.0 == 0 {
            return Poll::Ready(());
        }
        self.0 -= 1;
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
