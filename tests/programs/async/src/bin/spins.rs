//! One task that is polled without end, for interrupting in a debugger.

use std::future::{poll_fn, Future};
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
}

const SIGALRM: i32 = 14;

extern "C" fn on_alarm(_: i32) {}

#[inline(never)]
fn report(polls: u64) {
    black_box(polls);
}

async fn run() {
    poll_fn(|_| Poll::<()>::Pending).await; // @run
}

fn main() {
    unsafe { signal(SIGALRM, on_alarm) };
    let mut task = pin!(run());
    let mut context = Context::from_waker(Waker::noop());
    for polls in 1.. {
        let _ = task.as_mut().poll(&mut context);
        report(polls);
    }
}
