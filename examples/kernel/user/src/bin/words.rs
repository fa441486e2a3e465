//! Counts words that go through a pipe. It hangs: the reader waits for a full stop.
#![no_std]
#![no_main]

use core::pin::pin;
use user::{Pipe, Task};

async fn writer(pipe: Pipe) {
    pipe.write(b"every future waits for something ").await;
    pipe.write(b"and this one waits for ever").await;
}

/// Returns whether the sentence goes on.
async fn skip_word(pipe: Pipe) -> bool {
    let mut letter = [0];
    while !matches!(&letter, b" " | b".") {
        pipe.read(&mut letter).await;
    }
    &letter == b" "
}

async fn reader(pipe: Pipe) {
    let mut count = 1;
    while skip_word(pipe).await {
        count += 1;
    }
    user::print_line(format_args!("words: there are {count}"));
}

#[no_mangle]
extern "C" fn _start() -> ! {
    let pipe = Pipe::open();
    let reader = pin!(reader(pipe));
    let writer = pin!(writer(pipe));
    user::run(
        pipe,
        &mut [
            Task::new("words::reader", reader),
            Task::new("words::writer", writer),
        ],
    )
}
