//! tokio's block_on, where no variable has the future. It says "ready" once it hangs.

use std::hint::black_box;

async fn inner() {
    println!("ready");
    tokio::sync::Notify::new().notified().await; // @inner
}

async fn inlined() {
    inner().await; // @inlined
}

#[inline(never)]
async fn called() {
    inner().await; // @called
}

/// It is too large for the stack, so tokio boxes it.
async fn boxed() {
    let buffer = black_box([1u8; 20_000]);
    inner().await; // @boxed
    black_box(&buffer);
}

/// With optimization, its state is in no memory at all.
async fn tiny() {
    println!("ready");
    std::future::pending::<()>().await; // @tiny
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    match std::env::args().nth(1).unwrap().as_str() {
        "inlined" => runtime.block_on(inlined()),
        "called" => runtime.block_on(called()),
        "boxed" => runtime.block_on(boxed()),
        _ => runtime.block_on(tiny()),
    }
}
