//! Fails in the way that its argument names. Built with panic=abort, it leaves a core.
use std::hint::black_box;

#[inline(never)]
fn index() -> usize {
    black_box([1usize].as_slice())[black_box(2)]
}

#[inline(never)]
fn unwrap() -> usize {
    black_box(None::<usize>).unwrap()
}

#[inline(never)]
fn allocate() -> usize {
    black_box(vec![1u8; black_box(1 << 60)]).len()
}

#[inline(never)]
fn recurse(depth: usize) -> usize {
    let padding = black_box([depth; 64]);
    if black_box(false) {
        return 0;
    }
    recurse(depth + 1) + black_box(padding)[3]
}

fn main() {
    let size = match std::env::args().nth(1).as_deref() {
        Some("index") => index(),
        Some("unwrap") => unwrap(),
        Some("allocate") => allocate(),
        _ => recurse(0),
    };
    println!("{size}");
}
