//! As arguments.c, in Rust. Its argument says how it dies.

use std::hint::black_box;

#[derive(Clone, Copy, Debug)]
struct Point {
    x: i32,
    y: i32,
}

#[inline(never)]
fn die(how: &str, code: u32) {
    match how {
        "literal" => panic!("no such luck"),
        "formatted" => panic!("code {code} is\nnot known"),
        "unwrap" => drop(black_box(None::<u8>).unwrap()),
        "abort" => std::process::abort(),
        "overflow" => drop(deep(1)),
        "memory" => drop(big()),
        "mutex" => drop((LOCK.lock(), println!(), LOCK.lock())),
        _ => unsafe { std::ptr::write_volatile(black_box(8 as *mut u32), code) },
    }
    black_box(code);
}

static LOCK: std::sync::Mutex<u8> = std::sync::Mutex::new(0);

#[inline(never)]
fn big() -> Vec<u8> {
    black_box(Vec::with_capacity(black_box(1 << 60)))
}

#[inline(never)]
fn deep(depth: u64) -> u64 {
    if black_box(depth) == 0 {
        return 0;
    }
    black_box(deep(depth + 1)) + 1
}

#[inline(never)]
fn scalars(how: &str, tiny: i8, huge: u64, flag: bool, letter: char, ratio: f64) {
    die(how, black_box(404));
    black_box((tiny, huge, flag, letter, ratio));
}

#[inline(never)]
fn aggregates(how: &str, place: Point, numbers: &Vec<u16>, maybe: Option<i64>, owned: String) {
    scalars(how, black_box(-7), black_box(u64::MAX), black_box(true), black_box('é'), black_box(2.5));
    black_box((place.x, place.y, numbers, maybe, owned));
}

fn main() {
    let how = std::env::args().nth(1).unwrap_or_default();
    let place = black_box(Point { x: 3, y: -4 });
    aggregates(&how, place, &vec![1, 2, 3], black_box(Some(9)), "mine".to_string());
}
