//! Adds up numbers that go through a pipe. It hangs: the reader wants one more than is written.
#![no_std]
#![no_main]

use core::pin::pin;
use user::{Pipe, Task};

const COUNT: u8 = 40;

async fn writer(pipe: Pipe) {
    for number in 1..COUNT {
        pipe.write(&[number]).await;
    }
}

async fn reader(pipe: Pipe) {
    let mut sum = 0;
    for _ in 0..COUNT {
        let mut number = [0];
        pipe.read(&mut number).await;
        sum += usize::from(number[0]);
    }
    user::print_line(format_args!("numbers: the sum is {sum}"));
}

#[no_mangle]
extern "C" fn _start() -> ! {
    let pipe = Pipe::open();
    let reader = pin!(reader(pipe));
    let writer = pin!(writer(pipe));
    user::run(
        pipe,
        &mut [
            Task::new("numbers::reader", reader),
            Task::new("numbers::writer", writer),
        ],
    )
}
