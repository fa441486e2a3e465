//! A future on the stack of a parked thread. With "cut", a return address above it is overwritten.

use std::future::{pending, Future};
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};

async fn top() {
    pending::<()>().await // @top
}

/// Its return address is among the words above its locals that point into `main`.
fn park(cuts: bool) {
    let mark = 0usize;
    let locals = black_box(&mark as *const usize as *mut usize);
    for slot in (0..48).map(|index| locals.wrapping_add(index)) {
        let offset = unsafe { slot.read_volatile() }.wrapping_sub(main as fn() as usize + 1);
        if cuts && offset < 1024 {
            unsafe { slot.write_volatile(8) };
        }
    }
    println!("ready");
    loop {
        std::thread::park();
    }
}

fn main() {
    let cuts = std::env::args().any(|word| word == "cut");
    let mut future = pin!(top());
    let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    park(cuts);
}
