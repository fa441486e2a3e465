//! tokio's block_on, where no variable has the future. It says "ready" once it hangs.

use std::future::pending;
use std::hint::black_box;

async fn inner() {
    println!("ready");
    pending::<()>().await; // @inner
}

async fn inlined() {
    inner().await; // @inlined
}

/// It is polled from several places, so its poll stays a function.
async fn called(count: usize) {
    for turn in 0..count {
        println!("{:?} {:?}", (turn, count), std::env::args());
        println!("{:?} {:?}", std::env::current_dir(), std::env::vars());
        tokio::task::yield_now().await;
    }
    inner().await; // @called
}

/// It is too large for the stack, so tokio boxes it.
async fn boxed() {
    let buffer = black_box([1u8; 20_000]);
    inner().await; // @boxed
    black_box(&buffer);
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    match std::env::args().nth(1).unwrap().as_str() {
        "inlined" => runtime.block_on(inlined()),
        "called" => runtime.block_on(called(black_box(0))),
        "boxed" => runtime.block_on(boxed()),
        _ => drop(runtime.block_on(runtime.spawn(called(1)))),
    }
}
