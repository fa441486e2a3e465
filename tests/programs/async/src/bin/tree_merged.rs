//! Two futures whose polls have equal code. The thread blocks in the one that the argument names.

use std::future::Future;
use std::hint::black_box;
use std::pin::{pin, Pin};
use std::task::{Context, Poll, Waker};

#[inline(never)]
fn block() {
    println!("ready");
    while black_box(true) {
        std::thread::park();
    }
}

macro_rules! blocking_future {
    ($name:ident) => {
        struct $name(u64);

        impl Future for $name {
            type Output = ();

            #[inline(never)]
            fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
                block();
                self.0 += 1;
                black_box(Poll::Pending)
            }
        }
    };
}

blocking_future!(ReadSocket);
blocking_future!(WriteDisk);

async fn job(reads: bool) {
    if reads {
        ReadSocket(black_box(1)).await;
    } else {
        WriteDisk(black_box(2)).await;
    }
}

fn main() {
    let future = pin!(job(std::env::args().any(|word| word == "ReadSocket")));
    let _ = black_box(future as Pin<&mut dyn Future<Output = ()>>)
        .poll(&mut Context::from_waker(Waker::noop()));
}
