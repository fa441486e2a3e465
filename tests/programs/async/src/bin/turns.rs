//! Three futures of one function take turns, and the last is dropped while it waits.

use std::future::{poll_fn, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

#[inline(never)]
fn note(text: &str, id: u32) {
    println!("{text} {}", black_box(id));
}

async fn pause(mut turns: u32) {
    poll_fn(|_| match turns.checked_sub(1) {
        Some(left) => {
            turns = left;
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await
}

async fn work(id: u32, turns: u32) {
    note("before", id); // @before
    pause(turns).await; // @awaits
    note("after", id); // @after
}

fn main() {
    let mut context = Context::from_waker(Waker::noop());
    let mut tasks: Vec<Pin<Box<dyn Future<Output = ()>>>> = Vec::new();
    for (id, turns) in [(1, 3), (2, 1), (3, 100)] {
        tasks.push(Box::pin(work(id, black_box(turns))));
    }
    for _ in 0..5 {
        tasks.retain_mut(|task| black_box(task).as_mut().poll(&mut context).is_pending());
    }
}
