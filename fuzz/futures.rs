//! A seed with each kind of future. It has no `std`, whose types would make it ten times as large.
#![no_std]

use core::future::Future;
use core::pin::{pin, Pin};
use core::task::{Context, Poll};

pub enum Step {
    Skip,
    Wait(u32),
    Both { first: u8, second: Option<u64> },
}

struct Turns(u32);

impl Future for Turns {
    type Output = u64;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<u64> {
        self.0 /= 2;
        match self.0 {
            0 => Poll::Ready(1),
            _ => Poll::Pending,
        }
    }
}

async fn take(step: &Step) -> u64 {
    match *step {
        Step::Skip => 0,
        Step::Wait(turns) => Turns(turns).await,
        Step::Both { first, second } => {
            Turns(first.into()).await ^ async { second.unwrap_or(0) }.await
        }
    }
}

async fn twice(step: &Step, other: Pin<&mut dyn Future<Output = u64>>) -> u64 {
    take(step).await ^ other.await
}

#[no_mangle]
pub fn run(step: &Step, context: &mut Context) {
    let other = pin!(take(step));
    let mut future = pin!(twice(step, other));
    while future.as_mut().poll(context).is_pending() {}
}
