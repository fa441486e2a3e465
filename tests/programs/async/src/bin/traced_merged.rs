//! Futures whose poll functions are equal, so that an optimizer or a linker merges them.
//! Each is polled a number of times that no other is.
use std::future::Future;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

macro_rules! countdowns {
    ($($name:ident($($padding:ty)?)),*) => {$(
        #[repr(C)]
        struct $name(u32 $(, $padding)?);

        impl Future for $name {
            type Output = ();

            #[inline(never)]
            fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
                if self.0 == 1 {
                    return Poll::Ready(());
                }
                self.0 -= 1;
                Poll::Pending
            }
        }
    )*};
}

countdowns!(Socket(), Disk(), Padded([u8; 40]));

/// Its code is like no other's.
struct Unique(u64);

impl Future for Unique {
    type Output = ();

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        self.0 -= 7;
        if self.0 == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

struct Both<A, B>(Option<A>, Option<B>);

impl<A: Future + Unpin, B: Future + Unpin> Future for Both<A, B> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.0.take_if(|a| Pin::new(a).poll(context).is_ready());
        self.1.take_if(|b| Pin::new(b).poll(context).is_ready());
        if self.0.is_none() && self.1.is_none() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

#[rustfmt::skip]
async fn on_one_line() {
    Socket(black_box(3)).await; Disk(black_box(7)).await;
}

async fn at_once() {
    Socket(black_box(1)).await;
    Disk(black_box(1)).await;
    Padded(black_box(1), [0; 40]).await;
}

async fn side_by_side() {
    let mut disk = Disk(black_box(4));
    let mut socket = Socket(black_box(5));
    (&mut disk).await;
    (&mut socket).await;
    Both(Some(Socket(black_box(1))), Some(Disk(black_box(1)))).await;
}

async fn generic<T>(polls: u64) {
    Unique(7 * polls).await;
}

#[inline(never)]
fn run(future: Pin<Box<dyn Future<Output = ()>>>) {
    let mut future = black_box(future);
    let mut context = Context::from_waker(Waker::noop());
    while future.as_mut().poll(&mut context).is_pending() {}
}

fn main() {
    run(Box::pin(on_one_line()));
    run(Box::pin(at_once()));
    run(Box::pin(side_by_side()));
    run(Box::pin(Socket(black_box(11))));
    run(Box::pin(Disk(black_box(12))));
    run(Box::pin(Padded(black_box(10), [0; 40])));
    run(Box::pin(Unique(black_box(7 * 13))));
    run(Box::pin(generic::<u8>(black_box(14))));
    run(Box::pin(generic::<i8>(black_box(15))));
}
